"""Sees the calls of a method without replacing it, and only in the steps that are examined."""

from __future__ import annotations

from typing import Any, Callable

from . import hooks

# It gets an object and its bound method, and returns what is to be called in place of that method, or None.
OnUse = Callable[[Any, Any], Any]
MOST_USES_IN_A_STEP = 20_000


class Tap:
    """A descriptor that stands in a class in place of a method.

    Looked up on the class, it gives the original. So `torch.Tensor.to` stays the same object for `is`, pickle, inspect
    and the tables of a `__torch_function__`, whether the tap is there or not.
    """

    def __init__(self, taps: Taps, owner: type, name: str, on_use: OnUse) -> None:
        self._taps = taps
        self._owner = owner
        self._name = name
        self._on_use = on_use
        self._original = getattr(owner, name)
        self._inherited = name not in vars(owner)

    def __get__(self, instance: Any, owner: Any = None) -> Any:
        method = self._original.__get__(instance, owner)
        if instance is None or hooks.compiling() or not self._taps.take_turn():
            return method
        return hooks.safely(self._on_use, instance, method) or method

    def insert(self) -> None:
        if getattr(self._owner, self._name, None) is self._original:  # or else the program has patched it
            setattr(self._owner, self._name, self)

    def remove(self) -> None:
        if vars(self._owner).get(self._name) is not self:
            return
        if self._inherited:
            delattr(self._owner, self._name)
        else:
            setattr(self._owner, self._name, self._original)


class Taps:
    """All the taps, which go in and come out together."""

    def __init__(self) -> None:
        self._taps: list[Tap] = []
        self._inserted = False
        self._uses = 0
        # Compiled code must get the plain methods, or its guards would fail and it would be compiled again.
        self.in_compiled_code: Callable[[], Any] = bool

    def add(self, owner: type, name: str, on_use: OnUse) -> None:
        if hasattr(getattr(owner, name, None), "__get__"):
            self._taps.append(Tap(self, owner, name, on_use))

    def switch(self, on: bool) -> None:
        """Puts the taps in for the step that begins, or takes them out."""
        self._uses = 0
        if on == self._inserted:
            return
        self._inserted = on
        for tap in self._taps:
            if on:
                tap.insert()
            else:
                tap.remove()

    def take_turn(self) -> bool:
        """Tells whether a call is to be examined. The limit keeps a program that makes no steps from paying forever."""
        self._uses += 1
        if self._uses > MOST_USES_IN_A_STEP:
            self.switch(False)
        return self._inserted and not self.in_compiled_code()


class Observed:
    """A bound method whose call goes between two callbacks. It passes for the method, should the program keep it."""

    __slots__ = ("_after", "_before", "_method")

    def __init__(self, method: Any, before: hooks.Before, after: hooks.After) -> None:
        self._method = method
        self._before = before
        self._after = after

    def __call__(self, *args: Any, **kwargs: Any) -> Any:
        if hooks.compiling():
            return self._method(*args, **kwargs)
        try:
            return hooks.call_between(self._before, self._after, self._method, args, kwargs)
        except BaseException as error:
            hooks.hide(error)
            raise

    def __getattribute__(self, name: str) -> Any:
        if name in Observed.__slots__:
            return object.__getattribute__(self, name)
        return getattr(self._method, name)

    def __eq__(self, other: object) -> bool:
        return bool(other == self._method)

    def __hash__(self) -> int:
        return hash(self._method)

    def __repr__(self) -> str:
        return repr(self._method)
