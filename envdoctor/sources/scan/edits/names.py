"""How an edit writes a value as code."""

from envdoctor.sources.scan.model.events import Frame, Trace
from envdoctor.sources.scan.model.values import Const, Device, Ref, Thing, Value, as_device, kind, place
from envdoctor.sources.scan.source import Source


class Names:
    """The names and attributes that already have their value at a place in the program."""

    def __init__(self, trace: Trace, frame: Frame, tick: int) -> None:
        self.values: dict[str, Value] = {}
        hidden: set[str] = set()
        for scope in frame.scope.chain():
            for name, value in scope.slots.items():
                if isinstance(name, str) and name not in hidden and trace.ticks.get((id(scope.slots), name), 0) <= tick:
                    self.values[name] = value
            hidden.update(map(str, scope.slots))
        for _ in range(2):
            for name, holder in list(self.values.items()):
                slots = holder.slots if isinstance(holder, Thing) else {}
                for key, value in slots.items():
                    if isinstance(key, str) and trace.ticks.get((id(slots), key), 0) <= tick:
                        self.values.setdefault(f"{name}.{key}", value)

    def of(self, wanted: Value) -> str | None:
        return next((name for name, value in self.values.items() if value is wanted), None)

    def library(self, wanted: str) -> str | None:
        """How the file would write a function such as torch.cuda.synchronize."""
        for name, value in self.values.items():
            if isinstance(value, Ref) and f"{wanted}.".startswith(f"{value.name}."):
                return name + wanted.removeprefix(value.name)
        return None

    def device(self, wanted: Device) -> str | None:
        """A variable that names the device, a torch.device for preference."""
        found = [
            (isinstance(value, Const), name)
            for name, value in self.values.items()
            if not (isinstance(value, Const) and isinstance(value.value, int)) and _is_device(value, wanted)
        ]
        return min(found, key=lambda each: each[0])[1] if found else None

    def device_or_literal(self, wanted: Device) -> str | None:
        if name := self.device(wanted):
            return name
        tensors = (name for name, value in self.values.items() if kind(value) == "tensor" and place(value) == wanted)
        if tensor := next(tensors, None):
            return f"{tensor}.device"
        if isinstance(wanted.index, Thing):
            return self.of(wanted.index)
        return None if wanted.option or not wanted.type else f'"{wanted}"'


def _is_device(value: Value, wanted: Device) -> bool:
    device = as_device(value)
    if wanted.type is None:
        return value is wanted.index
    return device == wanted or (device == Device(wanted.type) and wanted.index == 0)


def falls_back(source: Source) -> bool:
    """Whether the file may run without a GPU, so that an edit must not need one."""
    return "is_available" in source.text or "device_count" in source.text or "cpu" in source.text.replace(".cpu(", "")
