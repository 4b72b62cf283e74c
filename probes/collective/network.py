"""The network probe: what this machine would use to reach other GPUs. It connects to nothing."""

from __future__ import annotations

import hashlib
import os
import sys
from typing import Any

from ..channel import Channel
from ..system import read
from . import fabric, interfaces, nccl


def _stack(own: list[interfaces.Address]) -> int:
    """Returns a number that processes share only if they share their interfaces, as two tasks on one host do."""
    namespace = os.path.realpath("/proc/self/ns/net").rpartition("/")[2]
    identity = ascii([read("/proc/sys/kernel/random/boot_id"), namespace, own])
    return int(hashlib.sha256(identity.encode()).hexdigest()[:12], 16)


def run(channel: Channel, options: dict[str, Any]) -> None:
    sys.dont_write_bytecode = True
    if sys.platform != "linux":
        return
    own = []
    with channel.stage("interfaces"):
        own = interfaces.addresses()
        channel.facts(network={"stack": _stack(own), "interfaces": interfaces.describe(own)})
    with channel.stage("fabric"):
        channel.facts(network={"rdma": fabric.rdma(), "iommu_translates": fabric.iommu_translates()})
    with channel.stage("nccl-library"):
        channel.facts(network={"nccl": {"settings": nccl.settings_in_files(options["variables"])}})
        path = nccl.library_path()
        if path:
            channel.facts(network={"nccl": nccl.ask(path)})
    # These come last, since a name server or a driver can hang.
    with channel.stage("host-name"):
        channel.facts(network={"host_name_is_on": interfaces.of_host_name(own) or "none"})
    with channel.stage("nvlinks"):
        channel.facts(network={"nvlinks": fabric.nvlinks(options["pynvml"])})
