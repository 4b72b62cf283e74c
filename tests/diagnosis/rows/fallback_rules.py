"""Machines that raise the rules of knowledge/rules/fallback.toml."""

from tests.diagnosis.changes import (
    Row,
    damaged,
    died,
    stuck,
    unlinked,
)
from tests.machines import (
    NO_GPU,
    failed,
    init,
    ran,
    stage,
)

ROWS = [
    Row(
        "native-crash",
        "error",
        fault=died("cuda-init", "SIGSEGV", "libcuda"),
        says="PyTorch is not at fault",
        near_miss=died("toolkit", "SIGSEGV", "machine"),
    ),
    Row(
        "native-crash",
        "error",
        fault=died("import", "SIGBUS"),
        says="faulthandler",
        near_miss=damaged("lib/libc10.so", size=16, truncated=True),
    ),
    Row(
        "native-crash",
        "error",
        fault=died("available", "exit status 0xc0000005"),
        says="0xc0000005",
        near_miss=died("available", "exit status 1"),
    ),
    Row("native-crash", "error", fault=died("import", "SIGKILL"), says="more memory", near_miss=ran()),
    Row(
        "import-failed",
        "error",
        fault=failed("import", "ValueError: odd"),
        says="ValueError: odd",
        near_miss=unlinked("library", "libnccl.so.2"),
    ),
    Row(
        "import-failed",
        "error",
        fault=failed("import", "ModuleNotFoundError: No module named 'sympy'"),
        says="pip install torch",
        near_miss=ran(),
    ),
    Row("import-failed", "warning", fault=unlinked("symbol", "gzopen64"), says="probably", near_miss=ran()),
    Row(
        "cuda-failed",
        "error",
        fault=failed("matmul", "RuntimeError: odd", 0),
        says="RuntimeError: odd",
        near_miss=failed("link", "RuntimeError: odd", 0),
    ),
    Row(
        "cuda-failed",
        "error",
        fault=init(304) | {"stages": [stage("available")], "live.available": False},
        says="error 304",
        near_miss=NO_GPU,
    ),
    Row(
        "probe-failed",
        "warning",
        fault=died("toolkit", "exit status 3", "machine") | {"probes.machine.output": "oops"},
        says="oops",
        near_miss={"probes": {}, "stages": []},
    ),
    Row(
        "probe-failed",
        "warning",
        fault={"probes": {"nvml": {"outcome": "garbled", "detail": "Expected `int`"}}},
        says="Expected",
        near_miss={"probes": {"nvml": {"outcome": "ok"}}},
    ),
    Row(
        "probe-failed",
        "warning",
        fault={
            "probes": {"nvml": {"outcome": "ok"}},
            "stages": [stage("nvml-query", "failed", error="KeyError", probe="nvml")],
        },
        says="KeyError",
        near_miss={"stages": []},
    ),
    Row(
        "probe-failed",
        "info",
        fault=stuck("import", 80),
        says="--timeout 300",
        near_miss=stuck("cuda-init", 80, "libcuda"),
    ),
]
