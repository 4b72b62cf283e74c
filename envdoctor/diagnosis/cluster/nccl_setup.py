"""What is set up badly for NCCL, or unlike the other machines. None of it needs a rank to be seen."""

from collections import Counter, defaultdict

from envdoctor.base.text import counted
from envdoctor.base.versions import numbers
from envdoctor.diagnosis.cluster.slowness import usual_number
from envdoctor.diagnosis.cluster.study import Blames, Study, blame
from envdoctor.machine.cluster import links
from envdoctor.machine.cluster.nodes import Node
from envdoctor.model.facts.network import Round

# Ranks that disagree on one of these choose different ways to talk, and hang or fail.
MUST_AGREE = (
    *("NCCL_ALGO", "NCCL_PROTO", "NCCL_BUFFSIZE", "NCCL_NET", "NCCL_IB_DISABLE", "NCCL_SOCKET_FAMILY"),
    *("NCCL_SOCKET_NTHREADS", "NCCL_NSOCKS_PERTHREAD"),
)
# Linux's defaults are 64 KiB and 8 MiB, and NCCL pins several MiB for each connection.
LOW_MEMLOCK_KIB = 64 << 10


def nccl_mismatch(study: Study) -> Blames:
    versions = {node: node.network.nccl.version for node in study.nodes.values() if node.network.nccl.version}
    counts = Counter(versions.values())
    if len(counts) < 2:
        return
    usual = max(counts, key=lambda version: (counts[version], numbers(version)))
    like = next(node for node, version in versions.items() if version == usual)
    for node, version in versions.items():
        if version == usual:
            continue
        values = {"version": version, "usual": usual, "others": counted(counts[usual], "machine")}
        if node.facts.torch.version == like.facts.torch.version:
            wheels = [name for name in node.facts.torch.requires or {} if name.startswith("nvidia-nccl")]
            yield blame(node, "nccl-mismatch", "library", wheel=next(iter(wheels), None), **values)
        else:
            yield blame(node, "nccl-mismatch", "torch", their_torch=like.facts.torch.version, **values)


def _effective(node: Node, variable: str) -> str | None:
    """Returns a setting, or None where it comes to the same as no setting."""
    value = node.setting(variable)
    return None if value == "" or (value == "0" and variable.endswith("_DISABLE")) else value


def nccl_settings(study: Study) -> Blames:
    for variable in MUST_AGREE:
        values = {node: _effective(node, variable) for node in study.nodes.values()}
        counts = Counter(values.values())
        usual = max(counts, key=lambda value: (counts[value], value is None))
        for node, value in values.items():
            if value == usual:
                continue
            line = node.set_in_file(variable)
            yield blame(
                node,
                "nccl-settings-differ",
                "seen",
                variable=variable,
                here=f"{value}, from {line.file}" if line else value or "not set",
                there=usual or "not set",
                others=counted(counts[usual], "machine"),
                value=usual,
                stale=variable if usual is None and not line else None,
                file=line.file if usual is None and line else None,
            )


def _turned_off(node: Node, variable: str) -> dict[str, str | None] | None:
    """Returns the values that say where a transport is turned off, if it is."""
    if node.setting(variable) != "1":
        return None
    line = node.set_in_file(variable)
    return {"variable": variable, "place": line.file if line else "the environment"}


def _as_it_was(study: Study, node: Node) -> Round | None:
    """Returns a machine's part in an all-reduce of all that worked with every transport."""
    return study.success.parts.get(node.position) if study.success and not study.switch else None


def _why_unused(study: Study, node: Node, ports: str) -> Blames:
    assert node.network.rdma
    part = _as_it_was(study, node)
    if part and part.log.network not in (None, "Socket"):
        return
    if values := _turned_off(node, "NCCL_IB_DISABLE"):
        yield blame(node, "fast-link-unused", "rdma-off", ports=ports, **values)
    elif not node.network.rdma.devices:
        yield blame(node, "fast-link-unused", "no-devices", ports=ports)
    elif not node.network.rdma.library:
        yield blame(node, "fast-link-unused", "no-library", ports=ports)
    elif part and part.log.network and node.setting("NCCL_IB_HCA"):
        yield blame(node, "fast-link-unused", "no-adapter", ports=ports, adapters=node.setting("NCCL_IB_HCA"))


def fast_link_unused(study: Study) -> Blames:
    # An Ethernet port is listed whether or not its network is set up for RoCE, so only InfiniBand counts.
    active = {node: [port.name for port in node.active_ports if port.infiniband] for node in study.nodes.values()}
    for node, ports in active.items():
        if study.cluster.spans_hosts and all(active.values()):
            yield from _why_unused(study, node, counted(len(ports), "active InfiniBand port"))
        values = _turned_off(node, "NCCL_P2P_DISABLE")
        if values and any(gpu.active for gpu in node.network.nvlinks):
            yield blame(node, "fast-link-unused", "nvlink-off", **values)


def memlock_low(study: Study) -> Blames:
    for node in study.nodes.values():
        rdma, part = node.network.rdma, _as_it_was(study, node)
        if not (rdma and rdma.library and rdma.devices and node.active_ports and study.cluster.spans_hosts):
            continue
        if part or node.setting("NCCL_IB_DISABLE") == "1":  # it was enough, or is not needed
            continue
        if rdma.memlock_kib is not None and rdma.memlock_kib <= LOW_MEMLOCK_KIB:
            yield blame(node, "memlock-low", "seen", kib=f"{rdma.memlock_kib:,}")


def _ports_down(study: Study) -> Blames:
    """Yields machines with fewer active ports than most. A second port with no cable in it is common, and no fault."""
    with_ports = [node for node in study.nodes.values() if node.network.rdma]
    usual = usual_number(len(node.active_ports) for node in with_ports)
    for node in with_ports:
        assert node.network.rdma
        inactive = [port for port in node.network.rdma.ports if port.state != "active"]
        waiting = [port.name for port in inactive if port.infiniband and port.state == "init"]
        if waiting and not any(port.infiniband for port in node.active_ports):
            yield blame(node, "link-down", "no-manager", ports=", ".join(waiting))
        elif inactive and len(node.active_ports) < usual:
            ports = ", ".join(port.name for port in inactive)
            yield blame(node, "link-down", "port", ports=ports, active=len(node.active_ports), usual=usual)


def _nvlinks_down(study: Study) -> Blames:
    """Yields GPUs with fewer active links than most of their model. A card with none may just have no bridge."""
    by_model = defaultdict(list)
    for node in study.nodes.values():
        names = {gpu.index: gpu.name for gpu in node.facts.gpus or []}
        for gpu in node.network.nvlinks:
            by_model[names.get(gpu.gpu) or ""].append((node, gpu))
    for model, gpus in by_model.items():
        usual = usual_number(gpu.active for _, gpu in gpus)
        for node, gpu in gpus:
            if gpu.active < usual and (gpu.active or links.ON_A_BOARD.search(model)):
                yield blame(node, "link-down", "nvlink", index=gpu.gpu, active=gpu.active, usual=usual)


def link_down(study: Study) -> Blames:
    if study.cluster.spans_hosts:
        yield from _ports_down(study)
    yield from _nvlinks_down(study)


def iommu_translates(study: Study) -> Blames:
    for node in study.nodes.values():
        over_pcie = len(node.patient.visible) > 1 and not any(gpu.active for gpu in node.network.nvlinks)
        if not (node.network.iommu_translates and over_pcie) or _as_it_was(study, node):
            continue
        if study.switch == "NCCL_P2P_DISABLE" and study.success:
            yield blame(node, "p2p-broken", "iommu")
        elif node.setting("NCCL_P2P_DISABLE") != "1":
            yield blame(node, "iommu-translates", "seen")


DETECTORS = [nccl_mismatch, nccl_settings, fast_link_unused, memlock_low, link_down, iommu_translates]
