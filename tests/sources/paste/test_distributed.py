"""Pasted errors of NCCL, gloo and torchrun, where more than one line decides."""

from typing import NamedTuple

import pytest

from tests.machines import words
from tests.sources.paste.samples import OOM, causes, explained

TIMEOUT = (
    "[Rank 0] Watchdog caught collective operation timeout: WorkNCCL(SeqNum={}, OpType=ALLREDUCE, Timeout(ms)=600000)"
)
REFUSED = "NCCL WARN socketStartConnect: Connect to 192.0.2.8<4242> failed : Connection refused"
NO_IPV6 = "[c10d] The IPv6 network addresses of (gpu7, 29500) cannot be retrieved (gai error: -2 - Name or service not known)."
NO_PLUGIN = (
    "NCCL INFO NET/Plugin : Plugin load (libnccl-net.so) returned 2 : libnccl-net.so: cannot open shared object file"
)


class Row(NamedTuple):
    """Some `lines`, the one `cause` that they must give if any, and what its first fix `says`."""

    name: str
    lines: list[str]
    cause: str | None
    says: str = ""


ROWS = [
    Row("an optional plugin is absent", [NO_PLUGIN], None),
    Row("a plugin's absence hides nothing", [NO_PLUGIN, REFUSED], "network-interface", "NCCL_SOCKET_IFNAME"),
    Row("a name has no IPv6 address", [NO_IPV6], None),
    Row("gloo falls back to loopback", ["Warning: Unable to resolve hostname to a (local) address."], None),
    Row("the first collective hangs", [TIMEOUT.format(1)], "collective-timeout", "NCCL_P2P_DISABLE=1"),
    Row("a later collective hangs", [TIMEOUT.format(10)], "collective-timeout", "timeout=datetime.timedelta"),
    Row("others wait for a rank that ran out of memory", [OOM.format(23), TIMEOUT.format(10)], "not-environment"),
    Row(
        "others cannot connect to a rank that had no shared memory",
        ["NCCL WARN Error while creating shared memory segment /dev/shm/nccl-1", REFUSED],
        "shm-small",
    ),
    Row(
        "others cannot connect to a rank that could not pin memory",
        ["NCCL WARN Call to ibv_reg_mr failed", REFUSED, TIMEOUT.format(1)],
        "memlock-low",
        "ulimit -l unlimited",
    ),
    Row("two ranks on a GPU", ["NCCL WARN Duplicate GPU detected : rank 1"], "device-ordinal", "--nproc-per-node gpu"),
    Row(
        "gloo on a Mac",
        ["OS: macOS 15.1 (arm64)", "RuntimeError: Gloo connectFullMesh failed with no error"],
        "network-interface",
        "lo0",
    ),
]


@pytest.mark.parametrize("row", ROWS, ids=lambda row: row.name)
def test_the_cause_is_named_and_not_what_follows_from_it(row):
    report = explained("\n".join(row.lines))
    assert causes(report) == ([row.cause] if row.cause else [])
    assert not row.says or row.says in words(report.findings[0])
