"""Advice about a package that a pasted error names, where the text may show neither its version nor torch's."""

from collections.abc import Iterator

from msgspec.structs import replace

from envdoctor.base.versions import major
from envdoctor.fixes.commands import Commands
from envdoctor.fixes.packages import libraries, releases, replacement
from envdoctor.fixes.packages.releases import Target
from envdoctor.fixes.torch import advisors as torch
from envdoctor.fixes.values import Values, distinct
from envdoctor.knowledge import providers
from envdoctor.knowledge.package_builds import pins_torch
from envdoctor.knowledge.packages import Entry
from envdoctor.machine import Patient
from envdoctor.machine.patient import COMPANIONS
from envdoctor.model.findings import Fix

# For a package that is known only by its folder, whose name may be a stranger's on PyPI.
FROM_ITS_SOURCE = (
    "Install it again from where you got it, with `pip install --force-reinstall --no-deps --no-cache-dir "
    "--no-build-isolation`, or take a wheel that is built for this PyTorch and CUDA."
)


def with_version(name: str, patient: Patient) -> str:
    version = replacement.version_of(name, patient)
    return f"{name}=={version}" if version else name


def is_well_known(name: str, patient: Patient) -> bool:
    return name in patient.known or providers.of_package(name) is not None


def _with_its_own_installer(name: str, entry: Entry, patient: Patient) -> Fix:
    assert entry.own_installer
    commands, wanted = Commands(patient), with_version(name, patient)
    commands.pip("uninstall", name)
    commands.pip("install", "--upgrade", entry.own_installer.package)
    commands.run(commands.tools.python, "-m", entry.own_installer.module, "install", "--no-cache-dir", wanted)
    commands.note("If your project needs a certain release, add its version.")
    return commands.fix(f"Let {entry.own_installer.module} install the {name} that is built for this PyTorch and CUDA")


def without(name: str, patient: Patient) -> Iterator[Fix]:
    """Yields the removal of a package that programs can do without."""
    if instead := patient.entry(name).instead:
        commands = Commands(patient)
        commands.pip("uninstall", name)
        commands.note(instead)
        yield commands.fix(f"Uninstall {name}, and do without it")


def _with_the_torch_that_it_pins(name: str, patient: Patient) -> Fix:
    commands = Commands(patient)
    commands.pip("install", "--force-reinstall", with_version(name, patient))
    commands.note("This replaces PyTorch. To keep the present one for other work, do it in a new environment.")
    return commands.fix(f"Reinstall {name}, with the very PyTorch that it is built for")


def _upgraded(name: str, patient: Patient) -> Fix:
    commands = Commands(patient)
    if patient.entry(name).picks == "torch-cuda":
        commands.pip("install", "--upgrade", "--no-deps", name)
        commands.note("This leaves PyTorch as it is, and assumes a recent one that is built for CUDA.")
    else:
        commands.pip("install", "--upgrade", name)
    return commands.fix(f"Upgrade {name}")


def _compiled(provider: providers.Provider, patient: Patient, afresh: bool) -> Fix:
    commands = Commands(patient)
    again = [*replacement.AFRESH, "--no-cache-dir", "--no-binary", provider.name] if afresh else []
    commands.pip("install", *again, "--no-build-isolation", provider.requirement)
    commands.note("That needs a C++ compiler, and a CUDA toolkit of PyTorch's major version, with CUDA_HOME set.")
    return commands.fix(f"{'Rebuild' if afresh else 'Install'} {provider.name} from source, against this PyTorch")


def _published_somewhere(entry: Entry, target: Target) -> str | None:
    """Says where the builds of a package are, for a paste that does not show which of them fits."""
    pages = [word for build in entry.published for word in build.arguments if word.startswith("https://")]
    if not pages or " @ " in pages[0]:
        return entry.elsewhere
    page = pages[0].replace("{series}", "X.Y").replace("{variant}", target.variant or "cuNNN")
    return f"Prebuilt wheels need no compiler: take those for your PyTorch and its CUDA, from {page}"


def _rebuilt(name: str, patient: Patient) -> Iterator[Fix]:
    entry, target = patient.entry(name), Target.present(patient)
    provider = None if name in patient.known else providers.of_package(name)
    if provider and provider.compiled == "yes":
        yield _compiled(provider, patient, afresh=True)
        return
    if not (is_well_known(name, patient) or patient.package(name)):
        yield Fix(f"Rebuild {name} against this PyTorch, or uninstall it if you do not use it", [], FROM_ITS_SOURCE)
        return
    elsewhere = _published_somewhere(entry, target)
    for fix in replacement.fixes(name, target, patient):
        compiles = any("--no-binary" in operation.arguments for operation in fix.operations)
        if compiles and elsewhere and elsewhere not in (fix.note or ""):
            fix = replace(fix, note=f"{fix.note} {elsewhere}")
        yield fix


def prebuilt(patient: Patient, values: Values) -> Iterator[Fix]:
    """Yields a wheel in place of a build that failed."""
    name = distinct(values, "package")[0]
    entry, target, commands = patient.entry(name), Target.present(patient), Commands(patient)
    title = f"Install a prebuilt {name}, for this very PyTorch, CUDA and Python"
    if entry.own_installer:
        yield _with_its_own_installer(name, entry, patient)
    elif entry.table_from and (release := releases.fitting(entry, target, patient)):
        yield replacement.from_pypi(name, release, target, patient)
    elif arguments := releases.published(entry, target, None, patient):
        commands.pip("install", *arguments)
        yield commands.fix(title)
    else:
        commands.note(_published_somewhere(entry, target))
        commands.note("If there is none for this Python, use an older one. To compile it, add --no-build-isolation.")
        yield commands.fix(title)


def replacements(name: str, patient: Patient) -> Iterator[Fix]:
    """Yields the ways to get a `name` that fits, best first, with what a paste shows of torch."""
    entry, target = patient.entry(name), Target.present(patient)
    has_a_release = target.torch and releases.for_torch(entry, target, patient)
    is_published = target.torch and releases.published(entry, target, None, patient)
    if entry.table_from and not has_a_release:
        yield from without(name, patient)
        yield _with_the_torch_that_it_pins(name, patient) if pins_torch(name) else _upgraded(name, patient)
        return
    if entry.own_installer:
        yield _with_its_own_installer(name, entry, patient)
    is_hard_to_compile = patient.windows and entry.elsewhere and entry.instead
    has_only_wheels = entry.published and not (entry.source_build or entry.table_from or entry.own_installer)
    if (is_hard_to_compile or has_only_wheels) and not is_published and (page := _published_somewhere(entry, target)):
        yield Fix(f"Reinstall {name} from a wheel for this very PyTorch, CUDA and Python", [], page)
    yield from _rebuilt(name, patient)
    yield from without(name, patient)


def newer_package(patient: Patient, values: Values) -> Iterator[Fix]:
    """Yields a later release, for a package that lacks the code for this GPU or this CUDA."""
    for name in distinct(values, "package")[:1]:
        entry, target = patient.entry(name), Target.present(patient)
        release = releases.fitting(entry, target, patient) if target.torch else None
        if pins_torch(name) and entry.instead:  # each of its releases is for one torch
            yield from without(name, patient)
        if release and release.version != replacement.version_of(name, patient):
            yield replacement.from_pypi(name, release, target, patient)
        elif entry.source_build and not entry.table_from:
            yield replacement.from_source(name, entry.source_build, patient)
        elif replacement.NAME.fullmatch(name):
            yield _upgraded(name, patient)
        yield from without(name, patient)


def source_build(patient: Patient, values: Values) -> Iterator[Fix]:
    for name in distinct(values, "package")[:1]:
        if recipe := patient.entry(name).source_build:
            yield replacement.from_source(name, recipe, patient)


def _first_time(name: str, patient: Patient) -> Iterator[Fix]:
    entry, target, commands = patient.entry(name), Target.present(patient), Commands(patient)
    if entry.own_installer:
        yield _with_its_own_installer(name, entry, patient)
    elif target.torch and (entry.table_from or releases.published(entry, target, None, patient)):
        yield from replacement.fixes(name, target, patient)
    elif entry.source_build and not entry.table_from and not entry.source_build.isolated:
        commands.pip("install", "--no-build-isolation", entry.source_build.requirement or name)
        commands.note("It may be compiled, which needs a CUDA toolkit.")
        commands.note(_published_somewhere(entry, target))
        commands.note(entry.instead and f"Or do without it. {entry.instead}")
        yield commands.fix(f"Install {name}")
    else:
        commands.pip("install", entry.with_cuda.replace("{cuda}", _cuda_major(target)) if entry.with_cuda else name)
        if pins_torch(name):
            commands.note("It asks for one release of PyTorch. Add torch and your version, so that pip keeps yours.")
        yield commands.fix(f"Install {name}")


def _cuda_major(target: Target) -> str:
    return str(major(target.cuda) or libraries.USUAL_CUDA)


def missing_module(patient: Patient, values: Values) -> Iterator[Fix]:
    """Yields the install of a well-known package. Any other name in a paste may be a stranger's on PyPI."""
    name = distinct(values, "package")[0]
    by_module = providers.of_module(values[0].get("module") or "")
    provider = None if name in patient.known else by_module or providers.of_package(name)
    if provider and provider.compiled == "yes":
        yield _compiled(provider, patient, afresh=False)
    elif provider:
        commands = Commands(patient)
        commands.pip("install", provider.requirement)
        commands.note("If you have installed it, that was for another Python than the one that runs.")
        yield commands.fix(f"Install {name}")
    elif name in COMPANIONS:
        yield from torch.matching_companions(patient, values)
    else:
        yield from _first_time(name, patient)


def without_isolation(patient: Patient, _: Values) -> Iterator[Fix]:
    commands, paste = Commands(patient), patient.facts.paste
    name = paste.building if paste and paste.building else None
    if name in patient.known and name:
        commands.run(*commands.tools.pip("install", "--no-build-isolation", name))
    else:
        commands.note("Add it to the same install command as before, such as `pip install --no-build-isolation -e .`.")
    commands.note("PyTorch, setuptools, wheel and ninja must be installed first.")
    yield commands.fix("Build it against the installed PyTorch, with `--no-build-isolation`")


def system_library(patient: Patient, values: Values) -> Iterator[Fix]:
    for library in distinct(values, "library")[:1]:
        if system := providers.of_library(library):
            yield libraries.from_the_system(system, patient)


def library_wheel(patient: Patient, values: Values) -> Iterator[Fix]:
    """Yields the install of NVIDIA's wheel for a library, where a paste does not show who needs it."""
    if patient.pasted and not patient.has_vendor_torch:
        yield from libraries.for_anyone(distinct(values, "library"), patient)
