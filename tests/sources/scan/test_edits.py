"""Edits that would break a program are not offered, and those that are offered show only what changes."""

from typing import NamedTuple

import pytest

from envdoctor.sources.scan.source import Source
from tests.sources.scan.samples import mistakes

START = "import argparse, os, time, torch\nfrom torch import nn, optim\n"
FALLBACK = 'device = torch.device("cuda" if torch.cuda.is_available() else "cpu")\n'
OPTIMIZER = "model = nn.Linear(4, 4)\noptimizer = optim.Adam(model.parameters())\n"
LOOP = "data = torch.ones(4096)\nmodel = nn.Linear(4096, 1).cuda()\nfor step in range(9):\n"
KEY = "hf_" + "a1B2" * 9


class Edit(NamedTuple):
    why: str
    code: str
    change: list[str]


EDITS = [
    Edit(
        why="a conditional move keeps its condition",
        code=OPTIMIZER + "if torch.cuda.is_available():\n    model.cuda()",
        change=["# Remove lines 5 to 6, and add before line 4:", "if torch.cuda.is_available():", "    model.cuda()"],
    ),
    Edit(
        why="the device is not yet set, and the optimizer is needed before it is",
        code=OPTIMIZER + "schedule = optim.lr_scheduler.StepLR(optimizer, 1)\n" + FALLBACK + "model.to(device)",
        change=[],
    ),
    Edit(
        why="the move is in another function, which may not make it",
        code="def fit(model, use):\n    if use:\n        model.cuda()\n" + OPTIMIZER + "fit(model, True)",
        change=[],
    ),
    Edit(why="the model runs on the CPU first", code=OPTIMIZER + "model(torch.ones(4))\nmodel.cuda()", change=[]),
    Edit(why="a layer is added later", code=OPTIMIZER + "model.head = nn.Linear(4, 1)\nmodel.cuda()", change=[]),
    Edit(why="the GPU is chosen later", code=OPTIMIZER + "torch.cuda.set_device(1)\nmodel.cuda()", change=[]),
    Edit(
        why="a variable that always holds the CPU is not the device",
        code='host = torch.device("cpu")\n' + FALLBACK + "torch.ones(4).cuda()",
        change=["torch.ones(4).to(device)"],
    ),
    Edit(
        why="another GPU stays that GPU",
        code=FALLBACK + "torch.ones(4).cuda(1)",
        change=['torch.ones(4).to(1 if torch.cuda.is_available() else "cpu")'],
    ),
    Edit(
        why="the device is set on only one way here",
        code="def main(flag):\n    if flag:\n        gpu = torch.device('cuda:1')\n"
        "    torch.ones(4, device='cuda:1').sum()\n    torch.cuda.synchronize()\nmain(input())",
        change=[],
    ),
    Edit(
        why="an option may choose the CPU",
        code="parser = argparse.ArgumentParser()\nparser.add_argument('--device', default='cuda:1')\n"
        "args = parser.parse_args()\ntorch.ones(4, device=args.device).sum()\n"
        "if torch.cuda.is_available():\n    torch.cuda.synchronize()",
        change=['    if torch.device(args.device).type == "cuda":', "        torch.cuda.synchronize(args.device)"],
    ),
    Edit(
        why="cuda:1 would no longer exist",
        code="torch.ones(4).to('cuda:1')\nos.environ['CUDA_VISIBLE_DEVICES'] = '1'",
        change=[],
    ),
    Edit(
        why="the value is not known before CUDA starts",
        code=FALLBACK + "chosen = input()\nos.environ['CUDA_VISIBLE_DEVICES'] = chosen",
        change=[],
    ),
    Edit(
        why="the lines around are not copied",
        code=f"torch.load('{KEY}').cuda()\nlogin = '{KEY}'\nos.environ['CUDA_VISIBLE_DEVICES'] = '1'",
        change=["# Remove line 5, and add before line 3:", "os.environ['CUDA_VISIBLE_DEVICES'] = '1'"],
    ),
    Edit(
        why="the other entries of a table are not copied",
        code=f"os.environ.update({{\n    'A': '{KEY}',\n    'CUDA_LAUNCH_BLOCKING': '1', 'B': '2',\n}})",
        change=["    # Replace line 5 with:", "    'B': '2',"],
    ),
    Edit(
        why="the variable is read later",
        code="os.environ['CUDA_LAUNCH_BLOCKING'] = '1'\nprint(os.environ['CUDA_LAUNCH_BLOCKING'])",
        change=[],
    ),
    Edit(
        why="an upload goes before its loop",
        code=LOOP + "    model(data.cuda())",
        change=[
            "# Add before line 5:",
            "data_on_device = data.cuda()",
            "    # Replace line 6 with:",
            "    model(data_on_device)",
        ],
    ),
    Edit(
        why="unseen code may change the copy",
        code="from augmenting import jitter\n" + LOOP + "    model(jitter(data.cuda()))",
        change=[],
    ),
    Edit(
        why="the work is in the statement that reads the clock",
        code="model = nn.Linear(4, 4).cuda()\nstart = time.time()\nprint(len(model(x)), time.time() - start)",
        change=[],
    ),
    Edit(
        why="a spawned process would lack a variable",
        code="import multiprocessing\ndef work():\n    torch.ones(size).cuda()\nif __name__ == '__main__':\n"
        "    size = 4\n    torch.cuda.init()\n    multiprocessing.Process(target=work).start()",
        change=[],
    ),
]


@pytest.mark.parametrize("edit", EDITS, ids=[edit.why for edit in EDITS])
def test_an_edit_is_offered_only_where_it_is_safe(edit):
    (mistake,) = mistakes(START + edit.code + "\n")
    assert mistake.change() == edit.change


@pytest.mark.parametrize("padding", range(0, 200, 7))
def test_no_part_of_a_secret_survives_the_cut_of_a_long_line(padding):
    source = Source("train.py", f"f('{'.' * padding}', '{KEY}', '{'.' * 200}')")
    call = source.tree.body[0]
    assert "hf_a" not in source.location(call).text + source.quote(call)
