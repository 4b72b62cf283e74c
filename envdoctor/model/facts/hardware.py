"""The machine, its driver and its GPUs."""

from typing import Literal

from msgspec import field

from envdoctor.model.facts.record import Public, Record


class Link(Record, frozen=True):
    gen: int | None = None
    width: int | None = None
    max_gen: int | None = None
    max_width: int | None = None


class PciDevice(Record, frozen=True):
    """A GPU on the PCI bus.

    `uplinks` are the links between its own and the processor. A virtual machine does not show them.
    """

    vendor: Public
    device: Public
    bus_id: Public | None = None
    driver: Public | None = None
    uplinks: list[Link] | None = None


class Machine(Record, frozen=True):
    """The host and its operating system.

    `driver_runfile` says whether NVIDIA's .run file installed the driver, rather than a package. `arch` is what the
    interpreter runs as: x86_64 with `apple_silicon` means Rosetta.
    """

    os: Literal["linux", "windows", "macos", "other"] | None = None
    name: str | None = None
    distribution: Public | None = None
    distribution_version: Public | None = None
    distribution_like: list[Public] = []
    driver_runfile: bool | None = None
    kernel: str | None = None
    arch: Public | None = None
    glibc: Public | None = None
    wsl: bool | None = None
    container: Public | None = None
    jetson: bool | None = None
    apple_silicon: bool | None = None
    rocm: bool | None = None
    secure_boot: bool | None = None
    shm_mib: int | None = None
    pci: list[PciDevice] | None = None
    nvswitches: int | None = None
    root: bool | None = None
    hostname: str | None = None
    user: str | None = None
    other_users: list[str] = []
    home: str | None = None


class CudaDevice(Record, frozen=True):
    """A GPU that `shares_memory` with the host is part of the processor, or has a coherent link to it."""

    name: Public | None = None
    capability: Public | None = None
    bus_id: Public | None = None
    shares_memory: bool | None = None


class Libcuda(Record, frozen=True):
    """The driver's CUDA library.

    `path` is where the loader found it, `file` what that links to, and `init` the code of cuInit.
    """

    found: bool | None = None
    error: str | None = None
    path: str | None = None
    file: str | None = None
    cuda: Public | None = None
    init: int | None = None
    devices: list[CudaDevice] | None = None


class KernelModule(Record, frozen=True):
    """NVIDIA's kernel module. `built` says whether one is installed for the running kernel."""

    loaded: bool | None = None
    version: Public | None = None
    open: bool | None = None
    uvm: bool | None = None
    built: bool | None = None


class Driver(Record, frozen=True):
    """NVIDIA's driver.

    `version` and `cuda` are NVML's, as in the header of nvidia-smi. `folders` are those of the places where clouds and
    containers keep the driver that do hold a libcuda.
    """

    version: Public | None = None
    cuda: Public | None = None
    nvml_status: int | None = None
    libcuda: Libcuda = field(default_factory=Libcuda)
    module: KernelModule = field(default_factory=KernelModule)
    device_nodes: list[str] | None = None
    wsl_libcuda: bool | None = None
    folders: list[str] | None = None
    log: list[str] = []


class Process(Record, frozen=True):
    pid: int
    program: str | None = None
    memory_mib: int | None = None
    compute: bool | None = None


class Gpu(Record, frozen=True):
    """One of NVIDIA's GPUs.

    `index` is nvidia-smi's. `link` was read at rest. `mig_instances` is set only in MIG mode, `driver_model` under
    Windows' driver, and `vgpu_licensed` on a vGPU.
    """

    index: int
    name: Public | None = None
    uuid: str | None = None
    capability: Public | None = None
    bus_id: Public | None = None
    pci_id: Public | None = None
    lost: bool | None = None
    nvml_status: int | None = None
    memory_mib: int | None = None
    free_mib: int | None = None
    processes: list[Process] | None = None
    compute_mode: Literal["default", "exclusive", "prohibited"] | None = None
    persistence: bool | None = None
    display: bool | None = None
    mig_instances: int | None = None
    driver_model: Literal["wddm", "tcc", "mcdm"] | None = None
    vgpu_licensed: bool | None = None
    link: Link | None = None
    throttle: list[Public] | None = None
    temperature_c: int | None = None
    clock_mhz: int | None = None
    max_clock_mhz: int | None = None
    utilization: int | None = None
    ecc_uncorrected: int | None = None
    remap_pending: bool | None = None
    remap_failed: bool | None = None
