"""What only text can show, and where a fact came from."""

from typing import Literal

from envdoctor.model.facts.record import Public, Record


class Origin(Record, frozen=True):
    """A probe, or a line of a paste. `file` is set only when there were several.

    A message is `survived` if the program printed it and went on.
    """

    source: Public
    file: str | None = None
    line: int | None = None
    text: str | None = None
    survived: bool = False


class Memory(Record, frozen=True):
    """A GPU's memory, as an out-of-memory error gave it. `unused_mib` is reserved by torch, and holds no tensor."""

    total_mib: int
    free_mib: int
    own_mib: int
    unused_mib: int | None = None
    asked_mib: int | None = None


class Raised(Record, frozen=True):
    """The first cause among a text's errors.

    `packages` are the installed ones in its traceback. The last of them raised it, unless it is `in_program`.
    """

    origin: Origin
    packages: list[str] = []
    in_program: bool = False


class Lack(Record, frozen=True):
    """A `name` that code expected of its `owner`: a module's name, a function's keyword, or a class's attribute.

    The owner is empty if the text does not give it.
    """

    kind: Literal["name", "keyword", "attribute"]
    owner: str
    name: str


class Offer(Record, frozen=True):
    """The release that an installer `wanted` and did not find, and those that it did find.

    `python` is the least Python that the installer says the wanted release needs.
    """

    wanted: Public
    oldest: Public
    nearest: Public
    newest: Public
    python: Public | None = None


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
    `fatal` says that `error` is an exception that the program did not survive.
    `failing_package` owns the library or the frame that failed. `building` is what an installer could not compile.
    `unavailable` is what it found no release of: with `unavailable_release`, only not the one that was wanted.
    With `for_a_build`, only the build of another package wanted it.
    `offered_torch` is the oldest and newest torch that it did find, and `offer` is the same for another package.
    `asked_for` is a well-known package that the error says to install, in the releases of `asked_range` and with
    `asked_extras`, such as `[http2]`. With `asked_upgrade`, it says to upgrade the package.
    `old_gpu` says that the GPU is from before Turing, which recent builds have dropped.
    `plug_in` is the custom node or extension in the error's traceback. `in_model_code` says that a model's own is.
    With `misses_own_folder`, the traceback's paths suggest that the `missing_module` is the program's own.
    `in_own_kernel` says that the error names a kernel or a source file that is an extension's, and not torch's.
    `on_cpu` says that the program chose the CPU, and did not say why.
    With `other_index`, it was told to look only in an index of wheels for PyTorch, and not in PyPI.
    `ending` is how the process died, if not of an exception: `access-violation`, `segfault`, `bus-error`,
    `illegal-instruction` or `silent`.
    `site` is the folder of the packages that ran. With `lists_packages`, the text names all of torch's companions.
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
    no_kernels: bool | None = None
    compute_mode: str | None = None
    presumed_cuda: Public | None = None
    wanted_torch: Public | None = None
    failing_package: str | None = None
    missing_library: str | None = None
    memory: Memory | None = None
    fatal: bool | None = None
    in_custom_operator: bool | None = None
    torch_lacks_gpu: bool | None = None
    offered_torch: list[Public] = []
    missing_module: str | None = None
    missing_command: str | None = None
    on_cpu: bool | None = None
    lack: Lack | None = None
    plug_in: str | None = None
    in_model_code: bool | None = None
    raised_on_import: bool | None = None
    misses_own_folder: bool | None = None
    asked_for: Public | None = None
    asked_range: Public | None = None
    without_gpu: bool | None = None
    intel_gpu: Public | None = None
    building: str | None = None
    unavailable: str | None = None
    unavailable_release: bool | None = None
    site: str | None = None
    lists_packages: bool | None = None
    application: Public | None = None
    activity: Public | None = None
    peer_gbps: float | None = None
    peer_gbps_through_host: float | None = None
    offer: Offer | None = None
    other_index: bool | None = None
    ending: Public | None = None
    for_a_build: bool | None = None
    in_own_kernel: bool | None = None
    asked_extras: Public | None = None
    asked_upgrade: bool | None = None
    old_gpu: bool | None = None
