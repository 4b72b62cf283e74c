"""What follows from the facts about the GPU packages other than torch."""

import re

from envdoctor.base.versions import major, numbers, satisfies
from envdoctor.knowledge.packages import Entry
from envdoctor.machine.patient import COMPANIONS, SUBJECT, Patient
from envdoctor.model.facts import LinkProblem, Package, Stage

CUDA_LIBRARY = re.compile(r"lib(cu(?!da\.so|rl|ps)|nccl|nv(?!idia))")
TORCH_LIBRARY = re.compile(r"lib(torch|c10)\w*\.so")
# The libraries whose number is CUDA's own major.
NUMBERED_AS_CUDA = re.compile(r"(?:lib)?(?:cudart|cublas(?:Lt)?|nvrtc)(?:\.so\.|64_)(1\d)")


def gpu_packages(patient: Patient) -> list[Package]:
    """Returns the packages that have or make GPU code, other than torch and its companions."""
    found = []
    for package in patient.facts.packages:
        is_known = package.name in patient.known and patient.known[package.name].role == "gpu"
        has_code = package.native or package.link_problems is not None
        if (is_known or has_code) and package.name not in COMPANIONS and package is patient.package(package.name):
            found.append(package)
    return found


def stage_of(package: Package, name: str, patient: Patient) -> Stage | None:
    """Returns a stage of the probe that tried this package."""
    for stage in patient.facts.stages:
        if (stage.probe, stage.name) == (f"{SUBJECT}{package.asked_as}", name):
            return stage
    return None


def was_seen_to_work(package: Package, patient: Patient) -> bool:
    """Whether it ran on the GPU. For a package that nothing is known about, an import is all that can be tried."""
    attempt, imported = patient.facts.attempts.get(package.asked_as or ""), stage_of(package, "package-import", patient)
    if package.name not in patient.known:
        return bool(imported and imported.outcome == "ok")
    return bool(attempt and attempt.on_gpu)


def is_in_question(package: Package, patient: Patient) -> bool:
    """Whether the user asked about it, or about a package that cannot do without it."""
    for requirement in package.wanted_by:
        asker = patient.package(requirement.package)
        if asker and asker.asked_as:
            attempt = patient.facts.attempts.get(asker.asked_as)
            frames = (attempt and attempt.traceback) or ""
            entry = patient.entry(package.name)
            if entry.name in patient.entry(asker.name).comes_with or re.search(
                rf"[/\\]{re.escape(entry.import_name)}[/\\]", frames
            ):
                return True
    return package.asked_as is not None


def needs_its_library(package: Package, patient: Patient) -> bool:
    """Whether it would load its library, and cannot do without it."""
    if patient.entry(package.name).is_optional(package.version):
        return False
    return package.native is None or package.native.loaded_on_import


def link_problems(package: Package, patient: Patient) -> list[LinkProblem]:
    """Returns what keeps a package from linking, but for the libraries that only its other versions open."""
    cuda = (package.native and package.native.cuda) or ""
    opens = patient.entry(package.name).opens
    unused = {
        opened.library.replace("{cuda}", cuda) for opened in opens if not satisfies(package.version, opened.versions)
    }
    return [problem for problem in package.link_problems or [] if problem.missing not in unused]


def is_for_another_torch(problem: LinkProblem, package: Package, patient: Patient) -> bool:
    """Whether only another build of the package, or of torch, mends this problem."""
    if not package.links_torch or problem.kind in ("version", "unreachable"):
        return False
    if problem.kind != "library" or TORCH_LIBRARY.match(problem.missing) or package.native is None:
        return True
    other_cuda = major(package.native.cuda) not in (None, major(patient.facts.torch.cuda))
    return other_cuda and bool(CUDA_LIBRARY.match(problem.missing))


def has_variant(entry: Entry, version: str, variants: list[str], cuda: str) -> bool:
    """Whether a package with a library for each CUDA version has one that it will take for this CUDA."""
    if ".".join(map(str, numbers(cuda)[:2])) in variants:
        return True
    takes_any_minor = entry.any_minor is not None and satisfies(version, entry.any_minor)
    return bool(takes_any_minor) and major(cuda) in map(major, variants)


def accepts(wanted: str, version: str) -> bool:
    """Whether a range admits a release of torch. A pin admits its whole series, which has one binary interface."""
    if satisfies(version, wanted) is not False:
        return True
    return wanted.startswith("==") and numbers(wanted[2:])[:2] == numbers(version)[:2]


def rules_out_torch(package: Package, patient: Patient) -> bool:
    """Whether a package's own range excludes this torch. Only a published release can be held against a range."""
    wanted = package.requires_torch
    return bool(patient.release and wanted and not accepts(wanted, patient.facts.torch.version or ""))


def compiles(patient: Patient) -> set[str]:
    """Returns what the packages in question compile as they run: "c", "cuda", both or neither."""
    asked = [patient.entry(package.name) for package in patient.facts.packages if package.asked_as]
    return {entry.compiles for entry in asked if entry.compiles}
