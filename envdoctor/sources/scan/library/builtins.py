"""The built-in functions that test, convert or look into a value, and a few like them."""

from dataclasses import replace

from envdoctor.sources.scan.library.table import function
from envdoctor.sources.scan.model.state import Call, Jump, State
from envdoctor.sources.scan.model.things import Partial
from envdoctor.sources.scan.model.values import (
    NONE,
    Const,
    Device,
    Ref,
    Thing,
    Value,
    constant,
    contents,
    is_option,
    kind,
    truth,
    varying,
)

# The classes that a value of each kind is an instance of.
CLASSES = {"dict": {"dict", "Mapping"}, "list": {"list", "tuple", "Sequence"}, "tensor": {"Tensor"}}
KNOWN_CLASSES = set().union(*CLASSES.values())
LONGEST_NUMBER = 11


@function("builtins", "hasattr callable type id")
def _type_test(state: State, call: Call) -> Value:
    return Thing("type test", varying(call.args))


@function("builtins", "isinstance")
@function("torch", "is_tensor")
def _isinstance(state: State, call: Call) -> Value:
    tested = call.get(1) or Ref("torch.Tensor")
    names = set()
    for candidate in contents(tested) or [tested]:
        names.add(candidate.name.rpartition(".")[2] if isinstance(candidate, Ref) else "")
    own = CLASSES.get(kind(call.get(0)) or "")
    if isinstance(value := call.get(0), Device) and names in ({"device"}, {"str"}):
        return Const(value.text == (names == {"str"}), value.option)
    # Lists and tuples are not told apart, so a test for only one of them stays open.
    if own and names <= KNOWN_CLASSES and names & own not in ({"list"}, {"tuple"}):
        return Const(bool(names & own))
    return _type_test(state, call)


@function("builtins", "bool")
def _bool(state: State, call: Call) -> Value:
    state.read(call.node, call.args)
    known = truth(call.get(0) or NONE)
    if known is None:
        return state.new()
    return Const(known, is_option(*call.args))


def _converted(state: State, given: Value | None) -> Value:
    """Gives the result of str() or int() for an unknown value. A rank or a counter stays one."""
    if given and kind(given) in ("rank", "counter"):
        return given
    return state.new()


@function("builtins", "str")
def _str(state: State, call: Call) -> Value:
    given = call.get(0)
    state.read(call.node, call.args)
    if isinstance(given, Device) and isinstance(given.index, Thing):
        return replace(given, text=True)
    if isinstance(given, Device):
        return Const(str(given), given.option)
    if isinstance(given, Const):
        return Const(str(given.value), given.option)
    return _converted(state, given)


@function("builtins", "int")
def _int(state: State, call: Call) -> Value:
    given = call.get(0)
    state.read(call.node, call.args)
    value = constant(given)
    text = str(value)
    if isinstance(value, bool) or (text.removeprefix("-").isdecimal() and len(text) <= LONGEST_NUMBER):
        return Const(int(value), is_option(given))
    return _converted(state, given)


@function("builtins", "min max")
def _extreme(state: State, call: Call) -> Value:
    state.read(call.node, call.args)
    numbers = [number for number in map(constant, call.args) if type(number) is int]
    # As in min(8, os.cpu_count()), the constant is the likely result.
    if len(numbers) == 1 and numbers[0] > 0:
        return Const(numbers[0], option=True)
    return state.new()


@function("os multiprocessing torch.multiprocessing", "cpu_count")
def _cpu_count(state: State, call: Call) -> Value:
    return Const(8, option=True)


@function("builtins", "getattr")
def _getattr(state: State, call: Call) -> Value:
    holder, name = call.get(0), constant(call.get(1))
    if holder and isinstance(name, str):
        return state.attribute(holder, name, call.node)
    if holder == Ref("torch.optim"):
        return Ref("torch.optim.Optimizer")
    return state.new()


@function("builtins", "setattr")
def _setattr(state: State, call: Call) -> Value:
    holder, name = call.get(0), constant(call.get(1))
    if holder and isinstance(name, str):
        state.set_attribute(holder, name, call.get(2) or NONE, call.node)
    elif isinstance(holder, Thing):
        # Under a name that is not known, any constant may have been replaced.
        for key, value in list(holder.slots.items()):
            if isinstance(key, str) and isinstance(value, Const):
                state.assign(holder.slots, key, state.new())
    return NONE


@function("builtins", "super")
def _super(state: State, call: Call) -> Value:
    for scope in state.scope.chain():
        method = scope.function
        if method and method.owner:
            if method.receiver is None:
                break
            return state.new("super", [method.owner, method.receiver])
    return state.new()


@function("builtins", "__import__")
def _import(state: State, call: Call) -> Value:
    if constant(call.get(0)) == "os":
        return Ref("os")
    return state.new("imported")


@function("builtins sys os pytest", "exit quit _exit skip")
def _exit(state: State, call: Call) -> Value:
    raise Jump("raise")


@function("functools", "partial")
def _partial(state: State, call: Call) -> Value:
    if not call.args:
        return state.new()
    given = Call(call.node, call.args[1:], call.keywords, call.open)
    return Partial("partial", state.varies, parts=(call.args[0],), arguments=given)
