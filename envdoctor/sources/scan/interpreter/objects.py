"""Attributes, items and iteration."""

import ast
from dataclasses import replace

from envdoctor.sources.scan.interpreter.branches import Branches
from envdoctor.sources.scan.library import environment, processes, tracking
from envdoctor.sources.scan.model.events import InPlace, Output, Setting, Use
from envdoctor.sources.scan.model.state import Call
from envdoctor.sources.scan.model.values import (
    ANY_KEY,
    DATA,
    ITEMS,
    PLACE,
    Class,
    Const,
    Device,
    Function,
    Items,
    Kind,
    Loop,
    Ref,
    Thing,
    Value,
    as_device,
    constant,
    contents,
    entries,
    is_option,
    items,
    kind,
    on_gpu,
    place,
    varying,
)

MOST_UNROLLED = 4
# Iterating gives these objects themselves, since what matters about them is which they are.
IDENTITIES = ("module", "optimizer", "parameters", "parameter", "process", "event", "stream", "parser", "loader")


class Objects(Branches):
    def attribute(self, holder: Value, name: str, node: ast.AST) -> Value:
        if isinstance(holder, Thing):
            return self._attribute_of_thing(holder, name, node)
        if isinstance(holder, Ref):
            member = Ref(f"{holder.name}.{name}")
            return self.process.get(member, member)
        if isinstance(holder, Class):
            return self._bound(holder.find(name), holder, node) or Thing("imported")
        if isinstance(holder, Device) and name == "type" and holder.type:
            return Const(holder.type, holder.option)
        if isinstance(holder, Device) and name == "index":
            return holder.index if isinstance(holder.index, Thing) else Const(holder.index, holder.option)
        return Thing()

    def _attribute_of_thing(self, holder: Thing, name: str, node: ast.AST) -> Value:
        if holder.kind == "optimizer" and name in ("state", "param_groups"):
            self.emit(Use(self.site(node), holder, name))
        if found := holder.slots.get(name):
            return found
        if holder.kind == "super":
            owner, receiver = holder.parts
            assert isinstance(owner, Class)
            inherited = next((each.slots[name] for each in owner.lineage[1:] if name in each.slots), None)
            parent = receiver if isinstance(receiver, Thing) and name != "__init__" else None
            return self._bound(inherited, receiver, node) or (Thing(parent=parent, name=name) if parent else Const(0))
        if holder.cls and (found := self._bound(holder.cls.find(name), holder, node)):
            return found
        where = place(holder)
        if where and where.type and name in ("device", "is_cuda"):
            return replace(where, text=False) if name == "device" else Const(where.type == "cuda", where.option)
        if name in ("dtype", "shape", "ndim", "requires_grad", "training", "device", "is_cuda") and (
            where or name == "dtype"
        ):
            return Thing("dtype" if name == "dtype" else None, holder.varies)
        data = holder.kind in DATA and name in ("data", "T", "grad")
        child = Thing(holder.kind if data else None, holder.varies, holder, name)
        holder.slots[name] = child
        return child

    def _bound(self, member: Value | None, receiver: Value, node: ast.AST) -> Value | None:
        if not isinstance(member, Function) or "builtins.staticmethod" in member.decorators:
            return member
        if "builtins.classmethod" in member.decorators:
            return replace(member, receiver=receiver.cls if isinstance(receiver, Thing) else receiver)
        if isinstance(receiver, Class):
            return member
        method = replace(member, receiver=receiver)
        computed = any(each.endswith("property") for each in member.decorators)
        return self.call(method, Call(node)) if computed else method

    def set_attribute(self, holder: Value, name: str, value: Value, node: ast.AST) -> None:
        if holder in tracking.SETTINGS and name == "CAPTURE_MODE":
            self.emit(Setting(self.site(node), tracking.CAPTURE_MODE, value))
        elif isinstance(holder, Ref) and holder.name.startswith("torch.cuda"):
            self.store(self.process, Ref(f"{holder.name}.{name}"), value)
        elif isinstance(holder, Class):
            self.assign(holder.slots, name, value)
        elif isinstance(holder, Thing):
            if holder.kind == "experiment" and name == "captured_out_filter":
                tracking.set_filter(self, holder, Call(node, [value]))
            if holder.kind in DATA:
                self.emit(InPlace(self.site(node), [holder]))
            # It may have had a value already, which a branch that does not assign would keep.
            earlier = holder.cls.find(name) if holder.cls else Thing(None, holder.varies, holder, name)
            if earlier and name not in holder.slots:
                holder.slots[name] = earlier
            self.assign(holder.slots, name, value)

    def item(self, holder: Value, key: Value, node: ast.AST) -> Value:
        if holder == environment.ENVIRON:
            return environment.get_variable(self, Call(node, [key]))
        if not isinstance(holder, Thing):
            return self.new()
        if holder.cls and isinstance(holder.cls.find("__getitem__"), Function):
            return self.call(self.attribute(holder, "__getitem__", node), Call(node, [key]))
        if holder.kind == "parameters":
            return holder
        if held := items(holder):
            return self._item_of_list(holder, held, key, node)
        if isinstance(key, Const) and (found := holder.slots.get(("item", key.value))):
            return replace(found, option=True) if key.option and isinstance(found, Const | Device) else found
        if holder.kind == "dict":
            return self._sample(holder, key)
        if on_gpu(key):  # a mask, whose size the CPU must learn
            self.read(node, [key])
        if holder.kind in DATA and on_gpu(holder):
            self.compute(node, [holder], heavy=False)
        plain: Kind | None = "slice" if kind(key) == "slice" and holder.kind is None else None
        made = holder.kind if holder.kind in (*DATA, "module") else plain
        parts = key.parts if isinstance(key, Thing) and key.kind == "slice" else contents(key) or [key]
        found = self.view(holder, "[]", parts, made)
        return holder.slots.setdefault(("item", key.value), found) if isinstance(key, Const) else found

    def _item_of_list(self, holder: Thing, held: Items, key: Value, node: ast.AST) -> Value:
        index = constant(key)
        if held.exact and type(index) is int and -len(held.values) <= index < len(held.values) and not is_option(key):
            return held.values[index]
        return self.sequence(held.values, exact=False) if kind(key) == "slice" else self._sample(holder, key)

    def _sample(self, holder: Thing, key: Value) -> Value:
        """One of the things in a list or a dictionary."""
        samples = contents(holder)
        if len(samples) > 1 and all(kind(each) == "parameters" for each in samples):
            return self.new("parameters", samples)
        if len(samples) == 1 and kind(samples[0]) in IDENTITIES:
            return samples[0]
        typical = self.joined([each for each in samples[:MOST_UNROLLED] if isinstance(each, Thing)])
        if nested := items(typical):
            return self.sequence(
                [self._like(holder, key, at, each) for at, each in enumerate(nested.values)], nested.exact
            )
        return self._like(holder, key, None, typical)

    def _like(self, holder: Thing, key: Value, position: int | None, typical: Value | None) -> Value:
        if isinstance(typical, Thing) and typical.kind in IDENTITIES:
            return typical
        found = self.view(holder, ("[]", position), [key], kind(typical) if kind(typical) in DATA else None)
        found.parts = (typical,) if typical else ()
        held = [place(each) for each in contents(typical)] if typical and kind(typical) == "dict" else [place(typical)]
        if held and held[0] and all(each == held[0] for each in held):
            found.slots[PLACE] = held[0]
            found.kind = found.kind or ("batch" if kind(typical) == "dict" else None)
        return found

    def set_item(self, holder: Value, key: Value, value: Value, node: ast.AST) -> None:
        if holder == environment.ENVIRON:
            environment.set_variable(self, Call(node, [key, value]))
        elif holder in tracking.SETTINGS:
            self.set_attribute(holder, str(constant(key)), value, node)
        elif isinstance(holder, Thing):
            if held := items(holder):
                self.store(holder.slots, ITEMS, Items((value, *held.values)[:MOST_UNROLLED], False))
            elif isinstance(key, Const) and holder.kind not in ("tensor", "array", "parameter"):
                self.item(holder, key, node)
                self.assign(holder.slots, ("item", key.value), value)
            elif holder.kind == "dict":
                for label in entries(holder):
                    self.store(holder.slots, ("item", label), self.new())
                self.store(holder.slots, ANY_KEY, value)
            elif holder.kind == "batch" and place(value) != place(holder):
                self.store(holder.slots, PLACE, place(value) or self.new())
            self.emit(InPlace(self.site(node), [holder]))

    def elements(self, iterable: Value) -> list[Value] | None:
        """All that iterating gives, if that is known and little."""
        if held := items(iterable):
            return list(held.values) if held.exact and len(held.values) <= MOST_UNROLLED else None
        if isinstance(iterable, Thing) and iterable.kind == "zip":
            counting = [isinstance(each, Thing) and each.detail == "endless" for each in iterable.parts]
            columns = [
                [Const(at) for at in range(MOST_UNROLLED)] if endless else self.elements(each)
                for each, endless in zip(iterable.parts, counting, strict=True)
            ]
            if not all(counting) and None not in columns:
                return [self.sequence(row) for row in zip(*filter(None, columns), strict=False) if all(columns)]
        return None

    def element(self, iterable: Value, node: ast.AST) -> Value:
        if not isinstance(iterable, Thing):
            return self.new()
        match iterable.kind:
            case "range":
                return self.new("counter")
            case "zip":
                return self.sequence([self.element(each, node) for each in iterable.parts])
            case "progress":
                self.emit(Output(self.site(node)))
                return self.element(iterable.parts[0], node)
            case "loader":
                return processes.next_batch(self, iterable, node)
            case "parameters":
                return iterable
            case "list":
                return self._sample(iterable, Thing("counter", self._innermost()))
            case "dict" | "module":
                return self.new()
            case "iterator" | "batch" | "tensor" | "array":
                # Each is a part of the whole, and the same parts come again for the same whole.
                found = self.view(iterable, node, kind="batch" if iterable.kind == "iterator" else iterable.kind)
                found.varies = iterable.varies | self._innermost()
                return found
        return self.new("batch")

    def _innermost(self) -> frozenset[Loop]:
        return frozenset(self.loops[-1:])

    def unpacked(self, value: Value, count: int, node: ast.AST) -> list[Value]:
        held = items(value)
        if held and held.exact and len(held.values) == count:
            return list(held.values)
        if isinstance(value, Thing) and not as_device(value):
            return [self.item(value, Const(index), node) for index in range(count)]
        return [Thing(varies=varying([value])) for _ in range(count)]
