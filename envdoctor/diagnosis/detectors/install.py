"""Whether the right torch is installed, whole, and is the one that gets imported."""

import re

from envdoctor.base.versions import numbers, public
from envdoctor.diagnosis.signs import Detector, Signs, sign
from envdoctor.knowledge import tables
from envdoctor.machine import Patient
from envdoctor.machine.hardware import AMD, label
from envdoctor.machine.patient import COMPANIONS
from envdoctor.model.facts import Damage
from envdoctor.model.findings import Severity

LAST_FOR_INTEL_MACS = "2.2.2"
MODULE_GONE = re.compile(
    r"No module named 'torch|cannot import name .* from .*'torch|module 'torch.*' has no attribute"
)


def python_unsupported(patient: Patient) -> Signs:
    facts, tag = patient.facts, patient.python_tag
    too_old = "install" in facts.probes and facts.probes["install"].outcome == "unsupported"
    if facts.torch.installed is not False and not too_old:
        return
    intel_mac = (facts.machine.os, facts.machine.arch) == ("macos", "x86_64")
    newest = tables.releases()[LAST_FOR_INTEL_MACS] if intel_mac else list(tables.releases().values())[-1]
    supported = {
        "oldest": newest.python_min,
        "newest": newest.python_max,
        "release": newest.torch,
        "python_to_use": newest.python_min,
    }
    pinned = tables.releases().get(public((facts.paste and facts.paste.wanted_torch) or ""))
    if too_old:
        yield sign("too-old", **supported)
    elif facts.python.bits == 32:
        yield sign("32-bit", **supported)
    elif facts.python.implementation not in (None, "cpython"):
        yield sign("not-cpython", **supported)
    elif tag and intel_mac and numbers(tag) > numbers(newest.python_max):
        yield sign("no-wheel", tag=tag, **(supported | {"python_to_use": newest.python_max}))
    elif tag and not any(
        tag in each.pythons(patient.platform or "linux-x86_64") for each in tables.releases().values()
    ):
        yield sign("no-wheel", tag=tag, **supported)
    elif tag and pinned and not numbers(pinned.python_min) <= numbers(tag) <= numbers(pinned.python_max):
        yield sign(
            "pinned",
            oldest=pinned.python_min,
            newest=pinned.python_max,
            release=pinned.torch,
            python_to_use=pinned.python_max,
        )


def torch_missing(patient: Patient) -> Signs:
    if patient.facts.torch.installed is False:
        for other in (patient.facts.python.others_with_torch or [])[:1]:
            yield sign("elsewhere", other=other)


def _harmful(damage: Damage, patient: Patient) -> bool:
    """Images are slimmed, and libraries stripped or patched, on purpose. So a changed size alone is no fault."""
    if damage.truncated and not damage.path.endswith(".py"):
        return True
    if patient.passed("import"):
        return False
    if damage.size is None:
        name, said = patient.split(damage.path)[1], "\n".join(patient.messages)
        if name.endswith(".py"):
            return bool(MODULE_GONE.search(said))
        return name in said or name in [each.missing for each in patient.link_problems]
    return damage.truncated is not False and damage.size < (damage.recorded or 0)


def install_corrupt(patient: Patient) -> Signs:
    torch, records = patient.facts.torch, patient.torch_packages
    mild: Severity | None = "warning" if patient.passed("import") else None
    if len(records) > 1:
        yield sign("two-records", versions=" and ".join(each.version for each in records))
        return
    if records and torch.version and records[0].damage and numbers(records[0].version) != numbers(torch.version):
        yield sign("overwritten", recorded=records[0].version)
        return
    reported = []
    for package in patient.facts.packages:
        part = {"wheel": package.name} if package.name in torch.requires else {"companion": package.name}
        ours = package in records
        if not ours and not (package.site == patient.site and package.name in (*torch.requires, *COMPANIONS)):
            continue
        # A wheel's absent library is cuda-lib-missing, and one that another wheel overwrote is cuda-lib-shadowed.
        for damage in [each for each in package.damage if ours or each.truncated]:
            if _harmful(damage, patient):
                reported.append(damage.path)
                case = "gone" if damage.size is None else "truncated" if ours else "truncated-wheel"
                yield sign(case, mild, path=damage.path, size=damage.size, recorded=damage.recorded, **part)
    for problem in patient.link_problems:
        if problem.kind == "truncated" and problem.path not in reported:
            yield sign("cut-short", path=problem.path)


def torch_wrong_backend(patient: Patient) -> Signs:
    facts, backend = patient.facts, patient.facts.torch.backend
    if patient.kernel_ran:
        return
    if facts.machine.jetson:
        # The tables do not describe NVIDIA's wheels, which may have the version of a generic one.
        unfit = patient.lacks_kernels if patient.pasted else any(patient.fit(gpu) == "none" for gpu in patient.gpus)
        if backend not in (None, "cuda") or unfit:
            yield sign("jetson")
    elif patient.has_nvidia:
        # A machine with cards of both makers may have this build on purpose.
        if patient.gpus and (backend == "xpu" or (backend == "rocm" and not patient.rocm_gpus)):
            yield sign("on-nvidia", "warning" if backend == "xpu" else None, gpu=label(patient.gpus[0]))
    elif patient.has_nvidia is False and backend in ("cuda", "cpu"):
        meant = facts.machine.rocm or facts.options.require_gpu
        meant = meant or (patient.pasted and facts.live.available is False)
        if facts.machine.os != "macos" and (patient.rocm_gpus or (meant and patient.on_bus(AMD))):
            yield sign("on-amd", None if facts.machine.os == "linux" or meant else "info")


def torch_cpu_build(patient: Patient) -> Signs:
    if patient.facts.torch.backend == "cpu" and patient.has_nvidia:
        yield sign("cpu", gpu=label(patient.gpus[0]) if patient.gpus else "an NVIDIA driver")
    elif (
        patient.facts.torch.backend == "cpu"
        and patient.pasted
        and patient.has_nvidia is None
        and patient.facts.options.require_gpu
    ):
        yield sign("asked")


DETECTORS: dict[str, Detector] = {
    "python-unsupported": python_unsupported,
    "torch-missing": torch_missing,
    "install-corrupt": install_corrupt,
    "torch-wrong-backend": torch_wrong_backend,
    "torch-cpu-build": torch_cpu_build,
}
