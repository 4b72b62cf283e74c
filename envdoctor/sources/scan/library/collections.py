"""Lists, dictionaries, and the functions that iterate over them or copy them."""

import ast
from dataclasses import replace
from typing import Any

from envdoctor.sources.scan.library.table import function, method
from envdoctor.sources.scan.model.events import Write
from envdoctor.sources.scan.model.joins import MOST_SAMPLES
from envdoctor.sources.scan.model.state import Call, State
from envdoctor.sources.scan.model.things import Dictionary, Range, has_known_keys
from envdoctor.sources.scan.model.values import (
    ANY_KEY,
    DATA,
    ITEMS,
    NONE,
    PLACE,
    Const,
    Items,
    Ref,
    ShallowCopy,
    Thing,
    Value,
    constant,
    contents,
    entries,
    exact_items,
    is_option,
    items,
    kind,
    place,
    varying,
)


def dictionary(held: dict[Any, Value], whole: bool = True) -> Dictionary:
    """Makes a dictionary. Unless it is `whole`, it has other keys too."""
    made = Dictionary("dict", varying(held.values()), made_whole=whole)
    for key, value in held.items():
        made.slots["item", key] = value
    return made


def _samples(state: State, iterables: list[Value], call: Call) -> Thing:
    """Makes a list of unknown length, of things like those that the iterables give."""
    samples = [state.element(iterable, call.node) for iterable in iterables]
    return state.sequence(samples[:MOST_SAMPLES], exact=False)


def _shallow_copy(state: State, given: Thing) -> Thing:
    """Makes another container of the same things. Anything that is no container stands for its own copy."""
    if given.kind == "batch":
        return ShallowCopy("batch", given.varies, given)
    if given.kind in ("list", "dict"):
        return replace(given, slots=dict(given.slots))
    return given


@function("builtins", "list tuple sorted reversed set")
def _list(state: State, call: Call) -> Value:
    given = call.get(0)
    if given is None:
        return state.sequence([])
    if held := items(given):
        return state.sequence(held.values, held.exact)
    if isinstance(given, Thing) and given.kind in ("parameters", "zip", "range", "batch"):
        return _shallow_copy(state, given)
    return _samples(state, [given], call)


@function("builtins", "iter")
@function("itertools", "islice cycle")
def _iterator(state: State, call: Call) -> Value:
    given = call.get(0) or state.new()
    if items(given):
        return _samples(state, [given], call)
    return given


@function("builtins", "filter")
def _filter(state: State, call: Call) -> Value:
    return _samples(state, call.args[1:], call)


@function("itertools", "chain")
def _chain(state: State, call: Call) -> Value:
    return concatenate(state, call.args, call.node)


def concatenate(state: State, iterables: list[Value], node: ast.AST) -> Thing:
    """Makes one list of what several iterables give."""
    values: list[Value] = []
    exact = True
    for iterable in iterables:
        held = items(iterable) or Items((state.element(iterable, node),), exact=False)
        values += held.values
        exact &= held.exact
    return state.sequence(values[:MOST_SAMPLES], exact and len(values) <= MOST_SAMPLES)


@function("builtins", "next")
def _next(state: State, call: Call) -> Value:
    found = state.element(call.get(0) or NONE, call.node)
    if isinstance(found, Thing) and found.kind not in ("module", "optimizer"):
        found.varies |= state.varies
    return found


@function("builtins", "zip")
def _zip(state: State, call: Call) -> Value:
    if call.open:
        return state.new()
    return state.new("zip", call.args)


@function("builtins", "enumerate")
def _enumerate(state: State, call: Call) -> Value:
    return state.new("zip", [Range("range", endless=True), call.get(0, "iterable") or state.new()])


@function("builtins", "range")
@function("itertools", "count")
def _range(state: State, call: Call) -> Value:
    match [constant(argument) for argument in call.args]:
        case [0 | 1 as stop] if not is_option(*call.args):
            return state.sequence([Const(0)] * int(stop))
        case [int(stop)]:
            return Range("range", length=stop)
        case [int(start), int(stop)]:
            return Range("range", length=stop - start)
    return Range("range")


@function("builtins", "len")
def _len(state: State, call: Call) -> Value:
    if call.get(0) == Ref("sys.argv"):
        return Const(1, option=True)
    held = exact_items(call.get(0))
    if held is None:
        return Thing(varies=varying(call.args))
    return Const(len(held))


@function("builtins collections", "dict OrderedDict")
def _dict(state: State, call: Call) -> Value:
    given = call.get(0)
    if isinstance(given, Thing) and given.kind in ("batch", "parameters"):
        return _shallow_copy(state, given)
    if isinstance(given, Thing) and given.kind != "dict":
        return state.new()
    return dictionary(entries(given) | call.keywords, whole=given is None and not call.open)


@function("copy", "copy deepcopy")
def _copy(state: State, call: Call) -> Value:
    given = call.get(0) or state.new()
    if not isinstance(given, Thing):
        return given
    if given.kind in (*DATA, "list", "dict"):
        # Even a deep copy holds the same data, which is what an upload is about.
        return _shallow_copy(state, given)
    copy = state.new(at=place(given))
    if given.kind in ("module", "options"):
        copy.kind = given.kind
    for key, value in given.slots.items():
        if isinstance(value, Const) or key == PLACE:
            copy.slots[key] = value
    return copy


@method("list", "*")
def _list_method(state: State, receiver: Thing, name: str, call: Call) -> Value:
    if name == "copy":
        return _shallow_copy(state, receiver)
    if name in ("index", "count"):
        return state.new()
    held = items(receiver) or Items((), exact=False)
    added: list[Value] = []
    if name in ("append", "insert", "add"):
        added = call.args[-1:]
    elif name == "extend" and call.args:
        added = contents(call.args[0]) or [state.element(call.args[0], call.node)]
    exact = held.exact and name == "append" and len(held.values) < MOST_SAMPLES
    state.store(receiver.slots, ITEMS, Items((*held.values, *added)[:MOST_SAMPLES], exact))
    state.emit(Write(state.site(call.node), [receiver]))
    return state.new()


@method("dict", "keys values items")
def _dict_view(state: State, receiver: Thing, name: str, call: Call) -> Value:
    exact = has_known_keys(receiver)
    keys = state.sequence(map(Const, entries(receiver)), exact)
    values = state.sequence(contents(receiver), exact)
    keys.varies = values.varies = receiver.varies
    if name == "keys":
        return keys
    if name == "values":
        return values
    return state.new("zip", [keys, values])


@method("dict", "*")
def _dict_method(state: State, receiver: Thing, name: str, call: Call) -> Value:
    if name == "copy":
        return _shallow_copy(state, receiver)
    held, given = entries(receiver), call.get(0)
    if name in ("get", "pop", "setdefault") and isinstance(given, Const) and given.value in held:
        return held[given.value]
    if name == "get":
        return state.new()
    if name == "update" and not call.open and (given is None or kind(given) == "dict"):
        changed = entries(given) | call.keywords
    else:
        # Any entry may have been replaced, and any other added.
        changed = {key: state.new() for key in held}
        state.store(receiver.slots, ANY_KEY, state.new())
    for key, value in changed.items():
        state.assign(receiver.slots, ("item", key), value)
    return state.new()
