"""The fixes for DLLs that cannot load, and for Triton on Windows."""

from collections.abc import Iterator

from envdoctor.base.versions import public
from envdoctor.fixes import system
from envdoctor.fixes.commands import Commands
from envdoctor.fixes.torch import advisors, builds, replacement, vendors
from envdoctor.fixes.values import Values, distinct
from envdoctor.knowledge import tables
from envdoctor.machine import Patient
from envdoctor.model.facts import LinkProblem
from envdoctor.model.findings import Fix

AMD_DRIVERS = "https://www.amd.com/en/support/download/drivers.html"


def _set_aside(patient: Patient, paths: list[str], title: str) -> Fix:
    commands = Commands(patient)
    for path in paths:
        commands.run("ren", path, patient.split(path)[1] + ".off")  # PowerShell has ren too
    return commands.fix(title)


def _runtime(patient: Patient, problem: LinkProblem) -> Iterator[Fix]:
    commands, copy = Commands(patient), problem.provider
    if copy is None or "\\system32\\" in copy.lower():
        commands.run("winget", "install", "Microsoft.VCRedist.2015+.x64")
        yield commands.fix("Install the current Visual C++ runtime")
    elif patient.facts.python.kind == "conda":
        commands.conda("install", *commands.channel, "vc14_runtime>=14.40")
        yield commands.fix("Update this environment's own Visual C++ runtime")
    else:
        yield _set_aside(patient, [copy], "Set this old copy aside, so that Windows' own runtime is loaded")


def after_2_4_0(patient: Patient, _: Values) -> Iterator[Fix]:
    """Yields the way out of PyTorch 2.4.0, whose fbgemm.dll needs a DLL that only Visual Studio has."""
    commands = Commands(patient)
    reason = "PyTorch 2.4.0's fbgemm.dll needs libomp140.x86_64.dll, and 2.4.1's does not"
    if public(patient.facts.torch.version or "") == "2.4.0":
        for build in tables.builds_of("2.4.1"):
            if (build.variant, build.platform) == (patient.variant, "windows"):
                yield advisors.install(patient, builds.Choice(build))
                return
    if patient.pasted and (choice := builds.for_machine(advisors.asking_for(patient, "2.4.1"))):
        commands = Commands(advisors.asking_for(patient, "2.4.1"))
        replacement.install_build(commands, choice.build)
        commands.note(f"{reason}.")
    else:
        commands.note(f"{reason}. Take torch and its companions from the index that they came from.")
    yield commands.fix("If this is PyTorch 2.4.0, upgrade to 2.4.1 or later")


def _dependencies(patient: Patient) -> Iterator[Fix]:
    commands = Commands(patient)
    commands.pip("install", "torch")
    yield commands.fix("Let pip install the packages that this PyTorch depends on")


def _reinstall(patient: Patient, name: str) -> Iterator[Fix]:
    package = patient.package(name)
    if name == "torch" or package is None:
        yield from (vendors.reinstall if patient.vendor else advisors.reinstall_torch)(patient, [])
    else:
        commands = Commands(patient)
        commands.pip("install", "--force-reinstall", "--no-deps", f"{name}=={package.version}")
        yield commands.fix(f"Reinstall {name}")


def _for_a_dll(patient: Patient, problem: LinkProblem, name: str) -> Iterator[Fix]:
    known = tables.dll(name)
    remedy = known.remedy if known else None
    if remedy == "runtime":
        yield from _runtime(patient, problem)
    elif problem.package and (problem.package == "torch" or not problem.provider):
        yield from _reinstall(patient, problem.package)
    elif problem.provider and not problem.package:
        yield _set_aside(patient, [problem.provider], f"Set this {name} aside, so that the right one is found")
    elif remedy == "next-patch":
        yield from after_2_4_0(patient, [])
    elif remedy == "nvidia-driver":
        yield from system.install_driver(patient, [])
    elif remedy == "amd-driver":
        yield Fix("Install AMD's Adrenalin driver", [], f"See {AMD_DRIVERS}")
    elif remedy == "dependencies" or problem.package:
        yield from _dependencies(patient)
    elif remedy == "reinstall":
        yield from _reinstall(patient, "torch")
    else:
        yield Fix(f"Install the program that has {name}, or put its folder on PATH", [])


def dlls(patient: Patient, values: Values) -> Iterator[Fix]:
    if leftovers := [case["problem"].path for case in values if case["problem"].leftover]:
        yield _set_aside(patient, leftovers, "Set aside what the other PyTorch left")
    for case in values:
        if not case["problem"].leftover:
            yield from _for_a_dll(patient, case["problem"], case["name"])


def triton(patient: Patient, values: Values) -> Iterator[Fix]:
    commands, series = Commands(patient), patient.release and patient.release.windows_triton
    if patient.package("triton"):  # it owns the same folder
        commands.pip("uninstall", "triton")
    if series:
        commands.pip("install", "--upgrade", f"triton-windows<{series[0]}.{series[1] + 1}")
    elif before := distinct(values, "before"):  # the first release without the name that the error misses
        commands.pip("install", "--upgrade", f"triton-windows<{before[0]}")
    else:
        commands.pip("install", "triton-windows")
        commands.note("That is the newest. `envdoctor check` then says whether it goes with this PyTorch.")
    yield commands.fix("Install the triton-windows that goes with this PyTorch")
