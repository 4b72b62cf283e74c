"""What each kind of statement does."""

import ast
from abc import abstractmethod
from collections.abc import Callable, Sequence
from dataclasses import replace
from functools import partial

from envdoctor.sources.scan.interpreter import operators
from envdoctor.sources.scan.interpreter.expressions import HANDLERS, NAMES_CPU, Expressions
from envdoctor.sources.scan.library import environment
from envdoctor.sources.scan.library.table import is_known
from envdoctor.sources.scan.model.events import Cuda, Fallback, InPlace
from envdoctor.sources.scan.model.state import Call, Jump
from envdoctor.sources.scan.model.values import (
    DATA,
    NONE,
    Const,
    Device,
    Function,
    Ref,
    Thing,
    Value,
    is_option,
    kind,
    truth,
)

# What a call of CUDA raises without a GPU, and their bases.
CUDA_ERRORS = {"BaseException", "Exception", "RuntimeError", "AssertionError", "ValueError", "AcceleratorError"}


# Statements that are still followed once the effort is spent. Generated code can have any number.
OVERDRAFT = 10_000


class Statements(Expressions):
    gave_up_at: ast.stmt | None = None

    @abstractmethod
    def returned(self, value: Value) -> None: ...

    @abstractmethod
    def run_generator(self, generator: Thing, at_yield: Callable[[Value], None]) -> None: ...

    def run(self, block: Sequence[ast.stmt]) -> None:
        outer = self.statement
        try:
            for statement in block:
                self.statement = statement
                self.effort -= 1
                if self.effort < -OVERDRAFT:
                    self.gave_up_at = self.gave_up_at or statement
                    raise Jump("raise")
                getattr(self, HANDLERS[type(statement)], self.on_other)(statement)
        finally:
            self.statement = outer

    def bind_name(self, name: str, value: Value) -> None:
        self.assign(self.scope.declared.get(name, self.scope).slots, name, value)

    def bind(self, target: ast.expr, value: Value) -> None:
        if isinstance(target, ast.Name):
            self.bind_name(target.id, value)
        elif isinstance(target, ast.Attribute):
            self.set_attribute(self.evaluate(target.value), target.attr, value, target)
        elif isinstance(target, ast.Subscript):
            self.set_item(self.evaluate(target.value), self.evaluate(target.slice), value, target)
        elif isinstance(target, ast.Starred):
            self.bind(target.value, self.new())
        elif isinstance(target, ast.Tuple | ast.List):
            for each, part in zip(target.elts, self.unpacked(value, len(target.elts), target), strict=True):
                self.bind(each, part)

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
        self.bind(node.target, old if kind(old) in DATA else new)

    def on_delete(self, node: ast.Delete) -> None:
        for target in node.targets:
            if isinstance(target, ast.Subscript) and self.evaluate(target.value) == environment.ENVIRON:
                environment.set_variable(self, Call(target, [self.evaluate(target.slice)]))

    def _imported(self, name: str) -> Value:
        return Ref(name) if is_known(name) else Thing("imported")

    def on_import(self, node: ast.Import) -> None:
        for alias in node.names:
            name = alias.name if alias.asname else alias.name.partition(".")[0]
            self.bind_name(alias.asname or name, self._imported(name))

    def on_importfrom(self, node: ast.ImportFrom) -> None:
        module = "." * node.level + (node.module or "")
        for alias in node.names:
            if alias.name == "*":
                self.star_imports.append(module)
            else:
                self.bind_name(alias.asname or alias.name, self._imported(f"{module}.{alias.name}"))

    def on_global(self, node: ast.Global) -> None:
        self.scope.declared.update(dict.fromkeys(node.names, self.globals))

    def on_nonlocal(self, node: ast.Nonlocal) -> None:
        for name in node.names:
            self.scope.declared[name] = next((each for each in self.scope.chain() if name in each.slots), self.scope)

    def on_return(self, node: ast.Return) -> None:
        self.returned(self.evaluate(node.value) if node.value else NONE)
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
        test = node.test
        self.under_main |= isinstance(test, ast.Compare) and any(
            isinstance(each, ast.Name) and each.id == "__name__" for each in (test.left, *test.comparators)
        )
        try:
            self.branch(test, partial(self.run, node.body), partial(self.run, node.orelse), (node.body, node.orelse))
        finally:
            self.under_main = outer

    def on_match(self, node: ast.Match) -> None:
        subject = self.evaluate(node.subject)
        self._match(subject, node.cases)

    def _match(self, subject: Value, cases: list[ast.match_case]) -> None:
        if not cases:
            return
        pattern = cases[0].pattern
        test: Value = Thing()
        if isinstance(pattern, ast.MatchValue):
            test = operators.compare(self, pattern, ast.Eq(), subject, self.evaluate(pattern.value))
        elif isinstance(pattern, ast.MatchAs) and pattern.pattern is None:
            test = Const(True)
        for each in ast.walk(pattern):
            if isinstance(each, ast.MatchAs | ast.MatchStar) and each.name:
                self.bind_name(each.name, self.new())
        test = Thing() if cases[0].guard else test
        self.fork(test, partial(self.run, cases[0].body), partial(self._match, subject, cases[1:]))

    def on_for(self, node: ast.For | ast.AsyncFor) -> None:
        self.each(node, node, partial(self.run, node.body))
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
        catching = next((each for each in node.handlers if _catches_cuda(each)), None)
        outer, first, mark = self.caught, len(self.events), len(self.journal)
        guards = self.guards
        self.caught |= catching is not None
        failed = False
        try:
            self.run(node.body)
        except Jump as jump:
            failed = jump.how == "raise" and bool(node.handlers)
            if not failed and not (catching and self._fails_without_gpu(first, len(guards))):
                raise
        finally:
            self.caught = outer
        if catching and self._fails_without_gpu(first, len(guards)):
            self.rewind(mark)
            self.guards = guards
            if any(NAMES_CPU.search(ast.unparse(each)) for each in catching.body):
                self.emit(Fallback(self.site(catching)))
            self.run(catching.body)
        elif failed:
            self.either([partial(self.run, each.body) for each in node.handlers])
        else:
            # A handler runs seldom, so it is followed as an option that is off.
            for each in node.handlers:
                if not _catches_import(each):
                    self.fork(Const(False, option=True), partial(self.run, each.body), lambda: None)
            self.run(node.orelse)

    def _fails_without_gpu(self, first: int, guards: int) -> bool:
        return not self.with_gpu and any(
            isinstance(each, Cuda) and each.required and len(each.at.guards) == guards for each in self.events[first:]
        )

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

        if isinstance(manager, Thing) and manager.kind == "generator":
            self.run_generator(manager, body)
        elif isinstance(manager, Thing) and manager.cls and isinstance(manager.cls.find("__exit__"), Function):
            call = Call(item.context_expr, open=True)
            try:
                body(self.call(self.attribute(manager, "__enter__", node), call))
            finally:
                self.call(self.attribute(manager, "__exit__", node), call)
        elif isinstance(manager, Device):
            self._with_setting("default device", manager, partial(body, manager))
        elif isinstance(manager, Thing) and manager.kind == "selection":
            self._with_setting("gpu", replace(manager.detail, text=False), partial(body, NONE))
        else:
            outer = self.caught
            suppressing = isinstance(item.context_expr, ast.Call) and self.reference(item.context_expr.func)
            self.caught |= suppressing == Ref("contextlib.suppress")
            try:
                body(manager)
            finally:
                self.caught = outer

    on_asyncwith = on_with

    def reference(self, node: ast.expr) -> Value | None:
        """What a dotted name stands for in a library, without following any call."""
        if isinstance(node, ast.Name):
            return self.on_name(node)
        holder = self.reference(node.value) if isinstance(node, ast.Attribute) else None
        return (
            Ref(f"{holder.name}.{node.attr}") if isinstance(holder, Ref) and isinstance(node, ast.Attribute) else None
        )

    def _with_setting(self, name: str, value: Value, body: Callable[[], None]) -> None:
        before = self.process[name]
        self.store(self.process, name, value)
        try:
            body()
        finally:
            self.store(self.process, name, before)


def _caught_names(handler: ast.ExceptHandler) -> set[str]:
    nodes = ast.walk(handler.type) if handler.type else ()
    return {each.id if isinstance(each, ast.Name) else getattr(each, "attr", "") for each in nodes}


def _catches_cuda(handler: ast.ExceptHandler) -> bool:
    return handler.type is None or bool(_caught_names(handler) & CUDA_ERRORS)


def _catches_import(handler: ast.ExceptHandler) -> bool:
    return bool(_caught_names(handler) & {"ImportError", "ModuleNotFoundError"})
