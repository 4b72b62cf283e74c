"""Keeps the watcher out of torch.compile's way, and counts how often each function is compiled."""

from __future__ import annotations

import sys
from typing import Any, Callable

from . import hooks, places
from .journal import Journal, Part
from .steps import Steps

MOST_FUNCTIONS = 256


class Compiler(Part):
    """The functions that have been compiled, from the metrics that torch keeps of its last compilations."""

    def __init__(self, journal: Journal, steps: Steps) -> None:
        self._journal = journal
        self._steps = steps
        self.on_start: list[Callable[[], None]] = []
        self.used = False
        self.forget()

    def forget(self) -> None:
        self._functions: dict[tuple[str, int, str], dict[str, Any]] = {}
        self._by_number: dict[str, dict[str, Any]] = {}
        self._counted: list[Any] = []
        self._step = 0
        self._caller: places.MaybePlace = None

    def state(self) -> dict[str, Any]:
        if self.used:
            self._count_new_compilations()
        return {"compiled": list(self._functions.values()), "uses_compiler": self.used}

    def attach(self, dynamo: Any) -> None:
        for code in hooks.own_code():
            dynamo.eval_frame.skip_code(code)
        if hasattr(dynamo, "on_compile_start"):
            dynamo.on_compile_start(self._starting)
            hooks.wrap(dynamo.callback_handler, "clear", after=lambda *_: dynamo.on_compile_start(self._starting))
        else:  # before torch 2.3
            hooks.wrap(sys.modules["torch"], "compile", self._starting)

    def _starting(self, *_: Any) -> None:
        for listener in self.on_start:
            hooks.safely(listener)
        # The metrics of a compilation appear when it has ended, so those so far belong to the last start.
        hooks.safely(self._journal.write)
        self.used = True
        self._step = self._steps.serial
        self._caller = hooks.safely(places.here)

    def _count_new_compilations(self) -> None:
        metrics: list[Any] = getattr(sys.modules["torch._dynamo.utils"], "get_compilation_metrics", list)()
        counted = set(map(id, self._counted))
        self._counted = metrics
        for compilation in metrics:
            if id(compilation) in counted:
                continue
            # An id is the number of the function and that of the attempt. One that was refused has no name with it.
            number = str(getattr(compilation, "compile_id", None)).rpartition("/")[0]
            if "limit" in (compilation.fail_reason or ""):
                self._by_number.get(number, {})["gave_up"] = True
            elif compilation.co_name:
                self._count(compilation, number)

    def _count(self, compilation: Any, number: str) -> None:
        key = compilation.co_filename, compilation.co_firstlineno, compilation.co_name
        if key not in self._functions:
            if len(self._functions) >= MOST_FUNCTIONS:
                return
            path, line, name = key
            own = places.kind_of_file(path, "") == places.USER
            place = (path, line) if own else self._caller
            totals = {"times": 0, "steps": 0, "last_step": -1, "seconds": 0.0, "gave_up": False, "reason": None}
            self._functions[key] = dict(totals, name=name, place=place)
        function = self._functions[key]
        if number and len(self._by_number) < MOST_FUNCTIONS:
            self._by_number[number] = function
        if function["times"]:  # the first time is the price of compiling at all
            function["seconds"] += compilation.entire_frame_compile_time_s or 0.0
        function["times"] += 1
        if function["last_step"] != self._step:
            function["last_step"] = self._step
            function["steps"] += 1
        function["reason"] = getattr(compilation, "recompile_reason", None) or function["reason"]
