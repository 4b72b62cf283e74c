"""Reads the stacks of the program's threads from another thread, and says what each is doing."""

from __future__ import annotations

import sys
from _thread import get_ident
from types import FrameType
from typing import NamedTuple, Tuple

from . import hooks, places
from .places import Place

DEEPEST = 8
# The parts of torch, by how the names of their modules begin.
AREAS = {"torch.nn.": "model", "torch.autograd": "model", "torch.optim": "model", "torch.utils.data": "loader"}
ACTIVITIES = {
    "torch._dynamo.convert_frame.": "compiling",
    "torch._inductor.compile_fx.": "compiling",
    "torch.utils.data.dataloader.": "loading data",
    "torch.autograd.backward": "backward pass",
    "torch.nn.modules.module._call_impl": "forward pass",
    "torch.optim.optimizer.wrapper": "optimizer",
}
# The others can be inside these. A DataLoader may run a network, for one.
ENCLOSING = ("compiling", "loading data", "backward pass")


class Stack(NamedTuple):
    """What a thread is doing.

    `lines` are the user's, from the inside out, and `called` is the library function that the innermost has called.
    `doing` is the work of torch's that is under way, or else the innermost function of another library.
    """

    lines: Tuple[Place, ...]  # noqa: UP006 (Python 3.7 evaluates this)
    called: str
    area: str
    doing: str


def of_other_threads() -> dict[int, list[FrameType]]:
    """Returns the frames of every other thread, the innermost first. The collector must be paused: see `collector`."""
    innermost = sys._current_frames()
    # This thread's own frames would form a cycle with the result, and keep the program's tensors alive in it.
    del innermost[get_ident()]
    return {thread: _outwards(frame) for thread, frame in innermost.items()}


def _outwards(frame: FrameType | None) -> list[FrameType]:
    frames = []
    while frame is not None:
        frames.append(frame)
        frame = frame.f_back
    return frames


def describe(frames: list[FrameType]) -> Stack:
    """Sums up the frames of one thread."""
    lines: list[Place] = []
    in_torch: list[str] = []
    in_a_library: list[FrameType] = []
    called = ""
    for frame in frames:
        whose = places.kind(frame)
        if whose == places.USER:
            lines.append(places.place(frame))
            continue
        function = places.function_name(frame)
        if frame.f_code.co_filename.startswith(hooks.HERE) or function.startswith(("threading.", "runpy.")):
            continue
        if not lines:
            called = function
        if whose == places.TORCH:
            in_torch.append(function)
        elif whose == places.LIBRARY and not lines:
            in_a_library.append(frame)
    doing = _activity(in_torch)
    if in_a_library:
        lines = lines or [places.place(in_a_library[0])]
        doing = doing or places.function_name(in_a_library[0])
    return Stack(tuple(lines[:DEEPEST]), called, _area(in_torch), doing)


def _matches(functions: list[str], table: dict[str, str]) -> list[str]:
    beginnings = tuple(table)
    found = []
    for function in functions:
        if function.startswith(beginnings):
            found += [name for beginning, name in table.items() if function.startswith(beginning)]
    return found


def _area(functions: list[str]) -> str:
    areas = _matches(functions, AREAS)
    if "loader" in areas:
        return "loader"
    return "model" if areas else ""


def _activity(functions: list[str]) -> str:
    activities = _matches(functions, ACTIVITIES)
    for activity in ENCLOSING:
        if activity in activities:
            return activity
    return activities[0] if activities else ""
