"""Functions and classes: defining them, and entering those whose source is at hand."""

import ast
import re
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass, field, replace
from typing import NamedTuple

from envdoctor.sources.scan import library
from envdoctor.sources.scan.interpreter.conditions import Decisions
from envdoctor.sources.scan.interpreter.modules import Entry, Modules
from envdoctor.sources.scan.interpreter.statements import OVERDRAFT
from envdoctor.sources.scan.library import collections, optimizers, options, processes, tensors, tracking
from envdoctor.sources.scan.model.events import Frame, Use
from envdoctor.sources.scan.model.state import Call, Jump
from envdoctor.sources.scan.model.things import ContextGenerator, Partial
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
    places,
)

DEEPEST_CALL = 10
# A function with fewer statements than this is entered once more from within itself.
SHORT_RECURSION = 8
MOST_RESULTS = 8
# Stands among a function's decorators for one that is not followed.
FOREIGN = "foreign"
OPTIMIZER_CLASS = re.compile(r"torch\.optim\.(?!lr_scheduler|swa_utils).*")


class Result(NamedTuple):
    """What one `return` gives, and whether a run with no options gets there."""

    value: Value
    by_default: bool


@dataclass
class Activation:
    """One call in progress, which began under this many `guards`."""

    guards: int
    at_yield: Callable[[Value], None] | None = None
    results: list[Result] = field(default_factory=list)
    yields: list[Value] = field(default_factory=list)


class Interpreter(Modules):
    """The whole interpreter. This last layer defines and calls functions and classes."""

    def __init__(self, entry: Entry, with_gpu: bool, effort: int, decided_with_gpu: Decisions) -> None:
        super().__init__(entry, with_gpu, effort, decided_with_gpu)
        self.defined: dict[ast.AST, Function] = {}
        self.classes: list[Class] = []
        self.entered: dict[ast.AST, Function] = {}
        self.activation = Activation(0)
        self.worth_entering: Callable[[Function], bool] = lambda function: True
        self._owner: Class | None = None

    def define(self, node: ast.FunctionDef | ast.AsyncFunctionDef | ast.Lambda) -> Function:
        arguments = node.args
        positional = [*arguments.posonlyargs, *arguments.args]
        defaults = {}
        for parameter, default in (
            *zip(reversed(positional), reversed(arguments.defaults), strict=False),
            *zip(arguments.kwonlyargs, arguments.kw_defaults, strict=True),
        ):
            if default:
                defaults[parameter.arg] = self.evaluate(default)
        if self._owner and self.scope.slots is self._owner.slots and self.scope.parent:
            # A method does not see the names of its class's body.
            return Function(node, self.statement, self.scope.parent, defaults, self._owner)
        return Function(node, self.statement, self.scope, defaults)

    def on_functiondef(self, node: ast.FunctionDef | ast.AsyncFunctionDef) -> None:
        function = self.define(node)
        if self.scope.source is self.entry.source:
            self.defined[node] = function
        for decorator in node.decorator_list:
            if isinstance(decorator, ast.Attribute) and decorator.attr in ("setter", "deleter"):
                return
        value: Value = function
        self.bind_name(node.name, value)
        for decorator in reversed(node.decorator_list):
            value = self._decorated(function, value, decorator)
        self.bind_name(node.name, value)

    on_asyncfunctiondef = on_functiondef

    def _decorated(self, function: Function, value: Value, node: ast.expr) -> Value:
        """Applies a decorator. One that is not followed is taken to leave the function as it is."""
        name = node.func if isinstance(node, ast.Call) else node
        # Most decorators from other files register or document a function, and to load them all is costly.
        if self.is_from_another_file(name) and getattr(name, "attr", "") not in tracking.COMMAND_DECORATORS:
            function.decorators += (FOREIGN,)
            return value
        named = self.reference(name)
        if isinstance(named, Ref):
            function.decorators += (named.name,)
            if named.name in ("click.option", "click.argument") and isinstance(node, ast.Call):
                self._add_option(function, node)
            return value
        decorator = self.evaluate(node)
        if isinstance(decorator, Thing) and kind(decorator.parent) != "experiment":
            function.decorators += (FOREIGN,)
            return value
        result = self.call(decorator, Call(node, [value]))
        return result if isinstance(result, Function) else value

    def _add_option(self, function: Function, node: ast.Call) -> None:
        if option := options.declared(self, self.arguments(node)):
            name, default = option
            function.defaults[name] = default

    def on_classdef(self, node: ast.ClassDef) -> None:
        made = Class(node, [self.evaluate(base) for base in node.bases])
        made.lineage = [made]
        for base in made.bases:
            if isinstance(base, Class):
                # As in Python, an ancestor that two bases share comes after both.
                made.lineage = [ancestor for ancestor in made.lineage if ancestor not in base.lineage] + base.lineage
        saved = self.scope, self._owner
        self.scope, self._owner = Scope(self.scope.source, self.scope, slots=made.slots), made
        try:
            self.run(node.body)
        finally:
            self.scope, self._owner = saved
        self.bind_name(node.name, made)
        if self.scope.source is self.entry.source:
            self.classes.append(made)

    def returned(self, value: Value) -> None:
        guards = self.guards[self.activation.guards :]
        by_default = bool(guards) and all(guard.likelihood == "default" for guard in guards)
        if not any(result.value is value for result in self.activation.results):
            self.activation.results.append(Result(value, by_default))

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
                return ContextGenerator("generator", self.varies, function=callee, arguments=call)
            return self.enter(callee, call)
        if isinstance(callee, Class):
            return self.instantiate(callee, call)
        if isinstance(callee, Thing):
            return self._call_object(callee, call)
        return NONE

    def _call_object(self, callee: Thing, call: Call) -> Value:
        if isinstance(callee, Partial):
            given = callee.arguments
            merged = Call(call.node, given.args + call.args, given.keywords | call.keywords, given.open or call.open)
            return self.call(callee.parts[0], merged)
        if callee.cls and callee.cls.find("__call__"):
            return self.call(self.attribute(callee, "__call__", call.node), call)
        if callee.cls and callee.cls.find("forward"):
            return self._forward(callee, call)
        main = call.get(0)
        if self.under_main and not self.callers and len(call.values) == 1 and isinstance(main, Function):
            return self._run_as_command(main, call)
        if kind(call.get(0, "params")) == "parameters" and "lr" in call.keywords:
            return optimizers.make(self, "Optimizer", call)
        return self._call_unseen(callee, call)

    def _forward(self, module: Thing, call: Call) -> Value:
        """Follows a model's forward(). If that loses track of the result, it is where the model is."""
        assumed = tensors.run_module(self, module, call)
        forward = self.attribute(module, "forward", call.node)
        if not isinstance(forward, Function) or not self._may_enter(forward, call):
            return assumed
        outer = self.in_imported_model
        self.in_imported_model |= forward.scope.source is not self.entry.source
        try:
            result = self._run_function(forward, call)
        finally:
            self.in_imported_model = outer
        if place(result) or kind(result) in ("list", "dict"):
            return result
        return assumed

    def _run_as_command(self, main: Function, call: Call) -> Value:
        """Calls a function as Fire and typer do, whose parameters become options."""
        defaults = {name: options.as_option(self, default) for name, default in main.defaults.items()}
        return self.call(replace(main, defaults=defaults), Call(call.node))

    def _call_unseen(self, callee: Thing, call: Call) -> Value:
        """Follows a call of a method, a model or a function whose source is not at hand."""
        holder = callee.parent
        if holder and callee.name and callee.kind is None and PLACE not in callee.slots:
            if holder.name == "observers" and holder.parent and holder.parent.kind == "experiment":
                self.emit(Use(self.site(call.node), holder.parent, "observers"))
            return library.call_method(self, holder, callee.name, call)
        takes_data = any(on_gpu(argument) or kind(argument) in DATA for argument in flattened(call.values, 1))
        if callee.kind == "module" or place(callee) or (callee.kind is None and takes_data):
            return tensors.run_module(self, callee, call)
        return tensors.call_foreign(self, call)

    def instantiate(self, made: Class, call: Call) -> Thing:
        """Makes an instance of a class, and follows its initialiser."""
        bases = made.library_bases()
        for base in bases:
            if call.values and OPTIMIZER_CLASS.fullmatch(base):
                return optimizers.make(self, base.rpartition(".")[2], call)
        if any(base.startswith("torch.nn.") for base in bases):
            instance = self.new("module", at=self.default_device())
        elif any(base.endswith("multiprocessing.Process") for base in bases):
            instance = processes.launcher(self, "process", Call(call.node))
        else:
            instance = self.new()
        instance.cls = made

        initialiser = made.find("__init__")
        if not isinstance(initialiser, Function):
            self._fill_fields(made, instance, call)
        elif self._may_enter(initialiser, call):
            self._run_function(initialiser.bound_to(instance), call)
            self._take_place_of_layers(instance)
        else:
            return tensors.call_foreign(self, call)  # its methods would find it half made
        return instance

    def _take_place_of_layers(self, module: Thing) -> None:
        """Gives a module the device of its layers.

        A module that has put its layers on a device itself is on that device.
        """
        if place(module) != CPU:
            return
        for device in places(family(module)):
            if device != CPU:
                self.store(module.slots, PLACE, device)
                return

    def _fill_fields(self, made: Class, instance: Thing, call: Call) -> None:
        """Takes the arguments as a dataclass or a named tuple does."""
        fields = []
        for ancestor in reversed(made.lineage):
            for statement in ancestor.node.body:
                if isinstance(statement, ast.AnnAssign) and isinstance(statement.target, ast.Name):
                    fields.append(statement.target.id)
        if call.open:
            for name in fields:
                instance.slots[name] = self.new()
        instance.slots.update(zip(fields, call.args, strict=False))
        instance.slots.update(call.keywords.items())
        finish = made.find("__post_init__")
        if isinstance(finish, Function):
            self.enter(finish.bound_to(instance), Call(call.node))

    def _scope_of_call(self, function: Function, call: Call) -> Scope:
        """Gives each parameter its argument, or its default, or an unknown value."""
        arguments = function.node.args
        given = [function.receiver, *call.args] if function.receiver else call.args
        positional = [parameter.arg for parameter in (*arguments.posonlyargs, *arguments.args)]
        keyword_only = [parameter.arg for parameter in arguments.kwonlyargs]
        keywords = dict(call.keywords)
        scope = Scope(function.scope.source, function.scope, function, dict(zip(positional, given, strict=False)))
        for name in positional[len(given) :] + keyword_only:
            if name in keywords:
                scope.slots[name] = keywords.pop(name)
            elif name in function.defaults and not call.open:
                scope.slots[name] = function.defaults[name]
            else:
                scope.slots[name] = self.new()
        if arguments.vararg:
            scope.slots[arguments.vararg.arg] = self.sequence(given[len(positional) :], exact=not call.open)
        if arguments.kwarg:
            scope.slots[arguments.kwarg.arg] = collections.dictionary(keywords, whole=not call.open)
        return scope

    @contextmanager
    def _frame(self, scope: Scope, callers: tuple[Frame, ...], activation: Activation) -> Iterator[None]:
        saved = self.scope, self.statement, self.callers, self.activation, self.guards
        self.scope, self.callers, self.activation = scope, callers, activation
        try:
            yield
        finally:
            self.scope, self.statement, self.callers, self.activation, self.guards = saved

    def _is_recursing(self, function: Function) -> bool:
        """Tells whether a function is already in progress as often as it may be.

        Once more into itself is enough to follow a short helper that takes a batch apart.
        """
        in_progress = 0
        for scope in (self.scope, *(caller.scope for caller in self.callers)):
            if scope.function and scope.function.node is function.node:
                in_progress += 1
        is_short = isinstance(function.node, ast.Lambda) or len(function.node.body) < SHORT_RECURSION
        return in_progress >= (2 if is_short else 1)

    def _may_enter(self, function: Function, call: Call) -> bool:
        if self._is_recursing(function):
            return False
        if len(self.callers) >= DEEPEST_CALL or (self.callers and self.effort <= 0):
            self.budget.run_out = True
            return False
        if function.scope.source is self.entry.source:
            return not self.callers or self.worth_entering(function)
        return self.budget.may_enter(function, call, self.rehearsing)

    def enter(self, function: Function, call: Call, at_yield: Callable[[Value], None] | None = None) -> Value:
        """Follows a call into a function. Beyond the limits, the function is taken for unseen code."""
        if self._may_enter(function, call):
            return self._run_function(function, call, at_yield)
        return tensors.call_foreign(self, call, function.receiver if isinstance(function.receiver, Thing) else None)

    def _run_function(self, function: Function, call: Call, at_yield: Callable[[Value], None] | None = None) -> Value:
        node = function.node
        self.entered[node] = function
        activation = Activation(len(self.guards), at_yield)
        callers = (*self.callers, Frame(call.node, self.statement, self.scope))
        scope, mark = self._scope_of_call(function, call), len(self.journal)
        raised = None
        with self._frame(scope, callers, activation):
            try:
                if isinstance(node, ast.Lambda):
                    self.effort -= 1
                    self.statement = function.statement
                    return self.evaluate(node.body)
                self.run(node.body)
                self.returned(NONE)
            except Jump as jump:
                raised = jump
            finally:
                # No branch of the caller needs to undo or to join the variables of a call that is over.
                self.journal[mark:] = [entry for entry in self.journal[mark:] if entry[0] is not scope.slots]
        if raised and raised.how == "raise":
            return self._after_raising(function, call)
        return self._result(activation)

    def _after_raising(self, function: Function, call: Call) -> Value:
        """Goes on from a call that always raises, where that is unlikely to be what the program does.

        An abstract method is replaced by a subclass. Code in another file that raises even with a GPU has most likely
        been misread, as when it looks in a registry that other files fill.
        """
        if self.effort < -OVERDRAFT:
            raise Jump("raise")
        if _is_abstract(function.node):
            return self.new()
        if function.scope.source is not self.scope.source:
            if self.with_gpu:
                self.decided_with_gpu.setdefault(function.node, set())
            if function.node in self.decided_with_gpu:
                return tensors.call_foreign(self, call)
        raise Jump("raise")

    def _result(self, activation: Activation) -> Value:
        """Gives one value for all that a call may return or yield."""
        if activation.yields:
            generated = self.sequence(activation.yields[-1:], exact=False)
            generated.varies = self.varies
            return generated
        results = sorted(activation.results[-MOST_RESULTS:], key=lambda result: not result.by_default)
        by_default = any(result.by_default for result in results)
        return self.joined([result.value for result in results], by_default) or self.new()

    def run_generator(self, generator: ContextGenerator, at_yield: Callable[[Value], None]) -> None:
        """Follows a context manager, and the body of its `with` statement where it yields."""
        outer, statement = (self.scope, self.callers, self.activation), self.statement
        has_yielded = False
        pending: Jump | None = None

        def body(value: Value) -> None:
            nonlocal has_yielded, pending
            has_yielded = True
            with self._frame(*outer):
                self.statement = statement
                try:
                    at_yield(value)
                except Jump as jump:
                    pending = jump  # it takes effect once the context manager is done

        self.enter(generator.function, replace(generator.arguments, node=statement), body)
        if not has_yielded:
            at_yield(self.new())
        elif pending:
            raise pending


def _is_abstract(node: ast.AST) -> bool:
    """Tells whether a method only raises, and so is one that a subclass elsewhere replaces."""
    if not isinstance(node, ast.FunctionDef | ast.AsyncFunctionDef) or len(node.body) > 2:
        return False
    return isinstance(node.body[-1], ast.Raise) and "NotImplemented" in ast.unparse(node.body[-1])
