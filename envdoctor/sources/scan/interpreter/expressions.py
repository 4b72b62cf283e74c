"""What each kind of expression gives."""

import ast
import builtins
import re
from abc import abstractmethod
from collections.abc import Callable, Sequence

from envdoctor.sources.scan.interpreter import operators
from envdoctor.sources.scan.interpreter.branches import Action
from envdoctor.sources.scan.interpreter.objects import Objects
from envdoctor.sources.scan.library import collections
from envdoctor.sources.scan.library.table import FUNCTIONS
from envdoctor.sources.scan.model.events import Child, Fallback, Uncalled
from envdoctor.sources.scan.model.joins import MOST_SAMPLES
from envdoctor.sources.scan.model.state import Call
from envdoctor.sources.scan.model.values import (
    ANY_KEY,
    NONE,
    Const,
    Device,
    Function,
    Loop,
    Ref,
    Scope,
    Thing,
    Value,
    constant,
    entries,
    is_option,
    items,
    kind,
    rounds,
    truth,
    varying,
)

# Each kind of node is handled by the method that is named after it.
HANDLERS = {each: f"on_{each.__name__.lower()}" for each in (*ast.expr.__subclasses__(), *ast.stmt.__subclasses__())}
BUILTINS = {name: Ref(f"builtins.{name}") for name in (*vars(builtins), "exit", "quit")}
NAMES_GPU = re.compile(r"""['"]cuda\b|\.cuda\(|\.cuda\.\w+Tensor""")
NAMES_CPU = re.compile(r"""['"]cpu['"]""")
# A longer list or dictionary is data, and is not looked into.
LONGEST_TABLE = 200
# Conditions, with each way that they went. None stands for either.
Decisions = set[tuple[ast.AST, bool | None]]


class Expressions(Objects):
    def __init__(self, with_gpu: bool, effort: int, decided_with_gpu: Decisions) -> None:
        """Once `effort` statements have been followed, calls are no longer entered nor loops unrolled."""
        super().__init__(with_gpu)
        self.effort = effort
        self.decided_with_gpu = decided_with_gpu
        self.star_imports: list[str] = []

    @abstractmethod
    def bind(self, target: ast.expr, value: Value) -> None: ...

    @abstractmethod
    def define(self, node: ast.Lambda) -> Function: ...

    @abstractmethod
    def yielded(self, value: Value) -> None: ...

    def evaluate(self, node: ast.expr) -> Value:
        value: Value = getattr(self, HANDLERS[type(node)], self.on_other)(node)
        return value

    def on_other(self, node: ast.AST) -> Value:
        for child in ast.iter_child_nodes(node):
            if isinstance(child, ast.expr):
                self.evaluate(child)
        return self.new()

    def on_constant(self, node: ast.Constant) -> Value:
        return Const(node.value) if operators.small(node.value) else Thing()

    def on_name(self, node: ast.Name) -> Value:
        scope: Scope | None = self.scope
        while scope:
            if found := scope.slots.get(node.id):
                return found
            scope = scope.parent
        starred = (f"{module}.{node.id}" for module in self.star_imports)
        if name := next((each for each in starred if each in FUNCTIONS), None):
            return Ref(name)
        # Modules such as torch often arrive with another file's names.
        unknown = Ref(node.id) if node.id in ("torch", "os") else Thing("imported")
        return BUILTINS.get(node.id) or self.globals.slots.setdefault(node.id, unknown)

    def on_attribute(self, node: ast.Attribute) -> Value:
        return self.attribute(self.evaluate(node.value), node.attr, node)

    def on_subscript(self, node: ast.Subscript) -> Value:
        return self.item(self.evaluate(node.value), self.evaluate(node.slice), node)

    def on_slice(self, node: ast.Slice) -> Value:
        bounds = tuple(self.evaluate(each) if each else NONE for each in (node.lower, node.upper, node.step))
        return Thing("slice", varying(bounds), parts=bounds)

    def spread(self, nodes: Sequence[ast.expr]) -> tuple[list[Value], bool]:
        """The values of a list or of arguments, and whether their number is known."""
        values: list[Value] = []
        exact = True
        for node in nodes:
            if not isinstance(node, ast.Starred):
                values.append(self.evaluate(node))
            elif (held := items(starred := self.evaluate(node.value))) and held.exact:
                values += held.values[: 4 * MOST_SAMPLES]
                exact &= len(held.values) <= 4 * MOST_SAMPLES
            else:
                values.append(self.element(starred, node))
                exact = False
        return values, exact

    def on_list(self, node: ast.List | ast.Tuple | ast.Set) -> Value:
        return self.new() if len(node.elts) > LONGEST_TABLE else self.sequence(*self.spread(node.elts))

    on_tuple = on_set = on_list

    def on_dict(self, node: ast.Dict) -> Value:
        if len(node.keys) > LONGEST_TABLE:
            return self.new()
        held: dict[object, Value] = {}
        complete = True
        for key_node, value_node in zip(node.keys, node.values, strict=True):
            key, value = key_node and self.evaluate(key_node), self.evaluate(value_node)
            held |= {key.value: value} if isinstance(key, Const) else {} if key else entries(value)
            complete &= isinstance(key, Const)
        return collections.dictionary(self, held, complete)

    def each(self, node: ast.For | ast.AsyncFor | ast.comprehension, at: ast.AST, body: Callable[[], object]) -> bool:
        """Follows a loop, and returns whether it was unrolled."""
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

    def _comprehension(
        self, node: ast.ListComp | ast.DictComp, results: list[ast.expr]
    ) -> tuple[list[list[Value]], bool]:
        rows: list[list[Value]] = []
        exact = True
        rehearsing = self.rehearsing

        def clause(index: int) -> None:
            nonlocal exact
            if index < len(node.generators):
                generator = node.generators[index]
                unrolled = self.each(generator, node, lambda: filtered(generator.ifs, index))
                exact &= unrolled and not generator.ifs
            else:
                row = [self.evaluate(each) for each in results]
                if self.rehearsing == rehearsing:
                    rows.append(row)

        def filtered(tests: list[ast.expr], index: int) -> None:
            if tests:
                self.branch(tests[0], lambda: filtered(tests[1:], index), lambda: None)
            else:
                clause(index + 1)

        # Its variables are its own, but an edit treats it as a part of the function around it.
        names = [each.id for part in node.generators for each in ast.walk(part.target) if isinstance(each, ast.Name)]
        hidden = {name: found for name in names if (found := self.scope.slots.get(name))}
        clause(0)
        for name, value in hidden.items():
            self.store(self.scope.slots, name, value)
        return rows[:MOST_SAMPLES], exact and len(rows) <= MOST_SAMPLES

    def on_listcomp(self, node: ast.ListComp) -> Value:
        rows, exact = self._comprehension(node, [node.elt])
        return self.sequence([row[0] for row in rows], exact)

    on_setcomp = on_generatorexp = on_listcomp

    def on_dictcomp(self, node: ast.DictComp) -> Value:
        rows, exact = self._comprehension(node, [node.key, node.value])
        held = {key.value: value for key, value in rows if isinstance(key, Const)}
        made = collections.dictionary(self, held, exact and len(held) == len(rows))
        if len(held) < len(rows):
            made.slots[ANY_KEY] = rows[-1][1]
            made.varies = self.varies
        return made

    def on_joinedstr(self, node: ast.JoinedStr) -> Value:
        pieces = [self.evaluate(each.value if isinstance(each, ast.FormattedValue) else each) for each in node.values]
        return operators.text(self, node, pieces)

    def on_binop(self, node: ast.BinOp) -> Value:
        return operators.binary(self, node, node.op, self.evaluate(node.left), self.evaluate(node.right))

    def on_unaryop(self, node: ast.UnaryOp) -> Value:
        value = self.evaluate(node.operand)
        if not isinstance(node.op, ast.Not):
            return operators.binary(self, node, ast.Sub(), Const(0), value)
        self.read(node, [value])
        known = truth(value)
        unknown = Thing("counter" if kind(value) == "counter" else None, varying([value]))
        return unknown if known is None else Const(not known, is_option(value))

    def on_compare(self, node: ast.Compare) -> Value:
        left, *others = map(self.evaluate, (node.left, *node.comparators))
        return operators.compare(self, node, node.ops[0], left, others[0]) if len(others) == 1 else self.new()

    def on_boolop(self, node: ast.BoolOp, start: int = 0) -> Value:
        first = self.evaluate(node.values[start])
        if start + 1 == len(node.values):
            return first
        self.read(node, [first])
        deciding = isinstance(node.op, ast.Or)
        rest: list[Value] = []

        def go_on() -> Value:
            rest.append(self.on_boolop(node, start + 1))
            return rest[0]

        result = self.fork(first, *((lambda: first, go_on) if deciding else (go_on, lambda: first)))
        if rest and isinstance(rest[0], Const) and isinstance(rest[0].value, bool) and not rest[0].option:
            # `x and False` is false and `x and True` is x, whatever x is.
            certain = truth(first) is not None and not is_option(first)
            return rest[0] if certain or rest[0].value == deciding else first
        if rest and kind(first) == "counter" and isinstance(rest[0], Const) and truth(rest[0]) != deciding:
            return first
        return result

    def on_ifexp(self, node: ast.IfExp) -> Value:
        sides = ([node.body], [node.orelse])
        return self.branch(node.test, lambda: self.evaluate(node.body), lambda: self.evaluate(node.orelse), sides)

    def branch(
        self,
        test: ast.expr,
        then: Action,
        otherwise: Action,
        sides: tuple[Sequence[ast.AST], Sequence[ast.AST]] = ((), ()),
    ) -> Value:
        """`sides` holds the code of the two actions."""
        if isinstance(test, ast.UnaryOp) and isinstance(test.op, ast.Not):
            return self.branch(test.operand, otherwise, then, (sides[1], sides[0]))
        value = self.evaluate(test)
        self.read(test, [value])
        if value == Ref("torch.cuda.is_available"):
            self.emit(Uncalled(self.site(test)))
        forked = isinstance(value, Thing) and isinstance(value.detail, Child)
        if forked and isinstance(test, ast.Compare) and isinstance(test.ops[0], ast.Eq):
            then, otherwise = otherwise, then
        known = truth(value)
        if self.with_gpu:
            self.decided_with_gpu.add((test, known))
        elif known is not None:
            self._decided(test, known, is_option(value), *(sides if known else sides[::-1]))
        return self.fork(value, then, otherwise)

    def _decided(
        self, test: ast.expr, side: bool, option: bool, taken: Sequence[ast.AST], skipped: Sequence[ast.AST]
    ) -> None:
        """A fallback is a choice of device that goes the other way without a GPU, or to the CPU by default."""
        with_gpu = {way for way in (True, False, None) if (test, way) in self.decided_with_gpu}
        differs = bool(with_gpu) and side not in with_gpu
        if differs or option:
            takes_cpu, takes_gpu, skips_gpu = (
                any(pattern.search(ast.unparse(each)) for each in code if _short(each))
                for pattern, code in ((NAMES_CPU, taken), (NAMES_GPU, taken), (NAMES_GPU, skipped))
            )
            if (takes_cpu and skips_gpu) or (differs and (takes_cpu or (skips_gpu and not takes_gpu))):
                self.emit(Fallback(self.site(test), by_option=not differs))

    def on_namedexpr(self, node: ast.NamedExpr) -> Value:
        value = self.evaluate(node.value)
        self.bind(node.target, value)
        return value

    def on_lambda(self, node: ast.Lambda) -> Value:
        return self.define(node)

    def on_await(self, node: ast.Await) -> Value:
        return self.evaluate(node.value)

    def on_yield(self, node: ast.Yield) -> Value:
        self.yielded(self.evaluate(node.value) if node.value else NONE)
        return self.new()

    def on_yieldfrom(self, node: ast.YieldFrom) -> Value:
        self.yielded(self.element(self.evaluate(node.value), node))
        return self.new()

    def on_call(self, node: ast.Call) -> Value:
        holder = self.evaluate(node.func.value) if isinstance(node.func, ast.Attribute) else None
        name = node.func.attr if isinstance(node.func, ast.Attribute) else ""
        callee = self.attribute(holder, name, node.func) if holder else self.evaluate(node.func)
        call = self.arguments(node)
        if isinstance(holder, Device) or (isinstance(holder, Const) and isinstance(constant(holder), str)):
            return operators.string_method(self, holder, name, call)
        return self.call(callee, call)

    def arguments(self, node: ast.Call) -> Call:
        values, exact = self.spread(node.args)
        call = Call(node, values, open=not exact)
        for keyword in node.keywords:
            value = self.evaluate(keyword.value)
            if keyword.arg:
                call.keywords[keyword.arg] = value
                continue
            complete = isinstance(value, Thing) and value.kind == "dict" and value.detail and ANY_KEY not in value.slots
            call.keywords.update({str(key): each for key, each in entries(value).items()})
            if not complete:
                call.open = True
                call.keywords["**"] = value
        return call


def _short(node: ast.AST) -> bool:
    """A choice of device takes a few lines. A longer branch that names one does something else."""
    return getattr(node, "end_lineno", 0) - getattr(node, "lineno", 0) < 10
