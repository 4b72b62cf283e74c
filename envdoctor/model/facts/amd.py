"""AMD's GPUs and their driver, as Linux shows them. `gpus` and `driver` among the facts are NVIDIA's."""

from typing import Literal

from envdoctor.model.facts.record import Public, Record


class DeviceFile(Record, frozen=True):
    """Whether this user can read and write a file in /dev.

    `member` says that the user is in its group, even if only from the next login on.
    """

    path: Public
    access: Literal["ok", "denied", "absent"]
    group: str | None = None
    gid: int | None = None
    member: bool | None = None


class AmdGpu(Record, frozen=True):
    """One of AMD's GPUs.

    `node` is its number in the driver's topology, which counts processors too. No override changes `target`.
    """

    node: int | None = None
    target: Public | None = None
    pci_id: Public | None = None
    bus_id: Public | None = None
    render: DeviceFile | None = None


class Amd(Record, frozen=True):
    """AMD's driver and GPUs.

    `loaded` is about the amdgpu kernel module, which has a `version` only if it is AMD's own package.
    """

    loaded: bool | None = None
    version: Public | None = None
    kfd: DeviceFile | None = None
    gpus: list[AmdGpu] | None = None
