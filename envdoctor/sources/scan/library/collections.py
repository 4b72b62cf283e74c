"""Built-in functions, lists, dictionaries, and what else only passes values along."""

from dataclasses import replace
from typing import Any

from envdoctor.sources.scan.library.table import function, method
from envdoctor.sources.scan.model.events import Write
from envdoctor.sources.scan.model.joins import MOST_SAMPLES
from envdoctor.sources.scan.model.state import Call, Jump, State
from envdoctor.sources.scan.model.values import (
    ANY_KEY,
    DATA,
    ITEMS,
    NONE,
    PLACE,
    Class,
    Const,
    Device,
    Items,
    Ref,
    Thing,
    Value,
    constant,
    contents,
    entries,
    is_option,
    items,
    kind,
    place,
    truth,
    varying,
)

TYPES = {"dict": {"dict", "Mapping"}, "list": {"list", "tuple", "Sequence"}, "tensor": {"Tensor"}}


def dictionary(state: State, held: dict[Any, Value], complete: bool = True) -> Thing:
    """Its `detail` says that it has no other keys."""
    made = Thing("dict", varying(held.values()), detail=complete)
    made.slots.update({("item", key): value for key, value in held.items()})
    return made


def _samples(state: State, values: list[Value], call: Call) -> Thing:
    return state.sequence([state.element(each, call.node) for each in values][:MOST_SAMPLES], exact=False)


@function("builtins", "list tuple sorted reversed set")
def _list(state: State, call: Call) -> Value:
    given = call.get(0)
    if given is None:
        return state.sequence([])
    if found := items(given):
        return state.sequence(found.values, found.exact)
    return given if kind(given) in ("parameters", "zip", "range", "batch") else _samples(state, [given], call)


@function("builtins", "iter")
@function("itertools", "islice cycle")
def _first_argument(state: State, call: Call) -> Value:
    given = call.get(0)
    return _samples(state, [given], call) if given and items(given) else given or state.new()


@function("builtins", "filter")
def _filter(state: State, call: Call) -> Value:
    return _samples(state, call.args[1:], call)


@function("itertools", "chain")
def _chain(state: State, call: Call) -> Value:
    return concatenate(state, call.args, call)


def concatenate(state: State, lists: list[Value], call: Call) -> Thing:
    known = [items(each) or Items((state.element(each, call.node),), False) for each in lists]
    values = [value for each in known for value in each.values]
    return state.sequence(values[:MOST_SAMPLES], all(each.exact for each in known) and len(values) <= MOST_SAMPLES)


@function("builtins", "next")
def _next(state: State, call: Call) -> Value:
    found = state.element(call.get(0) or NONE, call.node)
    if isinstance(found, Thing) and found.kind not in ("module", "optimizer"):
        found.varies |= state.varies
    return found


@function("builtins", "zip")
def _zip(state: State, call: Call) -> Value:
    return state.new() if call.open else state.new("zip", call.args)


@function("builtins", "enumerate")
def _enumerate(state: State, call: Call) -> Value:
    return state.new("zip", [Thing("range", detail="endless"), call.get(0, "iterable") or state.new()])


@function("builtins", "range")
@function("itertools", "count")
def _range(state: State, call: Call) -> Value:
    if len(call.args) == 1 and constant(call.args[0]) in (0, 1) and not is_option(*call.args):
        return state.sequence([Const(0)] * int(constant(call.args[0])))
    start, stop = (0, *map(constant, call.args))[-2:] if 0 < len(call.args) < 3 else (None, None)
    return Thing("range", detail=stop - start if isinstance(start, int) and isinstance(stop, int) else None)


@function("builtins", "len")
def _len(state: State, call: Call) -> Value:
    if call.get(0) == Ref("sys.argv"):
        return Const(1, option=True)
    found = items(call.get(0))
    return Const(len(found.values)) if found and found.exact else Thing(varies=varying(call.args))


@function("builtins", "hasattr callable type id")
def _inspect(state: State, call: Call) -> Value:
    return Thing("type test", varying(call.args))


@function("builtins", "isinstance")
@function("torch", "is_tensor")
def _isinstance(state: State, call: Call) -> Value:
    """Lists and tuples are not told apart, so a test for only one of them stays open."""
    tested = call.get(1) or Ref("torch.Tensor")
    names = {each.name.rpartition(".")[2] if isinstance(each, Ref) else "" for each in contents(tested) or [tested]}
    own = TYPES.get(kind(call.get(0)) or "")
    if own and names <= set().union(*TYPES.values()) and names & own not in ({"list"}, {"tuple"}):
        return Const(bool(names & own))
    return _inspect(state, call)


@function("builtins", "bool")
def _bool(state: State, call: Call) -> Value:
    state.read(call.node, call.args)
    known = truth(call.get(0) or NONE)
    return state.new() if known is None else Const(known, is_option(*call.args))


@function("builtins", "str")
def _str(state: State, call: Call) -> Value:
    given = call.get(0)
    state.read(call.node, call.args)
    if isinstance(given, Device):
        return replace(given, text=True) if isinstance(given.index, Thing) else Const(str(given), given.option)
    if isinstance(given, Const):
        return Const(str(given.value), given.option)
    return given if given and kind(given) in ("rank", "counter") else state.new()


@function("builtins", "int")
def _int(state: State, call: Call) -> Value:
    given = call.get(0)
    state.read(call.node, call.args)
    text = str(int(value) if isinstance(value := constant(given), bool) else value)
    if text.removeprefix("-").isdecimal() and len(text) < 12:
        return Const(int(text), is_option(given))
    return given if given and kind(given) in ("rank", "counter") else state.new()


@function("builtins", "min max")
def _extreme(state: State, call: Call) -> Value:
    """As in min(8, os.cpu_count()), the constant is the likely one."""
    state.read(call.node, call.args)
    numbers = [each for each in call.args if isinstance(each, Const) and type(each.value) is int]
    return Const(numbers[0].value, option=True) if len(numbers) == 1 and numbers[0].value > 0 else state.new()


@function("os multiprocessing torch.multiprocessing", "cpu_count")
def _cpu_count(state: State, call: Call) -> Value:
    return Const(8, option=True)


@function("builtins", "getattr")
def _getattr(state: State, call: Call) -> Value:
    holder, name = call.get(0), constant(call.get(1))
    if holder == Ref("torch.optim") and not isinstance(name, str):
        name = "Optimizer"
    return state.attribute(holder, name, call.node) if holder and isinstance(name, str) else state.new()


@function("builtins", "setattr")
def _setattr(state: State, call: Call) -> Value:
    holder, name = call.get(0), constant(call.get(1))
    if holder and isinstance(name, str):
        state.set_attribute(holder, name, call.get(2) or NONE, call.node)
    elif isinstance(holder, Thing):
        # Under a name that is not known, any constant may have been replaced.
        for key in [key for key, value in holder.slots.items() if isinstance(key, str) and isinstance(value, Const)]:
            state.assign(holder.slots, key, state.new())
    return NONE


@function("builtins", "super")
def _super(state: State, call: Call) -> Value:
    method = next((scope.function for scope in state.scope.chain() if scope.function and scope.function.owner), None)
    if method is None or method.receiver is None or not isinstance(method.owner, Class):
        return state.new()
    return state.new("super", [method.owner, method.receiver])


@function("builtins", "__import__")
def _import(state: State, call: Call) -> Value:
    return Ref("os") if constant(call.get(0)) == "os" else state.new("imported")


@function("builtins sys os pytest", "exit quit _exit skip")
def _exit(state: State, call: Call) -> Value:
    raise Jump("raise")


@function("builtins collections", "dict OrderedDict")
def _dict(state: State, call: Call) -> Value:
    given = call.get(0)
    if isinstance(given, Thing) and given.kind != "dict":
        return given if given.kind in ("batch", "parameters") else state.new()
    return dictionary(state, {**entries(given), **call.keywords}, given is None and not call.open)


@function("copy", "copy deepcopy")
def _copy(state: State, call: Call) -> Value:
    given = call.get(0)
    if not isinstance(given, Thing):
        return given or state.new()
    if given.kind in (*DATA, "list", "dict"):
        # The copy holds the same data, which is what an upload is about.
        return given
    copy = state.new(given.kind if given.kind in ("module", "options") else None, at=place(given))
    copy.slots.update({key: value for key, value in given.slots.items() if isinstance(value, Const) or key == PLACE})
    return copy


@function("functools", "partial")
def _partial(state: State, call: Call) -> Value:
    made = state.new("partial", call.args[:1])
    made.detail = Call(call.node, call.args[1:], call.keywords, call.open)
    return made if call.args else state.new()


@method("list", "*")
def _list_method(state: State, receiver: Thing, name: str, call: Call) -> Value:
    held = items(receiver) or Items((), False)
    if name in ("copy", "index", "count"):
        return receiver if name == "copy" else state.new()
    added = call.args[-1:] if name in ("append", "insert", "add") else []
    if name == "extend" and call.args:
        added = contents(call.args[0]) or [state.element(call.args[0], call.node)]
    exact = held.exact and name == "append" and len(held.values) < MOST_SAMPLES
    state.store(receiver.slots, ITEMS, Items((*held.values, *added)[:MOST_SAMPLES], exact))
    state.emit(Write(state.site(call.node), [receiver]))
    return state.new()


@method("dict", "*")
def _dict_method(state: State, receiver: Thing, name: str, call: Call) -> Value:
    held = entries(receiver)
    complete = bool(receiver.detail) and ANY_KEY not in receiver.slots
    if name == "copy":
        return receiver
    if name in ("get", "pop", "setdefault") and isinstance(key := call.get(0), Const) and key.value in held:
        return held[key.value]
    if name in ("keys", "values", "items"):
        keys = state.sequence(map(Const, held), complete)
        values = state.sequence(contents(receiver), complete)
        keys.varies = values.varies = receiver.varies
        return {"keys": keys, "values": values}.get(name) or state.new("zip", [keys, values])
    if name != "get":
        given = call.get(0)
        added = {**entries(given), **call.keywords}
        if name != "update" or call.open or (given and kind(given) != "dict"):
            added = {key: state.new() for key in held}
            state.store(receiver.slots, ANY_KEY, state.new())
        for label, value in added.items():
            state.assign(receiver.slots, ("item", label), value)
    return state.new()
