"""What each kind of statement does."""

import ast
from abc import abstractmethod
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import replace
from functools import partial

from envdoctor.sources.scan.interpreter import operators
from envdoctor.sources.scan.interpreter.conditions import NAMES_CPU, Side
from envdoctor.sources.scan.interpreter.expressions import Expressions
from envdoctor.sources.scan.library import environment
from envdoctor.sources.scan.model.events import Cuda, Fallback, InPlace
from envdoctor.sources.scan.model.state import Call, Jump
from envdoctor.sources.scan.model.things import ContextGenerator, Selection
from envdoctor.sources.scan.model.values import (
    DATA,
    NONE,
    Const,
    Device,
    Ref,
    Thing,
    Value,
    is_option,
    kind,
    truth,
)
from envdoctor.sources.scan.syntax import is_main_guard, loaded_names, nodes_in

# What a call of CUDA raises without a GPU, and their bases.
CUDA_ERRORS = {"BaseException", "Exception", "RuntimeError", "AssertionError", "ValueError", "AcceleratorError"}
IMPORT_ERRORS = {"ImportError", "ModuleNotFoundError"}
# Statements that are still followed once the effort is spent. Generated code can have any number.
OVERDRAFT = 10_000


class Statements(Expressions):
    """The layer that follows statements."""

    gave_up_at: ast.stmt | None = None

    @abstractmethod
    def returned(self, value: Value) -> None: ...

    @abstractmethod
    def run_generator(self, generator: ContextGenerator, at_yield: Callable[[Value], None]) -> None: ...

    def run(self, block: Sequence[ast.stmt]) -> None:
        """Follows a block of statements."""
        outer = self.statement
        try:
            for statement in block:
                self.statement = statement
                self.effort -= 1
                if self.effort < -OVERDRAFT:
                    self.gave_up_at = self.gave_up_at or (self.callers[0].statement if self.callers else statement)
                    raise Jump("raise")
                self.handlers[type(statement)](self, statement)
        finally:
            self.statement = outer

    def bind_name(self, name: str, value: Value) -> None:
        self.assign(self.scope.declared.get(name, self.scope).slots, name, value)

    def bind(self, target: ast.expr, value: Value) -> None:
        """Assigns to a name, an attribute, an item, or several of those."""
        if isinstance(target, ast.Name):
            self.bind_name(target.id, value)
        elif isinstance(target, ast.Attribute):
            self.set_attribute(self.evaluate(target.value), target.attr, value, target)
        elif isinstance(target, ast.Subscript):
            self.set_item(self.evaluate(target.value), self.evaluate(target.slice), value, target)
        elif isinstance(target, ast.Starred):
            self.bind(target.value, self.new())
        elif isinstance(target, ast.Tuple | ast.List):
            parts = self.unpacked(value, len(target.elts), target)
            for inner_target, part in zip(target.elts, parts, strict=True):
                self.bind(inner_target, part)

    def on_expr(self, node: ast.Expr) -> None:
        self.evaluate(node.value)

    def on_assign(self, node: ast.Assign) -> None:
        value = self.evaluate(node.value)
        for target in node.targets:
            self.bind(target, value)

    def on_annassign(self, node: ast.AnnAssign) -> None:
        if node.value:
            self.bind(node.target, self.evaluate(node.value))

    def on_augassign(self, node: ast.AugAssign) -> None:
        old, operand = self.evaluate(node.target), self.evaluate(node.value)
        if old == environment.ENVIRON:
            environment.update(self, Call(node, [operand]))
            return
        new = operators.binary(self, node, node.op, old, operand)
        if isinstance(old, Thing):
            self.emit(InPlace(self.site(node), [old]))
        # A tensor changes in place, and anything else is replaced.
        self.bind(node.target, old if kind(old) in DATA else new)

    def on_delete(self, node: ast.Delete) -> None:
        for target in node.targets:
            if isinstance(target, ast.Subscript) and self.evaluate(target.value) == environment.ENVIRON:
                environment.set_variable(self, Call(target, [self.evaluate(target.slice)]))

    def on_global(self, node: ast.Global) -> None:
        self.scope.declared.update(dict.fromkeys(node.names, self.scope.outermost))

    def on_nonlocal(self, node: ast.Nonlocal) -> None:
        for name in node.names:
            for scope in self.scope.chain():
                if name in scope.slots:
                    self.scope.declared[name] = scope
                    break

    def on_return(self, node: ast.Return) -> None:
        self.returned(self.evaluate_or_none(node.value))
        raise Jump("return")

    def on_raise(self, node: ast.Raise) -> None:
        if node.exc and self.under_main:  # as in `raise SystemExit(main())`
            self.evaluate(node.exc)
        raise Jump("raise")

    def on_break(self, node: ast.Break) -> None:
        raise Jump("break" if self.loops else "raise")

    def on_continue(self, node: ast.Continue) -> None:
        raise Jump("continue" if self.loops else "raise")

    def on_assert(self, node: ast.Assert) -> None:
        value = self.evaluate(node.test)
        self.read(node, [value])
        if truth(value) is False and not is_option(value):
            raise Jump("raise")

    def on_if(self, node: ast.If) -> None:
        outer = self.under_main
        self.under_main |= is_main_guard(node)
        then = Side(partial(self.run, node.body), node.body)
        otherwise = Side(partial(self.run, node.orelse), node.orelse)
        try:
            self.branch(node.test, then, otherwise)
        finally:
            self.under_main = outer

    def on_match(self, node: ast.Match) -> None:
        subject = self.evaluate(node.subject)
        self._match(subject, node.cases)

    def _match(self, subject: Value, cases: list[ast.match_case]) -> None:
        if not cases:
            return
        case, *later_cases = cases
        pattern = case.pattern
        test: Value = Thing()
        if isinstance(pattern, ast.MatchValue):
            test = operators.compare(self, pattern, ast.Eq(), subject, self.evaluate(pattern.value))
        elif isinstance(pattern, ast.MatchAs) and pattern.pattern is None:
            test = Const(True)
        for capture in ast.walk(pattern):
            if isinstance(capture, ast.MatchAs | ast.MatchStar) and capture.name:
                self.bind_name(capture.name, self.new())
        if case.guard:
            test = Thing()
        self.fork(test, partial(self.run, case.body), partial(self._match, subject, later_cases))

    def on_for(self, node: ast.For | ast.AsyncFor) -> None:
        self.loop(node, node, partial(self.run, node.body))
        self._perhaps(node.orelse)

    on_asyncfor = on_for

    def on_while(self, node: ast.While) -> None:
        first = self.evaluate(node.test)
        if truth(first) is not False or is_option(first):

            def body() -> None:
                self.read(node, [self.evaluate(node.test)])
                self.run(node.body)

            self.repeat(node, body)
        self._perhaps(node.orelse)

    def _perhaps(self, block: list[ast.stmt]) -> None:
        if block:
            self.either([partial(self.run, block), lambda: None])

    def on_try(self, node: ast.Try) -> None:
        try:
            self._try(node)
        except Jump:
            self.run(node.finalbody)
            raise
        self.run(node.finalbody)

    on_trystar = on_try

    def _try(self, node: ast.Try) -> None:
        """Follows a `try` statement but for its `finally`. Without a GPU, a call of CUDA leads into its handler."""
        cuda_handler = next(filter(_catches_cuda, node.handlers), None)
        first_event, mark, guards = len(self.events), len(self.journal), self.guards
        jump = None
        try:
            with self._catching(cuda_handler is not None):
                self.run(node.body)
        except Jump as error:
            jump = error

        if cuda_handler and self._fails_without_gpu(first_event, len(guards)):
            self.rewind(mark)
            self.guards = guards
            if any(NAMES_CPU.search(ast.unparse(statement)) for statement in cuda_handler.body):
                self.emit(Fallback(self.site(cuda_handler)))
            self.run(cuda_handler.body)
        elif jump and jump.how == "raise" and node.handlers:
            self.either([partial(self.run, handler.body) for handler in node.handlers])
        elif jump:
            raise jump
        else:
            # A handler runs seldom, so it is followed as an option that is off.
            for handler in node.handlers:
                if not _caught_names(handler) & IMPORT_ERRORS:
                    self.fork(Const(False, option=True), partial(self.run, handler.body), lambda: None)
            self.run(node.orelse)

    @contextmanager
    def _catching(self, catches_cuda: bool) -> Iterator[None]:
        outer = self.caught
        self.caught |= catches_cuda
        try:
            yield
        finally:
            self.caught = outer

    def _fails_without_gpu(self, first_event: int, guards: int) -> bool:
        """Tells whether the latest events hold a call that raises here, under no further condition."""
        if self.with_gpu:
            return False
        for event in self.events[first_event:]:
            if isinstance(event, Cuda) and event.required and len(event.at.guards) == guards:
                return True
        return False

    def on_with(self, node: ast.With | ast.AsyncWith, index: int = 0) -> None:
        if index == len(node.items):
            self.run(node.body)
            return
        item = node.items[index]
        manager = self.evaluate(item.context_expr)

        def body(value: Value) -> None:
            if item.optional_vars:
                self.bind(item.optional_vars, value)
            self.on_with(node, index + 1)

        if isinstance(manager, ContextGenerator):
            self.run_generator(manager, body)
        elif isinstance(manager, Thing) and manager.has_method("__exit__"):
            call = Call(item.context_expr, open=True)
            try:
                body(self.call(self.attribute(manager, "__enter__", node), call))
            finally:
                self.call(self.attribute(manager, "__exit__", node), call)
        elif isinstance(manager, Device):
            with self._setting("default device", manager):
                body(manager)
        elif isinstance(manager, Selection):
            with self._setting("gpu", replace(manager.device, text=False)):
                body(NONE)
        else:
            made_by = isinstance(item.context_expr, ast.Call) and self.reference(item.context_expr.func)
            with self._catching(made_by == Ref("contextlib.suppress")):
                body(manager)

    on_asyncwith = on_with

    def reference(self, node: ast.expr) -> Value | None:
        """Gives what a dotted name stands for in a library, without following any call."""
        if isinstance(node, ast.Name):
            return self.on_name(node)
        if isinstance(node, ast.Attribute):
            holder = self.reference(node.value)
            if isinstance(holder, Ref):
                return Ref(f"{holder.name}.{node.attr}")
        return None

    @contextmanager
    def _setting(self, name: str, value: Value) -> Iterator[None]:
        before = self.process[name]
        self.store(self.process, name, value)
        try:
            yield
        finally:
            self.store(self.process, name, before)


def _caught_names(handler: ast.ExceptHandler) -> set[str]:
    if handler.type is None:
        return set()
    return loaded_names(handler.type) | {attribute.attr for attribute in nodes_in(handler.type, ast.Attribute)}


def _catches_cuda(handler: ast.ExceptHandler) -> bool:
    return handler.type is None or bool(_caught_names(handler) & CUDA_ERRORS)
