"""What only a paste can show, and where a fact came from."""

from envdoctor.model.facts.record import Record


class Origin(Record, frozen=True):
    """A probe, or a line of a paste. `file` is set only when there were several."""

    source: str
    file: str | None = None
    line: int | None = None
    text: str | None = None


class Memory(Record, frozen=True):
    """A GPU's memory, as an out-of-memory error gave it."""

    total_mib: int
    free_mib: int
    own_mib: int


class Paste(Record, frozen=True):
    """What only a paste can show. `presumed_cuda` is the build's CUDA, or else the toolkit's."""

    shortened: bool = False
    slow: bool | None = None
    forked: bool | None = None
    importing: bool | None = None
    importing_companion: bool | None = None
    isolated_build: bool | None = None
    no_kernels: bool | None = None
    compute_mode: str | None = None
    presumed_cuda: str | None = None
    wanted_torch: str | None = None
    failing_package: str | None = None
    missing_library: str | None = None
    memory: Memory | None = None
    peer_gbps: float | None = None
    peer_gbps_through_host: float | None = None
