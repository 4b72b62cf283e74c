"""Functions and classes: defining them, and entering those whose source is in the file."""

import ast
import re
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass, field, replace

from envdoctor.sources.scan import library
from envdoctor.sources.scan.interpreter.expressions import Decisions
from envdoctor.sources.scan.interpreter.statements import Statements
from envdoctor.sources.scan.library import collections, options, processes, pytorch, tensors
from envdoctor.sources.scan.model.events import Frame, Use
from envdoctor.sources.scan.model.state import Call, Jump
from envdoctor.sources.scan.model.values import (
    CPU,
    DATA,
    NONE,
    PLACE,
    Class,
    Function,
    Ref,
    Scope,
    Thing,
    Value,
    family,
    flattened,
    kind,
    on_gpu,
    place,
)

DEEPEST_CALL = 10
FOREIGN = "foreign"
OPTIMIZER = re.compile(r"torch\.optim\.(?!lr_scheduler|swa_utils).*")


@dataclass
class Activation:
    """One call in progress. Its `results` come with whether a run with no options gives them."""

    guards: int
    at_yield: Callable[[Value], None] | None = None
    results: list[tuple[Value, bool]] = field(default_factory=list)
    yields: list[Value] = field(default_factory=list)


class Interpreter(Statements):
    def __init__(self, with_gpu: bool, effort: int, decided_with_gpu: Decisions) -> None:
        super().__init__(with_gpu, effort, decided_with_gpu)
        self.defined: dict[ast.AST, Function] = {}
        self.entered: set[ast.AST] = set()
        self.activation = Activation(0)
        self.worth_entering: Callable[[ast.AST], bool] = lambda function: True
        self._owner: Class | None = None

    def define(self, node: ast.FunctionDef | ast.AsyncFunctionDef | ast.Lambda) -> Function:
        arguments = node.args
        positional = [*arguments.posonlyargs, *arguments.args]
        pairs = [
            *zip(reversed(positional), reversed(arguments.defaults), strict=False),
            *zip(arguments.kwonlyargs, arguments.kw_defaults, strict=True),
        ]
        defaults = {argument.arg: self.evaluate(default) for argument, default in pairs if default}
        in_class = self._owner and self.scope.slots is self._owner.slots
        scope = self.scope.parent if in_class and self.scope.parent else self.scope
        return Function(node, scope, defaults, self._owner if in_class else None)

    def on_functiondef(self, node: ast.FunctionDef | ast.AsyncFunctionDef) -> None:
        function = self.defined[node] = self.define(node)
        value: Value = function
        if any(isinstance(each, ast.Attribute) and each.attr in ("setter", "deleter") for each in node.decorator_list):
            return
        self.bind_name(node.name, value)
        for decorator in reversed(node.decorator_list):
            value = self._decorated(function, value, decorator)
        self.bind_name(node.name, value)

    on_asyncfunctiondef = on_functiondef

    def _decorated(self, function: Function, value: Value, node: ast.expr) -> Value:
        """A decorator from another file is taken to leave the function as it is."""
        named = self.reference(node.func if isinstance(node, ast.Call) else node)
        if isinstance(named, Ref):
            function.decorators += (named.name,)
            if named.name in ("click.option", "click.argument") and isinstance(node, ast.Call):
                function.defaults.update(filter(None, [options.declared(self, self.arguments(node))]))
            return value
        decorator = self.evaluate(node)
        if isinstance(decorator, Thing) and kind(decorator.parent) != "experiment":
            function.decorators += (FOREIGN,)
            return value
        result = self.call(decorator, Call(node, [value]))
        return result if isinstance(result, Function) else value

    def on_classdef(self, node: ast.ClassDef) -> None:
        made = Class(node, [self.evaluate(each) for each in node.bases])
        inherited = [each for base in made.bases if isinstance(base, Class) for each in base.lineage]
        made.lineage = [made, *dict.fromkeys(inherited)]
        saved = self.scope, self._owner
        self.scope, self._owner = Scope(self.scope, slots=made.slots), made
        try:
            self.run(node.body)
        finally:
            self.scope, self._owner = saved
        self.bind_name(node.name, made)

    def returned(self, value: Value) -> None:
        guards = self.guards[self.activation.guards :]
        usual = bool(guards) and all(guard.likelihood == "default" for guard in guards)
        if not any(each is value for each, _ in self.activation.results):
            self.activation.results.append((value, usual))

    def yielded(self, value: Value) -> None:
        self.activation.yields.append(value)
        if at_yield := self.activation.at_yield:
            self.activation.at_yield = None
            at_yield(value)

    def call(self, callee: Value, call: Call) -> Value:
        if isinstance(callee, Ref):
            return library.call_function(self, callee.name, call)
        if isinstance(callee, Function):
            if "contextlib.contextmanager" in callee.decorators:
                return Thing("generator", self.varies, parts=(callee,), detail=call)
            return self.enter(callee, call)
        if isinstance(callee, Class):
            return self.instantiate(callee, call)
        return self._call_object(callee, call) if isinstance(callee, Thing) else NONE

    def _call_object(self, callee: Thing, call: Call) -> Value:
        if callee.kind == "partial":
            given: Call = callee.detail
            merged = Call(call.node, given.args + call.args, given.keywords | call.keywords, given.open or call.open)
            return self.call(callee.parts[0], merged)
        if callee.cls and (name := next(filter(callee.cls.find, ("__call__", "forward")), None)):
            outline = tensors.run_module(self, callee, call) if name == "forward" else None
            result = self.call(self.attribute(callee, name, call.node), call)
            return outline if outline and kind(result) not in ("list", "dict") and not place(result) else result
        if self.under_main and not self.callers and len(call.values) == 1 and isinstance(main := call.get(0), Function):
            # As Fire and typer run a function, whose parameters become options.
            defaults = {name: options.as_option(self, value) for name, value in main.defaults.items()}
            return self.call(replace(main, defaults=defaults), Call(call.node))
        if kind(call.get(0, "params")) == "parameters" and "lr" in call.keywords:
            return pytorch.optimizer(self, "The optimizer", call)
        if callee.parent and callee.name and callee.kind is None and PLACE not in callee.slots:
            if callee.parent.name == "observers" and callee.parent.parent and callee.parent.parent.kind == "experiment":
                self.emit(Use(self.site(call.node), callee.parent.parent, "observers"))
            return library.call_method(self, callee.parent, callee.name, call)
        takes_data = any(on_gpu(each) or kind(each) in DATA for each in flattened(call.values, 1))
        if callee.kind == "module" or place(callee) or (callee.kind is None and takes_data):
            return tensors.run_module(self, callee, call)
        return tensors.call_foreign(self, call)

    def instantiate(self, made: Class, call: Call) -> Thing:
        bases = [each.name for each in made.foreign_bases() if isinstance(each, Ref)]
        if call.values and (optimizer := next((name for name in bases if OPTIMIZER.fullmatch(name)), None)):
            return pytorch.optimizer(self, optimizer.rpartition(".")[2], call)
        instance = self.new()
        instance.cls = made
        if any(name.startswith("torch.nn.") for name in bases):
            instance = replace(self.new("module", at=self.default_device()), cls=made)
        elif any(name.endswith("multiprocessing.Process") for name in bases):
            processes.subclass_of_process(self, instance, call.node)
        if isinstance(initialiser := made.find("__init__"), Function):
            self.enter(replace(initialiser, receiver=instance), call)
            parts = family(instance)[1:] if place(instance) == CPU else []
            if elsewhere := next((where for where in map(place, parts) if where and where != CPU), None):
                self.store(instance.slots, PLACE, elsewhere)  # it has put its layers there itself
            return instance
        # As a dataclass or a named tuple takes its arguments.
        fields = [
            each.target.id
            for owner in reversed(made.lineage)
            for each in owner.node.body
            if isinstance(each, ast.AnnAssign) and isinstance(each.target, ast.Name)
        ]
        if call.open:
            instance.slots.update({name: self.new() for name in fields})
        instance.slots.update(zip(fields, call.args, strict=False))
        instance.slots.update(call.keywords.items())
        if isinstance(finish := made.find("__post_init__"), Function):
            self.enter(replace(finish, receiver=instance), Call(call.node))
        return instance

    def _parameters(self, function: Function, call: Call) -> Scope:
        arguments = function.node.args
        given = [function.receiver, *call.args] if function.receiver else call.args
        names = [each.arg for each in (*arguments.posonlyargs, *arguments.args)]
        keywords = dict(call.keywords)
        scope = Scope(function.scope, function, dict(zip(names, given, strict=False)))
        for name in (*names[len(given) :], *(each.arg for each in arguments.kwonlyargs)):
            default = None if call.open else function.defaults.get(name)
            scope.slots[name] = (keywords.pop(name) if name in keywords else default) or self.new()
        if arguments.vararg:
            scope.slots[arguments.vararg.arg] = self.sequence(given[len(names) :], not call.open)
        if arguments.kwarg:
            scope.slots[arguments.kwarg.arg] = collections.dictionary(self, {**keywords}, not call.open)
        return scope

    @contextmanager
    def _frame(self, scope: Scope, callers: tuple[Frame, ...], activation: Activation) -> Iterator[None]:
        saved = self.scope, self.callers, self.activation, self.guards
        self.scope, self.callers, self.activation = scope, callers, activation
        try:
            yield
        finally:
            self.scope, self.callers, self.activation, self.guards = saved

    def enter(self, function: Function, call: Call, at_yield: Callable[[Value], None] | None = None) -> Value:
        node = function.node
        active = [each.scope.function for each in self.callers] + [self.scope.function]
        # Once more into itself is enough to follow a helper that takes a batch apart.
        recursive = sum(each is not None and each.node is node for each in active) > (
            len(node.body) < 8 if isinstance(node.body, list) else 1
        )
        spared = self.callers and (self.effort <= 0 or not self.worth_entering(node))
        if recursive or spared or len(self.callers) >= DEEPEST_CALL:
            return tensors.call_foreign(self, call)
        self.entered.add(node)
        activation = Activation(len(self.guards), at_yield)
        callers = (*self.callers, Frame(call.node, self.statement, self.scope))
        scope, mark = self._parameters(function, call), len(self.journal)
        with self._frame(scope, callers, activation):
            try:
                if isinstance(node, ast.Lambda):
                    self.effort -= 1
                    return self.evaluate(node.body)
                self.run(node.body)
                self.returned(NONE)
            except Jump as jump:
                if jump.how == "raise" and not _is_abstract(node):
                    raise
            finally:
                # No branch of the caller needs to undo or to join the variables of a call that is over.
                self.journal[mark:] = [each for each in self.journal[mark:] if each[0] is not scope.slots]
        if activation.yields:
            generated = self.sequence(activation.yields[-1:], exact=False)
            generated.varies = self.varies
            return generated
        results = sorted(activation.results[-8:], key=lambda each: not each[1])
        return self.joined([value for value, _ in results], bool(results) and results[0][1]) or self.new()

    def run_generator(self, generator: Thing, at_yield: Callable[[Value], None]) -> None:
        """The body of a `with` runs, in its own function, where its context manager yields."""
        outer = self.scope, self.callers, self.activation
        pending: list[Jump | None] = []

        def body(value: Value) -> None:
            pending.append(None)
            with self._frame(*outer):
                try:
                    at_yield(value)
                except Jump as jump:
                    pending.append(jump)

        function = generator.parts[0]
        assert isinstance(function, Function)
        self.enter(function, generator.detail, body)
        if not pending:
            at_yield(self.new())
        elif jump := pending[-1]:
            raise jump


def _is_abstract(node: ast.AST) -> bool:
    """A method that only raises is one that a subclass elsewhere replaces."""
    body = getattr(node, "body", [])
    return len(body) <= 2 and isinstance(body[-1], ast.Raise) and "NotImplemented" in ast.unparse(body[-1])
