"""Patterns of the libraries' own words, which code must spell out at least once, whatever it calls them afterwards.

Each starts with plain text, which makes the search fast, and has no | outside brackets.
"""

import re

# "cuda" as a value, and not where it is only compared or looked up.
_DEVICE_NAME = r"""cuda(?<=["']cuda)(?<![=!]= .cuda)(?<!in [(\[{].cuda)(?<!with\(.cuda)(:|["'](?!:|\]| in | not in ))"""
_ALIAS = (r"from torch\.cuda import", r"import torch\.cuda as", r"import cuda\b", r"= torch\.cuda\b(?!\.)")
_OPTION = ("add_argument", r"click\.option", r"Fire\(", r"typer\.run")

GPU = (
    *(_DEVICE_NAME, r"\.cuda\(", r"cuda\.(\w+Tensor|current_device)", "current_accelerator"),
    *("LOCAL_RANK", r"\.to\(\d", r"device[=(]\d"),
)
USES_CUDA = (
    *(*GPU, *_ALIAS, r"pin_memory\(", r"accelerator\.(sync|set_dev)"),
    r"cuda\.(sync|set_|device\(|get_|mem_get|reset_|memory_sum|Stream|Event|\w+_stream|init\b|ipc_|CUDAGraph)",
)
# The same, less the usual one-line choice between a GPU and the CPU, which cannot raise.
CUDA_OUTRIGHT = (
    _DEVICE_NAME + r"""(?!.* if .*(is_available\(\)|device_count\(\)) else .*["']cpu)""",
    r"is_available\b(?!\()",
    *(pattern for pattern in USES_CUDA if pattern != _DEVICE_NAME),
)
# What can make a GPU other than the first the one that works.
INDEX = (
    *(
        r"cuda:(?!0)",
        r"""cuda["'], *[\w(]""",
        r"\.cuda\([^)]",
        r"\.to\([1-9]",
        r"device[=(][1-9]",
        r"torch\.device\(\w",
    ),
    *(*_OPTION, "RANK", r"get_rank\(", r"spawn\(", "getenv", r"environ\.get", r"sys\.argv", r"\n\w+ = [1-9]\b"),
)
FALLBACK = (
    *(*_ALIAS, *_OPTION, r"cuda\.(is_available|device_count)", r"accelerator\.(is_available|device_count)"),
    *(r"""getenv\(.*["']cpu""", r"""environ\.get\(.*["']cpu""", r"""except.*\n.*\n?.*["']cpu"""),
)
WAIT = (*_ALIAS, "synchronize", r"cuda\.(Event|Stream|current_stream|default_stream)")
MOVE = (r"\.to\(", r"\.cuda\(", r"\.to_empty\(", "assign=True")
UPLOAD = (*MOVE, r"tensor\(.*device", r"cuda\.\w+Tensor")
ATTRIBUTE_UPLOAD = (r"self\.(\w+)(\[.*\])?\)?(\.\w+\(.*\))?\.(to\(.*(device|cuda)|cuda\()",)
TRAINING = (r"\.backward\(", r"\.step\(")
HOST_DATA = (
    r"torch\.(rand|zeros|ones|empty|full|arange|linspace|eye|from_numpy|load|as_tensor|tensor|\w*Tensor\()",
    *("from torch import", "import torch as", "DataLoader", "numpy", *TRAINING),
)
LOOP = ("for ", "while ")
PARAMETERS = (r"parameters\(", "requires_grad=True", r"Parameter\(")
OPTIMIZER = (r"optim\b", "lr=")
CLOCK = (r"time\.(time|perf_counter|monotonic|clock)", "timeit", r"now\(", "from time import", "import time as")
WORKER = ("DataLoader", r"Process\b", "Pool", "start_processes", r"fork\(")
FORK = ("num_workers", "multiprocessing", "ProcessPool", r"os\.fork\(")
ENVIRONMENT = ("environ", "putenv", "env ")


def uploads_a_plain_attribute(text: str) -> bool:
    """Tells whether an attribute that is uploaded may be a plain tensor. Most are layers, buffers or parameters."""
    for upload in re.finditer(ATTRIBUTE_UPLOAD[0], text):
        name = upload[1]
        is_assigned = re.search(rf"self\.{name}\b[^=\n,)]*= (?!(torch\.)?nn\.|[A-Z]|config\.)", text)
        if is_assigned and not re.search(
            rf"""register_buffer\(\s*["']{name}["']|self\.{name} = (torch\.)?nn\.""", text
        ):
            return True
    return False
