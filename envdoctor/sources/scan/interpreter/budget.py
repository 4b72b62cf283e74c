"""How much of a project's other files is followed.

What names a GPU, or is handed a model, gets most of the time. The rest gets a little, which is enough for the glue of
a small project, and keeps each script of a large one from walking through its whole library. Code that is not
followed is taken for unseen code, about which the checks stay silent.
"""

import ast
from collections import Counter
from dataclasses import dataclass, replace
from typing import Literal

from envdoctor.sources.scan.codefile import CodeFile
from envdoctor.sources.scan.model.state import Call
from envdoctor.sources.scan.model.values import Function, Thing, Value, as_device, constant, kind
from envdoctor.sources.scan.syntax import lines_spanned

BACKWARD = (r"\.backward\(",)
# The words of code that can itself take part in a mistake.
TELLING = ("cuda", r"optim\b", "DataLoader", "multiprocessing", "add_argument", "sacred", *BACKWARD)
# What is followed wherever it is handed.
TRACKED = ("module", "optimizer", "parameters", "loader")
# One function is entered this often at least, and after that only until this many of its lines have been followed.
FEWEST_CALLS = 4
LINES_OF_ONE_FUNCTION = 200


@dataclass
class Allowance:
    """The lines of other files that may be loaded, and those that may be followed, counted once for each call."""

    loaded: int
    followed: int


Role = Literal["script", "script of a library", "module"]
# For telling code, and for plain code. A large library has many scripts, and still more modules.
ALLOWANCES: dict[Role, tuple[Allowance, Allowance]] = {
    "script": (Allowance(loaded=10_000, followed=2_000), Allowance(loaded=3_000, followed=250)),
    "script of a library": (Allowance(loaded=2_000, followed=300), Allowance(loaded=500, followed=30)),
    "module": (Allowance(loaded=1_000, followed=200), Allowance(loaded=500, followed=60)),
}


def _is_tracked(value: Value) -> bool:
    return kind(value) in TRACKED or (not isinstance(constant(value), int) and as_device(value) is not None)


def _is_telling(function: Function) -> bool:
    """Tells whether a function has one of the words, or stands in a file that trains."""
    outline = function.scope.source.outline
    return outline.reaches(function.node, TELLING) or outline.mentions(BACKWARD)


def _is_trainer(receiver: Value | None) -> bool:
    return isinstance(receiver, Thing) and any(kind(held) == "optimizer" for held in receiver.slots.values())


class Budget:
    """What is left for one way into the project. It has `run_out` once code that may matter has been passed over."""

    def __init__(self, role: Role) -> None:
        self._telling, self._plain = map(replace, ALLOWANCES[role])
        self._calls: Counter[ast.AST] = Counter()
        self.run_out = False

    def may_load(self, file: CodeFile) -> bool:
        """Tells whether there is room for a file, and takes that room."""
        is_telling = file.sieve.mentions(TELLING)
        allowance = self._telling if is_telling else self._plain
        if file.lines > allowance.loaded:
            self.run_out |= is_telling
            return False
        allowance.loaded -= file.lines
        return True

    def may_enter(self, function: Function, call: Call, rehearsing: bool) -> bool:
        """Tells whether there is room for a call of a function in another file, and takes that room."""
        lines = lines_spanned(function.node)
        matters = _is_telling(function) or any(map(_is_tracked, call.values)) or _is_trainer(function.receiver)
        allowance = self._telling if matters else self._plain
        calls = self._calls[function.node]
        if allowance.followed <= 0 or (calls >= FEWEST_CALLS and calls * lines >= LINES_OF_ONE_FUNCTION):
            self.run_out |= matters and calls == 0
            return False
        if not rehearsing:  # a rehearsal must not keep the round that counts from being followed
            self._calls[function.node] += 1
        allowance.followed -= lines
        return True
