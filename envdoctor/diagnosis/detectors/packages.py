"""Whether the GPU packages other than torch can load, and will use the GPU."""

import re
from collections.abc import Callable, Iterator
from functools import wraps

from envdoctor.base.text import first_line, listing
from envdoctor.base.versions import major, numbers, public, satisfies
from envdoctor.diagnosis import symbols
from envdoctor.diagnosis.detectors.fallback import last_words
from envdoctor.diagnosis.signs import Detector, Sign, Signs, sign
from envdoctor.fixes.torch import ranges
from envdoctor.knowledge import tables
from envdoctor.machine import Patient, stack
from envdoctor.machine.architectures import Targets, sm
from envdoctor.machine.hardware import label
from envdoctor.machine.patient import SUBJECT
from envdoctor.model.facts import LinkProblem, Native, Package, Stage
from envdoctor.model.findings import Severity

COMPLAINT = re.compile(r"(?i)fail|could not|cannot|unable|not found|not installed")
COLOUR = re.compile(r"\x1b\[[\d;]*m")


def about(package: Package, signs: Signs, patient: Patient) -> Signs:
    """Names the package in its signs. What is only predicted is an error only if the user asked about it."""
    values = {"package": package.name, "version": package.version, "code": _import(package, patient)}
    in_question = stack.is_in_question(package, patient)
    for found in signs:
        severity = found.severity or ("error" if in_question else None)
        yield found._replace(values=values | found.values, severity=severity)


def _import(package: Package, patient: Patient) -> str | None:
    attempt = patient.facts.attempts.get(package.asked_as or "")
    module = attempt.module if attempt else patient.entry(package.name).import_name
    return f"import {module}" if module.isidentifier() else None


def for_each_package(detect: Callable[[Package, Patient], Signs]) -> Detector:
    """Makes a detector that looks at each GPU package, unless that was seen to work."""

    @wraps(detect)
    def detector(patient: Patient) -> Signs:
        for package in stack.gpu_packages(patient):
            if not stack.was_seen_to_work(package, patient):
                yield from about(package, detect(package, patient), patient)

    return detector


def package_missing(patient: Patient) -> Signs:
    if patient.facts.torch.installed is None:  # the files were not read
        return
    present = {package.asked_as for package in patient.facts.packages}
    for name in patient.facts.options.packages:
        if name not in present and name != "torch":
            yield sign("absent", package=name)


def _overwritten_wheels(package: Package, patient: Patient) -> Signs:
    """Yields a sign if torch's cuDNN or NCCL has taken the place of the one for this package's own CUDA."""
    native = package.native
    if not native or package.links_torch or major(native.cuda) in (None, major(patient.facts.torch.cuda)):
        return
    for library in patient.facts.torch.libraries:
        for wheel in library.replaced:
            if wheel in native.wheels and wheel.endswith(f"-cu{native.cuda}"):
                names = {"library": library.name, "libraries": [library.name]}
                yield sign("library", other=library.package, wheel=wheel, cuda=native.cuda, **names)
                return


@for_each_package
def package_conflict(package: Package, patient: Patient) -> Signs:
    rivals = package.shares_files_with
    excluded = [name for name in patient.entry(package.name).excludes if patient.package(name)]
    gpu_rivals = [other for other in stack.gpu_packages(patient) if other.name in rivals]
    if rivals and package.overwritten:
        yield sign("overwritten", other=rivals[0], others=rivals)
    elif rivals and not any(other.overwritten for other in gpu_rivals):  # which has the finding, then
        yield sign("shared", "info", other=rivals[0], others=rivals)
    elif excluded and not rivals:
        # A list does not show which came last, and so whether it does harm.
        severity: Severity | None = "info" if patient.pasted else None
        yield sign("excluded", severity, other=excluded[0], others=excluded)
    yield from _overwritten_wheels(package, patient)


def _without_kernels(package: Package, native: Native, patient: Patient) -> Signs:
    # Only a known package's one library is sure to be the one that this GPU would use.
    entry, targets = patient.entry(package.name), Targets(native.sass, native.ptx)
    if not targets.numbers or not entry.libraries or entry.picks == "any":
        return
    for gpu in patient.examined[:1]:
        number = sm(gpu.capability)
        if number and targets.fit(number) == "none":
            yield sign("gpu", gpu=label(gpu), sm=f"sm_{number}", targets=targets)


@for_each_package
def package_unsupported(package: Package, patient: Patient) -> Signs:
    native, least = package.native, patient.entry(package.name).least_gpu
    for gpu in patient.examined[:1]:
        if gpu.capability and numbers(gpu.capability) < numbers(least):
            # Such a package often comes along with another, which then does without it.
            severity: Severity | None = None if package.asked_as else "info"
            yield sign("generation", severity, least=least, gpu=label(gpu), capability=gpu.capability)
            return
    if native is None or not stack.needs_its_library(package, patient):
        return
    for problem in stack.link_problems(package, patient):
        if problem.kind == "version":
            yield sign("system", lack=symbols.lack(problem), missing=problem.missing)
            return
    if not patient.has_nvidia:
        return
    # If torch's own CUDA is too new as well, driver-too-old speaks for both.
    too_new = patient.ceiling and numbers(native.cuda) > numbers(patient.ceiling)[:1]
    if too_new and patient.driver_runs(patient.facts.torch.cuda) is not False:
        yield sign("driver", cuda=native.cuda, ceiling=patient.ceiling)
    yield from _without_kernels(package, native, patient)


def _torch_problems(package: Package, patient: Patient) -> list[LinkProblem]:
    problems = stack.link_problems(package, patient)
    return [problem for problem in problems if stack.is_for_another_torch(problem, package, patient)]


def _absent_libraries(package: Package, problems: list[LinkProblem], patient: Patient) -> Signs:
    absent = [problem for problem in problems if problem.kind == "library"]
    if not absent:
        return
    names = [problem.missing for problem in absent]
    yield sign("absent", library=names[0], libraries=names, lack=symbols.lack(absent[0]))
    cuda = package.native and package.native.cuda
    if cuda and major(patient.facts.torch.cuda) not in (None, major(cuda)):
        yield sign("other-cuda", cuda=cuda)


@for_each_package
def package_lib_missing(package: Package, patient: Patient) -> Signs:
    if not stack.needs_its_library(package, patient) or _torch_problems(package, patient):
        return
    problems = stack.link_problems(package, patient)
    # Without a GPU, CUDA's libraries matter only to a package that cannot even be imported without them.
    if not patient.has_nvidia and not package.links_torch:
        problems = [problem for problem in problems if not stack.CUDA_LIBRARY.match(problem.missing)]
    yield from _absent_libraries(package, problems, patient)
    for problem in problems:
        if problem.kind == "unreachable":
            yield sign("unreachable", library=problem.missing, folder=patient.split(problem.provider or "")[0])
    if patient.entry(package.name).falls_back:
        yield sign("falls-back")


def _without_a_library(package: Package, patient: Patient) -> Signs:
    entry, native, cuda = patient.entry(package.name), package.native, patient.facts.torch.cuda
    if native is None or not entry.libraries or entry.is_optional(package.version):
        return
    if not native.variants:
        # On Windows, only some packages have such a library at all.
        if native.library is None and (not patient.windows or "dll" in entry.libraries or "pyd" in entry.libraries):
            yield sign("cpu-build")
        return
    forced, variants = patient.facts.environment.get(entry.override or "", ""), listing(native.variants)
    if forced.isdigit():
        if f"{forced[:-1]}.{forced[-1]}" not in native.variants:
            yield sign("override", variable=entry.override, value=forced, variants=variants)
    elif cuda and not stack.has_variant(entry, package.version, native.variants, cuda):
        yield sign("no-variant", variants=variants)


def _without_its_parts(package: Package, patient: Patient) -> Signs:
    entry = patient.entry(package.name)
    if entry.plugins and not patient.windows and not any(map(patient.package, entry.plugins)):
        yield sign("no-plugin")
    if entry.gpu_edition and not patient.package(entry.gpu_edition):
        yield sign("cpu-edition", None if package.asked_as else "info", edition=entry.gpu_edition)
    other = patient.package(entry.same_version_as or "")
    if other and numbers(other.version) != numbers(package.version):
        yield sign("other-version", other=other.name, other_version=other.version)


def _fell_back(package: Package, patient: Patient) -> Signs:
    yield sign("observed")
    probe = patient.facts.probes.get(f"{SUBJECT}{package.asked_as}")
    lines = ((probe and probe.output) or "").splitlines()
    for line in [line for line in lines if COMPLAINT.search(line)][:2]:
        yield sign("logged", line=COLOUR.sub("", line))


def package_cpu_only(patient: Patient) -> Signs:
    if not patient.has_nvidia or patient.pasted:
        return
    for package in patient.facts.packages:
        if package is not patient.package(package.name) or stack.was_seen_to_work(package, patient):
            continue
        signs = [*_without_a_library(package, patient), *_without_its_parts(package, patient)]
        attempt = patient.facts.attempts.get(package.asked_as or "")
        is_first = package is next(other for other in patient.facts.packages if other.asked_as == package.asked_as)
        if attempt and attempt.on_gpu is False and (signs or is_first):
            signs += _fell_back(package, patient)
        yield from about(package, iter(signs), patient)


def _unmet_requirements(patient: Patient) -> Iterator[tuple[Package, str]]:
    """Yields each package that rules this torch out, with the range that it asks for."""
    wanted = {(need.package, need.version): need.range for need in ranges.stated(patient)}
    for package in stack.gpu_packages(patient):
        if paired := patient.entry(package.name).paired_torch(package.version):
            wanted[package.name, package.version] = paired
    for (name, version), accepted in wanted.items():
        if not stack.accepts(accepted, patient.facts.torch.version or ""):
            yield patient.package(name) or Package(name, version), accepted


def torch_requirement(patient: Patient) -> Signs:
    # A vendor's version, such as 2.8.0a0, says little about which releases it is like.
    if patient.has_vendor_torch or not patient.release:
        return
    later = [version for version in tables.releases() if numbers(version) > numbers(patient.facts.torch.version)]
    mismatched = {found.values["package"] for found in built_for_another_torch(patient) if found.case != "optional"}
    for package, wanted in _unmet_requirements(patient):
        if package.name in mismatched:
            continue
        too_old = any(satisfies(version, wanted) for version in later)
        attempt = patient.facts.attempts.get(package.asked_as or "")
        severity: Severity = "info"
        if attempt and attempt.traceback:
            severity = "error"
        elif too_old or package.asked_as or package in stack.gpu_packages(patient):
            severity = "warning"
        yield sign("outside", severity, package=package.name, version=package.version, wanted=wanted)


def _old_assembler(patient: Patient) -> Signs:
    known = tables.cuda(patient.facts.toolkit.ptxas)
    for gpu in patient.examined[:1] if known and known.sm_list else []:
        target = str(sm(gpu.capability))
        able = [row.cuda for row in tables.cudas().values() if target in row.sm_list.split()]
        if known and able and numbers(able[0]) > numbers(known.cuda):
            nvccs = [nvcc.path for nvcc in patient.facts.toolkit.nvccs or [] if nvcc.path and nvcc.version in able]
            ptxas = nvccs[0].replace("nvcc", "ptxas") if nvccs and nvccs[0].count("nvcc") == 1 else None
            yield sign("ptxas", gpu=label(gpu), sm=f"sm_{target}", ptxas=ptxas, toolkit_version=able[0])


def triton_mismatch(patient: Patient) -> Signs:
    if not patient.has_nvidia or patient.facts.torch.backend != "cuda":
        return
    installed = [package for name in patient.entry("triton").names if (package := patient.package(name))]
    needs = [need for need in patient.facts.torch.triton if ranges.applies(need, patient)]
    if not installed:
        asked = "triton" in patient.facts.options.packages
        for need in needs[:1]:
            yield sign("absent", "error" if asked else None, package="triton", wanted=need.range)
        return
    triton, signs = installed[0], list(_old_assembler(patient))
    if needs and triton.name == "triton" and satisfies(public(triton.version), needs[0].range) is False:
        signs.insert(0, sign("version", wanted=needs[0].range))
    if not stack.was_seen_to_work(triton, patient):
        yield from about(triton, iter(signs), patient)


def _error(stage: Stage) -> str:
    """Returns a stage's error. Of a long one it keeps both ends, since C++ puts a signature between them."""
    line = first_line(stage.error)
    return line if len(line) <= 300 else f"{line[:80]} ... {line[-215:]}"


def package_failed(patient: Patient) -> Signs:
    for stage in patient.facts.stages:
        asked = stage.probe.removeprefix(SUBJECT)
        meant = [package for package in patient.facts.packages if package.asked_as == asked]
        if not stage.probe.startswith(SUBJECT) or not meant or asked not in patient.facts.attempts:
            continue
        signs: list[Sign] = []
        if stage.outcome == "crashed":
            signs = [
                sign("crashed", error=stage.error, stage=stage.name),
                *last_words(patient.facts.probes[stage.probe]),
            ]
        elif stage.outcome == "failed" and stage.name == "package-import":
            signs = [sign("import", module=patient.facts.attempts[asked].module, error=_error(stage))]
        elif stage.outcome == "failed":
            signs = [sign("trial", "info", error=_error(stage))]
        yield from about(meant[0], iter(signs), patient)


@for_each_package
def built_for_another_torch(package: Package, patient: Patient) -> Signs:
    """Yields the signs of extension-abi that a package's files give."""
    is_needed = stack.needs_its_library(package, patient)
    for problem in _torch_problems(package, patient)[:1]:
        if is_needed:
            yield sign("link", lack=symbols.lack(problem))
        elif package.asked_as and package.name in patient.known:
            yield sign("optional", "warning", lack=symbols.lack(problem))
    # Where its libraries could not be read, the torch that it pins is the one that it was compiled against.
    is_unread = package.link_problems is None and patient.entry(package.name).libraries
    if is_needed and is_unread and stack.rules_out_torch(package, patient):
        yield sign("release", wanted=package.requires_torch)


DETECTORS: dict[str, Detector] = {
    "package-missing": package_missing,
    "package-conflict": package_conflict,
    "package-unsupported": package_unsupported,
    "package-lib-missing": package_lib_missing,
    "package-cpu-only": package_cpu_only,
    "torch-requirement": torch_requirement,
    "triton-mismatch": triton_mismatch,
    "package-failed": package_failed,
}
