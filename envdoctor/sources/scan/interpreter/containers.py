"""Items and iteration."""

import ast
from collections.abc import Sequence

from envdoctor.sources.scan.interpreter.attributes import Attributes
from envdoctor.sources.scan.library import environment, processes, tracking
from envdoctor.sources.scan.model.events import InPlace, Output
from envdoctor.sources.scan.model.joins import as_default
from envdoctor.sources.scan.model.state import Call
from envdoctor.sources.scan.model.things import Launcher, Range
from envdoctor.sources.scan.model.values import (
    ANY_KEY,
    DATA,
    ITEMS,
    PLACE,
    Const,
    Device,
    Items,
    Kind,
    ShallowCopy,
    Thing,
    Value,
    as_device,
    constant,
    contents,
    entries,
    exact_items,
    is_option,
    items,
    kind,
    on_gpu,
    original,
    place,
    things_among,
    varying,
)

MOST_UNROLLED = 4
# Iterating gives these objects themselves, since what matters about them is which they are.
IDENTITIES = ("module", "optimizer", "parameters", "parameter", "process", "event", "stream", "parser", "loader")


def _common_place(values: Sequence[Value | None]) -> Device | None:
    devices = {place(value) for value in values}
    return place(values[0]) if len(devices) == 1 else None


class Containers(Attributes):
    """The layer that reads and sets items, and iterates."""

    def item(self, holder: Value, key: Value, node: ast.AST) -> Value:
        """Gives `holder[key]`."""
        if holder == environment.ENVIRON:
            return environment.get_variable(self, Call(node, [key]))
        if not isinstance(holder, Thing):
            return self.new()
        if holder.has_method("__getitem__"):
            return self.call(self.attribute(holder, "__getitem__", node), Call(node, [key]))
        if holder.kind == "parameters":
            return holder
        if held := items(holder):
            return self._item_of_list(holder, held, key)
        if isinstance(key, Const) and (found := holder.slots.get(("item", key.value))):
            return as_default(found) if key.option else found
        if holder.kind == "dict":
            return self._sample(holder, key)
        if original(holder) is not holder:
            return self.item(original(holder), key, node)
        return self._indexed(holder, key, node)

    def _indexed(self, holder: Thing, key: Value, node: ast.AST) -> Value:
        """Gives a part of a tensor, or of an object whose contents are unknown."""
        if on_gpu(key):  # a mask, whose size the CPU must learn
            self.wait(node)
        if holder.kind in DATA and on_gpu(holder):
            self.compute(node, [holder], heavy=False)

        made: Kind | None = None
        if holder.kind in (*DATA, "module"):
            made = holder.kind
        elif holder.kind is None and kind(key) == "slice":
            made = "slice"
        indices: Sequence[Value] = contents(key) or [key]
        if isinstance(key, Thing) and key.kind == "slice":
            indices = key.parts
        found = self.view(holder, "[]", indices, made)
        if isinstance(key, Const):
            holder.slots["item", key.value] = found
        return found

    def _item_of_list(self, holder: Thing, held: Items, key: Value) -> Value:
        index, length = constant(key), len(held.values)
        if held.exact and type(index) is int and -length <= index < length and not is_option(key):
            return held.values[index]
        if kind(key) == "slice":
            return self.sequence(held.values, exact=False)
        return self._sample(holder, key)

    def _sample(self, holder: Thing, key: Value) -> Value:
        """Gives any one of the things in a list or a dictionary."""
        samples = contents(holder)
        if len(samples) > 1 and all(kind(sample) == "parameters" for sample in samples):
            return self.new("parameters", samples)
        typical = self.joined(things_among(samples[:MOST_UNROLLED]))
        nested = items(typical)
        if nested is None:
            return self._item_like(typical, holder, key, None)
        members = [self._item_like(member, holder, key, position) for position, member in enumerate(nested.values)]
        return self.sequence(members, nested.exact)

    def _item_like(self, typical: Value | None, holder: Thing, key: Value, position: int | None) -> Value:
        """Makes an item that is of the same kind and on the same device as a typical one."""
        if typical and kind(typical) in IDENTITIES:
            return typical
        found = self.view(holder, ("[]", position), [key], kind(typical) if kind(typical) in DATA else None)
        found.parts = (typical,) if typical else ()
        if typical and kind(typical) == "dict":
            if where := _common_place(contents(typical)):
                found.slots[PLACE] = where
                found.kind = found.kind or "batch"
        elif where := place(typical):
            found.slots[PLACE] = where
        return found

    def set_item(self, holder: Value, key: Value, value: Value, node: ast.AST) -> None:
        """Follows `holder[key] = value`."""
        if holder == environment.ENVIRON:
            environment.set_variable(self, Call(node, [key, value]))
        elif holder in tracking.SETTINGS:
            self.set_attribute(holder, str(constant(key)), value, node)
        elif isinstance(holder, Thing):
            self._set_item_of_thing(holder, key, value, node)
            if not isinstance(holder, ShallowCopy):
                self.emit(InPlace(self.site(node), [holder]))

    def _set_item_of_thing(self, holder: Thing, key: Value, value: Value, node: ast.AST) -> None:
        if held := items(holder):
            self.store(holder.slots, ITEMS, Items((value, *held.values)[:MOST_UNROLLED], exact=False))
        elif isinstance(key, Const) and holder.kind not in ("tensor", "array", "parameter"):
            self.item(holder, key, node)  # the earlier value, which a branch that does not assign would keep
            self.assign(holder.slots, ("item", key.value), value)
        elif holder.kind == "dict":
            for known_key in entries(holder):
                self.store(holder.slots, ("item", known_key), self.new())
            self.store(holder.slots, ANY_KEY, value)
        elif holder.kind == "batch" and place(value) != place(holder):
            self.store(holder.slots, PLACE, place(value) or self.new())

    def elements(self, iterable: Value) -> Sequence[Value] | None:
        """Gives all that iterating gives, if that is known and little."""
        if isinstance(iterable, Thing) and iterable.kind == "zip":
            return self._rows(iterable.parts)
        held = exact_items(iterable)
        if held is None or len(held) > MOST_UNROLLED:
            return None
        return held

    def _rows(self, zipped: Sequence[Value]) -> list[Value] | None:
        columns: list[Sequence[Value]] = []
        is_finite = False
        for iterable in zipped:
            if isinstance(iterable, Range) and iterable.endless:
                columns.append([Const(number) for number in range(MOST_UNROLLED)])
                continue
            column = self.elements(iterable)
            if column is None:
                return None
            columns.append(column)
            is_finite = True
        if not is_finite:
            return None
        return [self.sequence(row) for row in zip(*columns, strict=False)]

    def element(self, iterable: Value, node: ast.AST) -> Value:
        if isinstance(iterable, Launcher) and iterable.kind == "loader":
            return processes.next_batch(self, iterable, node)
        if not isinstance(iterable, Thing) or iterable.kind in ("dict", "module"):
            return self.new()
        innermost = frozenset(self.loops[-1:])
        match iterable.kind:
            case "range":
                return self.new("counter")
            case "zip":
                return self.sequence([self.element(column, node) for column in iterable.parts])
            case "progress":
                self.emit(Output(self.site(node)))
                return self.element(iterable.parts[0], node)
            case "parameters":
                return iterable
            case "list":
                return self._sample(iterable, Thing("counter", innermost))
            case "iterator" | "batch" | "tensor" | "array":
                # Each is a part of the whole, and the same parts come again for the same whole.
                part = self.view(iterable, node, kind="batch" if iterable.kind == "iterator" else iterable.kind)
                part.varies = iterable.varies | innermost
                return part
        return self.new("batch")

    def unpacked(self, value: Value, count: int, node: ast.AST) -> Sequence[Value]:
        """Gives the values for `count` names on the left of an assignment."""
        held = exact_items(value)
        if held is not None and len(held) == count:
            return held
        if isinstance(value, Thing) and not as_device(value):
            return [self.item(value, Const(index), node) for index in range(count)]
        return [Thing(varies=varying([value])) for _ in range(count)]
