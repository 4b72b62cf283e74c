"""What only text can show, and where a fact came from."""

from typing import Literal

from envdoctor.model.facts.record import Public, Record


class Origin(Record, frozen=True):
    """A probe, or a line of a paste. `file` is set only when there were several."""

    source: Public
    file: str | None = None
    line: int | None = None
    text: str | None = None


class Memory(Record, frozen=True):
    """A GPU's memory, as an out-of-memory error gave it."""

    total_mib: int
    free_mib: int
    own_mib: int


class Raised(Record, frozen=True):
    """The first error in a text. `packages` are the installed ones in its traceback, the one that raised it last."""

    origin: Origin
    packages: list[str] = []


class Reported(Record, frozen=True):
    """A finding in an envdoctor report whose facts were not pasted, or were not whole."""

    id: Public
    severity: Literal["error", "warning", "info"]
    title: str
    origin: Origin


class OwnReport(Record, frozen=True):
    """An envdoctor report that came without its facts. It is `healthy` if it has a tick, and is there to its end."""

    findings: list[Reported] = []
    healthy: bool = False


class Paste(Record, frozen=True):
    """What only text can show.

    `presumed_cuda` is the build's CUDA, or else the toolkit's, or else whichever the text names.
    `garbled` says that some of its bytes were not UTF-8.
    """

    shortened: bool = False
    garbled: bool = False
    error: Raised | None = None
    own_report: OwnReport | None = None
    slow: bool | None = None
    forked: bool | None = None
    importing: bool | None = None
    importing_companion: bool | None = None
    isolated_build: bool | None = None
    triton_optional: bool | None = None
    no_kernels: bool | None = None
    compute_mode: str | None = None
    presumed_cuda: Public | None = None
    wanted_torch: Public | None = None
    failing_package: str | None = None
    missing_library: str | None = None
    memory: Memory | None = None
    peer_gbps: float | None = None
    peer_gbps_through_host: float | None = None
