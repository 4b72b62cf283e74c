"""Command-line options, whose defaults say what a plain run does."""

from envdoctor.sources.scan.library.collections import dictionary
from envdoctor.sources.scan.library.table import function, method
from envdoctor.sources.scan.model.events import DeviceOption
from envdoctor.sources.scan.model.joins import as_default
from envdoctor.sources.scan.model.state import Call, Jump, State
from envdoctor.sources.scan.model.values import (
    CPU,
    NONE,
    Const,
    Device,
    Ref,
    Thing,
    Value,
    as_device,
    constant,
    contents,
)

FLAG_DEFAULTS = {"store_true": False, "store_false": True}
KNOWN_CONVERSIONS = (Ref("builtins.int"), Ref("builtins.str"), Ref("torch.device"))


def as_option(state: State, default: Value) -> Value:
    """Gives the value of an option that has this default."""
    if isinstance(default, Const | Device):
        return as_default(default)
    return state.new()


def _main_flag(call: Call) -> str | None:
    """Gives the flag that an option is named after: its first long one, or else its first."""
    flags = [flag for flag in map(constant, call.args) if isinstance(flag, str)]
    for flag in flags:
        if flag.startswith("--"):
            return flag
    return flags[0] if flags else None


def _default(state: State, call: Call, flag: str) -> Value:
    keywords = call.keywords
    if "default" not in keywords:
        if constant(keywords.get("required")) or not flag.startswith("-"):
            return state.new()
        if constant(keywords.get("is_flag")):
            return Const(False)
        return Const(FLAG_DEFAULTS.get(constant(keywords.get("action"))))
    default, convert = keywords["default"], keywords.get("type")
    if not convert or not isinstance(constant(default), str):
        return default
    if convert in KNOWN_CONVERSIONS:
        return state.call(convert, Call(call.node, [default]))
    return state.new()


def _device_asked_for(state: State, call: Call, default: Value) -> Value | None:
    """Notes an option that names a GPU. It gives the CPU in its place, in the run in which the user asks for that."""
    device = None if isinstance(constant(default), int) else as_device(default)
    choices = [constant(choice) for choice in contents(call.keywords.get("choices", NONE))]
    if device is None or device.type != "cuda" or (choices and "cpu" not in choices):
        return None
    offers_cpu = bool(choices) or "cpu" in str(constant(call.keywords.get("help"))).lower()
    state.emit(DeviceOption(state.site(call.node), offers_cpu))
    if not state.asks_for_cpu:
        return None
    return CPU if isinstance(default, Device) else Const("cpu")


def declared(state: State, call: Call) -> tuple[str, Value] | None:
    """Gives the name and the value of an option, from the arguments of add_argument() or click.option()."""
    flag = _main_flag(call)
    if flag is None:
        return None
    name = constant(call.keywords.get("dest")) or flag.partition("/")[0].lstrip("-").replace("-", "_")
    if name == "local_rank":  # torch.distributed.launch passes it
        return name, Thing("rank")
    default = _default(state, call, flag)
    return name, as_option(state, _device_asked_for(state, call, default) or default)


@function("argparse", "ArgumentParser")
def _parser(state: State, call: Call) -> Value:
    parser = state.new("parser")
    parents = call.keywords.get("parents")
    if isinstance(parents, Thing):
        parent = state.element(parents, call.node)
        if isinstance(parent, Thing):
            parser.slots.update((parent.parent or parent).slots)
    return parser


@method("parser", "add_argument")
def _add_argument(state: State, parser: Thing, name: str, call: Call) -> Value:
    # Defaults are kept under keys of their own, apart from the parser's methods.
    if option := declared(state, call):
        destination, value = option
        if ("default", destination) not in parser.slots:
            state.store(parser.slots, ("default", destination), value)
    return NONE


@method("parser", "set_defaults")
def _set_defaults(state: State, parser: Thing, name: str, call: Call) -> Value:
    for destination, default in call.keywords.items():
        state.store(parser.slots, ("default", destination), as_option(state, default))
    return state.new()


def _parsed(state: State, parser: Thing) -> Thing:
    options = state.new("options")
    for key, value in parser.slots.items():
        if isinstance(key, tuple) and key[0] == "default":
            options.slots[key[1]] = value
    return options


@method("parser", "*")
def _parser_method(state: State, parser: Thing, name: str, call: Call) -> Value:
    if name in ("error", "exit"):
        raise Jump("raise")
    if name.startswith("parse_known"):
        return state.sequence([_parsed(state, parser), state.new()])
    if name.startswith("parse_"):
        return _parsed(state, parser)
    if name.endswith("_group"):
        return parser
    return state.new()


@function("builtins", "vars")
def _vars(state: State, call: Call) -> Value:
    given = call.get(0)
    if not isinstance(given, Thing) or given.kind != "options":
        return state.new()
    return dictionary({name: value for name, value in given.slots.items() if isinstance(name, str)})


@function("argparse types", "Namespace SimpleNamespace")
def _namespace(state: State, call: Call) -> Value:
    made = state.new()
    made.slots.update(call.keywords.items())
    return made
