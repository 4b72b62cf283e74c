"""Follows the calls of whole models: where they run, how much they are fed, and whether they build graphs.

A wrapper around Module.__call__ would cost every layer something, and torch.compile and torch.fx would notice it. So
the function stays what it is, and only its code is exchanged: ours between calls of a model, torch's own during them.
"""

from __future__ import annotations

import sys
from time import perf_counter
from types import FunctionType
from typing import TYPE_CHECKING, Any

from . import hooks, places, tensors
from .journal import Part
from .steps import FORWARD, Steps

MOST_MODELS = 256
SHORTEST_REST_S, LONGEST_REST_S, REST_SHARE = 0.1, 2, 8
DEEPEST_INPUT = 4
NOT_MODELS = ("torchvision.transforms", "torchmetrics")

if TYPE_CHECKING:
    _envdoctor_forwards: Forwards


def _outermost_call(*args: Any, **kwargs: Any) -> Any:
    """Runs as Module.__call__, and so with the globals of torch's module."""
    forwards = _envdoctor_forwards  # noqa: F821
    try:
        return forwards.call(args, kwargs)
    except BaseException as error:
        forwards.hide(error)
        raise


class Forwards(Part):
    """The calls of models. They are the steps of a program that has no optimizer, and of an evaluation.

    While `shielded`, calls go unseen: a network that prepares the data does not make a step.
    """

    hide = staticmethod(hooks.hide)

    def __init__(self, torch: Any, steps: Steps) -> None:
        self._torch = torch
        self._steps = steps
        self._function = torch.nn.Module.__call__
        self._code = self._function.__code__
        self._plain = FunctionType(self._code, self._function.__globals__, closure=self._function.__closure__)
        self._function.__globals__["_envdoctor_forwards"] = self
        self._function.__wrapped__ = self._plain  # which is what inspect then describes
        self._compiled = False
        self.forget()
        steps.on_window.append(self._on_window)

    def forget(self) -> None:
        self.shielded = False
        self._sizes: dict[int, int] = {}
        self._trainable: set[int] = set()
        self._largest: dict[str, Any] | None = None
        self._on_cpu: places.MaybePlace = None
        self._evaluating_with_graphs: places.MaybePlace = None
        self._graphs_are_used = False
        self._measured_step = 0
        self._first_measured = self._next_measured = 0.0
        self._work: dict[str, int] = {}
        hooks.safely(self._arm)

    def state(self) -> dict[str, Any]:
        needless = None if self._graphs_are_used else self._evaluating_with_graphs
        return {"cpu_forward": self._on_cpu, "model": self._largest, "needless_graphs": needless}

    def unshield(self) -> None:
        """Follows calls again. The first call that was shielded has left torch's own code in place."""
        self.shielded = False
        if self._function.__code__ is self._code:
            self._arm()

    def measure_again(self) -> None:
        """Has the models measured again, since one may now be on another device or of another type."""
        self._sizes.clear()
        self._trainable.clear()

    def on_backward(self) -> None:
        if self._evaluating_with_graphs:
            self._graphs_are_used = True

    def make_way_for_the_compiler(self) -> None:
        """Removes the hooks that torch.compile would see.

        From now on only compiled models are followed, from outside, so that nothing is compiled differently.
        """
        if self._compiled:
            return
        self._compiled = True
        self._arm()
        del self._function.__wrapped__
        hooks.wrap(sys.modules["torch._dynamo.eval_frame"].OptimizedModule, "__call__", self._on_call)
        if self._steps.kind == FORWARD:
            self._steps.start_over()  # if what is compiled is a function, batches can still mark the steps

    def _arm(self) -> None:
        self._function.__code__ = self._code if self._compiled or self.shielded else _outermost_call.__code__

    def call(self, arguments: Any, keywords: Any) -> Any:
        if hooks.compiling():
            return self._plain(*arguments, **keywords)
        try:
            self._function.__code__ = self._code
            hooks.safely(self._on_call, arguments, keywords)
            return self._plain(*arguments, **keywords)
        finally:
            self._arm()

    def _on_call(self, arguments: Any, keywords: Any) -> None:
        if self.shielded:
            return
        module = arguments[0]
        size = self._sizes.get(id(module)) or self._measure(module)
        if not size:  # a loss or a transform
            return
        self._steps.beat(FORWARD, id(module))
        evaluating = self._steps.evaluation or not vars(module).get("training", True)
        if not evaluating or not self._torch.is_grad_enabled():
            self._evaluating_with_graphs = None
        elif self._evaluating_with_graphs is None and id(module) in self._trainable:
            self._evaluating_with_graphs = places.here()
        # For a whole step, since a longer sequence may mean more calls.
        if self._measured_step == self._steps.serial and not tensors.tracing():
            with tensors.unseen():
                inputs = self._elements((arguments[1:], keywords), DEEPEST_INPUT)
            self._work["inputs"] = self._work.get("inputs", 0) + inputs
            self._work["parameters"] = max(size, self._work.get("parameters", 0))

    def _elements(self, value: Any, depth: int) -> int:
        # The size of a subclass may be symbolic, and asking for it would make torch.export hold it fixed.
        if type(value) is self._torch.Tensor:
            return int(value.numel())
        if not depth:
            return 0
        return sum(self._elements(member, depth - 1) for _, member in tensors.members(value))

    def _measure(self, module: Any) -> int:
        """Returns the number of a model's parameters, and 0 for a module that is no model."""
        attributes = vars(module)
        scripted = issubclass(type(module), self._torch.jit.ScriptModule)
        if not (scripted or attributes.get("_parameters") or attributes.get("_modules")) or tensors.tracing():
            return 0
        if len(self._sizes) >= MOST_MODELS:
            self.measure_again()
        with tensors.unseen():
            weights = tensors.weights(module)
            if any(weight.requires_grad for weight in weights):
                self._trainable.add(id(module))
            size = sum(int(weight.numel()) for weight in weights)
            if weights:
                self._note_model(max(weights, key=lambda weight: weight.numel()), size)
        # A lazy model has no parameters yet, and a quantised or scripted one may never have any.
        if not size and not type(module).__module__.startswith(NOT_MODELS):
            size = int(scripted or bool(attributes.get("_modules")))
        self._sizes[id(module)] = size
        return size

    def _note_model(self, weight: Any, size: int) -> None:
        if weight.device.type == "cpu" and self._on_cpu is None:
            self._on_cpu = places.here()
        if self._largest is None or size >= self._largest["parameters"]:
            dtype = str(weight.dtype).rpartition(".")[2]
            place = self._largest["place"] if self._largest else places.here()
            self._largest = {"place": place, "parameters": size, "device": weight.device.type, "dtype": dtype}

    def _on_window(self, window: dict[str, Any]) -> None:
        window.update(self._work)
        self._work = {}
        now = perf_counter()
        if now >= self._next_measured:
            self._measured_step = self._steps.serial
            self._first_measured = self._first_measured or now
            rest = (now - self._first_measured) / REST_SHARE
            self._next_measured = now + min(max(SHORTEST_REST_S, rest), LONGEST_REST_S)
