"""The fixes that need working out. A rule file asks for one with `advice = "name"`."""

import re
from collections.abc import Callable, Iterator, Mapping, Sequence
from typing import Any

from msgspec.structs import replace

from envdoctor.base.versions import local, numbers, public
from envdoctor.fixes import drivers, shell
from envdoctor.fixes.commands import Commands
from envdoctor.fixes.torch import builds, replacement
from envdoctor.knowledge import tables
from envdoctor.knowledge.rulebook import Advice
from envdoctor.machine import Patient
from envdoctor.machine.hardware import label
from envdoctor.machine.patient import COMPANIONS
from envdoctor.model.facts import Gpu
from envdoctor.model.findings import Fix, Operation

RANGE = re.compile(r"([<>=!~][\d.*,<>=!~]*)?")
Values = Sequence[Mapping[str, Any]]
Advisor = Callable[[Patient, Values], Iterator[Fix]]


def _each(values: Values, key: str) -> list[str]:
    return list(dict.fromkeys(each[key] for each in values if each.get(key)))


def name_of(build: tables.Build) -> str:
    kinds = {"cuda": f"CUDA {build.cuda}", "rocm": build.variant.replace("rocm", "ROCm "), "cpu": "the CPU"}
    source = " from conda-forge" if build.conda else ""
    return f"PyTorch {build.torch} for {kinds.get(build.backend, build.variant)}{source}"


def install(patient: Patient, choice: builds.Choice, afresh: bool = False, title: str | None = None) -> Fix:
    commands, build = Commands(patient), choice.build
    replacement.install_build(commands, build, afresh)
    if title:
        return commands.fix(title, build)
    have = numbers(patient.facts.torch.version)[:3]
    title = f"Install {name_of(build)}"
    if choice.driver:  # after the packages, since it ends in a reboot
        title += f", and {drivers.install(commands, choice.driver)}"
    elif patient.facts.options.torch:
        pass
    elif afresh and (not patient.build or builds.suits(patient, patient.build)):
        title = f"Reinstall {name_of(build)}"
    elif have == numbers(build.torch):
        title = f"Switch to {name_of(build)}, another build of the same release"
    elif have:
        title = (
            f"{'Downgrade' if numbers(build.torch) < have else 'Upgrade'} to {name_of(build)}, the nearest that works"
        )
    return commands.fix(title, build)


def another_build(patient: Patient, _: Values) -> Iterator[Fix]:
    """Another build where the present driver allows one, and a newer driver where that alone would do."""
    gpus, torch = builds.capabilities(patient), patient.facts.torch
    fits = (
        torch.backend == "cuda"
        and not patient.lacks_kernels
        and all(patient.fit(gpu) in ("sass", None) for gpu in patient.examined)
    )
    least = builds.driver_for(patient, torch.cuda, gpus)
    upgrade = fits and patient.driver_runs(torch.cuda) is False and (least or not tables.cuda(torch.cuda))
    # If only another GPU is at fault, a build for the default device alone would change nothing.
    default_fits = bool(patient.examined) and patient.fit(patient.examined[0]) == "sass" and not fits
    choice = builds.for_nvidia(patient, gpus) if default_fits else builds.for_machine(patient)
    if choice and (not (choice.driver and upgrade) or (patient.facts.options.torch and choice.build != patient.build)):
        yield install(patient, choice)
    if upgrade and not (choice and patient.facts.options.torch and choice.build != patient.build):
        commands = Commands(patient)
        driver = drivers.install(commands, least)
        yield commands.fix(f"Keep this build, and install {driver}" + ("" if least else f" for CUDA {torch.cuda}"))


def sync_project(patient: Patient, _: Values) -> Iterator[Fix]:
    commands = Commands(patient)
    project = commands.tools.project
    if project and project.locked_torch and not patient.facts.options.torch:
        commands.operate(Operation("pip", "sync", []))
        commands.note("If it is in an optional group of the project, ask for that group too.")
        yield commands.fix(f"Install the project's packages, which include PyTorch {project.locked_torch}")


def first_install(patient: Patient, _: Values) -> Iterator[Fix]:
    if choice := builds.for_machine(patient):
        fix = install(patient, choice)
        elsewhere = (
            "No GPU is visible here. If this environment will run on a machine that has one, run envdoctor there."
        )
        yield replace(fix, note=f"{fix.note or ''} {elsewhere}".strip()) if choice.build.backend == "cpu" else fix


def reinstall_torch(patient: Patient, _: Values) -> Iterator[Fix]:
    build = patient.build
    # The newest record is what was installed on purpose, or last, whatever has become of its files.
    newest = max((each.version for each in patient.torch_packages), key=numbers, default=None)
    if newest and public(newest) != public(patient.facts.torch.version or "") and patient.installer != "conda":
        same = [each for each in tables.builds() if (each.torch, each.platform) == (public(newest), patient.platform)]
        tag = local(newest)
        build = next((each for each in same if (each.variant == tag if tag else each.pypi_default == "yes")), None)
    # Gigabytes are not fetched twice: where this build would not do, the one that will is installed at once.
    unsuited = patient.facts.options.torch or (build and not builds.suits(patient, build))
    if unsuited and (choice := builds.for_machine(patient)) and not choice.driver:
        yield install(patient, choice, afresh=True)
    elif build and build.published != "unconfirmed":
        yield install(patient, builds.Choice(build), afresh=True)
    elif patient.installer == "conda" and re.fullmatch(r"[\d.]+", newest or ""):
        commands, conda = Commands(patient), patient.facts.python.conda
        # conda-forge keeps the libraries in a package of their own.
        split = ["libtorch"] if conda and conda.forge and numbers(newest) >= (2, 1, 2) else []
        commands.conda("install", "--force-reinstall", *commands.channel, f"pytorch={newest}", *split)
        yield commands.fix(f"Reinstall PyTorch {newest}")


def reinstall_wheels(patient: Patient, values: Values) -> Iterator[Fix]:
    """Only the nvidia-* wheels at fault, in the versions that this torch asks for."""
    required = patient.facts.torch.requires
    if wheels := [
        name
        for name in _each(values, "wheel")
        if replacement.WHEEL.fullmatch(name) and RANGE.fullmatch(required.get(name, "?"))
    ]:
        commands = Commands(patient)
        if intruders := list(filter(replacement.WHEEL.fullmatch, _each(values, "intruder"))):
            commands.pip("uninstall", *intruders)
        commands.pip("install", "--force-reinstall", "--no-deps", *(name + required[name] for name in wheels))
        yield commands.fix(f"Install the {', '.join(wheels) if len(wheels) < 3 else 'wheels'} that this build asks for")


def matching_companions(patient: Patient, values: Values) -> Iterator[Fix]:
    build, commands, paste = patient.build, Commands(patient), patient.facts.paste
    named = _each(values, "companion") or [(paste and paste.failing_package) or ""]
    names = [name for name in COMPANIONS if name in named] or builds.companions(patient)
    if not names:
        return
    if build and build.published != "unconfirmed" and all(builds.carried(patient, build, name) for name in names):
        source = replacement.sourced(patient, build)
        wanted = [replacement.requirement(source, name) for name in names]
        commands.pip("install", "--force-reinstall", "--no-deps", *wanted, *replacement.index_options(source))
        versions = " and ".join(f"{name} {build.release.companion(name)}" for name in names)
        yield commands.fix(f"Install {versions}, built for this PyTorch")
        return
    if patient.installer == "conda" and (commands.channel or commands.tools.project):
        if wheels := [name for name in names if (have := patient.package(name)) and have.installer != "conda"]:
            commands.pip("uninstall", *wheels)
        version = ".".join(map(str, numbers(patient.facts.torch.version)[:3]))
        commands.conda("install", *commands.channel, f"pytorch={version}", *names)
        yield commands.fix(f"Let conda install the {' and '.join(names)} built for this PyTorch")
        return
    if not build and (release := patient.release) and all(map(release.companion, names)):
        versions = " and ".join(f"{name} {release.companion(name)}" for name in names)
        yield commands.fix(f"Install {versions}, from the same index or channel as this PyTorch")
    choice = builds.for_machine(patient) if build else None
    if choice and all(builds.carried(patient, choice.build, name) for name in names):
        yield install(patient, choice)


def install_driver(patient: Patient, _: Values) -> Iterator[Fix]:
    commands = Commands(patient)
    least = builds.driver_for(patient, patient.facts.torch.cuda, builds.capabilities(patient))
    # The GPU may need a later driver than the build does: the first whose CUDA can compile for it.
    for gpu in builds.capabilities(patient):
        first = next((row for row in tables.cudas().values() if str(gpu) in row.sm_list.split()), None)
        if first and least and numbers(first.driver_branch) > numbers(least):
            least = first.driver_branch
    yield commands.fix(f"Install {drivers.install(commands, least)}")


def container_toolkit(patient: Patient, values: Values) -> Iterator[Fix]:
    commands = Commands(patient)
    # This one is printed by an image as it starts. The others are Docker's own.
    drivers.install_container_toolkit(commands, not any("was not detected" in e for e in _each(values, "error")))
    yield commands.fix("On the host, give Docker the NVIDIA Container Toolkit, and then run with `--gpus all`")


def another_gpu(patient: Patient, _: Values) -> Iterator[Fix]:
    def sound(gpu: Gpu) -> bool:
        damaged = gpu.ecc_uncorrected or gpu.remap_failed or gpu.remap_pending or patient.error_on(gpu)
        return not (damaged or patient.busy(gpu) or gpu.mig_instances or patient.fit(gpu) in ("none", "ptx"))

    if patient.pasted or not patient.facts.gpus or patient.driver_runs(patient.facts.torch.cuda) is False:
        return
    # In a job, the variable holds what the scheduler gave: the other GPUs are someone else's.
    good = list(filter(sound, patient.visible if "SLURM_JOB_ID" in patient.facts.environment else patient.by_bus))
    if not good:
        return
    if any(map(patient.busy, patient.examined[:1])):
        good = [max(good, key=lambda gpu: gpu.free_mib or 0)]
    else:
        good = [gpu for gpu in good if patient.ordinal(gpu) is not None] or good
    commands = Commands(patient)
    positions = [[each.index for each in patient.by_bus].index(gpu.index) for gpu in good]
    commands.lines += [
        shell.export("CUDA_DEVICE_ORDER", "PCI_BUS_ID", commands.shell),
        shell.export("CUDA_VISIBLE_DEVICES", ",".join(map(str, positions)), commands.shell),
    ]
    if patient.default:
        commands.note("It is then cuda:0.")
    if positions != [gpu.index for gpu in good]:
        commands.note("The number is not nvidia-smi's, because CUDA does not count a GPU that it cannot use.")
    yield commands.fix(f"Use {label(good[0])}" if len(good) == 1 else f"Use the {len(good)} GPUs that work")


def drop_from_path(patient: Patient, values: Values) -> Iterator[Fix]:
    """Takes the entries that lead to a wrong library out of their variables, and keeps the rest."""
    commands, changed = Commands(patient), []
    for variable in ("LD_PRELOAD", "LD_LIBRARY_PATH", "PYTHONPATH"):
        entries = [entry for entry in re.split(":| (?=/)", patient.facts.environment.get(variable, "")) if entry]
        kept = [e for e in entries if not any(_leads_to(variable, e, path) for path in _each(values, "stray"))]
        if kept != entries:
            changed.append(variable)
            line = shell.export(variable, ":".join(kept), commands.shell)
            commands.lines.append(line if kept else shell.unset(variable, commands.shell))
    if changed:
        commands.note("Make the same change where the variable is set, such as a shell profile or a Dockerfile.")
        yield commands.fix(f"Take it out of {' and '.join(changed)}")


def _leads_to(variable: str, entry: str, path: str) -> bool:
    folder, _, name = path.rpartition("/")
    entry = re.sub("/+", "/", entry).rstrip("/")
    if variable == "LD_PRELOAD":
        return entry.rpartition("/")[2].partition(".so")[0] == name.partition(".so")[0]
    return folder.startswith(entry + "/nvidia/") if variable == "PYTHONPATH" else folder == entry


def rename(patient: Patient, _: Values) -> Iterator[Fix]:
    path = patient.facts.torch.shadowed_by or ""
    name = patient.split(path)[1]
    if not name.startswith("torch") or path.startswith("-"):
        return
    commands = Commands(patient)
    if commands.shell == "cmd":
        commands.run("ren", path, "my_" + name)
    else:
        commands.run("mv", *([] if commands.shell == "powershell" else ["-i"]), path, path[: -len(name)] + "my_" + name)
    yield commands.fix(f"Rename {name}, and any import of it in your code")


ADVISORS: dict[Advice, Advisor] = {
    "another-build": another_build,
    "first-install": first_install,
    "reinstall-torch": reinstall_torch,
    "reinstall-wheels": reinstall_wheels,
    "matching-companions": matching_companions,
    "install-driver": install_driver,
    "container-toolkit": container_toolkit,
    "sync-project": sync_project,
    "another-gpu": another_gpu,
    "drop-from-path": drop_from_path,
    "rename": rename,
}
