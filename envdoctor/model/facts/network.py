"""What bench-collective saw: a machine's ways to other GPUs, and its part in the all-reduces.

No rule reads an address or a host name, since redaction removes those. Another machine is given by its position in the
run, and `subnet`, `duplicate` and `stack` say how the addresses of the run's machines relate.
"""

from typing import Annotated, Literal

from msgspec import Meta, field

from envdoctor.model.facts.record import Public, Record

Backend = Literal["nccl", "gloo"]
Purpose = Literal["all", "retry", "again", "alone", "pair"]
Ending = Literal["ok", "wrong", "crashed", "failed", "lost", "hung", "stopped"]


class Interface(Record, frozen=True):
    """A network interface with its first address.

    Interfaces in one subnet have the same number as their `subnet`. A `duplicate` address is on another host too.
    """

    name: str
    address: str
    prefix: int
    scope: Literal["host", "link", "global"] = "global"
    running: bool = True
    mbps: int | None = None
    bridge: bool = False
    default_route: bool = False
    subnet: int | None = None
    duplicate: bool = False


class RdmaPort(Record, frozen=True):
    """A port of an RDMA adapter, such as "mlx5_0:1". One that is not `infiniband` is Ethernet."""

    name: str
    state: Public
    infiniband: bool = False
    mbps: int | None = None


class Rdma(Record, frozen=True):
    """The RDMA ports, and whether libibverbs loads and their devices open. `memlock_kib` is None without a limit."""

    ports: list[RdmaPort]
    library: bool
    devices: bool
    memlock_kib: int | None = None


class NvLinks(Record, frozen=True):
    """The number of active NVLinks of the GPU with this index."""

    gpu: int
    active: int


class NcclSetting(Record, frozen=True):
    """A line of one of NCCL's configuration files."""

    name: Public
    value: str
    file: str


class NcclLibrary(Record, frozen=True):
    """What the NCCL that torch would load says when it is asked, and what its files set."""

    version: Public | None = None
    interface: str | None = None
    finds_no_interface: bool = False
    settings: list[NcclSetting] = []


class Network(Record, frozen=True):
    """A machine's ways to other GPUs.

    Tasks with the same `stack` are on one host. `host_name_is_on` is the interface that the host's own name resolves
    to, or "none". `backends` are those that torch was built with.
    """

    stack: int | None = None
    interfaces: list[Interface] | None = None
    host_name_is_on: str | None = None
    backends: list[Backend] | None = None
    nccl: NcclLibrary = field(default_factory=NcclLibrary)
    rdma: Rdma | None = None
    nvlinks: list[NvLinks] = []
    iommu_translates: bool | None = None


class Connection(Record, frozen=True):
    """This machine's try to connect to another. For each of that one's `interfaces`, it holds "ok" or the error."""

    peer: int
    interfaces: dict[str, Public]
    name_resolves: bool | None = None


class NcclLog(Record, frozen=True):
    """What NCCL's log says that it took: the `interface` for its start, and the `network` and `devices` for data."""

    interface: str | None = None
    network: str | None = None
    devices: list[str] = []
    transports: list[Public] = []
    warnings: list[str] = []


class Timing(Record, frozen=True):
    """Samples of the time of one all-reduce of this size."""

    bytes: Annotated[int, Meta(gt=0, le=1 << 40)]
    seconds: Annotated[list[Annotated[float, Meta(ge=1e-9)]], Meta(min_length=1)]


class Round(Record, frozen=True):
    """This machine's part in one all-reduce. Those that share `number` and `group` did it together.

    `variables` were changed for it, with an empty value for one that was unset. A retry is `trying` one of them.
    `stage` is where it ended badly, and `waited` the seconds spent there.
    """

    number: int
    purpose: Purpose
    group: int
    ending: Ending
    variables: dict[str, str] = {}
    trying: Public | None = None
    stage: Public | None = None
    waited: float | None = None
    error: str | None = None
    correct: bool | None = None
    timings: list[Timing] = []
    log: NcclLog = field(default_factory=NcclLog)


class Participation(Record, frozen=True):
    """This machine's place among the run's `machines`, and all that it did.

    `devices` has CUDA's number for each rank. Under gloo the numbers only count the ranks. A machine is `lost` if it
    stopped taking orders.
    """

    position: int
    machines: int
    backend: Backend
    devices: list[int] = []
    connections: list[Connection] = []
    rounds: list[Round] = []
    lost: bool = False
