"""Calls back when the program has imported a module, since the watcher imports nothing of the program's itself."""

from __future__ import annotations

import sys
from typing import Any, Callable

from . import hooks


class Imports:
    """A finder for sys.meta_path that finds nothing itself, and only learns what the other finders have found."""

    def __init__(self, on_progress: Callable[[str, bool], None]) -> None:
        """`on_progress` gets the name of a module that is waited for, and whether its import is under way."""
        self._on_progress = on_progress
        self._callbacks: dict[str, Callable[[Any], None]] = {}
        self._asking: set[str] = set()

    def on(self, name: str, callback: Callable[[Any], None]) -> None:
        """Hands a module to the callback as soon as it has been imported, which may be now."""
        if name in sys.modules:
            hooks.safely(callback, sys.modules[name])
        else:
            self._callbacks[name] = callback

    def invalidate_caches(self) -> None:
        """Is called on every finder. This one has no caches."""

    def find_spec(self, name: str, path: Any = None, target: Any = None) -> Any:
        if name not in self._callbacks or name in self._asking:  # another finder may pass the question on, as we do
            return None
        self._asking.add(name)
        try:
            spec = self._ask_the_others(name, path, target)
        finally:
            self._asking.discard(name)
        if spec is not None:
            hooks.safely(self._watch_loader, name, spec.loader)
        return spec

    def _ask_the_others(self, name: str, path: Any, target: Any) -> Any:
        for finder in sys.meta_path:
            if finder is not self and hasattr(finder, "find_spec"):
                spec = finder.find_spec(name, path, target)
                if spec is not None:
                    return spec
        return None

    def _watch_loader(self, name: str, loader: Any) -> None:
        def loading(arguments: Any, _: Any) -> Any:
            module = arguments[0]
            if module.__name__ != name:  # a loader may serve many modules
                return None
            self._on_progress(name, True)
            return module

        def loaded(module: Any, result: Any) -> None:
            self._on_progress(name, False)
            vars(loader).pop("exec_module", None)
            if result is not hooks.RAISED and name in self._callbacks:
                self._callbacks.pop(name)(module)

        hooks.wrap(loader, "exec_module", loading, loaded)
