"""AMD's GPUs: which there are, which of them ROCm shows, and whether the build has code for each."""

import re
from functools import cached_property
from typing import NamedTuple

from envdoctor.knowledge import tables
from envdoctor.machine.hardware import AMD
from envdoctor.model.facts import Amd, AmdGpu, DeviceFile, Facts

OVERRIDE = "HSA_OVERRIDE_GFX_VERSION"
VISIBILITY = ("ROCR_VISIBLE_DEVICES", "HIP_VISIBLE_DEVICES", "CUDA_VISIBLE_DEVICES")


class Card(NamedTuple):
    """One GPU. Its `target` is the true one, whatever an override makes ROCm report."""

    target: str | None
    name: str
    integrated: bool = False
    node: int | None = None
    render: DeviceFile | None = None

    def __str__(self) -> str:
        return f"{self.name} ({self.target})" if self.target else self.name


class Selection(NamedTuple):
    """The GPUs that PyTorch sees. `emptied_by` is the variable that left none, of the `offered` that it chose from."""

    cards: list[Card]
    emptied_by: str | None = None
    offered: int = 0


class Override(NamedTuple):
    """The variable that applies to a GPU, and the target that it names. A malformed value names none."""

    variable: str
    value: str
    target: str | None


def _card(gpu: AmdGpu) -> Card:
    models = tables.amd_models()
    by_id = next((model for model in models.values() if gpu.pci_id in model.pci_device_ids.split()), None)
    model = models.get(gpu.target) if gpu.target else by_id
    if model is None:
        return Card(gpu.target, f"AMD device {gpu.pci_id}" if gpu.pci_id else "AMD GPU", False, gpu.node, gpu.render)
    return Card(model.target, model.name, model.integrated == "yes", gpu.node, gpu.render)


def family(target: str) -> str:
    """Returns a name that targets share if one can stand in for another: gfx103 for gfx1031."""
    if target.startswith("gfx11"):
        return "gfx11"
    return target[:-1] if target.startswith(("gfx10", "gfx12")) else target.replace("gfx90c", "gfx900")


def _serves(code: str, target: str) -> bool:
    """Returns whether code such as gfx90a:xnack- or gfx10-3-generic runs on a target."""
    if code.endswith("-generic"):
        return target.startswith(code.removesuffix("-generic").replace("-", ""))
    return code.partition(":")[0] == target


def _select(value: str, cards: list[Card], ends_at_a_repeat: bool) -> list[Card]:
    """Reads a list of numbers up to its first entry that names no GPU."""
    chosen: list[int] = []
    for entry in value.split(","):
        if entry not in map(str, range(len(cards))) or (ends_at_a_repeat and int(entry) in chosen):
            break
        chosen.append(int(entry))
    return [cards[position] for position in dict.fromkeys(chosen)]


class AmdSide:
    """What the facts show of the AMD GPUs, and of a ROCm build's code."""

    def __init__(self, facts: Facts) -> None:
        self.facts = facts
        self.driver = facts.amd or Amd()

    @cached_property
    def cards(self) -> list[Card]:
        """The GPUs that the driver lists, or else those on the bus that ROCm knows."""
        if self.driver.gpus:
            return [_card(gpu) for gpu in self.driver.gpus]
        on_bus = [
            _card(AmdGpu(pci_id=device.device)) for device in self.facts.machine.pci or [] if device.vendor == AMD
        ]
        return [card for card in on_bus if card.target]

    @property
    def hip_variable(self) -> str | None:
        """The variable that HIP obeys. It takes an empty one for one that is not set."""
        return next((name for name in VISIBILITY[1:] if self.facts.environment.get(name)), None)

    @cached_property
    def selection(self) -> Selection | None:
        """What the variables come to. None where ROCm's order of the GPUs is unknown, or they are chosen by UUID."""
        variables = self.facts.environment
        ordered = all(card.node is not None for card in self.cards) or (len(self.cards) == 1 and not self.facts.paste)
        if not self.cards or not ordered or any("GPU-" in variables.get(name, "") for name in VISIBILITY):
            return None
        # ROCm passes over a GPU whose render node it cannot open.
        cards = [card for card in self.cards if card.render is None or card.render.access == "ok"]
        for name in (VISIBILITY[0], self.hip_variable):
            if cards and name and name in variables:
                is_rocr, offered = name == VISIBILITY[0], len(cards)
                cards = _select(variables[name].replace(" ", "") if is_rocr else variables[name], cards, is_rocr)
                if not cards:
                    return Selection([], name, offered)
        return Selection(cards)

    @property
    def visible(self) -> list[Card]:
        """The GPUs that PyTorch sees, cuda:0 first, unless PyTorch itself counted otherwise."""
        cards, tried = self.selection.cards if self.selection else [], self.facts.live.devices
        return [] if len(tried) > len(cards) or (self.facts.live.available and not cards) else cards

    @property
    def wanted(self) -> list[Card]:
        """The GPUs that the user means to use. A processor's graphics count only where there is no card."""
        cards = self.visible or self.cards
        return [card for card in cards if not card.integrated] or cards

    def override(self, card: Card) -> Override | None:
        variables = self.facts.environment
        name = next((name for name in (f"{OVERRIDE}_{card.node}", OVERRIDE) if name in variables), None)
        if name is None or self.facts.machine.os == "windows":  # Windows has another runtime, which ignores it
            return None
        parts = re.fullmatch(r"\s*([0-9]{1,2})\.([0-9]{1,3})\.([0-9]{1,3})", variables[name])
        target = f"gfx{int(parts[1])}{int(parts[2]):x}{int(parts[3]):x}" if parts else None
        return Override(name, variables[name], target)

    def reported_target(self, card: Card) -> str | None:
        override = self.override(card)
        return override.target if override and override.target else card.target

    @property
    def code(self) -> list[str]:
        """The targets that the installed build has code for, where it has said so itself."""
        torch = self.facts.torch
        if torch.gfx_packages is not None:
            return torch.gfx_packages
        return [name for name in self.facts.live.arch_list or torch.gfx or [] if name.startswith("gfx")]

    def has_code(self, target: str | None) -> bool | None:
        if target is None or not (self.code or self.facts.torch.gfx_packages == []):
            return None
        return any(_serves(code, target) for code in self.code)
