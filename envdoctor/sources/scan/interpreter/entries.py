"""The ways into a file: its top level, and each function that nothing in the file calls."""

import ast
import contextlib
from collections.abc import Iterator, Sequence
from functools import partial

from envdoctor.sources.scan.interpreter.calls import FOREIGN, Interpreter
from envdoctor.sources.scan.interpreter.conditions import Decisions
from envdoctor.sources.scan.interpreter.modules import Entry
from envdoctor.sources.scan.library import tracking
from envdoctor.sources.scan.model.events import Child, Cuda, DeviceOption, Event, Guard, Trace, Uncalled, Wait, Write
from envdoctor.sources.scan.model.state import Call, Jump
from envdoctor.sources.scan.model.values import Class, Function, Thing, Value
from envdoctor.sources.scan.sieve import Need, Outline, Words
from envdoctor.sources.scan.syntax import lines_spanned
from envdoctor.sources.scan.words import CUDA_OUTRIGHT

# Statements to follow, beyond which calls are no longer entered: from the top level, from one function, and in all.
EFFORT_OF_SCRIPT = 10_000
EFFORT_OF_FUNCTION = 600
EFFORT_OF_FILE = 5_000
SHORT_LINES = 15
LARGEST_SCENE = 1000


class Program:
    """One file, which is followed on a machine with a GPU and on one without."""

    def __init__(self, entry: Entry, needs: Sequence[Need]) -> None:
        """A function is followed if it has all the groups of words of one of the `needs`."""
        self._entry, self._tree, self._needs = entry, entry.source.tree, needs
        self._decided: Decisions = {}
        self._need_gpu: set[ast.AST] = set()
        self._spent = 0
        self.gave_up_at: ast.stmt | None = None
        self.passed_over_calls = False

    @property
    def _outline(self) -> Outline:
        return self._entry.source.outline

    def traces(self, with_gpu: bool) -> Iterator[Trace]:
        """Gives a trace for each way into the file. A trace is valid until the next is asked for.

        Those with a GPU must be asked for first. Only what needed the GPU there is followed again without one.
        """
        if not with_gpu and not self._need_gpu:
            return
        interpreter = self._run_top_level(with_gpu)
        trace = Trace(interpreter.events, interpreter.ticks)
        if with_gpu and self._may_raise_without_gpu(trace):
            self._need_gpu.add(self._tree)
        yield from self._with_children(self._tree, trace)
        if (
            not with_gpu
            and trace.all(DeviceOption)
            and any(call.required and not call.chosen for call in trace.all(Cuda))
        ):
            on_cpu = self._run_top_level(with_gpu, asks_for_cpu=True)
            yield Trace(on_cpu.events, on_cpu.ticks, asks_for_cpu=True)
        scene = [event for event in interpreter.events if _sets_scene(event)]
        interpreter.worth_entering = self._worth_entering
        if with_gpu and self._entry.is_script:
            yield from self._mixed_in(interpreter)
        yield from self._uncalled(interpreter, scene[:LARGEST_SCENE])
        self.passed_over_calls |= interpreter.budget.run_out and self._entry.is_script

    def _run_top_level(self, with_gpu: bool, asks_for_cpu: bool = False) -> Interpreter:
        interpreter = Interpreter(self._entry, with_gpu, EFFORT_OF_SCRIPT, self._decided)
        interpreter.asks_for_cpu = asks_for_cpu
        with contextlib.suppress(Jump):
            interpreter.run(self._tree.body)
            tracking.run_those_left(interpreter)
        interpreter.guards, self._spent = (), 0
        self.gave_up_at = self.gave_up_at or interpreter.gave_up_at
        return interpreter

    def _may_raise_without_gpu(self, trace: Trace) -> bool:
        """Tells whether the script, or other code that needs the GPU, names CUDA outside a choice of device."""
        if not trace.all(Cuda):
            return False
        if self._outline.mentions(CUDA_OUTRIGHT):
            return True
        for call in trace.all(Cuda):
            if call.required and not call.at.caught:
                function = call.at.frame.scope.function
                holder = function.statement if function else call.at.statement
                if call.at.source.outline.reaches(holder, CUDA_OUTRIGHT):
                    return True
        return False

    def _with_children(self, entry: ast.AST, trace: Trace) -> Iterator[Trace]:
        """Gives a trace and those of the processes that it starts, and notes whether its entry needs a GPU."""
        if trace.own(Uncalled) or (entry is not self._tree and any(call.required for call in trace.own(Cuda))):
            self._need_gpu.add(entry)
        yield trace
        for child in trace.own(Child):
            if child.events:
                yield from self._with_children(entry, Trace(child.events, trace.ticks))

    def _worth_entering(self, function: Function) -> bool:
        """Tells whether to follow a call in a library. A long function with none of the words is passed over."""
        if lines_spanned(function.node) <= SHORT_LINES:
            return True
        for need in self._needs:
            for words in need.words[:2]:
                if self._outline.reaches(function.node, words):
                    return True
        return False

    def _has_words(self, function: Function) -> bool:
        """Tells whether a function has the words that some check needs.

        The first group of words must be the function's own. The others may be those of its class's __init__.
        """
        scene = [function, *_initialisers(function)]

        def in_scene(words: Words) -> bool:
            return any(part.scope.source.outline.reaches(part.node, words) for part in scene)

        for (own_words, *other_words), only_in in self._needs:
            if only_in and function.name != only_in:
                continue
            if self._outline.reaches(function.node, own_words) and all(map(in_scene, other_words)):
                return True
        return False

    def _worth_following(self, interpreter: Interpreter, function: Function) -> bool:
        if not interpreter.with_gpu:
            return function.node in self._need_gpu
        return function.node not in interpreter.entered and (function.name == "main" or self._has_words(function))

    def _is_called(self, function: Function) -> bool:
        if _is_initialiser(function):
            return True
        return isinstance(function.node, ast.stmt) and bool(self._outline.users(function.node))

    def _mixed_in(self, interpreter: Interpreter) -> Iterator[Trace]:
        """Follows the training steps that the file's classes take from mixins, which make sense only together."""
        for made in list(interpreter.classes):
            for method in _mixed_in_steps(made):
                if method.node not in interpreter.entered:
                    interpreter.effort = EFFORT_OF_FILE
                    with interpreter.aside():
                        yield _follow(interpreter, method.bound_to(Thing(cls=made)), [])

    def _uncalled(self, interpreter: Interpreter, scene: list[Event]) -> Iterator[Trace]:
        """Follows each function that has been defined and not entered.

        Callers go first, since they know the arguments and conditions of what they call.
        """
        functions = list(filter(partial(self._worth_following, interpreter), interpreter.defined.values()))
        interpreter.defined = {}
        for function in sorted(functions, key=self._is_called):
            if not self._worth_following(interpreter, function):
                continue
            allowed = EFFORT_OF_FUNCTION if self._spent < EFFORT_OF_FILE else 0
            interpreter.effort = allowed
            with interpreter.aside() as events:
                trace = _follow(interpreter, function, scene)
                self._spent += allowed - interpreter.effort
                if events:
                    yield from self._with_children(function.node, trace)
                yield from self._uncalled(interpreter, [])


def _mixed_in_steps(made: Class) -> Iterator[Function]:
    if sum(isinstance(base, Class) for base in made.bases) < 2:
        return
    for ancestor in made.lineage[1:]:
        for member in list(ancestor.slots.values()):
            if isinstance(member, Function) and ".backward(" in member.scope.source.code(member.node):
                yield member


def _sets_scene(event: Event) -> bool:
    """Tells whether an event of the top level still matters when another file calls a function."""
    return not event.at.under_main and not isinstance(event, Wait | Write)


def _is_initialiser(function: Function) -> bool:
    return function.owner is not None and function.name == "__init__"


def _initialisers(method: Function) -> Iterator[Function]:
    """Gives the __init__ of a method's class, and those of its ancestors."""
    if method.owner:
        for ancestor in method.owner.lineage:
            initialiser = ancestor.slots.get("__init__")
            if isinstance(initialiser, Function):
                yield initialiser


def _may_be_skipped(function: Function) -> bool:
    """Tells whether a test runner, or a decorator that is not followed, may leave it out where there is no GPU."""
    names = list(function.decorators)
    if function.owner:
        names += function.owner.library_bases()
    return any(name.startswith((FOREIGN, "unittest.", "pytest.")) for name in names)


def _receiver(interpreter: Interpreter, function: Function, call: Call) -> Value | None:
    if function.owner is None or "builtins.staticmethod" in function.decorators:
        return None
    if function.receiver:
        return function.receiver
    if "builtins.classmethod" in function.decorators:
        return function.owner
    return interpreter.instantiate(function.owner, call)


def _follow(interpreter: Interpreter, function: Function, scene: list[Event]) -> Trace:
    """Follows a function with unknown arguments. A method gets a new instance of its class."""
    prepared = begins = interpreter.tick
    call = Call(function.node, open=True)
    receiver = None
    if _may_be_skipped(function):
        interpreter.guards = (Guard(function.node, True, "unknown"),)
    with contextlib.suppress(Jump):
        receiver = _receiver(interpreter, function, call)
        if not _is_initialiser(function):
            begins = interpreter.tick
            interpreter.enter(function.bound_to(receiver), call)
    interpreter.guards = ()
    trace = Trace([*scene, *interpreter.events], interpreter.ticks, prepared, begins)
    if function.name == "forward" and isinstance(receiver, Thing) and receiver.kind == "module":
        trace.model = receiver
    return trace
