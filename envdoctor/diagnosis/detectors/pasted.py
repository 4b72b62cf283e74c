"""What follows from the module, library or package that a pasted error names."""

import re
from collections.abc import Callable

from envdoctor.base.versions import local, normalised, numbers
from envdoctor.diagnosis.detectors.starting import start_failed
from envdoctor.diagnosis.detectors.versions import release_for
from envdoctor.diagnosis.signs import Sign, Signs, sign
from envdoctor.knowledge import history, packages, providers, tables
from envdoctor.machine import Patient
from envdoctor.machine.hardware import label
from envdoctor.machine.patient import COMPANIONS
from envdoctor.model.facts import Paste
from envdoctor.model.facts.pasted import Lack, Offer

# Other rules know these, and their parts.
TORCH_ITSELF = ("torch", "torchgen")
# Each of these must match the build of torch, whatever an error asks for.
NEVER_ALONE = ("torch", *COMPANIONS, "triton", "cuda-toolkit")
# What projects call the modules that they compile: _C, ops_cuda, MultiScaleDeformableAttention, simple_knn.
COMPILED = re.compile(r"(?i)(^|\.)_(C|ext)$|cuda|rasteriz|knn|deformable|chamfer|pointnet|pointops")
BUILD_TOOLS = ("cython", "numpy", "packaging", "psutil", "pybind11", "ninja", "wheel")
# What projects call their own folders.
OWN_FOLDERS = ("src", "lib", "utils", "util", "models", "model", "modules", "core", "common", "config", "configs")
# Modules that Python has only if their libraries' headers were there when it was compiled.
PARTS_OF_PYTHON = ("_lzma", "_bz2", "_sqlite3", "_ctypes", "_ssl", "_tkinter", "tkinter", "_curses")
UNIX_ONLY = ("fcntl", "resource", "pwd", "grp", "termios")
DESKTOP_LIBRARY = re.compile(
    r"(?P<stem>lib(?:X[a-z0-9]{1,12}|xcb-[a-z-]{1,20}|xkbcommon|ICE|OSMesa|vulkan|fontconfig|freetype))\.so\.(?P<version>\d)"
)
# Few packages have wheels for a Python before it is about this many releases old.
RECENT_PYTHON = (3, 13)
# Recent packages have none for a Python before this.
OLD_PYTHON = (3, 10)
# Hardly anyone has an older one, so an error that asks for this much is about another of its conditions.
PRESUMED_LEAST_TORCH = (1, 13)


def _runs_here(name: str, patient: Patient) -> bool:
    systems = patient.entry(name).systems
    return not systems or patient.facts.machine.os in (None, *systems)


def _missing_package(paste: Paste, patient: Patient) -> str | None:
    """Returns the known package that is not installed at all."""
    module = paste.missing_module or ""
    name = packages.distribution_of(module, patient.known)
    is_whole = name in patient.known and module not in patient.entry(name).other_modules
    return name if is_whole and "." not in module else None


def _is_only_a_module(name: str) -> bool:
    """Says whether a name is what a well-known package is imported as, and not what it is installed as."""
    provider = providers.of_package(name)
    return provider is not None and normalised(provider.name) != name and provider.is_on_pypi


def _other_release(name: str, offer: Offer | None, patient: Patient) -> Sign:
    """Says where the wanted release lies among those that were found, which tells which way to go."""
    if offer and not any(numbers(offer.newest)):
        return sign("placeholder", name=name)
    if offer is None or local(offer.wanted) or name in COMPANIONS:  # these come from PyTorch's own index
        return sign("no-release", name=name)
    values = {"name": name, "wanted": offer.wanted, "nearest": offer.nearest}
    if offer.python:
        return sign("needs-python", needed=offer.python, **values)
    if numbers(offer.wanted) > numbers(offer.newest):
        return sign("later-release", **values)
    is_old_already = patient.python_tag and numbers(patient.python_tag) <= OLD_PYTHON
    if numbers(offer.wanted) < numbers(offer.oldest) and not is_old_already:
        return sign("earlier-release", **values)
    return sign("skipped-release", **values)


def _unavailable(name: str, paste: Paste, patient: Patient) -> Signs:
    """Yields why an installer finds no release of a package."""
    provider = providers.of_package(name)
    if provider and not provider.is_on_pypi:
        yield sign("not-on-pypi", package=provider.name)
    elif _is_only_a_module(name):
        return
    elif not (provider or name in patient.known) and (meant := providers.spelled_like(name)):
        yield sign("misspelt", name=name, meant=meant.name)
    elif patient.python_tag and numbers(patient.python_tag) < OLD_PYTHON and not paste.unavailable_release:
        yield sign("old-python", name=name)
    elif not (provider or name in patient.known or paste.unavailable_release):
        yield sign("no-such-name", name=name)
    elif _runs_here(name, patient) and not (name == "triton" and patient.windows):
        yield _other_release(name, paste.offer, patient)


def _unknown_module(module: str, paste: Paste) -> Signs:
    top = module.partition(".")[0]
    is_installed = top == paste.failing_package or (module != top and paste.error and top in paste.error.packages)
    if top in PARTS_OF_PYTHON:
        yield sign("part-of-python", module=module)
    elif COMPILED.search(module):
        yield sign("not-compiled", module=module)
    elif is_installed:
        return
    elif paste.misses_own_folder or top in OWN_FOLDERS:
        yield sign("own-folder", module=module, name=top)
    elif module != top:  # Python names the first part that it lacks
        yield sign("unknown-part", module=module, name=top)
    else:
        yield sign("unknown-module", module=module, name=top)


def _is_badly_built(module: str) -> bool:
    """Says whether a package that people compile lacks a part, and no release is known to."""
    provider, (parent, _, part) = providers.of_module(module), module.rpartition(".")
    return bool(provider and provider.compiled == "yes" and not history.spans(parent, part))


def _not_imported(module: str, paste: Paste, patient: Patient) -> Signs:
    name, provider = _missing_package(paste, patient), providers.of_module(module)
    if module in UNIX_ONLY or module == "pip" or (name == "triton" and patient.windows):  # other rules know these
        return
    if provider and provider.name == paste.building:  # the build's failure is the cause
        return
    is_known = packages.distribution_of(module.partition(".")[0], patient.known) in patient.known or provider
    if is_known and paste.misses_own_folder and not COMPILED.search(module):
        yield sign("own-checkout", module=module, name=module.partition(".")[0])
    elif name and _runs_here(name, patient):
        yield sign("imported", package=name, module=module)
    elif provider and (module == provider.module or _is_badly_built(module)):
        yield sign("imported", package=provider.name, module=module)
    elif not is_known:  # a known package is there, and lacks this part
        yield from _unknown_module(module, paste)


def _not_built_with(module: str) -> Signs:
    """Yields what a setup.py imports without declaring it, so that pip's own environment lacks it."""
    if (name := module.partition(".")[0].lower()) in BUILD_TOOLS:
        yield sign("undeclared", name=name)


def _asked_for(paste: Paste, patient: Patient) -> str | None:
    """Returns the package that the error asks for, if installing that is a thing to try."""
    name = paste.asked_for
    if not name or not patient.pasted or paste.missing_module or name in NEVER_ALONE:
        return None
    lacks_a_gpu = patient.facts.machine.os == "macos" and patient.entry(name).libraries
    return name if _runs_here(name, patient) and not lacks_a_gpu else None


def _asked_without_a_range(name: str, paste: Paste, patient: Patient) -> Signs:
    if paste.asked_extras:
        yield sign("asked-extras", package=name)
    elif paste.asked_upgrade and patient.entry(name).excludes:  # the error does not say which edition is there
        return
    elif paste.asked_upgrade and providers.installs_plainly(name, patient.known):
        yield sign("asked-upgrade", package=name)
    elif not (paste.error and name in paste.error.packages):
        yield sign("asked-for", package=name)


def package_missing(patient: Patient, paste: Paste) -> Signs:
    module = paste.missing_module
    if module and module.partition(".")[0] not in TORCH_ITSELF and patient.pasted:
        if paste.isolated_build:
            yield from _not_built_with(module)
        else:
            yield from _not_imported(module, paste, patient)
    if paste.unavailable and not paste.for_a_build:
        yield from _unavailable(paste.unavailable, paste, patient)
    if (name := _asked_for(paste, patient)) and not paste.asked_range:
        yield from _asked_without_a_range(name, paste, patient)


def package_unsupported(patient: Patient, paste: Paste) -> Signs:
    lacks_a_part = packages.distribution_of((paste.missing_module or "").partition(".")[0], patient.known)
    for name in sorted(filter(None, {paste.building, paste.unavailable, lacks_a_part})):
        if not _runs_here(name, patient):
            system = "Windows" if patient.windows else "macOS"
            yield sign("other-system", "error", package=name, system=system)


def package_version(patient: Patient, paste: Paste) -> Signs:
    module = paste.missing_module or ""
    provider = providers.of_module(module)
    is_compiled = COMPILED.search(module.partition(".")[2]) or _is_badly_built(module)
    parent, _, part = module.rpartition(".")
    if parent and not is_compiled and not (provider and provider.module == module):
        yield from release_for(Lack("name", parent, part), patient)
    elif paste.lack:
        yield from release_for(paste.lack, patient)
    asked = _asked_for(paste, patient)
    if not asked or not paste.asked_range:
        return
    # A release of a compiled package may bring another torch.
    if not patient.entry(asked).libraries or providers.installs_plainly(asked, patient.known):
        yield sign("asked-for", name=asked, range=paste.asked_range)


def torch_requirement(patient: Patient, paste: Paste) -> Signs:
    least = re.fullmatch(r">=([12]\.\d+)[\d.]*", paste.asked_range or "")
    present = numbers(patient.facts.torch.version) or PRESUMED_LEAST_TORCH
    if patient.pasted and paste.asked_for == "torch" and least and present < numbers(least[1]):
        yield sign("asked-for", least=least[1])


def extension_abi(patient: Patient, paste: Paste) -> Signs:
    owner = patient.kernel_owner
    fits = {patient.fit(gpu) for gpu in patient.examined}
    gpu = label(patient.examined[0]) if patient.examined else "the GPU"
    if owner and "none" not in fits:
        yield sign("own-kernels", package=owner, gpu=gpu)
    elif patient.lacks_kernels and fits == {"sass"} and not paste.torch_lacks_gpu:
        yield sign("no-kernels", gpu=gpu)
    module = paste.missing_module or ""
    top, _, part = module.partition(".")
    name = packages.distribution_of(top, patient.known)
    is_compiled_part = module in patient.entry(name).other_modules or COMPILED.search(part)
    is_extension = name in patient.known and name not in (*COMPANIONS, "numpy", "triton", "apex")
    if is_compiled_part and is_extension and _runs_here(name, patient):
        yield sign("no-library", package=name, module=module)


def companion_mismatch(patient: Patient, paste: Paste) -> Signs:
    """Yields a torchvision from PyPI beside a CUDA torch. On Windows, PyPI's is for the CPU, and has no tag."""
    torch, vision = patient.package("torch"), patient.package("torchvision")
    if patient.pasted and patient.windows and paste.error and torch and vision:
        is_untagged = local(torch.version).startswith("cu") and not local(vision.version)
        if is_untagged:
            yield sign("untagged", package="torchvision", companion="torchvision", version=vision.version)


def system_lib(patient: Patient, paste: Paste) -> Signs:
    system = providers.of_library(paste.missing_library or "")
    # A package that brings a library for each version of another has its own finding.
    if system and not patient.entry(paste.failing_package or "").system:
        yield sign("not-installed", library=paste.missing_library, name=system.name)
    elif paste.failing_package not in patient.known and (
        named := DESKTOP_LIBRARY.fullmatch(paste.missing_library or "")
    ):
        # Debian names a library's package after the library and its version.
        apt = named["stem"].lower() + ("-" if named["stem"][-1].isdigit() else "") + named["version"]
        yield sign("desktop", library=named[0], apt=apt)


def _newest_python(release: tables.Release) -> dict[str, str]:
    # Wheels for the newest Python often come to Linux first.
    on_windows = [python for python in release.pypi_pythons_windows.split() if not python.endswith("t")]
    to_use = on_windows[-1] if on_windows else release.python_max
    return {
        "oldest": release.python_min,
        "newest": release.python_max,
        "release": release.torch,
        "python_to_use": to_use,
    }


def _index_has(release: tables.Release, offered: str) -> bool:
    """Says whether the index that offered a version, as its tag tells, has a release for some Python."""
    variants = [build.variant for build in tables.builds_of(release.torch)]
    return not local(offered) or local(offered) in variants


def python_unsupported(patient: Patient, paste: Paste) -> Signs:
    wanted = numbers(paste.wanted_torch)[:3]
    pinned = tables.releases().get(".".join(map(str, wanted)))
    if pinned and paste.offered_torch and not patient.python_tag and _index_has(pinned, paste.offered_torch[0]):
        oldest, newest = map(numbers, paste.offered_torch)
        if not oldest <= wanted <= newest:
            yield sign(
                "not-offered", first=paste.offered_torch[0], last=paste.offered_torch[1], **_newest_python(pinned)
            )
    is_recent = numbers(patient.python_tag) >= RECENT_PYTHON
    if paste.building and is_recent and not patient.entry(paste.building).source_build:
        yield sign("no-wheels-yet", name=paste.building)


def torch_cpu_build(patient: Patient, paste: Paste) -> Signs:
    facts = patient.facts
    crashed_on_the_cpu = paste.ending not in (None, "silent") and not facts.options.require_gpu
    if not patient.pasted or patient.has_nvidia is False or crashed_on_the_cpu:
        return
    is_gpu_unknown = patient.has_nvidia is None and not facts.options.require_gpu
    may_be_the_complaint = facts.live.available is False or paste.slow or not paste.error
    if facts.torch.backend == "cpu" and is_gpu_unknown and may_be_the_complaint:
        yield sign("gpu-unseen")
    # On Linux with no driver in sight, that is the likelier fault.
    has_driver = facts.machine.os != "linux" or facts.driver.version
    has_another_error = paste.fatal or paste.lack
    if facts.torch.backend is None and facts.live.available is False and has_driver:
        yield sign("unavailable")
    elif facts.torch.backend is None and facts.live.available is None and paste.on_cpu and not has_another_error:
        yield sign("on-cpu")


def build_failed(patient: Patient, paste: Paste) -> Signs:
    entry = patient.entry(paste.building or "")
    if (entry.published or entry.table_from) and _runs_here(entry.name, patient):
        yield sign("has-wheels", package=entry.name)
    elif paste.building == "deepspeed" and patient.windows:
        yield sign("deepspeed-windows")
    elif paste.building == "numpy" or (paste.building and paste.for_a_build):
        yield sign("no-wheel", name=paste.building)
    elif paste.building and paste.building not in patient.known and not _is_only_a_module(paste.building):
        provider = providers.of_package(paste.building)
        yield sign("no-wheel" if provider and provider.compiled == "no" else "project", name=paste.building)


def install_failed(_: Patient, paste: Paste) -> Signs:
    for asked in filter(None, {paste.building, paste.unavailable}):
        if (provider := providers.of_package(asked)) and _is_only_a_module(asked):
            yield sign("module-name", asked=asked, name=provider.name)


FOR_PASTES: dict[str, Callable[[Patient, Paste], Signs]] = {
    "package-missing": package_missing,
    "package-unsupported": package_unsupported,
    "package-version": package_version,
    "torch-requirement": torch_requirement,
    "extension-abi": extension_abi,
    "companion-mismatch": companion_mismatch,
    "system-lib": system_lib,
    "python-unsupported": python_unsupported,
    "torch-cpu-build": torch_cpu_build,
    "build-failed": build_failed,
    "install-failed": install_failed,
    "start-failed": start_failed,
}
