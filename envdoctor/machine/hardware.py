"""The GPUs and the driver, from whichever source knows best."""

import re
from functools import cached_property

from msgspec.structs import replace

from envdoctor.base import limits
from envdoctor.base.versions import numbers
from envdoctor.knowledge import tables
from envdoctor.machine import visibility
from envdoctor.machine.architectures import sm
from envdoctor.model.facts import Facts, Gpu, Memory, PciDevice

NVIDIA, AMD, INTEL = "10de", "1002", "8086"
NVML_MISMATCH, NVML_UNKNOWN = 18, 999
CUDA_STUB, CUDA_NO_DEVICE, CUDA_MISMATCH, CUDA_COMPAT = 34, 100, 803, 804
CUDA_NO_FABRIC = 802
# Eight of these on one board are joined by NVSwitches. Four are joined directly.
ON_AN_HGX_BOARD = re.compile(r"SXM[-3-9]|H100 80GB HBM|\b(H200|H800|H20|B200|B300)\b(?! NVL| PCIe)")


def label(gpu: Gpu) -> str:
    return f"GPU {gpu.index} ({gpu.name})" if gpu.name else f"GPU {gpu.index}"


def capabilities_of(gpus: list[Gpu]) -> list[int]:
    """Returns the architectures that are known, such as 86."""
    return [number for gpu in gpus if (number := sm(gpu.capability))]


def ordinal_of(device: str) -> int:
    """Returns 1 for "cuda:1", and 0 where a device has no number."""
    return next(iter(numbers(device.partition(":")[2])), 0)


def nearly_full(gpu: Gpu) -> bool:
    if gpu.free_mib is None or gpu.memory_mib is None:
        return False
    return gpu.free_mib < min(limits.ROOM_MIB, limits.ROOM_SHARE * gpu.memory_mib)


def held_by_others(memory: Memory) -> bool:
    """Returns whether more is in use than the program, its context and a desktop can account for."""
    return memory.total_mib - memory.free_mib - memory.own_mib > max(2048, memory.total_mib / 3)


def locked(gpu: Gpu) -> bool:
    """Whether its compute mode keeps us out. Under MPS, the one process that holds it lets everyone in."""
    holders = [
        process
        for process in gpu.processes or []
        if process.compute is not False and "mps" not in (process.program or "")
    ]
    return gpu.compute_mode == "prohibited" or (gpu.compute_mode == "exclusive" and bool(holders))


def _completed(gpu: Gpu) -> Gpu:
    model = None if gpu.capability and gpu.name else tables.model(gpu.pci_id, gpu.name)
    if model is None:
        return gpu
    return replace(gpu, name=gpu.name or model.name, capability=gpu.capability or model.compute_capability)


class Hardware:
    """What the facts show of the GPUs and their driver."""

    def __init__(self, facts: Facts) -> None:
        self.facts = facts
        self.libcuda = facts.driver.libcuda
        # Text shows only part of a machine, so what it does not mention is unknown rather than absent.
        self.pasted = facts.paste is not None and not facts.probes

    def on_bus(self, vendor: str) -> list[PciDevice]:
        return [device for device in self.facts.machine.pci or [] if device.vendor == vendor]

    @cached_property
    def gpus(self) -> list[Gpu]:
        """The NVIDIA GPUs. What NVML and libcuda answer outranks the bus, which sandboxes hide."""
        from_cuda = []
        for index, device in enumerate(self.libcuda.devices or []):
            from_cuda.append(Gpu(index, device.name, capability=device.capability, bus_id=device.bus_id))
        from_bus = []
        for index, card in enumerate(self.on_bus(NVIDIA)):
            from_bus.append(Gpu(index, bus_id=card.bus_id, pci_id=card.device or None))
        from_nvml = self.facts.gpus or []
        # An unknown error is only a hint that a GPU is lost. If CUDA has them all, the error was NVML's own.
        cuda_has_all = len({gpu.bus_id for gpu in from_cuda}) >= len(from_nvml)
        if cuda_has_all and all(gpu.nvml_status == NVML_UNKNOWN for gpu in from_nvml):
            from_nvml = []
        return [_completed(gpu) for gpu in from_nvml or from_cuda or from_bus]

    @property
    def has_nvidia(self) -> bool | None:
        driver, machine = self.facts.driver, self.facts.machine
        if self.gpus or machine.jetson or driver.module.loaded or driver.wsl_libcuda:
            return True
        if driver.folders and driver.device_nodes:  # a sandbox such as gVisor shows nothing else
            return True
        if self.pasted:
            if driver.version or (self.facts.live.available and self.facts.torch.backend == "cuda"):
                return True
            return False if machine.pci is not None or machine.os == "macos" else None
        if driver.nvml_status in (None, NVML_MISMATCH, NVML_UNKNOWN) or machine.os is None:
            return None
        # Any other code comes from a driver that found a GPU and could not start it.
        return False if self.libcuda.found is False or self.libcuda.init in (CUDA_STUB, CUDA_NO_DEVICE) else None

    @property
    def rocm_gpus(self) -> list[PciDevice]:
        """AMD's separate cards from Vega 20 on, and the Ryzen AI Max. Other processors' graphics have other ids."""
        return [
            card
            for card in self.on_bus(AMD)
            if "7300" <= card.device < "7600" or card.device.startswith(("66a", "1586"))
        ]

    @property
    def intel_gpus(self) -> list[tables.IntelModel]:
        """Intel's GPUs that PyTorch supports, the separate cards first."""
        if self.pasted and self.facts.paste and self.facts.paste.intel_gpu:
            return [model for model in tables.intel_models() if model.name == self.facts.paste.intel_gpu]
        ids = {device.device for device in self.on_bus(INTEL)}
        return [model for model in tables.intel_models() if ids & set(model.pci_device_ids.split())] if ids else []

    @cached_property
    def by_bus(self) -> list[Gpu]:
        """The GPUs that CUDA can use, as it numbers them under CUDA_DEVICE_ORDER=PCI_BUS_ID."""
        # A GPU that NVML may not open is one that the job was not given.
        usable = [gpu for gpu in self.gpus if not gpu.lost and gpu.mig_instances != 0 and not gpu.nvml_status]
        return sorted(usable, key=lambda gpu: gpu.bus_id or "")

    @cached_property
    def selection(self) -> visibility.Selection | None:
        """What CUDA_VISIBLE_DEVICES comes to, where it is set and we can tell."""
        value = self.facts.environment.get("CUDA_VISIBLE_DEVICES")
        if value is None or value.startswith("MIG-") or not self.by_bus:
            return None
        # A paste may list only some of the GPUs, and never with their UUIDs.
        if self.pasted and (
            "GPU-" in value or not (self.libcuda.init == CUDA_NO_DEVICE or self.facts.live.available is False)
        ):
            return None
        if not self.facts.gpus and (self.libcuda.devices or "GPU-" in value):  # no list to read it against
            return None
        return visibility.select(value, self._in_cuda_order)

    @property
    def _in_cuda_order(self) -> list[Gpu]:
        if self.facts.environment.get("CUDA_DEVICE_ORDER") == "PCI_BUS_ID":
            return self.by_bus
        return sorted(self.by_bus, key=lambda gpu: -(sm(gpu.capability) or 0))  # a guess at "fastest first"

    @cached_property
    def visible(self) -> list[Gpu]:
        """The GPUs that CUDA sees, cuda:0 first. Where CUDA gave its own answer, this is it."""
        if not self.libcuda.devices:
            return self.selection.gpus if self.selection else self._in_cuda_order
        by_id = {gpu.bus_id: gpu for gpu in self.gpus if gpu.bus_id}
        if len(self.gpus) == 1 and not by_id:  # NVML gives no address for a Jetson's GPU
            by_id = {self.libcuda.devices[0].bus_id or "": self.gpus[0]}
        found = []
        for index, device in enumerate(self.libcuda.devices):
            gpu = by_id.get(device.bus_id or "") or Gpu(index, device.name)
            found.append(replace(gpu, capability=gpu.capability or device.capability))
        return found

    def at_ordinal(self, ordinal: int | None) -> Gpu | None:
        """Returns the GPU that CUDA calls by this number, or the first if there is no number."""
        return dict(enumerate(self.visible)).get(ordinal or 0)

    @property
    def capabilities(self) -> list[int]:
        """The architectures of the GPUs that the user means to use, the default device first."""
        return capabilities_of(self.examined or self.gpus)

    @property
    def needs_open_modules(self) -> bool:
        """Whether a GPU works only with NVIDIA's open kernel modules."""
        models = [tables.model(gpu.pci_id, gpu.name) for gpu in self.gpus]
        return any(model and model.kernel_module == "open" for model in models)

    @property
    def needs_fabric_manager(self) -> bool:
        """Whether the GPUs are joined by NVSwitches that this system has to set up."""
        switches = self.facts.machine.nvswitches
        if switches or self.libcuda.init == CUDA_NO_FABRIC:
            return True
        on_the_board = [gpu for gpu in self.gpus if ON_AN_HGX_BOARD.search(gpu.name or "")]
        # From Blackwell on, the switches are not on the bus. Before it, a guest without them leaves them to its host.
        return len(on_the_board) >= 8 and (switches is None or min(capabilities_of(on_the_board), default=0) >= 100)

    @property
    def in_container(self) -> bool:
        return self.facts.machine.container not in (None, "none")

    @property
    def other_backend(self) -> bool:
        """Whether the user asked for a device that has nothing to do with CUDA."""
        return (self.facts.options.device or "").startswith(("cpu", "mps", "xpu"))

    @property
    def default(self) -> int:
        """CUDA's number for the device that the user will use first."""
        return ordinal_of(self.facts.options.device or "")

    @property
    def examined(self) -> list[Gpu]:
        """The GPUs that the question is about, the default device first."""
        return self.visible if self.facts.options.device in (None, "all") else self.visible[self.default :][:1]

    @property
    def windows_driver(self) -> bool:
        return self.facts.machine.os == "windows" or bool(self.facts.machine.wsl)

    def under_wddm(self, gpu: Gpu) -> bool:
        """Whether Windows manages its memory. Then idle memory is paged out, and every window counts as compute."""
        return gpu.driver_model != "tcc" if gpu.driver_model else self.windows_driver

    def shares_memory(self, gpu: Gpu) -> bool:
        pairs = zip(self.visible, self.libcuda.devices or [], strict=False)
        return any(device.shares_memory for seen, device in pairs if seen.index == gpu.index)

    @property
    def branch_cuda(self) -> str | None:
        branch = tables.branch(self.facts.driver.version)
        return branch.max_cuda if branch else None

    @cached_property
    def ceiling(self) -> str | None:
        """The newest CUDA that the driver reports. A compat libcuda that works raises it; one that fails does not."""
        if self.libcuda.init in (CUDA_STUB, CUDA_MISMATCH, CUDA_COMPAT) and self.branch_cuda:
            return self.branch_cuda
        return self.libcuda.cuda or self.facts.driver.cuda or self.branch_cuda

    def driver_runs(self, cuda: str | None) -> bool | None:
        """Whether the driver runs binaries built with this CUDA version."""
        wanted, ceiling = numbers(cuda)[:2], numbers(self.ceiling)[:2]
        if not wanted or not ceiling:  # a driver that is in no branch is older than them all
            return False if wanted and self.facts.driver.version else None
        if wanted > ceiling and (wanted[0] < 11 or wanted[0] > ceiling[0]):
            return False
        row, version = tables.cuda(cuda), self.facts.driver.version
        if row and version and ceiling <= numbers(self.branch_cuda):
            return numbers(version) >= numbers(row.min_driver(self.windows_driver))
        return True
