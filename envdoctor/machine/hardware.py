"""The GPUs and the driver, from whichever source knows best."""

from functools import cached_property

from msgspec.structs import replace

from envdoctor.base import limits
from envdoctor.base.versions import numbers
from envdoctor.knowledge import tables
from envdoctor.machine import visibility
from envdoctor.machine.architectures import sm
from envdoctor.model.facts import Facts, Gpu, Memory, PciDevice

NVIDIA, AMD = "10de", "1002"
NVML_MISMATCH, NVML_UNKNOWN = 18, 999
CUDA_STUB, CUDA_MISMATCH, CUDA_COMPAT = 34, 803, 804


def label(gpu: Gpu) -> str:
    return f"GPU {gpu.index} ({gpu.name})" if gpu.name else f"GPU {gpu.index}"


def ordinal_of(device: str) -> int:
    """1 for "cuda:1", and 0 where a device has no number."""
    return next(iter(numbers(device.partition(":")[2])), 0)


def nearly_full(gpu: Gpu) -> bool:
    if gpu.free_mib is None or gpu.memory_mib is None:
        return False
    return gpu.free_mib < min(limits.ROOM_MIB, limits.ROOM_SHARE * gpu.memory_mib)


def held_by_others(memory: Memory) -> bool:
    """Beyond what the program's own context and a desktop can account for."""
    return memory.total_mib - memory.free_mib - memory.own_mib > max(2048, memory.total_mib / 3)


def locked(gpu: Gpu) -> bool:
    """Whether its compute mode keeps us out. Under MPS, the one process that holds it lets everyone in."""
    holders = [each for each in gpu.processes or [] if each.compute is not False and "mps" not in (each.program or "")]
    return gpu.compute_mode == "prohibited" or (gpu.compute_mode == "exclusive" and bool(holders))


def _completed(gpu: Gpu) -> Gpu:
    model = None if gpu.capability and gpu.name else tables.model(gpu.pci_id, gpu.name)
    if model is None:
        return gpu
    return replace(gpu, name=gpu.name or model.name, capability=gpu.capability or model.compute_capability)


class Hardware:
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
        from_cuda = [
            Gpu(index, each.name, capability=each.capability, bus_id=each.bus_id)
            for index, each in enumerate(self.libcuda.devices or [])
        ]
        from_nvml = self.facts.gpus or []
        # An unknown error is only a hint that a GPU is lost. If CUDA has them all, it was NVML's own.
        if len({gpu.bus_id for gpu in from_cuda}) >= len(from_nvml) and all(
            gpu.nvml_status == NVML_UNKNOWN for gpu in from_nvml
        ):
            from_nvml = []
        found = (
            from_nvml
            or from_cuda
            or [
                Gpu(index, bus_id=each.bus_id, pci_id=each.device or None)
                for index, each in enumerate(self.on_bus(NVIDIA))
            ]
        )
        return [_completed(gpu) for gpu in found]

    @property
    def has_nvidia(self) -> bool | None:
        driver, machine = self.facts.driver, self.facts.machine
        if self.gpus or machine.jetson or driver.module.loaded or driver.wsl_libcuda:
            return True
        if self.pasted:
            if driver.version or (self.facts.live.available and self.facts.torch.backend == "cuda"):
                return True
            return False if machine.pci is not None or machine.os == "macos" else None
        if driver.nvml_status in (None, NVML_MISMATCH, NVML_UNKNOWN) or machine.os is None:
            return None
        # Any other code comes from a driver that found a GPU and could not start it.
        return False if self.libcuda.found is False or self.libcuda.init in (CUDA_STUB, 100) else None

    @property
    def rocm_gpus(self) -> list[PciDevice]:
        """AMD's separate cards from Vega 20 on. The graphics inside its CPUs have ids outside these ranges."""
        return [each for each in self.on_bus(AMD) if "7300" <= each.device < "7600" or each.device.startswith("66a")]

    @cached_property
    def by_bus(self) -> list[Gpu]:
        """As CUDA numbers them under CUDA_DEVICE_ORDER=PCI_BUS_ID: it leaves out those that it cannot use."""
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
        if self.pasted and ("GPU-" in value or not (self.libcuda.init == 100 or self.facts.live.available is False)):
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
        """cuda:0 first. CUDA's own answer where it gave one."""
        if self.libcuda.devices:
            by_id = {gpu.bus_id: gpu for gpu in self.gpus if gpu.bus_id}
            if len(self.gpus) == 1 and not by_id:  # NVML gives no address for a Jetson's GPU
                by_id = {self.libcuda.devices[0].bus_id or "": self.gpus[0]}
            found = [
                by_id.get(each.bus_id or "") or Gpu(index, each.name) for index, each in enumerate(self.libcuda.devices)
            ]
            return [
                gpu if gpu.capability else replace(gpu, capability=each.capability)
                for gpu, each in zip(found, self.libcuda.devices, strict=True)
            ]
        return self.selection.gpus if self.selection else self._in_cuda_order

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
        """Then Windows manages its memory, pages out what is idle, and counts the desktop's programs as compute."""
        return gpu.driver_model != "tcc" if gpu.driver_model else self.windows_driver

    def shares_memory(self, gpu: Gpu) -> bool:
        pairs = zip(self.visible, self.libcuda.devices or [], strict=False)
        return any(device.shares_memory for each, device in pairs if each.index == gpu.index)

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
