"""The fixes for a ROCm build that has no code for the GPU."""

import re
from collections.abc import Iterator

from envdoctor.base.versions import local, major
from envdoctor.fixes.commands import Commands
from envdoctor.fixes.torch import advisors, builds, vendors
from envdoctor.fixes.values import Values, distinct
from envdoctor.knowledge import tables
from envdoctor.machine import Patient
from envdoctor.machine.amd import OVERRIDE
from envdoctor.model.findings import Fix

NIGHTLY = "https://rocm.nightlies.amd.com/whl-multi-arch/"
FROM_ROCM_10 = "https://stable.repo.amd.com/rocm/whl-next"


def _device_packages(patient: Patient, targets: list[str]) -> Fix:
    """Returns the fix that adds a GPU's code to AMD's build. The exact version keeps the build itself as it is."""
    commands, tag = Commands(patient), local(patient.facts.torch.version).removeprefix("rocm")
    index = FROM_ROCM_10 if (major(tag) or 0) >= 10 else tables.amd_builds()[0].index_path
    extras = ",".join(f"device-{target}" for target in targets)
    installed = filter(None, map(patient.package, ("torch", "torchvision")))
    wanted = [f"{package.name}[{extras}]=={package.version}" for package in installed]
    commands.run(
        *commands.tools.pip("install", *wanted, "--index-url", NIGHTLY if re.search(r"a\d{8}", tag) else index)
    )
    return commands.fix(f"Keep this build, and add its code for {' and '.join(targets)}")


def _override(patient: Patient, target: str) -> Iterator[Fix]:
    model = tables.amd_models().get(target)
    if not model or not model.override or patient.windows:
        return
    posing = "gfx" + model.override.replace(".", "")
    if patient.amd.has_code(posing) is False or patient.facts.environment.get(OVERRIDE) == model.override:
        return
    commands = Commands(patient)
    commands.export(OVERRIDE, model.override)
    commands.note(f"AMD does not support the override. A build that has {target} needs none.")
    if len(patient.amd.visible) > 1:
        commands.note("It applies to every GPU, so hide the others.")
    yield commands.fix(f"Run the code for {posing}, which has the same instructions")


def kernels(patient: Patient, values: Values) -> Iterator[Fix]:
    """Yields a build that has the target, and an override only where there is none."""
    targets = distinct(values, "target") or [card.target for card in patient.amd.wanted if card.target]
    if not targets:
        return
    absent = [target for target in targets if not patient.amd.has_code(target)]
    if absent and patient.facts.torch.gfx_packages is not None and patient.package("torch"):
        yield _device_packages(patient, absent)
        return
    choice = builds.for_amd(patient)
    if choice and not set(targets) & set(choice.build.sass.split()):
        choice = None
    if patient.pasted:  # its program may pin this build, and a variable is the smaller change
        yield from _override(patient, targets[0])
    if patient.vendor:
        yield vendors.another_from_its_maker(patient, patient.vendor)
    if choice:
        yield advisors.install(patient, choice)
    else:
        yield from _override(patient, targets[0])
