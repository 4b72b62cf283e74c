"""Follows the optimizers: their steps, and whether their model moved after they were made."""

from __future__ import annotations

import sys
import weakref
from typing import Any

from . import hooks, places, tensors
from .forwards import Forwards
from .journal import Journal, Part
from .places import MaybePlace
from .steps import OPTIMIZER, Steps

MOST_OPTIMIZERS = 64
MOST_FOUND = 8
WINDOWS_BETWEEN_COUNTS = 3


def _parameters(optimizer: Any) -> list[Any]:
    found = []
    for group in optimizer.param_groups:
        found += group["params"]
    return found


def _state_left_behind(optimizer: Any, moved: list[Any]) -> list[Any]:
    """Returns the tensors of an optimizer's state that are on another device than their parameter."""
    found = []
    for parameter in moved:
        for name, value in optimizer.state.get(parameter, {}).items():
            if tensors.is_tensor(value) and name != "step" and value.dim() and value.device != parameter.device:
                found.append(value)
    return found


def _step_hook(callback: Any) -> Any:
    """Makes a callback into a hook for torch's optimizers."""

    def hook(optimizer: Any, *_: Any) -> None:
        if hooks.compiling():
            return
        try:
            hooks.safely(callback, optimizer)
        except BaseException as error:
            hooks.hide(error)
            raise

    return hook


class Made:
    """One optimizer. `homes` is where its parameters were, by id, and `dropped` holds those that a move replaced."""

    def __init__(self, optimizer: Any) -> None:
        self.optimizer = weakref.ref(optimizer)
        self.place = places.here()
        self.homes = {id(parameter): parameter.device for parameter in _parameters(optimizer)}
        self.move: MaybePlace = None
        self.dropped: set[int] = set()
        self.checked = False

    def damage(self, optimizer: Any) -> tuple[str, list[Any]] | None:
        """Returns what the moves have done to the optimizer, if anything, and the tensors that stayed behind."""
        orphans = []
        moved = []
        for parameter in _parameters(optimizer):
            if id(parameter) in self.dropped or parameter.device.type == "meta":
                orphans.append(parameter)
            if self.homes.get(id(parameter), parameter.device) != parameter.device:
                moved.append(parameter)
        # A model that stays on the meta device is a dry run, and gets gradients.
        if orphans and all(parameter.grad is None for parameter in orphans):
            return "replaced", orphans
        left_behind = _state_left_behind(optimizer, moved)
        if left_behind:
            return "state", left_behind
        if any(parameter.device.type != "cpu" for parameter in moved):
            return "stateless", []
        return None


class Optimizers(Part):
    """The optimizers of this process."""

    def __init__(self, journal: Journal, steps: Steps, forwards: Forwards) -> None:
        self._journal = journal
        self._steps = steps
        self._forwards = forwards
        self._made: dict[int, Made] = {}
        self._torch_has_hooks = False
        self._wrapped: set[type] = set()
        self.forget()
        steps.on_window.append(self._on_window)

    def forget(self) -> None:
        self._found: dict[MaybePlace, dict[str, Any]] = {}
        self._entered = self._windows = 0
        self._stepping: Any = None
        self._in_a_move = False

    def state(self) -> dict[str, Any]:
        return {"moved": list(self._found.values())}

    def attach(self, torch: Any) -> None:
        module = sys.modules["torch.optim.optimizer"]
        hooks.wrap(module.Optimizer, "__init__", after=self._constructed)
        hooks.wrap(torch.nn.Module, "_apply", self._moving, self._moved)  # which to(), cuda() and their like call
        self._torch_has_hooks = hasattr(module, "register_optimizer_step_post_hook")  # from torch 2.0
        if self._torch_has_hooks:
            module.register_optimizer_step_pre_hook(_step_hook(self._before_step))
            module.register_optimizer_step_post_hook(_step_hook(self._after_step))

    def _constructed(self, arguments: Any, _: Any) -> None:
        optimizer = arguments[0]
        if not getattr(optimizer, "param_groups", None):
            return
        if len(self._made) >= MOST_OPTIMIZERS:
            del self._made[next(iter(self._made))]
        with tensors.unseen():
            self._made[id(optimizer)] = Made(optimizer)
        kind = type(optimizer)
        if not self._torch_has_hooks and kind not in self._wrapped:
            self._wrapped.add(kind)
            hooks.wrap(kind, "step", lambda given, _: self._before_step(given[0]), self._after_step)

    def _before_step(self, optimizer: Any) -> Any:
        self._entered = id(optimizer)
        made = self._made.get(id(optimizer))
        # No sooner than at its next step: by then the program may have moved the state, or made a new optimizer.
        if made and not made.checked and made.optimizer() is optimizer:
            made.checked = True
            with tensors.unseen():
                self._check(optimizer, made)
        return optimizer

    def _after_step(self, optimizer: Any, _: Any = None) -> None:
        if self._entered == id(optimizer):  # of optimizers that call each other, only the innermost counts
            self._entered = 0
            self._stepping = optimizer
            self._steps.beat(OPTIMIZER, id(optimizer))
            self._stepping = None

    def _on_window(self, window: dict[str, Any]) -> None:
        """Counts what is trained. Unfreezing layers makes steps slower for a good reason."""
        if self._stepping is None:
            return
        self._windows += 1
        if self._windows % WINDOWS_BETWEEN_COUNTS == 1:
            with tensors.unseen():
                trained = [parameter for parameter in _parameters(self._stepping) if parameter.requires_grad]
                window["trained"] = sum(int(parameter.numel()) for parameter in trained)

    def _moving(self, arguments: Any, _: Any) -> Any:
        if self._in_a_move:  # a move goes down through all the layers
            return None
        module = arguments[0]
        weights = tensors.weights(module) if self._made else []
        with tensors.unseen():
            homes = [(weight, weight.device) for weight in weights]
        self._in_a_move = True
        return module, homes

    def _moved(self, token: Any, _: Any) -> None:
        self._in_a_move = False
        module, homes = token
        present = {id(weight) for weight in tensors.weights(module)}
        if present:
            self._forwards.measure_again()
        with tensors.unseen():
            changed = {id(weight) for weight, device in homes if id(weight) not in present or weight.device != device}
        for made in self._made.values():
            if not changed.isdisjoint(made.homes):
                made.move = places.here()
                made.checked = False
                made.dropped |= changed - present

    def _check(self, optimizer: Any, made: Made) -> None:
        damage = made.damage(optimizer)
        known = self._found.get(made.place)
        if damage is None or len(self._found) >= MOST_FOUND or (known and known["case"] != "stateless"):
            return
        case, left_behind = damage
        self._found[made.place] = {
            "case": case,
            "place": made.place,
            "move": made.move,
            "optimizer": type(optimizer).__name__,
            "tensors": len(left_behind),
            "device": str(left_behind[0].device) if left_behind else None,
        }
        self._journal.write()
