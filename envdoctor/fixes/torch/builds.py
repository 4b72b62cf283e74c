"""Chooses a build of torch from the GPUs, driver, Python, platform and glibc together."""

from bisect import bisect_left
from collections.abc import Sequence
from typing import NamedTuple

from envdoctor.base.versions import local, major, numbers, public
from envdoctor.fixes import installers
from envdoctor.fixes.torch import ranges
from envdoctor.knowledge import tables
from envdoctor.knowledge.tables import Build
from envdoctor.machine import Patient
from envdoctor.machine.architectures import covers
from envdoctor.machine.hardware import AMD
from envdoctor.machine.patient import COMPANIONS
from envdoctor.model.findings import Fix

# What to serve where a paste does not show the GPU: a T4, and the RTX 30, 40 and 50.
COMMON_GPUS = (75, 86, 89, 120)
# And where it only shows that the GPU is older than those: Maxwell, Pascal and Volta.
OLD_GPUS = (52, 61, 70)
# Drivers from 2022 on run it, and most other GPU packages are built for it.
COMMON_CUDA = 12


class Choice(NamedTuple):
    """A build to install. `driver` is the least driver version, where the present driver will not do."""

    build: Build
    driver: str | None = None


def companions(patient: Patient) -> list[str]:
    """Returns those that are installed. Where a paste does not list them, leaving one out would break it."""
    paste = patient.facts.paste
    if patient.pasted and paste and not paste.lists_packages:
        return list(COMPANIONS)
    return [name for name in COMPANIONS if patient.package(name)]


def carried(patient: Patient, build: Build, companion: str) -> bool:
    limit = build.release.torchvision_python_max if companion == "torchvision" else ""
    return build.carries(companion) and not (limit and numbers(patient.python_tag) > numbers(limit))


def installable(patient: Patient, build: Build) -> bool:
    release, python, glibc = build.release, patient.python_tag, patient.facts.machine.glibc
    if build.platform != patient.platform or build.published == "unconfirmed" or not release.python_min:
        return False
    if glibc and numbers(glibc) < numbers(build.min_glibc or release.min_glibc):
        return False
    if build.conda:
        return python is None or python in tables.words(build.index_pythons)
    on_index = [] if build.pypi_default == "yes" else tables.words(build.index_pythons)
    in_range = numbers(release.python_min) <= numbers(python) <= numbers(release.python_max)
    # That this Python has the release is better evidence than the tables that it can.
    has_it = build.torch == public(patient.facts.torch.version or "")
    return python is None or (in_range and (has_it or python in (on_index or release.pythons(build.platform))))


def last_branch(gpus: Sequence[int]) -> int | None:
    """The last driver branch that supports them all, or None while the newest does."""
    return min(filter(None, map(tables.last_branch, gpus)), default=None)


def driver_for(patient: Patient, cuda: str | None, gpus: Sequence[int]) -> str | None:
    """The least driver for a CUDA version, unless that driver has dropped one of these GPUs."""
    row = tables.cuda(cuda)
    if row is None:
        return None
    least = row.min_driver(patient.windows_driver)
    last = last_branch(gpus)
    return least if last is None or numbers(least)[0] <= last else None


def _ranked(patient: Patient, builds: list[Build]) -> list[Build]:
    """Sorts builds by how little they change, or with no torch yet by how new they are."""
    versions = [numbers(version) for version in tables.releases()]
    series = sorted({version[:2] for version in versions})
    have = numbers(patient.facts.torch.version)[:3] or versions[-1]
    if patient.facts.options.torch:  # of a series that was asked for, the newest
        have = versions[-1]

    def change(build: Build) -> tuple[object, ...]:
        version, cuda = numbers(build.torch), numbers(build.cuda) or numbers(build.variant.removeprefix("rocm"))
        native = build.backend != "cuda" or cuda <= numbers(patient.ceiling)
        return (
            # Staying with conda is worth a newer release, but not another major.
            not (build.conda and version[0] == have[0]),
            abs(bisect_left(series, version[:2]) - bisect_left(series, have[:2])),
            abs(bisect_left(versions, version) - bisect_left(versions, have)),
            version < have,
            sum(not carried(patient, build, name) for name in companions(patient)),
            # Minor-version compatibility runs a newer build, but cannot compile its PTX.
            not native,
            major(build.cuda) != major(patient.facts.torch.cuda),
            build.pypi_default != "yes",
            # The newest that the driver fully supports. Beyond that, or with the driver unknown, the oldest.
            [-part for part in cuda] if native else list(cuda),
        )

    return sorted(builds, key=change)


def _is_current(patient: Patient, build: Build) -> bool:
    """Whether this build is the installed one. If a paste does not say, the one for its CUDA is the suspect."""
    paste, torch = patient.facts.paste, patient.facts.torch
    presumed = paste and torch.backend != "cpu" and (build.torch, build.cuda) == (torch.version, paste.presumed_cuda)
    if build.conda:
        conda = patient.facts.python.conda
        return bool(conda and conda.forge) and (build.torch, build.variant) == (torch.version, patient.variant)
    return build == patient.build or bool(presumed)


def is_asked_for(build: Build, asked: str) -> bool:
    """Whether the build fits `asked`, which is a series, a release or a build: 2.9, 2.9.1 or 2.9.1+cu128."""
    series = numbers(asked)
    return numbers(build.torch)[: len(series)] == series and local(asked) in ("", build.variant)


def candidates(patient: Patient, backend: str) -> list[Build]:
    """What this Python and installer can install, least change first."""
    asked = patient.facts.options.torch
    published = tables.builds() + (tables.conda_builds() if installers.wants_conda_builds(patient) else [])
    fitting = [
        build
        for build in published
        if build.backend == backend and installable(patient, build) and (not asked or is_asked_for(build, asked))
    ]
    return _ranked(patient, fitting)


def _accepted(patient: Patient, ranked: list[Build]) -> list[Build]:
    """Keeps the builds that the installed packages accept. If they accept none, it keeps all, and the fix says so."""
    for wanted in filter(None, (ranges.stated(patient), ranges.met_now(patient))):
        if accepted := [build for build in ranked if not ranges.broken_by(build, wanted)]:
            return accepted
    return ranked


def _with_code_for(patient: Patient, gpus: Sequence[int]) -> list[Build]:
    fitting = [
        build
        for build in candidates(patient, "cuda")
        if (patient.facts.options.torch or not _is_current(patient, build))
        and covers(build, gpus)
        and driver_for(patient, build.cuda, gpus)
    ]
    return _accepted(patient, fitting)


def _safest_first(patient: Patient, ranked: list[Build]) -> list[Build]:
    """For a paste, puts first the build that works with most of the GPUs and drivers that it may be from."""
    once_the_default = {build.variant for build in tables.builds() if build.pypi_default == "yes"}
    likely_gpus = OLD_GPUS if patient.facts.paste and patient.facts.paste.old_gpu else COMMON_GPUS

    def risk(build: Build) -> tuple[bool, bool, int, bool]:
        other_release = bool(patient.facts.torch.version) and build.torch != ranked[0].torch
        uncommon = patient.ceiling is None and major(build.cuda) != COMMON_CUDA
        unserved = sum(not covers(build, [gpu]) for gpu in patient.capabilities or likely_gpus)
        # Such an index soon stops getting releases. With the driver known, the ranking has chosen already.
        obscure = not (patient.facts.torch.version or patient.ceiling) and build.variant not in once_the_default
        return other_release, uncommon, unserved, obscure

    return sorted(ranked, key=risk)


def for_nvidia(patient: Patient, gpus: Sequence[int]) -> Choice | None:
    """Chooses another variant of this release, else the nearest release that works, else one for a newer driver."""
    ranked = _with_code_for(patient, gpus)
    if patient.pasted:
        ranked = _safest_first(patient, ranked)
    if now := next((build for build in ranked if patient.driver_runs(build.cuda) is not False), None):
        return Choice(now)
    return Choice(ranked[0], driver_for(patient, ranked[0].cuda, gpus)) if ranked else None


def _for_jetson(patient: Patient) -> Choice | None:
    """Chooses among the wheels for Arm servers, which serve a Jetson from CUDA 13 on. Its driver is JetPack's."""
    for build in _with_code_for(patient, patient.capabilities) if patient.capabilities else []:
        if (13,) <= numbers(build.cuda) <= numbers(patient.ceiling):
            return Choice(build)
    return None


def for_amd(patient: Patient) -> Choice | None:
    """Chooses a ROCm build that is known to have the GPUs' targets: PyTorch's own if there is one, or else AMD's."""
    asked = patient.facts.options.torch
    amds = [build for build in tables.amd_builds() if installable(patient, build) and is_asked_for(build, asked or "")]
    fitting = [build for build in candidates(patient, "rocm") + amds if asked or build != patient.build]
    targets = [card.target for card in patient.amd.wanted if card.target]
    for needed in (targets, targets[:1]):
        if having := [build for build in fitting if build.sass and set(needed) <= set(build.sass.split())]:
            return Choice(_accepted(patient, having)[0])
    # The targets of the newest builds are not in the tables, so those are taken only on request.
    return next((Choice(build) for build in fitting if asked and not build.sass), None)


def for_backend(patient: Patient, backend: str) -> Choice | None:
    return next(map(Choice, _accepted(patient, candidates(patient, backend))), None)


def suits(patient: Patient, build: Build) -> bool:
    """Returns False only if the build is known not to serve the default device."""
    if build.backend == "rocm" and not patient.has_nvidia:
        return all(
            patient.amd.has_code(patient.amd.reported_target(card)) is not False for card in patient.amd.wanted[:1]
        )
    if not patient.has_nvidia:
        return True
    runs = build.backend == "cuda" and patient.driver_runs(build.cuda) is not False
    return runs and (not build.sass or covers(build, patient.capabilities[:1]))


def _backend(patient: Patient) -> str:
    """Returns the kind of build that this machine calls for."""
    facts = patient.facts
    if named := local(facts.options.torch):
        return next((name for name in ("rocm", "xpu", "cpu") if named.startswith(name)), "cuda")
    # A ROCm build beside a Radeon card is there on purpose, whatever else the machine has.
    if facts.torch.backend == "rocm" and (patient.rocm_gpus if patient.gpus else patient.amd.cards):
        return "rocm"
    if patient.has_nvidia:
        return "cuda"
    if patient.pasted and patient.has_nvidia is None:
        return facts.torch.backend if facts.torch.backend in ("rocm", "xpu") else "cuda"
    if patient.rocm_gpus or facts.machine.rocm or (patient.pasted and patient.amd.cards):
        return "rocm"
    if patient.intel_gpus:
        return "xpu"
    if patient.on_bus(AMD) and facts.options.require_gpu:
        return "rocm"
    # Someone who installs a CUDA build with no GPU in sight, on a login node or in an image, means to keep one.
    return "cuda" if facts.options.torch and facts.torch.backend == "cuda" else "cpu"


def for_machine(patient: Patient) -> Choice | None:
    """The build for this hardware: for all its GPUs if there is one, and otherwise for the default device."""
    if patient.facts.machine.jetson:
        return _for_jetson(patient)
    backend, gpus = _backend(patient), patient.capabilities
    if backend == "cuda":
        return for_nvidia(patient, gpus) or for_nvidia(patient, gpus[:1])
    return for_amd(patient) if backend == "rocm" else for_backend(patient, backend)


def installed_by(fix: Fix, patient: Patient) -> Build | None:
    """Returns the build of torch that a fix installs."""
    if fix.install is None:
        return None
    from_conda = any(operation.kind == "conda" for operation in fix.operations)
    for build in tables.conda_builds() if from_conda else tables.builds_of(fix.install.torch) + tables.amd_builds():
        if (build.torch, build.variant, build.platform) == (fix.install.torch, fix.install.variant, patient.platform):
            return build
    return None
