"""How an edit writes a value as code."""

from collections.abc import Callable, Hashable, Iterator

from envdoctor.sources.scan.edits.blocks import is_set
from envdoctor.sources.scan.model.events import Site, Trace
from envdoctor.sources.scan.model.values import Device, Ref, Slots, Thing, Value, as_device, constant, kind, place

# How many attributes a name may have, as in `self.options.device`.
DEEPEST_ATTRIBUTE = 2


class Names:
    """The names and attributes that hold their final value at a place in the program, and are certain to be set."""

    def __init__(self, trace: Trace, at: Site) -> None:
        self._trace, self._at = trace, at
        self._values: dict[str, Value] = {}
        hidden: set[Hashable] = set()
        for scope in at.frame.scope.chain():
            for name, value in self._settled(scope.slots):
                if name not in hidden:
                    self._values[name] = value
            hidden.update(scope.slots)
        for _ in range(DEEPEST_ATTRIBUTE):
            for name, holder in list(self._values.items()):
                if isinstance(holder, Thing):
                    for attribute, value in self._settled(holder.slots):
                        self._values.setdefault(f"{name}.{attribute}", value)

    def _settled(self, slots: Slots) -> Iterator[tuple[str, Value]]:
        for name, value in slots.items():
            if isinstance(name, str) and self._trace.ticks.get((id(slots), name), 0) <= self._at.tick:
                yield name, value

    def value(self, name: str) -> Value:
        return self._values[name]

    def find(self, is_wanted: Callable[[Value], bool]) -> str | None:
        """Gives the first name whose value passes a test."""
        for name, value in self._values.items():
            if is_wanted(value) and is_set(self._at.source, self._at.statement, name):
                return name
        return None

    def library(self, wanted: str) -> str | None:
        """Gives the way in which the file would write a function such as torch.cuda.synchronize."""
        name = self.find(lambda value: isinstance(value, Ref) and f"{wanted}.".startswith(f"{value.name}."))
        if name and isinstance(start := self._values[name], Ref):
            return name + wanted.removeprefix(start.name)
        return None

    def device(self, wanted: Device) -> str | None:
        """Gives a variable that names a GPU: a torch.device for preference, and else a string."""
        spellings = [wanted, Device("cuda")] if wanted.index == 0 else [wanted]
        as_object = self.find(lambda value: isinstance(value, Device) and value in spellings)
        return as_object or self.find(lambda value: isinstance(constant(value), str) and as_device(value) in spellings)

    def fixed_device(self, wanted: Device) -> str | None:
        """Gives code for a GPU that no option can change: a variable, a tensor's device, or its number."""
        if wanted.option:
            return None
        if name := self.device(wanted):
            return name
        if tensor := self.find(lambda value: kind(value) == "tensor" and place(value) == wanted):
            return f"{tensor}.device"
        if isinstance(wanted.index, Thing):
            return self.find(lambda value: value is wanted.index)
        # A function may be called with other devices too.
        return None if self._at.frame.scope.function else f'"{wanted}"'

    def is_gpu(self, name: str) -> str | None:
        """Gives the condition that a variable names a GPU."""
        value = self._values[name]
        if isinstance(value, Device) and not value.text:
            return f'{name}.type == "cuda"'
        constructor = self.library("torch.device")
        return constructor and f'{constructor}({name}).type == "cuda"'
