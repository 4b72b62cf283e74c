"""Conditions and loops. Both sides of a condition are followed, and one round of a loop stands for all."""

import ast
from collections.abc import Callable, Iterable, Iterator
from contextlib import contextmanager
from typing import NamedTuple

from envdoctor.sources.scan.model.events import Child, Guard, Likelihood
from envdoctor.sources.scan.model.joins import join, widen
from envdoctor.sources.scan.model.state import Changes, How, Jump, State
from envdoctor.sources.scan.model.things import ForkResult
from envdoctor.sources.scan.model.values import NONE, Kind, Loop, Thing, Value, is_option, kind, truth

Action = Callable[[], Value | None]
MOST_GUARDS = 50
LIKELIHOODS: dict[Kind | None, Likelihood] = {"counter": "routine", "type test": "typed"}


class BranchEnd(NamedTuple):
    """How one side of a condition ended. The `lasting` guards also hold for the code after the condition."""

    guard: Guard
    value: Value | None
    jump: How | None
    changes: Changes
    lasting: tuple[Guard, ...]


def _likelihood(test: Value, side: bool) -> Likelihood:
    by_default = truth(test)
    if by_default is None:
        return LIKELIHOODS.get(kind(test), "unknown")
    return "default" if side == by_default else "option"


def _lasting_guards(surviving: list[BranchEnd], continuing: list[BranchEnd]) -> list[Guard]:
    """Gives the guards of the code after a condition. What follows an early return happens only on the other side."""
    lasting: list[Guard] = []
    for end in continuing:
        lasting += end.lasting
    jumps = [end.jump for end in surviving if end.jump]
    stops_at_a_count = jumps == ["break"] and continuing[0].guard.likelihood == "routine"
    if jumps and not stops_at_a_count:
        lasting.append(continuing[0].guard)
    return lasting


class Branches(State):
    """The layer that follows conditions and loops."""

    rehearsing = False

    def _attempt(self, guard: Guard, action: Action) -> BranchEnd:
        """Follows one side of a condition, and undoes its changes."""
        before, mark = self.guards, len(self.journal)
        self.guards = (*before, guard)
        value, jump = None, None
        try:
            value = action()
        except Jump as error:
            jump = error.how
            guard.fatal = jump == "raise"
        lasting = self.guards[len(before) + 1 :]
        self.guards = before
        return BranchEnd(guard, value, jump, self.rewind(mark), lasting)

    def fork(self, test: Value, then: Action, otherwise: Action) -> Value:
        """Follows the side that a test leads to, or both sides if it could go either way."""
        known = truth(test)
        if known is not None and not is_option(test):
            taken = then if known else otherwise
            return taken() or NONE
        if isinstance(test, ForkResult):
            return self._fork_process(test.child, then, otherwise)
        ends = [
            self._attempt(Guard(test, True, _likelihood(test, True)), then),
            self._attempt(Guard(test, False, _likelihood(test, False)), otherwise),
        ]
        if known is False:
            ends.reverse()  # the default side comes first
        return self._merge(ends, by_default=known is not None)

    def _fork_process(self, child: Child, in_parent: Action, in_child: Action) -> Value:
        with self.aside() as events:
            in_child()
        child.events += events
        return in_parent() or NONE

    def either(self, actions: list[Action]) -> None:
        """Follows several actions, of which one happens and nothing tells which."""
        test = Thing()
        ends = []
        for number, action in enumerate(actions):
            ends.append(self._attempt(Guard((test, number), True, "unknown"), action))
        self._merge(ends, by_default=False)

    def _merge(self, ends: list[BranchEnd], by_default: bool) -> Value:
        """Goes on from where the sides of a condition meet, and gives their value."""
        surviving = [end for end in ends if not end.guard.fatal]
        if not surviving:
            raise Jump("raise")
        self._merge_changes(surviving, by_default)
        continuing = [end for end in surviving if not end.jump]
        if not continuing:
            raise Jump(surviving[0].jump or "raise")
        room = max(0, MOST_GUARDS - len(self.guards))
        self.guards = (*self.guards, *_lasting_guards(surviving, continuing)[:room])
        return self.joined([end.value for end in continuing], by_default) or NONE

    def _merge_changes(self, ends: list[BranchEnd], by_default: bool) -> None:
        changed: Changes = {}
        for end in ends:
            changed |= end.changes
        for address, (slots, _) in changed.items():
            _, key = address
            values: list[Value | None] = []
            for end in ends:
                if end.jump == "return" and slots is self.scope.slots:
                    continue  # what this side did to local variables is lost with them
                if address in end.changes:
                    values.append(end.changes[address][1])
                else:
                    values.append(slots.get(key))
            if merged := self.joined(values, by_default):
                self.store(slots, key, merged)

    def joined(self, values: Iterable[Value | None], by_default: bool = False) -> Value | None:
        """Gives one value for those of several paths. With `by_default`, the first is that of a plain run."""
        result = None
        for value in values:
            if result and value:
                result = join(result, value, by_default, self.with_gpu)
            elif value:
                result = value
        return result

    @contextmanager
    def inside(self, loop: Loop) -> Iterator[None]:
        saved = self.loops, self.varies, self.guards
        self.loops = (*self.loops, loop)
        self.varies = self.varies | {loop}
        try:
            yield
        finally:
            self.loops, self.varies, self.guards = saved

    def round(self, body: Callable[[], object]) -> bool:
        """Follows one round of a loop, and returns whether the loop goes on."""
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
        """Follows a loop as one round that stands for all.

        A rehearsal shows which variables a round changes, and the round that counts starts with those unknown. Loops
        within a rehearsal are not rehearsed, so the cost grows with their depth and not as a power of it.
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
