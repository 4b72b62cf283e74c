"""What each kind of expression gives."""

import ast
from abc import abstractmethod
from collections.abc import Callable, Sequence
from dataclasses import dataclass, field
from functools import cache, partial
from typing import Any

from envdoctor.sources.scan.interpreter import operators
from envdoctor.sources.scan.interpreter.conditions import Conditions, Decisions, Side
from envdoctor.sources.scan.library import collections
from envdoctor.sources.scan.model.joins import MOST_SAMPLES
from envdoctor.sources.scan.model.state import Call
from envdoctor.sources.scan.model.things import ImportedName, has_known_keys, rounds
from envdoctor.sources.scan.model.values import (
    ANY_KEY,
    NONE,
    Const,
    Device,
    Function,
    Loop,
    Scope,
    Thing,
    Value,
    entries,
    exact_items,
    is_option,
    kind,
    truth,
    varying,
)
from envdoctor.sources.scan.source import Source
from envdoctor.sources.scan.syntax import stored_names

# A longer list or dictionary is data, and is not looked into.
LONGEST_TABLE = 200
MOST_SPREAD = 4 * MOST_SAMPLES


@dataclass
class Comprehension:
    """A comprehension that is being followed. Each of its `rows` holds the values of `results` in one round."""

    node: ast.ListComp | ast.DictComp
    results: list[ast.expr]
    in_rehearsal: bool
    rows: list[list[Value]] = field(default_factory=list)
    exact: bool = True


class Expressions(Conditions):
    """The layer that evaluates expressions."""

    def __init__(self, source: Source, with_gpu: bool, effort: int, decided_with_gpu: Decisions) -> None:
        """Once `effort` statements have been followed, calls are no longer entered nor loops unrolled."""
        super().__init__(source, with_gpu, decided_with_gpu)
        self.effort = effort
        self.handlers = _handlers(type(self))

    @abstractmethod
    def bind(self, target: ast.expr, value: Value) -> None: ...

    @abstractmethod
    def define(self, node: ast.Lambda) -> Function: ...

    @abstractmethod
    def look_up(self, scope: Scope, name: str) -> Value: ...

    @abstractmethod
    def yielded(self, value: Value) -> None: ...

    def evaluate(self, node: ast.expr) -> Value:
        value: Value = self.handlers[type(node)](self, node)
        return value

    def evaluate_or_none(self, node: ast.expr | None) -> Value:
        return self.evaluate(node) if node else NONE

    def on_other(self, node: ast.AST) -> Value:
        for child in ast.iter_child_nodes(node):
            if isinstance(child, ast.expr):
                self.evaluate(child)
        return self.new()

    def on_constant(self, node: ast.Constant) -> Value:
        return operators.const(node.value)

    def on_name(self, node: ast.Name) -> Value:
        scope: Scope | None = self.scope
        while scope:
            found = scope.slots.get(node.id)
            if isinstance(found, ImportedName):
                return self.look_up(scope, node.id)
            if found:
                return found
            scope = scope.parent
        return self.look_up(self.scope.outermost, node.id)

    def on_attribute(self, node: ast.Attribute) -> Value:
        return self.attribute(self.evaluate(node.value), node.attr, node)

    def on_subscript(self, node: ast.Subscript) -> Value:
        return self.item(self.evaluate(node.value), self.evaluate(node.slice), node)

    def on_slice(self, node: ast.Slice) -> Value:
        bounds = tuple(map(self.evaluate_or_none, (node.lower, node.upper, node.step)))
        return Thing("slice", varying(bounds), parts=bounds)

    def spread(self, nodes: Sequence[ast.expr]) -> tuple[list[Value], bool]:
        """Gives the values of a list or of arguments, and whether their number is known."""
        values: list[Value] = []
        exact = True
        for node in nodes:
            if not isinstance(node, ast.Starred):
                values.append(self.evaluate(node))
                continue
            starred = self.evaluate(node.value)
            held = exact_items(starred)
            if held is None:
                values.append(self.element(starred, node))
                exact = False
            else:
                values += held[:MOST_SPREAD]
                exact &= len(held) <= MOST_SPREAD
        return values, exact

    def on_list(self, node: ast.List | ast.Tuple | ast.Set) -> Value:
        if len(node.elts) > LONGEST_TABLE:
            return self.new()
        values, exact = self.spread(node.elts)
        return self.sequence(values, exact)

    on_tuple = on_set = on_list

    def on_dict(self, node: ast.Dict) -> Value:
        if len(node.keys) > LONGEST_TABLE:
            return self.new()
        held: dict[object, Value] = {}
        whole = True
        for key_node, value_node in zip(node.keys, node.values, strict=True):
            key = self.evaluate(key_node) if key_node else None
            value = self.evaluate(value_node)
            if isinstance(key, Const):
                held[key.value] = value
                continue
            whole = False
            if key is None:  # **value
                held |= entries(value)
        return collections.dictionary(held, whole)

    def loop(self, node: ast.For | ast.AsyncFor | ast.comprehension, at: ast.AST, body: Callable[[], object]) -> bool:
        """Follows a `for` loop, and returns whether it was unrolled."""
        iterable = self.evaluate(node.iter)
        values = self.elements(iterable)
        if values is None or (len(values) > 1 and self.effort <= 0):

            def any_round() -> None:
                self.bind(node.target, self.element(iterable, node.iter))
                body()

            self.repeat(at, any_round, rounds(iterable))
            return False
        with self.inside(Loop(at, self.scope, len(self.guards), unrolled=True)):
            for value in values:
                self.effort -= 1
                self.bind(node.target, value)
                if not self.round(body):
                    break
        return True

    def _comprehension(self, node: ast.ListComp | ast.DictComp, results: list[ast.expr]) -> Comprehension:
        # Its variables are its own, but an edit treats it as a part of the function around it.
        hidden = {}
        for generator in node.generators:
            for name in stored_names(generator.target):
                if name in self.scope.slots:
                    hidden[name] = self.scope.slots[name]
        made = Comprehension(node, results, self.rehearsing)
        self._for_clause(made, 0)
        for name, value in hidden.items():
            self.store(self.scope.slots, name, value)
        if len(made.rows) > MOST_SAMPLES:
            made.rows, made.exact = made.rows[:MOST_SAMPLES], False
        return made

    def _for_clause(self, made: Comprehension, index: int) -> None:
        """Follows a comprehension from one of its `for` clauses on."""
        if index == len(made.node.generators):
            row = [self.evaluate(result) for result in made.results]
            if self.rehearsing == made.in_rehearsal:
                made.rows.append(row)
            return
        generator = made.node.generators[index]
        unrolled = self.loop(generator, made.node, partial(self._if_clauses, made, index, generator.ifs))
        if generator.ifs or not unrolled:
            made.exact = False

    def _if_clauses(self, made: Comprehension, index: int, tests: list[ast.expr]) -> None:
        if tests:
            self.branch(tests[0], Side(partial(self._if_clauses, made, index, tests[1:])), Side(lambda: None))
        else:
            self._for_clause(made, index + 1)

    def on_listcomp(self, node: ast.ListComp) -> Value:
        made = self._comprehension(node, [node.elt])
        return self.sequence([element for (element,) in made.rows], made.exact)

    on_setcomp = on_generatorexp = on_listcomp

    def on_dictcomp(self, node: ast.DictComp) -> Value:
        made = self._comprehension(node, [node.key, node.value])
        held = {key.value: value for key, value in made.rows if isinstance(key, Const)}
        if len(held) == len(made.rows):
            return collections.dictionary(held, made.exact)
        result = collections.dictionary(held, whole=False)
        _, result.slots[ANY_KEY] = made.rows[-1]
        result.varies = self.varies
        return result

    def on_joinedstr(self, node: ast.JoinedStr) -> Value:
        return operators.text(self, node, [self.evaluate(piece) for piece in node.values])

    def on_formattedvalue(self, node: ast.FormattedValue) -> Value:
        return self.evaluate(node.value)

    def on_binop(self, node: ast.BinOp) -> Value:
        return operators.binary(self, node, node.op, self.evaluate(node.left), self.evaluate(node.right))

    def on_unaryop(self, node: ast.UnaryOp) -> Value:
        value = self.evaluate(node.operand)
        if not isinstance(node.op, ast.Not):
            return operators.binary(self, node, ast.Sub(), Const(0), value)
        self.read(node, [value])
        known = truth(value)
        if known is None:
            return Thing("counter" if kind(value) == "counter" else None, varying([value]))
        return Const(not known, is_option(value))

    def on_compare(self, node: ast.Compare) -> Value:
        left, *others = map(self.evaluate, (node.left, *node.comparators))
        if len(others) > 1:
            return self.new()
        return operators.compare(self, node, node.ops[0], left, others[0])

    def on_boolop(self, node: ast.BoolOp, start: int = 0) -> Value:
        first = self.evaluate(node.values[start])
        if start + 1 == len(node.values):
            return first
        self.read(node, [first])
        is_or = isinstance(node.op, ast.Or)
        rest: Value | None = None

        def go_on() -> Value:
            nonlocal rest
            rest = self.on_boolop(node, start + 1)
            return rest

        then, otherwise = go_on, lambda: first
        if is_or:
            then, otherwise = otherwise, then
        joined = self.fork(first, then, otherwise)
        return _simplified(first, rest, is_or) or joined

    def on_ifexp(self, node: ast.IfExp) -> Value:
        then = Side(partial(self.evaluate, node.body), [node.body])
        otherwise = Side(partial(self.evaluate, node.orelse), [node.orelse])
        return self.branch(node.test, then, otherwise)

    def on_namedexpr(self, node: ast.NamedExpr) -> Value:
        value = self.evaluate(node.value)
        self.bind(node.target, value)
        return value

    def on_lambda(self, node: ast.Lambda) -> Value:
        return self.define(node)

    def on_await(self, node: ast.Await) -> Value:
        return self.evaluate(node.value)

    def on_yield(self, node: ast.Yield) -> Value:
        self.yielded(self.evaluate_or_none(node.value))
        return self.new()

    def on_yieldfrom(self, node: ast.YieldFrom) -> Value:
        self.yielded(self.element(self.evaluate(node.value), node))
        return self.new()

    def on_call(self, node: ast.Call) -> Value:
        if not isinstance(node.func, ast.Attribute):
            return self.call(self.evaluate(node.func), self.arguments(node))
        holder = self.evaluate(node.func.value)
        if isinstance(holder, Device) or (isinstance(holder, Const) and isinstance(holder.value, str)):
            return operators.string_method(self, holder, node.func.attr, self.arguments(node))
        return self.call(self.attribute(holder, node.func.attr, node.func), self.arguments(node))

    def arguments(self, node: ast.Call) -> Call:
        """Evaluates the arguments of a call."""
        values, exact = self.spread(node.args)
        call = Call(node, values, open=not exact)
        for keyword in node.keywords:
            value = self.evaluate(keyword.value)
            if keyword.arg:
                call.keywords[keyword.arg] = value
                continue
            for key, entry in entries(value).items():
                call.keywords[str(key)] = entry
            if not has_known_keys(value):
                call.open = True
                call.keywords["**"] = value
        return call


@cache
def _handlers(interpreter: type[Expressions]) -> dict[type, Callable[[Any, Any], Any]]:
    """Gives the method for each kind of node, which is named after it."""
    handlers: dict[type, Callable[[Any, Any], Any]] = {}
    for node_type in (*ast.expr.__subclasses__(), *ast.stmt.__subclasses__()):
        handlers[node_type] = getattr(interpreter, f"on_{node_type.__name__.lower()}", interpreter.on_other)
    return handlers


def _simplified(first: Value, rest: Value | None, is_or: bool) -> Value | None:
    """Gives `first and rest` or `first or rest` where a constant `rest` settles which of the two counts.

    `x and False` is false and `x and True` is x, whatever x is.
    """
    if not isinstance(rest, Const):
        return None
    if isinstance(rest.value, bool) and not rest.option:
        first_is_certain = truth(first) is not None and not is_option(first)
        return rest if first_is_certain or rest.value == is_or else first
    if kind(first) == "counter" and truth(rest) != is_or:
        return first
    return None
