"""Whether a ROCm build can reach an AMD GPU, and has code for it."""

import re
from functools import partial

from envdoctor.base.text import first_line, listing
from envdoctor.diagnosis.signs import Detector, Signs, sign
from envdoctor.machine import Patient
from envdoctor.machine.amd import OVERRIDE, VISIBILITY, Card, family
from envdoctor.machine.hardware import AMD
from envdoctor.model.findings import Severity

NO_CODE = re.compile("invalid device function|NoBinaryForGpu|no kernel image|kernel image is invalid|TensileLibrary")


def _unavailable(patient: Patient) -> bool:
    """Whether nothing has shown that ROCm reaches a GPU. WSL reaches it without the Linux driver."""
    return not (patient.facts.live.available or patient.kernel_ran or patient.facts.machine.wsl)


def driver_missing(patient: Patient) -> Signs:
    amd = patient.amd
    if not amd.cards or not _unavailable(patient) or amd.driver.gpus:
        return
    if amd.driver.loaded is False:
        yield sign("not-loaded", card=amd.wanted[0])
    elif amd.driver.gpus == [] and not _kept_out(patient):
        yield sign("no-devices", card=amd.wanted[0])
    if any(device.driver == "vfio-pci" for device in patient.on_bus(AMD)):
        yield sign("vfio-pci")


def _kept_out(patient: Patient) -> bool:
    """Whether a container or a job may be what hides the GPUs from the driver's list."""
    return patient.in_container or "SLURM_JOB_ID" in patient.facts.environment


def container_no_gpu(patient: Patient) -> Signs:
    driver = patient.amd.driver
    if not driver.loaded or not driver.kfd or not _unavailable(patient):
        return
    passed_in = [gpu for gpu in driver.gpus or [] if gpu.render and gpu.render.access != "absent"]
    if patient.in_container and driver.kfd.access == "absent":
        yield sign("container", missing="/dev/kfd")
    elif patient.in_container and not passed_in:
        yield sign("container", missing="the GPU's node in /dev/dri")
    elif _kept_out(patient) and not passed_in:
        yield sign("job")


def permission(patient: Patient) -> Signs:
    amd = patient.amd
    if not amd.driver.kfd or not _unavailable(patient):
        return
    renders = [card.render for card in amd.wanted if card.render]
    if any(render.access == "ok" for render in renders):
        renders = []
    for file in (amd.driver.kfd, *renders[:1]):
        if file.access != "denied":
            continue
        if not file.gid:  # nobody should be sent into root's group
            yield sign("closed", path=file.path)
        elif patient.in_container:
            yield sign("container", path=file.path, gid=file.gid)
        else:
            yield sign("new-login" if file.member else "group", path=file.path, group=file.group or file.gid)


def gpus_hidden(patient: Patient) -> Signs:
    selection, variables = patient.amd.selection, patient.facts.environment
    if not selection or not selection.emptied_by or not _unavailable(patient):
        return
    name = selection.emptied_by
    yield sign("hidden", variable=name, value=variables[name], count=selection.offered)
    if name != VISIBILITY[0] and VISIBILITY[0] in variables:
        yield sign("stacked", variable=name)


def _failure(patient: Patient, ordinal: int) -> str:
    """Returns how a GPU failed. ROCm's libraries often abort, and say why only in what they print."""
    stage = patient.failure_on(ordinal)
    if stage is None:
        return ""
    printed = [line for line in patient.messages if NO_CODE.search(line)] if stage.outcome == "crashed" else []
    return first_line(printed[0] if printed else stage.error)


def _gravity(patient: Patient, ordinal: int) -> Severity:
    """Returns how grave a GPU's fault is.

    A GPU that is not the default is in the way only if it takes the process down.
    """
    stage = patient.failure_on(ordinal)
    return "error" if ordinal == patient.default or (stage and stage.outcome == "crashed") else "warning"


def _lacks_code(patient: Patient, card: Card, ordinal: int) -> bool:
    """What was observed beats the build's list."""
    if NO_CODE.search(_failure(patient, ordinal)):
        return True
    works = patient.passed("kernel", ordinal) and not patient.failure_on(ordinal)
    return patient.amd.has_code(patient.amd.reported_target(card)) is False and not works


def _misleading(patient: Patient, card: Card) -> Signs:
    amd, override = patient.amd, patient.amd.override(card)
    if not override or not override.target or not card.target or override.target == card.target:
        return
    values = {"variable": override.variable, "value": override.value, "posing": override.target, "card": card}
    fails = card in amd.visible and bool(patient.failure_on(amd.visible.index(card)))
    if family(override.target) != family(card.target):
        yield sign("foreign", "warning" if patient.works else None, **values)
    elif amd.has_code(card.target):
        harms = fails or amd.has_code(override.target) is False
        yield sign("needless", None if harms else "info", **values)


def override(patient: Patient) -> Signs:
    amd = patient.amd
    for card in amd.cards or [Card(None, "")]:  # one malformed value stops the runtime for every GPU
        found = amd.override(card)
        if found and found.target is None and not patient.facts.live.available:
            yield sign(
                "malformed", variable=found.variable, value=found.value, meant=_as_numbers(found.value, amd.cards)
            )
    for card in amd.wanted:
        yield from _misleading(patient, card)
    if OVERRIDE in patient.facts.environment and any("Memory access fault" in line for line in patient.messages):
        yield sign("faulted", variable=OVERRIDE)


def _as_numbers(value: str, cards: list[Card]) -> str | None:
    """Returns 10.3.0 for gfx1030 or "10.3", if some GPU here could use that override."""
    parts = re.fullmatch(r"\W*(?:gfx)?(1[0-2])\.?(\d)\.?(\d)?\W*", value)
    if parts is None:
        return None
    target = f"gfx{parts[1]}{parts[2]}{parts[3] or 0}"
    useful = any(card.target and card.target != target and family(card.target) == family(target) for card in cards)
    return f"{parts[1]}.{parts[2]}.{parts[3] or 0}" if useful else None


def _beside_a_card(patient: Patient, card: Card) -> bool:
    return card.integrated and any(not other.integrated for other in patient.amd.visible)


def integrated_gpu(patient: Patient) -> Signs:
    visible = patient.amd.visible
    cards = [ordinal for ordinal, card in enumerate(visible) if not card.integrated]
    for ordinal, card in enumerate(visible):
        if not _beside_a_card(patient, card):
            continue
        values = {"graphics": card, "ordinal": ordinal, "card": visible[cards[0]], "keep": cards}
        if _lacks_code(patient, card, ordinal) or patient.failure_on(ordinal):
            yield sign("first" if ordinal == patient.default else "second", _gravity(patient, ordinal), **values)
        elif ordinal == patient.default and not patient.facts.options.device:
            yield sign("slow", **values)
        if error := _failure(patient, ordinal):
            yield sign("failed", error=error)


def no_kernels(patient: Patient) -> Signs:
    amd = patient.amd
    if not amd.visible:  # then it is known only that the machine has them
        for card in amd.wanted:
            yield sign("present", card=card)
    without = [ordinal for ordinal, card in enumerate(amd.visible) if _lacks_code(patient, card, ordinal)]
    keep = [ordinal for ordinal in range(len(amd.visible)) if ordinal not in without]
    for ordinal in without:
        card = amd.visible[ordinal]
        if _beside_a_card(patient, card):
            continue
        values = {"card": card, "target": card.target, "keep": keep, "targets": " ".join(amd.code)}
        if amd.has_code(amd.reported_target(card)) is not False:
            yield sign("observed", _gravity(patient, ordinal), **values)
        elif patient.facts.torch.gfx_packages is not None:
            yield sign("no-package", _gravity(patient, ordinal), installed=listing(amd.code or ["none"]), **values)
        else:
            yield sign("unsupported", _gravity(patient, ordinal), **values)
        if error := _failure(patient, ordinal):
            yield sign("failed", error=error)


def _for_rocm_builds(detector: Detector, patient: Patient) -> Signs:
    """Limits a detector to ROCm builds. With any other build, replacing that comes first."""
    if patient.facts.torch.backend == "rocm":
        yield from detector(patient)


DETECTORS: dict[str, Detector] = {
    "amd-driver-missing": partial(_for_rocm_builds, driver_missing),
    "amd-container-no-gpu": partial(_for_rocm_builds, container_no_gpu),
    "amd-permission": partial(_for_rocm_builds, permission),
    "amd-gpus-hidden": partial(_for_rocm_builds, gpus_hidden),
    "amd-override": partial(_for_rocm_builds, override),
    "amd-integrated-gpu": partial(_for_rocm_builds, integrated_gpu),
    "amd-no-kernels": partial(_for_rocm_builds, no_kernels),
}
