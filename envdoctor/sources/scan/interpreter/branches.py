"""Conditions and loops: both sides of the first are followed, and one round of the second stands for all."""

import ast
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from typing import NamedTuple

from envdoctor.sources.scan.model.events import Child, Guard, Likelihood
from envdoctor.sources.scan.model.joins import join, widen
from envdoctor.sources.scan.model.state import Changes, How, Jump, State
from envdoctor.sources.scan.model.values import NONE, Kind, Loop, Thing, Value, is_option, kind, truth

Action = Callable[[], Value | None]
MOST_GUARDS = 50
LIKELIHOODS: dict[Kind | None, Likelihood] = {"counter": "routine", "type test": "typed"}


class BranchEnd(NamedTuple):
    guard: Guard
    value: Value | None
    jump: How | None
    changes: Changes
    lasting: tuple[Guard, ...]


class Branches(State):
    rehearsing = False

    def _attempt(self, guard: Guard, action: Action) -> BranchEnd:
        before, mark = self.guards, len(self.journal)
        self.guards = (*before, guard)
        value, jump = None, None
        try:
            value = action()
        except Jump as error:
            jump, guard.fatal = error.how, error.how == "raise"
        lasting, self.guards = self.guards[len(before) + 1 :], before
        return BranchEnd(guard, value, jump, self.rewind(mark), lasting)

    def fork(self, test: Value, then: Action, otherwise: Action) -> Value:
        known = truth(test)
        if known is not None and not is_option(test):
            return (then if known else otherwise)() or NONE
        if isinstance(test, Thing) and isinstance(test.detail, Child):
            return self._fork_process(test.detail, then, otherwise)
        sides: dict[bool, Likelihood] = {known: "default", not known: "option"} if known is not None else {}
        unknown = LIKELIHOODS.get(kind(test), "unknown")
        outcomes = [
            self._attempt(Guard(test, side, sides.get(side, unknown)), action)
            for side, action in ((True, then), (False, otherwise))
        ]
        return self._merge(outcomes[::-1] if known is False else outcomes, by_default=known is not None)

    def _fork_process(self, child: Child, in_parent: Action, in_child: Action) -> Value:
        with self.aside() as events:
            in_child()
        child.events += events
        return in_parent() or NONE

    def either(self, actions: list[Action]) -> None:
        """One of these happens, and nothing tells which."""
        test = Thing()
        outcomes = [self._attempt(Guard((test, at), True, "unknown"), action) for at, action in enumerate(actions)]
        self._merge(outcomes, by_default=False)

    def _merge(self, outcomes: list[BranchEnd], by_default: bool) -> Value:
        surviving = [each for each in outcomes if not each.guard.fatal]
        continuing = [each for each in surviving if not each.jump]
        for address in dict.fromkeys(address for each in surviving for address in each.changes):
            slots = next(each.changes[address][0] for each in surviving if address in each.changes)
            # What a side that returns does to local variables is lost with them.
            relevant = [each for each in surviving if slots is not self.scope.slots or each.jump != "return"]
            old = slots.get(address[1])
            values = [each.changes[address][1] if address in each.changes else old for each in relevant]
            if merged := self.joined([value for value in values if value], by_default):
                self.store(slots, address[1], merged)
        if not continuing:
            raise Jump((surviving or outcomes)[0].jump or "raise")

        # What follows an early return happens only on the other side.
        lasting = [guard for each in continuing for guard in each.lasting]
        leaving = [each.jump for each in surviving if each.jump]
        if leaving and not (leaving == ["break"] and continuing[0].guard.likelihood == "routine"):
            lasting.append(continuing[0].guard)
        self.guards = (*self.guards, *lasting[: max(0, MOST_GUARDS - len(self.guards))])
        return self.joined([each.value for each in continuing if each.value], by_default) or NONE

    def joined(self, values: list[Value], by_default: bool = False) -> Value | None:
        result = values[0] if values else None
        for value in values[1:]:
            result = join(result or value, value, by_default, self.with_gpu)
        return result

    @contextmanager
    def inside(self, loop: Loop) -> Iterator[None]:
        saved = self.loops, self.varies, self.guards
        self.loops, self.varies = (*self.loops, loop), self.varies | {loop}
        try:
            yield
        finally:
            self.loops, self.varies, self.guards = saved

    def round(self, body: Callable[[], object]) -> bool:
        """Returns whether the loop goes on."""
        guards = self.guards
        try:
            body()
        except Jump as jump:
            if jump.how not in ("break", "continue"):
                raise
            return jump.how == "continue"
        finally:
            self.guards = guards
        return True

    def repeat(self, node: ast.AST, body: Callable[[], object], rounds: int | None = None) -> None:
        """A rehearsal shows which variables a round changes, and the round that counts starts with those unknown.

        Loops within a rehearsal are not rehearsed, so the cost grows with their depth and not as a power of it.
        """
        loop = Loop(node, self.scope, len(self.guards), rounds=rounds)
        with self.inside(loop):
            if not self.rehearsing:
                self._rehearse(body)
            if not self.round(body):
                loop.unrolled = True

    def _rehearse(self, body: Callable[[], object]) -> None:
        mark = len(self.journal)
        changes: Changes = {}
        self.rehearsing = True
        try:
            with self.aside():
                self.round(body)
                changes = self.rewind(mark)
        finally:
            self.rehearsing = False
        for (_, key), (slots, after) in changes.items():
            if before := slots.get(key):
                self.store(slots, key, widen(before, after, self.varies, self.with_gpu))
