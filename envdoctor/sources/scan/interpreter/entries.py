"""The ways into a file: its top level, and each function that nothing in the file calls."""

import ast
import contextlib
from collections.abc import Iterator, Sequence
from dataclasses import replace
from functools import cached_property

from envdoctor.sources.scan.interpreter.calls import FOREIGN, Interpreter
from envdoctor.sources.scan.interpreter.expressions import Decisions
from envdoctor.sources.scan.model.events import Child, Cuda, Event, Guard, Trace, Uncalled, Wait, Write
from envdoctor.sources.scan.model.state import Call, Jump
from envdoctor.sources.scan.model.values import Const, Function, Ref, Value
from envdoctor.sources.scan.sieve import Outline, Words

# Statements to follow, beyond which calls are no longer entered: from the top level, from one function, and in all.
EFFORT_OF_SCRIPT = 10_000
EFFORT_OF_FUNCTION = 600
EFFORT_OF_FILE = 5_000
SHORT_LINES = 15


class Program:
    def __init__(self, tree: ast.Module, text: str, needs: Sequence[Sequence[Words]]) -> None:
        """A function is followed if it has all the groups of words of one of the `needs`."""
        self._tree, self._text, self._needs = tree, text, needs
        self._decided: Decisions = set()
        self._need_gpu: set[ast.AST] = set()
        self._spent = 0
        self.gave_up_at: ast.stmt | None = None

    @cached_property
    def _outline(self) -> Outline:
        return Outline(self._tree, self._text)

    def traces(self, with_gpu: bool) -> Iterator[Trace]:
        """A trace is valid until the next is asked for.

        Those with a GPU come first. Only what needed the GPU there is followed again without one.
        """
        if not with_gpu and not self._need_gpu:
            return
        interpreter = Interpreter(with_gpu, EFFORT_OF_SCRIPT, self._decided)
        interpreter.globals.slots["__name__"] = Const("__main__")
        with contextlib.suppress(Jump):
            interpreter.run(self._tree.body)
        interpreter.guards, self._spent = (), 0
        self.gave_up_at = self.gave_up_at or interpreter.gave_up_at
        yield from self._noted(self._tree, Trace(interpreter.events, interpreter.ticks))
        on_import = [event for event in interpreter.events if not event.at.under_main and _sets_scene(event)]
        interpreter.worth_entering = self._worth_entering
        yield from self._uncalled(interpreter, on_import[:1000])

    def _noted(self, entry: ast.AST, trace: Trace) -> Iterator[Trace]:
        """The trace, and those of the processes that it starts."""
        if any(each.required or entry is self._tree for each in trace.own(Cuda)) or any(trace.own(Uncalled)):
            self._need_gpu.add(entry)
        yield trace
        for child in trace.own(Child):
            if child.events:
                yield from self._noted(entry, Trace(child.events, trace.ticks))

    def _worth_entering(self, function: ast.AST) -> bool:
        """In a library, a long function with none of the words is taken for code in another file."""
        short = getattr(function, "end_lineno", 0) - getattr(function, "lineno", 0) < SHORT_LINES
        return short or any(self._outline.reaches(function, words) for need in self._needs for words in need[:2])

    def _worth_following(self, interpreter: Interpreter, function: Function) -> bool:
        """The first group of words must be the function's own. The others may be those of its class's __init__."""
        if not interpreter.with_gpu:
            return function.node in self._need_gpu
        inherited = [each.slots.get("__init__") for each in function.owner.lineage] if function.owner else []
        scene = [function.node, *(each.node for each in inherited if isinstance(each, Function))]
        return function.node not in interpreter.entered and any(
            self._outline.reaches(function.node, first)
            and all(any(self._outline.reaches(node, words) for node in scene) for words in others)
            for first, *others in self._needs
        )

    def _is_called(self, function: Function) -> bool:
        return _is_initialiser(function) or (
            isinstance(function.node, ast.stmt) and bool(self._outline.users(function.node))
        )

    def _uncalled(self, interpreter: Interpreter, scene: list[Event]) -> Iterator[Trace]:
        """Callers go first, since they know the arguments and conditions of what they call."""
        functions = [each for each in interpreter.defined.values() if self._worth_following(interpreter, each)]
        interpreter.defined = {}
        for function in sorted(functions, key=self._is_called):
            if not self._worth_following(interpreter, function):
                continue
            interpreter.effort = allowed = EFFORT_OF_FUNCTION if self._spent < EFFORT_OF_FILE else 0
            with interpreter.aside() as events:
                trace = _follow(interpreter, function, scene, events)
                self._spent += allowed - interpreter.effort
                if events:
                    yield from self._noted(function.node, trace)
                yield from self._uncalled(interpreter, [])


def _sets_scene(event: Event) -> bool:
    return not isinstance(event, Wait | Write)


def _is_initialiser(function: Function) -> bool:
    return function.owner is not None and getattr(function.node, "name", "") == "__init__"


def _may_be_skipped(function: Function) -> bool:
    """A test runner, or a decorator from another file, may leave it out where there is no GPU."""
    bases = function.owner.foreign_bases() if function.owner else []
    names = (*function.decorators, *(each.name for each in bases if isinstance(each, Ref)))
    return any(name.startswith((FOREIGN, "unittest.", "pytest.")) for name in names)


def _follow(interpreter: Interpreter, function: Function, scene: list[Event], events: list[Event]) -> Trace:
    """Its arguments are unknown. A method gets a new instance of its class."""
    prepared = begins = interpreter.tick
    call = Call(function.node, open=True)
    if _may_be_skipped(function):
        interpreter.guards = (Guard(function.node, True, "unknown"),)
    with contextlib.suppress(Jump):
        receiver: Value | None = function.owner
        if "builtins.staticmethod" in function.decorators:
            receiver = None
        elif function.owner and "builtins.classmethod" not in function.decorators:
            receiver = interpreter.instantiate(function.owner, call)
        if not _is_initialiser(function):
            begins = interpreter.tick
            interpreter.enter(replace(function, receiver=receiver), call)
    interpreter.guards = ()
    return Trace([*scene, *events], interpreter.ticks, prepared, begins)
