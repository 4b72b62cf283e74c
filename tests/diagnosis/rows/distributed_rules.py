"""Clusters that raise the rules of knowledge/rules/distributed.toml."""

from collections.abc import Callable
from typing import NamedTuple

from tests.machines import DOCKER, cards, env, gpu, torch
from tests.sources.collective.simulation import Fault, Host, interface


class ClusterRow(NamedTuple):
    """A cluster of `size` machines, of which those at `odd` are made by `host` and the rest by `others`.

    The `rule` must be raised on the `blamed`, by default the odd ones, and its finding must contain what it `says`.
    """

    name: str
    rule: str
    host: Callable[[], Host]
    says: str
    severity: str = "error"
    others: Callable[[], Host] = Host
    size: int = 4
    odd: tuple[int, ...] = (2,)
    blamed: tuple[int, ...] | None = None
    backend: str | None = None
    quick: bool = False


ALL = (0, 1, 2, 3)
BRIDGE = interface("br-1", "172.18.0.1", bridge=True)
ON_BRIDGE = {"network.nccl.interface": "br-1"}
LOOPBACK_NAME = {"network.host_name_is_on": "lo"}
NVLINKS = {"network.nvlinks": [{"gpu": 0, "active": 12}, {"gpu": 1, "active": 12}]}
PINNING = "NCCL error\nLast error:\nCall to ibv_reg_mr failed with error Cannot allocate memory"


def rdma(*states, mbps=200_000, **more):
    ports = []
    for number, state in enumerate(states or ("active", "active")):
        ports.append({"name": f"mlx5_{number}:1", "state": state, "infiniband": True, "mbps": mbps})
    return {"network.rdma": {"ports": ports, "library": True, "devices": True, **more}}


def infiniband(*faults, facts=None, **more):
    return Host(rdma() | (facts or {}), list(faults), **{"network": "IB", "gbps": 45.0} | more)


def conf(name, value):
    return {"network.nccl.settings": [{"name": name, "value": value, "file": "/etc/nccl.conf"}]}


def needs_gloo_interface():
    return [Fault("gloo", "failed", mended_by="GLOO_SOCKET_IFNAME", across=True)]


def needs_nccl_interface():
    return [Fault("nccl", mended_by="NCCL_SOCKET_IFNAME", across=True)]


def only_address(address):
    return {"network.interfaces": [interface("lo", "127.0.0.1", 8, scope="host"), interface("eth0", address)]}


INTERFACES = [
    ClusterRow(
        "names on loopback",
        "network-interface",
        lambda: Host(LOOPBACK_NAME, needs_gloo_interface()),
        "export GLOO_SOCKET_IFNAME=eth0",
        odd=(1, 2),
        backend="gloo",
    ),
    ClusterRow(
        "one name on loopback, untried",
        "network-interface",
        lambda: Host(LOOPBACK_NAME),
        "may get by",
        severity="info",
        backend="gloo",
        quick=True,
    ),
    ClusterRow(
        "names on loopback, under NCCL",
        "gloo-interface",
        lambda: Host(LOOPBACK_NAME, needs_gloo_interface()),
        "gloo then connected",
        severity="warning",
        odd=ALL,
    ),
    ClusterRow(
        "names that do not resolve, untried",
        "gloo-interface",
        lambda: Host({"network.host_name_is_on": "none"}),
        "resolves to none of its addresses",
        severity="warning",
        odd=ALL,
        quick=True,
    ),
    ClusterRow(
        "an absent interface on one machine",
        "network-interface",
        lambda: Host(env(GLOO_SOCKET_IFNAME="eth0,ib0"), [Fault("gloo", "failed", mended_by="GLOO_SOCKET_IFNAME")]),
        "unset GLOO_SOCKET_IFNAME",
        size=1,
        odd=(0,),
        backend="gloo",
    ),
    ClusterRow(
        "an absent interface in nccl.conf",
        "network-interface",
        lambda: Host(conf("NCCL_SOCKET_IFNAME", "ib0") | {"network.nccl.finds_no_interface": True}),
        "/etc/nccl.conf sets NCCL_SOCKET_IFNAME to ib0",
        quick=True,
    ),
    ClusterRow(
        "the same bridge on two machines",
        "network-interface",
        lambda: Host(ON_BRIDGE, needs_nccl_interface(), more_interfaces=[BRIDGE]),
        "with NCCL_SOCKET_IFNAME changed, the all-reduce worked",
        odd=(0, 3),
    ),
    ClusterRow(
        "a bridge on one machine",
        "network-interface",
        lambda: Host(ON_BRIDGE, needs_nccl_interface(), more_interfaces=[BRIDGE]),
        "which no other machine is on",
    ),
    ClusterRow(
        "a bridge on one machine, untried",
        "network-interface",
        lambda: Host(ON_BRIDGE, more_interfaces=[BRIDGE, interface("eth0.5", "10.9.0.1")]),
        "export NCCL_SOCKET_IFNAME='=eth0'",
        severity="warning",
        quick=True,
    ),
    ClusterRow(
        "an interface that no connection reaches",
        "network-interface",
        lambda: Host(
            {"network.nccl.interface": "ib0"},
            needs_nccl_interface(),
            more_interfaces=[interface("ib0", "10.8.0.3")],
            deaf=("ib0",),
        ),
        "Others can connect to this machine, but not there",
    ),
    ClusterRow(
        "a second interface that only the data takes",
        "network-interface",
        lambda: Host(faults=needs_nccl_interface(), more_interfaces=[BRIDGE]),
        "export NCCL_SOCKET_IFNAME=eth0",
    ),
    ClusterRow(
        "containers with one address",
        "network-interface",
        lambda: Host(only_address("172.17.0.2") | DOCKER),
        "--network host",
        odd=ALL,
        backend="gloo",
        quick=True,
    ),
]

CONNECTIONS = [
    ClusterRow("unplugged", "peer-unreachable", lambda: Host(DOCKER, deaf=("eth0",), mute=True), "Leave it out"),
    ClusterRow("the first is unplugged", "peer-unreachable", lambda: Host(deaf=("eth0",), mute=True), "eth0", odd=(0,)),
    ClusterRow("a firewall", "peer-unreachable", lambda: Host(deaf=("eth0",)), "-i eth0 -s 10.7.0.0/16"),
    ClusterRow("a firewall, of two", "peer-unreachable", lambda: Host(deaf=("eth0",)), "iptables", size=2, odd=(1,)),
    ClusterRow("no way out", "peer-unreachable", lambda: Host(mute=True), "but cannot connect to gpu00 and gpu03"),
    ClusterRow(
        "one pair is cut",
        "peer-unreachable",
        lambda: Host(faults=[Fault("gloo", beside=1)], deaf_to=(1,)),
        "cannot be reached from gpu01",
    ),
    ClusterRow(
        "containers with one address",
        "peer-unreachable",
        lambda: Host(only_address("172.17.0.2") | DOCKER),
        "on the host's network",
        odd=ALL,
    ),
    ClusterRow("a lost launcher", "peer-unreachable", lambda: Host(faults=[Fault("check", "lost")]), "fell silent"),
    ClusterRow("lost before any rank", "peer-unreachable", lambda: Host(leaves_early=True), "fell silent"),
    ClusterRow("one of two is lost", "peer-unreachable", lambda: Host(leaves_early=True), "fell", size=2, odd=(1,)),
    ClusterRow("an unknown name", "host-name-unknown", lambda: Host(name_resolves=False), "IP", severity="info"),
]

FAILURES = [
    ClusterRow(
        "direct copies hang on one machine of several",
        "p2p-broken",
        lambda: Host({"network.iommu_translates": True}, [Fault("check", mended_by="NCCL_P2P_DISABLE")]),
        "iommu=pt",
    ),
    ClusterRow(
        "direct copies corrupt",
        "p2p-broken",
        lambda: Host(NVLINKS, [Fault("check", "wrong", mended_by="NCCL_P2P_DISABLE")], own_gbps=9.0),
        "With NCCL_P2P_DISABLE=1 it worked, at 9 GB/s, where 12 NVLinks would carry 240 GB/s",
        size=1,
        odd=(0,),
    ),
    ClusterRow(
        "one adapter does not carry",
        "rdma-broken",
        lambda: infiniband(Fault("check", mended_by="NCCL_IB_DISABLE", across=True)),
        "export NCCL_IB_DISABLE=1",
        others=infiniband,
    ),
    ClusterRow(
        "memory cannot be pinned",
        "memlock-low",
        lambda: infiniband(
            Fault("nccl", "failed", PINNING, mended_by="NCCL_IB_DISABLE", across=True), facts=rdma(memlock_kib=64)
        ),
        "ulimit -l unlimited",
        others=infiniband,
    ),
    ClusterRow(
        "an error that a signature knows",
        "shm-small",
        lambda: Host(faults=[Fault("nccl", "failed", "Last error:\nError while creating shared memory segment")]),
        "too small for NCCL",
    ),
    ClusterRow(
        "a GPU fails",
        "collective-failed",
        lambda: Host(faults=[Fault("context", "failed")]),
        "A rank here failed while starting CUDA",
    ),
    ClusterRow(
        "a crash",
        "collective-failed",
        lambda: Host(faults=[Fault("timing", "crashed")]),
        "it ended with SIGSEGV.\nChanging NCCL_P2P_DISABLE did not help.",
    ),
    ClusterRow(
        "a hang with any other",
        "collective-failed",
        lambda: Host(faults=[Fault("check", across=True)]),
        "which worked with other machines, the all-reduce hung while doing the first all-reduce",
    ),
    ClusterRow(
        "a hang between two",
        "collective-failed",
        lambda: Host(faults=[Fault("check", beside=1)]),
        "each work with others",
        blamed=(1, 2),
    ),
    ClusterRow(
        "a hang only at full size",
        "collective-failed",
        lambda: Host(faults=[Fault("nccl", fewest=3)]),
        "It works in pairs",
        blamed=ALL,
    ),
    ClusterRow(
        "a slow first start, which any setting seems to mend",
        "collective-failed",
        lambda: Host(faults=[Fault("nccl", times=1)]),
        "failed once",
        severity="warning",
        size=1,
        odd=(0,),
    ),
    ClusterRow("no NCCL", "backend-missing", lambda: Host({"network.backends": ["gloo"]}), "--backend gloo"),
    ClusterRow("one GPU", "collective-not-run", lambda: Host(gpus=1), "--via", severity="info", size=1, odd=(0,)),
    ClusterRow("no GPU starts", "collective-not-run", lambda: Host(cards(gpu()), gpus=0), "did not start", "info"),
]

SLOWNESS = [
    ClusterRow("a slow interface", "link-slow", lambda: Host(gbps=10.0), "at most 10 GB/s on eth0", "warning"),
    ClusterRow("the first of three", "link-slow", lambda: Host(gbps=2.0), "eth0", "warning", size=3, odd=(0,)),
    ClusterRow("a slow adapter", "link-slow", lambda: infiniband(gbps=22.0), "mlx5_0", "warning", others=infiniband),
    ClusterRow("slow within", "link-slow", lambda: Host(own_gbps=5.0), "Its own GPUs reach 5 GB/s", "warning"),
    ClusterRow(
        "slow and in use",
        "link-slow",
        lambda: Host(cards(gpu(0, utilization=90), gpu(1)), gbps=5.0),
        "other programs",
        severity="info",
    ),
    ClusterRow("all are slow", "link-slow", lambda: infiniband(gbps=4.0), "about 50 GB/s", "warning", odd=ALL),
    ClusterRow("a cable at 1 Gb/s", "link-slow", lambda: Host(mbps=1000), "1 Gb/s", "warning", size=2, odd=(1,)),
    ClusterRow(
        "a port at half its rate",
        "link-slow",
        lambda: Host(rdma(mbps=100_000)),
        "100 Gb/s",
        severity="warning",
        others=infiniband,
        quick=True,
    ),
]


def setup(name, rule, facts, says, severity="warning", **more):
    return ClusterRow(name, rule, lambda: Host(facts), says, severity, **{"quick": True} | more)


OLDER_NCCL = {"network.nccl.version": "2.27.5"}
SETUP = [
    setup("another NCCL", "nccl-mismatch", OLDER_NCCL, "pip install nvidia-nccl-cu13==2.30.7", "error"),
    setup("another torch", "nccl-mismatch", OLDER_NCCL | torch("2.9.1", "13.0"), "with PyTorch 2.14.1+cu130", "error"),
    setup("a stray setting", "nccl-settings-differ", env(NCCL_ALGO="Tree"), "unset NCCL_ALGO"),
    setup("a stray line", "nccl-settings-differ", conf("NCCL_PROTO", "LL"), "NCCL_PROTO from /etc/nccl.conf"),
    setup(
        "a missing setting", "nccl-settings-differ", {}, "export NCCL_NET=IB", others=lambda: Host(env(NCCL_NET="IB"))
    ),
    setup("little locked memory", "memlock-low", rdma(memlock_kib=8192), "8,192 KiB", others=infiniband),
    setup("no verbs", "fast-link-unused", rdma(library=False), "install -y libibverbs1", others=infiniband),
    setup("no devices", "fast-link-unused", rdma(devices=False) | DOCKER, "--device /dev/inf", others=infiniband),
    setup("RDMA off", "fast-link-unused", rdma() | conf("NCCL_IB_DISABLE", "1"), "export NCCL_IB_DISABLE=0", odd=ALL),
    setup("no such adapter", "fast-link-unused", rdma() | env(NCCL_IB_HCA="mlx4"), "unset", odd=ALL, quick=False),
    setup("NVLink off", "fast-link-unused", NVLINKS | env(NCCL_P2P_DISABLE="1"), "export NCCL_P2P_DISABLE=0"),
    setup("a port is down", "link-down", rdma("active", "down"), "not active: mlx5_1:1", others=infiniband),
    setup("no subnet manager", "link-down", rdma("init", "init"), "opensm", odd=ALL),
    setup(
        "NVLinks are down",
        "link-down",
        {"network.nvlinks": [{"gpu": 0, "active": 12}, {"gpu": 1, "active": 10}]},
        "nvidia-smi nvlink --status -i 1",
    ),
    setup("an IOMMU", "iommu-translates", {"network.iommu_translates": True}, "iommu=pt", "info"),
]

ROWS = [*INTERFACES, *CONNECTIONS, *FAILURES, *SLOWNESS, *SETUP]
