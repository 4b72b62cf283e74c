"""Once memory has grown, looks for the user's variables that grow with it."""

from __future__ import annotations

import sys
from collections import defaultdict, deque
from typing import Any, Iterator, NamedTuple

from . import places, tensors
from .gpus import Gpus
from .journal import Part
from .steps import Steps

GROWTH = {"host": 8 << 20, "gpu": 2 << 20}
MOST_VISITS, MOST_NAMES, DEEPEST = 4000, 200, 6
CONTAINERS = (list, dict, deque, set, defaultdict)
SMALL_OBJECT_BYTES = 32
SPACING = 1.5  # the steps must have grown by this factor since the last census, so a long run has few


class Variable(NamedTuple):
    """A value that the user's code can reach, with the file that it belongs to and its name there."""

    path: str
    name: str
    value: Any
    depth: int = 0


class Weight(NamedTuple):
    """The bytes of a value, and whether it holds on to a graph of autograd's."""

    size: int
    graph: bool = False


def _weigh(value: Any, depth: int = 2) -> Weight:
    kind = type(value)
    if tensors.is_tensor(value):
        return Weight(tensors.size_in_bytes(value), value.grad_fn is not None)
    if kind.__name__ == "ndarray":
        return Weight(value.nbytes)
    if kind in (str, bytes, bytearray):
        return Weight(sys.getsizeof(value))
    weights = [_weigh(member, depth - 1) for _, member in tensors.members(value)] if depth else []
    if not weights:
        return Weight(SMALL_OBJECT_BYTES)
    count = len(value) if kind in CONTAINERS else len(weights)
    return Weight(sum(weight.size for weight in weights) * count // len(weights), any(w.graph for w in weights))


def _newest(container: Any) -> Any:
    if isinstance(container, dict):
        return list(container.values())[-1]
    return next(iter(container)) if isinstance(container, set) else container[-1]


def _weigh_variable(value: Any) -> Weight | None:
    """Weighs what can grow. A container is taken to be full of the like of its newest member."""
    kind = type(value)
    if kind in CONTAINERS and len(value):
        member = _weigh(_newest(value))
        return Weight(member.size * len(value), member.graph)
    if kind in (sys.modules["torch"].Tensor, str, bytes, bytearray) or kind.__name__ == "ndarray":
        return _weigh(value)
    return None


def _inside(variable: Variable, own_files: dict[Any, str]) -> list[Variable]:
    """Returns the attributes of an object of the user's own class, or the members of a small container."""
    value = variable.value
    depth = variable.depth + 1
    kind = value if type(value) is type else type(value)
    if kind.__module__ in own_files and (kind is value or kind.__dictoffset__):
        attributes = vars(value) if kind is value else object.__getattribute__(value, "__dict__")
        return [Variable(own_files[kind.__module__], name, member, depth) for name, member in list(attributes.items())]
    members = [member for _, member in tensors.members(value)]
    if len(members) >= tensors.MOST_MEMBERS:
        return []
    return [variable._replace(value=member, depth=depth) for member in members if not tensors.is_tensor(member)]


def _reachable() -> Iterator[Variable]:
    """Yields the variables of the user's running functions and modules, and then what those hold."""
    own_files = {}
    spaces = []
    for frame in places.stack():
        if places.kind(frame) == places.USER:
            spaces.append((frame.f_code.co_filename, places.variables(frame)))
    for module in places.user_modules():
        path = own_files[module.get("__name__")] = str(module.get("__file__", "<string>"))
        spaces.append((path, module))
    waiting: deque[Variable] = deque()
    for path, space in spaces:
        waiting.extend(Variable(path, name, value) for name, value in list(space.items()))
    seen = set()
    for _ in range(MOST_VISITS):
        if not waiting:
            return
        variable = waiting.popleft()
        if id(variable.value) not in seen and not str(variable.name).startswith("__"):
            seen.add(id(variable.value))
            yield variable
            if variable.depth < DEEPEST:
                waiting.extend(_inside(variable, own_files))


class Hoards(Part):
    """The variables that have grown since the first census."""

    def __init__(self, steps: Steps, gpus: Gpus) -> None:
        self._gpus = gpus
        self.forget()
        steps.on_window.append(self._on_window)

    def forget(self) -> None:
        self._levels: dict[str, int] = {}
        self._last_census = 0
        self._first_sizes: dict[tuple[str, str], int] = {}
        self._grown: dict[tuple[str, str], dict[str, Any]] = {}

    def state(self) -> dict[str, Any]:
        return {"hoards": list(self._grown.values())}

    def _on_window(self, window: dict[str, Any]) -> None:
        window["gpu"] = self._gpus.allocated_bytes()
        levels = {memory: window[memory] for memory in GROWTH if window.get(memory) is not None}
        grown = False
        for memory, level in levels.items():
            if level - self._levels.setdefault(memory, level) > GROWTH[memory]:
                grown = True
        too_soon = self._last_census <= window["count"] < SPACING * self._last_census
        if grown and not too_soon:
            self._levels = levels
            self._last_census = window["count"]
            with tensors.unseen():
                self._take_census()

    def _take_census(self) -> None:
        weights: dict[tuple[str, str], Weight] = {}
        bounded = set()
        for path, name, value, _ in _reachable():
            weight = _weigh_variable(value)
            if weight is None:
                continue
            known = weights.get((path, name), Weight(0))
            weights[path, name] = Weight(known.size + weight.size, known.graph or weight.graph)
            if type(value) is deque and value.maxlen:
                bounded.add((path, name))
        for key, weight in weights.items():
            if len(self._first_sizes) < MOST_VISITS:
                self._first_sizes.setdefault(key, weight.size)
            growth = weight.size - self._first_sizes.get(key, weight.size)
            # A running sum of losses stays one number, while the graph behind it grows.
            if (growth > 0 or weight.graph) and (key in self._grown or len(self._grown) < MOST_NAMES):
                about = {"path": key[0], "name": str(key[1]), "bounded": key in bounded}
                self._grown[key] = dict(about, bytes=growth, graph=weight.graph)
