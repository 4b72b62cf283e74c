"""The probes of bench-collective, on made-up /sys and /proc, on NCCL's log lines, and on loopback."""

import ipaddress
import socket
import sys
from typing import NamedTuple

import pytest

from probes.collective import dial, fabric, interfaces, nccl, nccl_log
from tests import lab

pytestmark = pytest.mark.skipif(sys.platform != "linux", reason="these probes are for Linux")


def written(root, files):
    for name, text in files.items():
        (root / name).parent.mkdir(parents=True, exist_ok=True)
        (root / name).write_text(text + "\n")
    return str(root)


def port(adapter, state, rate, layer):
    values = {"state": state, "rate": rate, "link_layer": layer}
    return {f"sys/class/infiniband/{adapter}/ports/1/{name}": text for name, text in values.items()}


@pytest.mark.parametrize(
    ("capabilities", "limit", "kib"), [("0", "8388608", 8192), ("4000", "65536", None), ("0", "unlimited", None)]
)
def test_rdma_ports_and_locked_memory(tmp_path, capabilities, limit, kib):
    files = port("mlx5_0", "4: ACTIVE", "200 Gb/sec (4X HDR)", "InfiniBand")
    files |= port("mlx5_1", "1: DOWN", "2.5 Gb/sec (1X SDR)", "Ethernet")
    files["proc/self/status"] = f"CapEff:\t{capabilities:0>16}"
    files["proc/self/limits"] = f"Max locked memory         {limit}              {limit}              bytes"
    found = fabric.rdma(written(tmp_path, files))
    assert found["ports"] == [
        {"name": "mlx5_0:1", "state": "active", "infiniband": True, "mbps": 200_000},
        {"name": "mlx5_1:1", "state": "down", "infiniband": False, "mbps": 2500},
    ]
    assert (found["devices"], found["memlock_kib"]) == (False, kib)
    assert fabric.rdma(written(tmp_path, {"dev/infiniband/uverbs0": ""}))["devices"]


@pytest.mark.parametrize(
    ("kind", "flags", "translates"),
    [("DMA", "fpu", True), ("DMA-FQ", "fpu", True), ("identity", "fpu", False), ("DMA", "fpu hypervisor", None)],
)
def test_an_iommu_counts_only_for_a_gpu_on_bare_metal(tmp_path, kind, flags, translates):
    files = {"proc/cpuinfo": f"flags : {flags}"}
    for bus, vendor, group in (("0000:01:00.0", "0x10de", kind), ("0000:02:00.0", "0x1a03", "DMA")):
        values = {"vendor": vendor, "class": "0x030200", "iommu_group/type": group}
        files |= {f"sys/bus/pci/devices/{bus}/{name}": text for name, text in values.items()}
    assert fabric.iommu_translates(written(tmp_path, files)) is translates


NVML_WITH_LINKS = """
int nvmlInitWithFlags(int flags) { return 0; }
int nvmlInit_v2(void) { return 0; }
int nvmlDeviceGetCount_v2(unsigned *count) { *count = 3; return 0; }
int nvmlDeviceGetHandleByIndex_v2(unsigned index, long *gpu) { *gpu = index + 1; return 0; }
int nvmlDeviceGetNvLinkState(long gpu, unsigned link, unsigned *active) {
    if (gpu == 3) return 3;  /* not supported */
    if (link >= 12) return 2;  /* invalid argument */
    *active = gpu == 1 || link > 1;
    return 0;
}
"""


def test_nvlinks_through_the_real_bindings(compiler, empty, tmp_path):
    lab.compile_library(tmp_path / "lib/libnvidia-ml.so.1", NVML_WITH_LINKS)
    report = lab.check(empty.python, "--quick", command="bench-collective", LD_LIBRARY_PATH=tmp_path / "lib")
    assert report["facts"]["network"]["nvlinks"] == [{"gpu": 0, "active": 12}, {"gpu": 1, "active": 10}]


def test_an_interface_is_described_by_its_first_address(tmp_path):
    files = {
        "proc/net/route": "Iface\tDestination\tGateway\nbr0\t00000000\t0100000A\neth1\t0000A8C0\t00000000",
        "sys/class/net/br0/bridge/bridge_id": "",
        "sys/class/net/br0/speed": "25000",
        "sys/class/net/eth1/speed": "-1",
    }
    own = [("br0", "10.0.0.2"), ("eth1", "192.168.0.2"), ("br0", "fe80::2"), ("veth1", "fe80::3")]
    addresses = [interfaces.Address(name, ipaddress.ip_address(ip), 24, True) for name, ip in own]
    described = interfaces.describe(addresses, written(tmp_path, files))
    assert [[found[key] for key in ("address", "scope", "mbps", "bridge", "default_route")] for found in described] == [
        ["10.0.0.2", "global", 25000, True, True],
        ["192.168.0.2", "global", None, False, False],
        ["fe80::3", "link", None, False, False],
    ]


def test_the_users_nccl_conf_comes_before_the_systems(tmp_path, monkeypatch):
    root = written(
        tmp_path, {".nccl.conf": "#NCCL_ALGO=Ring\nNCCL_ALGO=Tree", "etc/nccl.conf": "NCCL_ALGO=a=b\nCC=gcc"}
    )
    monkeypatch.setenv("HOME", root)
    monkeypatch.delenv("NCCL_CONF_FILE", raising=False)
    assert [line["value"] for line in nccl.settings_in_files(["NCCL_ALGO", "CC"], root)] == ["Tree", "a=b"]


def test_only_the_machine_with_the_token_counts_as_reached():
    with socket.create_server(("127.0.0.1", 0)) as closed:
        unused = closed.getsockname()[1]
    listener = dial.start_answering()
    assert dial._connect("127.0.0.1", listener["port"], listener["token"]) == "ok"
    assert dial._connect("127.0.0.1", listener["port"], "another") == "something else answered"
    assert dial._connect("127.0.0.1", unused, "") == "connection refused"


class Log(NamedTuple):
    """Lines in the formats of one release's source, without the host and process that start each."""

    release: str
    lines: list[str]
    interface: str
    network: str
    devices: list[str]
    transports: list[str]


LOGS = [
    Log(
        "2.7.8",
        [
            "Bootstrap : Using [0]eno1:192.0.2.7<0> [1]br-1:172.18.0.1<0>",
            "NET/Plugin : No plugin found (libnccl-net.so), using internal implementation",
            "NET/IB : No device found.",
            "NET/Socket : Using [0]eno1:192.0.2.7<0> [1]veth1:fe80::1%veth1<0>",
            "Using network Socket",
            "Channel 00 : 0[1000] -> 1[2000] via direct shared memory",
            "Channel 00 : 3[2000] -> 0[1000] [receive] via NET/Socket/0",
        ],
        "eno1",
        "Socket",
        ["eno1", "veth1"],
        ["NET", "SHM"],
    ),
    Log(
        "2.21.5",
        [
            "Bootstrap : Using bond0:192.0.2.7<0>",
            "NET/IB : Using [0]mlx5_0:1/RoCE [1]mlx5_1:1/RoCE [RO]; OOB bond0:192.0.2.7<0>",
            "Using network IB",
            "Channel 04/0 : 0[0] -> 7[7] via P2P/CUMEM",
            "Channel 00/0 : 0[0] -> 8[0] [send] via NET/IB/0(1)/GDRDMA",
        ],
        "bond0",
        "IB",
        ["mlx5_0", "mlx5_1"],
        ["GDRDMA", "NET", "P2P"],
    ),
    Log(
        "2.30.7",
        [
            "Bootstrap: Using ib0:2001:db8::7<0>",
            "NET/IB : Using [0]mlx5_2:1/IB [RO]; OOB ib0:2001:db8::7<0>",
            "NET/Socket : Using [0]ib0:2001:db8::7<0>",
            "Using network IBext_v9",
            "Bootstrap: Using mlx5_2:1",
            "Channel 00 : 0[0] -> 1[1] via SHM/direct",
        ],
        "ib0",
        "IBext_v9",
        ["mlx5_2"],
        ["SHM"],
    ),
]


@pytest.mark.parametrize("row", LOGS, ids=lambda row: row.release)
def test_the_gist_of_nccls_log(row):
    log = nccl_log.Log()
    for line in row.lines:
        log.read(f"gpu7:984:984 [0] NCCL INFO {line}\n")
    for _ in range(2):
        log.read("[2026-01-01 00:00:00] gpu7:984:984 [0] init.cc:2670 (ncclCommInitRank) NCCL WARN Cuda failure 'x'\n")
    expected = {field: getattr(row, field) for field in ("interface", "network", "devices", "transports")}
    assert log.facts() == expected | {"warnings": ["Cuda failure 'x'"]}
