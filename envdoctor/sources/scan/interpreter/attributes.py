"""Reading and setting attributes."""

import ast
from abc import abstractmethod
from dataclasses import replace

from envdoctor.sources.scan.interpreter.branches import Branches
from envdoctor.sources.scan.library import tracking
from envdoctor.sources.scan.model.events import InPlace, Setting, Use
from envdoctor.sources.scan.model.state import Call
from envdoctor.sources.scan.model.things import Module
from envdoctor.sources.scan.model.values import DATA, Class, Const, Device, Function, Ref, Scope, Thing, Value, place

# What a tensor or a module has that is no part of its data.
PROPERTIES = ("shape", "ndim", "requires_grad", "training", "device", "is_cuda")


def _attribute_of_device(device: Device, name: str) -> Value:
    if name == "type" and device.type:
        return Const(device.type, device.option)
    if name == "index" and isinstance(device.index, Thing):
        return device.index
    if name == "index":
        return Const(device.index, device.option)
    return Thing()


def _property(holder: Thing, name: str) -> Value | None:
    """Gives a property of a tensor or a module, or None if the attribute is no such thing."""
    if name == "dtype":
        return Thing("dtype", holder.varies)
    where = place(holder) if name in PROPERTIES else None
    if where is None:
        return None
    if where.type and name == "device":
        return replace(where, text=False)
    if where.type and name == "is_cuda":
        return Const(where.type == "cuda", where.option)
    return Thing(varies=holder.varies)


class Attributes(Branches):
    """The layer that reads and sets attributes."""

    @abstractmethod
    def member(self, module: Module, name: str) -> Value: ...

    @abstractmethod
    def load(self, module: Module) -> Scope | None: ...

    def attribute(self, holder: Value, name: str, node: ast.AST) -> Value:
        if isinstance(holder, Module):
            return self.member(holder, name)
        if isinstance(holder, Thing):
            return self._attribute_of_thing(holder, name, node)
        if isinstance(holder, Ref):
            member = Ref(f"{holder.name}.{name}")
            return self.process.get(member, member)
        if isinstance(holder, Class):
            return self._bound(holder.find(name), holder, node) or Thing("imported")
        if isinstance(holder, Device):
            return _attribute_of_device(holder, name)
        return Thing()

    def _attribute_of_thing(self, holder: Thing, name: str, node: ast.AST) -> Value:
        if holder.kind == "optimizer" and name in ("state", "param_groups"):
            self.emit(Use(self.site(node), holder, name))
        if found := holder.slots.get(name):
            return found
        if holder.kind == "super":
            return self._inherited(holder, name, node)
        if holder.cls and (found := self._bound(holder.cls.find(name), holder, node)):
            return found
        if found := _property(holder, name):
            return found
        unknown = Thing(None, holder.varies, holder, name)
        if holder.kind in DATA and name in ("data", "T", "grad"):
            unknown.kind = holder.kind
        holder.slots[name] = unknown
        return unknown

    def _inherited(self, proxy: Thing, name: str, node: ast.AST) -> Value:
        """Gives an attribute of `super()`."""
        owner, receiver = proxy.parts
        assert isinstance(owner, Class)
        actual = receiver.cls if isinstance(receiver, Thing) else None
        if actual is None or owner not in actual.lineage:
            actual = owner
        if found := self._bound(actual.find(name, after=owner), receiver, node):
            return found
        if isinstance(receiver, Thing) and name != "__init__":
            return Thing(parent=receiver, name=name)
        return Const(0)  # calling it does nothing

    def _bound(self, member: Value | None, receiver: Value, node: ast.AST) -> Value | None:
        """Gives a member of a class as it is seen through an instance or the class: bound, if it is a method."""
        if not isinstance(member, Function) or "builtins.staticmethod" in member.decorators:
            return member
        if "builtins.classmethod" in member.decorators:
            return member.bound_to(receiver.cls if isinstance(receiver, Thing) else receiver)
        if isinstance(receiver, Class):
            return member
        method = member.bound_to(receiver)
        if any(decorator.endswith("property") for decorator in member.decorators):
            return self.call(method, Call(node))
        return method

    def set_attribute(self, holder: Value, name: str, value: Value, node: ast.AST) -> None:
        if holder in tracking.SETTINGS and name == "CAPTURE_MODE":
            self.emit(Setting(self.site(node), tracking.CAPTURE_MODE, value))
        elif isinstance(holder, Ref) and holder.name.startswith("torch.cuda"):
            self.store(self.process, Ref(f"{holder.name}.{name}"), value)
        elif isinstance(holder, Module):
            if scope := self.load(holder):
                self.assign(scope.slots, name, value)
        elif isinstance(holder, Class):
            self.assign(holder.slots, name, value)
        elif isinstance(holder, Thing):
            self._set_attribute_of_thing(holder, name, value, node)

    def _set_attribute_of_thing(self, holder: Thing, name: str, value: Value, node: ast.AST) -> None:
        if holder.kind == "experiment" and name == "captured_out_filter":
            tracking.set_filter(self, holder, value, node)
        if holder.kind in DATA:
            self.emit(InPlace(self.site(node), [holder]))
        # It may have had a value already, which a branch that does not assign would keep.
        earlier = holder.cls.find(name) if holder.cls else Thing(None, holder.varies, holder, name)
        if earlier:
            holder.slots.setdefault(name, earlier)
        self.assign(holder.slots, name, value)
