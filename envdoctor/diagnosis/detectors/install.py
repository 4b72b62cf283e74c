"""Whether the right torch is installed, whole, and is the one that gets imported."""

import re

from envdoctor.base.text import listing
from envdoctor.base.versions import numbers, public
from envdoctor.diagnosis.detectors import windows
from envdoctor.diagnosis.signs import Detector, Signs, sign
from envdoctor.fixes.torch import ranges
from envdoctor.knowledge import tables
from envdoctor.machine import Patient, stack
from envdoctor.machine.hardware import AMD, label
from envdoctor.machine.patient import COMPANIONS
from envdoctor.model.facts import Damage, Package
from envdoctor.model.findings import Severity

LAST_FOR_INTEL_MACS = "2.2.2"
MODULE_GONE = re.compile(
    r"No module named 'torch|cannot import name .* from .*'torch|module 'torch.*' has no attribute"
)


def _supported(release: tables.Release, python_to_use: str) -> dict[str, str]:
    return {
        "oldest": release.python_min,
        "newest": release.python_max,
        "release": release.torch,
        "python_to_use": python_to_use,
    }


def _no_wheel(tag: str, newest: tables.Release, patient: Patient) -> Signs:
    paste, platform = patient.facts.paste, patient.platform or "linux-x86_64"
    pinned = tables.releases().get(public(paste.wanted_torch or "")) if paste else None
    if newest.torch == LAST_FOR_INTEL_MACS and numbers(tag) > numbers(newest.python_max):
        yield sign("no-wheel", tag=tag, **_supported(newest, newest.python_max))
    elif not any(tag in release.pythons(platform) for release in tables.releases().values()):
        yield sign("no-wheel", tag=tag, **_supported(newest, newest.python_min))
    elif pinned and not numbers(pinned.python_min) <= numbers(tag) <= numbers(pinned.python_max):
        yield sign("pinned", **_supported(pinned, pinned.python_max))


def python_unsupported(patient: Patient) -> Signs:
    facts = patient.facts
    too_old = "install" in facts.probes and facts.probes["install"].outcome == "unsupported"
    cannot_have_it = facts.python.bits == 32 and facts.paste and facts.paste.error  # whatever the installer says
    if facts.torch.installed is not False and not too_old and not cannot_have_it:
        return
    intel_mac = (facts.machine.os, facts.machine.arch) == ("macos", "x86_64")
    newest = tables.releases()[LAST_FOR_INTEL_MACS] if intel_mac else tables.newest_release()
    supported = _supported(newest, newest.python_min)
    if too_old:
        yield sign("too-old", **supported)
    elif facts.python.bits == 32:
        yield sign("32-bit", **supported)
    elif facts.python.implementation not in (None, "cpython"):
        yield sign("not-cpython", **supported)
    elif patient.python_tag:
        yield from _no_wheel(patient.python_tag, newest, patient)


def _does_without_torch(patient: Patient) -> list[str]:
    """Returns the GPU packages that are installed or asked about, unless something needs torch."""
    facts = patient.facts
    if patient.pasted or facts.options.torch or "torch" in facts.options.packages or ranges.stated(patient):
        return []
    if any(map(patient.package, COMPANIONS)) or any(package.links_torch for package in facts.packages):
        return []
    others = [package.name for package in stack.gpu_packages(patient) if "triton" not in package.name]
    return facts.options.packages or others


def torch_missing(patient: Patient) -> Signs:
    paste = patient.facts.paste
    if patient.facts.torch.installed is not False or (patient.pasted and paste and paste.isolated_build):
        return
    others = _does_without_torch(patient)
    yield sign("not-needed", others=listing(others)) if others else sign("absent")
    if elsewhere := patient.facts.python.others_with_torch:
        yield sign("elsewhere", other=elsewhere[0])


def _harmful(damage: Damage, patient: Patient) -> bool:
    """Whether a changed file does harm. Images are slimmed, and libraries stripped or patched, on purpose."""
    if damage.truncated and not damage.path.endswith(".py"):
        return True
    if patient.passed("import"):
        return False
    if damage.size is None:
        name, said = patient.split(damage.path)[1], "\n".join(patient.messages)
        if name.endswith(".py"):
            return bool(MODULE_GONE.search(said))
        return name in said or name.lower() in [problem.missing.lower() for problem in patient.link_problems]
    return damage.truncated is not False and damage.size < (damage.recorded or 0)


def _damaged_files(package: Package, patient: Patient) -> Signs:
    requires = patient.facts.torch.requires
    is_torch = package in patient.torch_packages
    if not is_torch and not (package.site == patient.site and package.name in (*requires, *COMPANIONS)):
        return
    severity: Severity | None = "warning" if patient.passed("import") else None
    part = {"wheel": package.name} if package.name in requires else {"companion": package.name}
    for damage in package.damage:
        # A wheel's absent library is cuda-lib-missing, and one that another wheel overwrote is cuda-lib-shadowed.
        if (is_torch or damage.truncated) and _harmful(damage, patient):
            cut = "truncated" if is_torch else "truncated-wheel"
            case = "gone" if damage.size is None else cut
            yield sign(case, severity, path=damage.path, size=damage.size, recorded=damage.recorded, **part)


def install_corrupt(patient: Patient) -> Signs:
    torch, records = patient.facts.torch, patient.torch_packages
    if len(records) > 1:
        yield sign("two-records", versions=" and ".join(record.version for record in records))
        return
    if records and torch.version and records[0].damage and numbers(records[0].version) != numbers(torch.version):
        yield sign("overwritten", recorded=records[0].version)
        return
    reported = set()
    for package in patient.facts.packages:
        for damaged in _damaged_files(package, patient):
            reported.add(damaged.values["path"])
            yield damaged
    for problem in patient.link_problems:
        if problem.kind == "truncated" and problem.path not in reported:
            yield sign("cut-short", path=problem.path)


def _wrong_on_jetson(patient: Patient) -> Signs:
    # The tables do not describe NVIDIA's wheels, which may have the version of a generic one.
    unfit = patient.lacks_kernels if patient.pasted else any(patient.fit(gpu) == "none" for gpu in patient.gpus)
    if patient.facts.torch.backend not in (None, "cuda") or unfit:
        yield sign("jetson")


def _is_idle(patient: Patient) -> bool:
    """Whether a paste shows that torch finds no GPU, or that the program chose the CPU."""
    facts = patient.facts
    return patient.pasted and (facts.live.available is False or bool(facts.paste and facts.paste.on_cpu))


def _wrong_without_nvidia(patient: Patient) -> Signs:
    facts = patient.facts
    asked = facts.options.require_gpu or _is_idle(patient)
    meant = facts.machine.rocm or asked
    if facts.machine.os == "macos":
        return
    if patient.rocm_gpus or (meant and patient.on_bus(AMD) and not patient.intel_gpus):
        # On Windows, PyPI's build is for the CPU, and may be all that was wanted.
        by_default = patient.windows and facts.torch.backend == "cpu" and not meant
        yield sign("on-amd" if facts.torch.backend else "amd-unused", "info" if by_default else None)
    elif patient.intel_gpus and facts.torch.backend:
        gpu = patient.intel_gpus[0]
        yield sign("on-intel", "info" if gpu.integrated == "yes" and not asked else None, gpu=gpu.name)
    elif patient.intel_gpus:
        yield sign("intel-unused")


def torch_wrong_backend(patient: Patient) -> Signs:
    backend = patient.facts.torch.backend
    if patient.kernel_ran:
        return
    if patient.facts.machine.jetson:
        yield from _wrong_on_jetson(patient)
    # Nearly all builds are for CUDA or the CPU, so an unseen one is taken to be.
    elif patient.has_nvidia is False and (backend in ("cuda", "cpu") or (backend is None and _is_idle(patient))):
        yield from _wrong_without_nvidia(patient)
    elif patient.gpus and backend == "xpu":  # a machine with cards of both makers may have this build on purpose
        yield sign("on-nvidia", "warning", gpu=label(patient.gpus[0]))
    elif patient.gpus and backend == "rocm" and not patient.rocm_gpus:
        yield sign("on-nvidia", gpu=label(patient.gpus[0]))


def torch_cpu_build(patient: Patient) -> Signs:
    if patient.facts.torch.backend != "cpu":
        return
    if patient.has_nvidia:
        yield sign("cpu", gpu=label(patient.gpus[0]) if patient.gpus else "an NVIDIA driver")
    elif patient.pasted and patient.has_nvidia is None and patient.facts.options.require_gpu:
        yield sign("asked")


DETECTORS: dict[str, Detector] = {
    "python-unsupported": python_unsupported,
    "torch-missing": torch_missing,
    "install-corrupt": install_corrupt,
    "torch-wrong-backend": torch_wrong_backend,
    "torch-cpu-build": torch_cpu_build,
    "triton-windows": windows.triton,
}
