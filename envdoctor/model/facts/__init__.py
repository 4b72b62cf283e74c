"""Everything that is known about one machine. Rules see nothing else.

None means unknown, and is left out of the JSON. What is known to be absent has a value of its own:
False, an empty list, or "none".
"""

from typing import Literal

from msgspec import field

from envdoctor.model.facts.amd import Amd, AmdGpu, DeviceFile
from envdoctor.model.facts.hardware import (
    CudaDevice,
    Driver,
    Gpu,
    KernelModule,
    Libcuda,
    Link,
    Machine,
    PciDevice,
    Process,
)
from envdoctor.model.facts.install import (
    Attempt,
    Compiler,
    Conda,
    Damage,
    Library,
    LinkProblem,
    Native,
    Nvcc,
    Package,
    Project,
    Python,
    Requirement,
    Toolkit,
    Torch,
)
from envdoctor.model.facts.network import Network, Participation
from envdoctor.model.facts.pasted import Memory, Origin, Paste
from envdoctor.model.facts.program import Location, Observation
from envdoctor.model.facts.record import Public, Record
from envdoctor.model.facts.run import Run
from envdoctor.model.facts.scan import Scan
from envdoctor.model.facts.trials import (
    Alternative,
    Copies,
    JitCache,
    Live,
    Measurement,
    Model,
    PeerCopies,
    Probe,
    Stage,
    Trial,
)

__all__ = [
    "Alternative",
    "Amd",
    "AmdGpu",
    "Attempt",
    "Compiler",
    "Conda",
    "Copies",
    "CudaDevice",
    "Damage",
    "DeviceFile",
    "Driver",
    "Facts",
    "Gpu",
    "Installer",
    "JitCache",
    "KernelModule",
    "Libcuda",
    "Library",
    "Link",
    "LinkProblem",
    "Live",
    "Location",
    "Machine",
    "Measurement",
    "Memory",
    "Model",
    "Native",
    "Nvcc",
    "Observation",
    "Options",
    "Origin",
    "Package",
    "Paste",
    "PciDevice",
    "PeerCopies",
    "Probe",
    "Process",
    "Project",
    "Python",
    "Record",
    "Requirement",
    "Run",
    "Scan",
    "Shell",
    "Stage",
    "Toolkit",
    "Torch",
    "Trial",
]


Source = Literal["probes", "paste", "scan", "run"]
Shell = Literal["sh", "fish", "csh", "powershell", "cmd"]
Installer = Literal["pip", "uv", "uv-pip", "poetry", "pdm", "pixi", "conda", "mamba", "micromamba"]


class Options(Record, frozen=True):
    """How the question was asked, as far as the findings depend on it. Only bench-transfer sets `device`."""

    quick: bool = False
    require_gpu: bool = False
    building: bool = False
    ignore: list[Public] = []
    timeout: float | None = None
    shell: Shell | None = None
    device: Public | None = None
    model: str | None = None
    repeat: int | None = None
    installer: Installer | None = None
    torch: Public | None = None
    packages: list[Public] = []


class Facts(Record, frozen=True):
    """All that is known about one machine or program.

    `source` is how the facts were gathered, and `origins` says where each part came from, by its dotted path.
    `messages` and `paste` hold what was read in text: a paste, or the error that ended a run.
    """

    options: Options = field(default_factory=Options)
    machine: Machine = field(default_factory=Machine)
    environment: dict[str, str] = {}
    python: Python = field(default_factory=Python)
    driver: Driver = field(default_factory=Driver)
    gpus: list[Gpu] | None = None
    amd: Amd | None = None
    toolkit: Toolkit = field(default_factory=Toolkit)
    torch: Torch = field(default_factory=Torch)
    packages: list[Package] = []
    attempts: dict[str, Attempt] = {}
    live: Live = field(default_factory=Live)
    jit_cache: JitCache = field(default_factory=JitCache)
    measurements: list[Measurement] = []
    stages: list[Stage] = []
    probes: dict[str, Probe] = {}
    observations: list[Observation] = []
    scan: Scan | None = None
    run: Run | None = None
    network: Network | None = None
    collective: Participation | None = None
    paste: Paste | None = None
    messages: list[Origin] = []
    origins: dict[str, Origin] = {}
    source: Source = "probes"
