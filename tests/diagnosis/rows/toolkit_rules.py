"""Machines that raise the rules of knowledge/rules/toolkit.toml."""

from tests.diagnosis.changes import (
    BUILDING,
    CPU,
    Row,
    beside,
    nvcc,
)
from tests.machines import (
    cards,
    gpu,
    package,
    torch,
)

NO_HEADERS = {"path": "/env/nvidia/cu13/bin/nvcc", "version": "13.0", "flaw": "its toolkit has no crt/host_config.h"}

ROWS = [
    Row(
        "toolkit-missing",
        "error",
        fault=BUILDING | {"toolkit.nvccs": [NO_HEADERS | {"selected": True}]},
        says="is there, but fails: its toolkit has no crt/host_config.h",
        near_miss=nvcc("13.0"),
    ),
    Row(
        "host-compiler",
        "error",
        fault=beside(package("triton", "3.8.0", asked_as="triton")) | {"python.has_headers": False},
        says="sudo apt install python3.11-dev",
        near_miss={"python.has_headers": True},
    ),
    Row("toolkit-missing", "info", fault=nvcc(None), says="toolkit 13.0", near_miss=CPU),
    Row(
        "toolkit-missing",
        "error",
        fault=BUILDING | nvcc(None, "13.0") | {"toolkit.home": "/nowhere", "toolkit.chosen_by": "CUDA_HOME"},
        says="CUDA_HOME=/opt/cuda-13.0",
        near_miss=nvcc("13.0"),
    ),
    Row("toolkit-mismatch", "info", fault=nvcc("12.4"), says="toolkit 13.0", near_miss=nvcc("13.2")),
    Row(
        "toolkit-mismatch",
        "error",
        fault=BUILDING | nvcc("12.8", "12.4", "13.1"),
        says="CUDA_HOME=/opt/cuda-13.1",
        near_miss=nvcc("13.1", "11.8"),
    ),
    Row(
        "toolkit-mismatch",
        "error",
        fault=BUILDING | cards(gpu(capability="8.9")) | torch("2.0.1", "11.7") | nvcc("11.7"),
        says="toolkit 11.8",
        near_miss=nvcc("11.8"),
    ),
    Row(
        "host-compiler",
        "error",
        fault=BUILDING | {"toolkit.compiler": {"found": False}},
        says="build-essential",
        near_miss={"toolkit.compiler": {}},
    ),
    Row(
        "host-compiler",
        "info",
        fault={"toolkit.compiler.version": "16.1.0"},
        says="CXX=g++-15",
        near_miss={"toolkit.compiler.family": "clang"},
    ),
]
