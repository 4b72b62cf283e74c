"""Command-line options, whose defaults say what a plain run does."""

from dataclasses import replace

from envdoctor.sources.scan.library.collections import dictionary
from envdoctor.sources.scan.library.table import function, method
from envdoctor.sources.scan.model.state import Call, Jump, State
from envdoctor.sources.scan.model.values import NONE, Const, Device, Ref, Thing, Value, constant

FLAGS = {"store_true": False, "store_false": True}


def as_option(state: State, default: Value) -> Value:
    return replace(default, option=True) if isinstance(default, Const | Device) else state.new()


def declared(state: State, call: Call) -> tuple[str, Value] | None:
    """The name and default of an option, from the arguments of add_argument() or click.option()."""
    flags = [flag for each in call.args if isinstance(flag := constant(each), str)]
    if not flags:
        return None
    flag = next((each for each in flags if each.startswith("--")), flags[0])
    name = constant(call.keywords.get("dest")) or flag.partition("/")[0].lstrip("-").replace("-", "_")
    action = "store_true" if constant(call.keywords.get("is_flag")) else constant(call.keywords.get("action"))
    if name == "local_rank":  # torch.distributed.launch passes it
        return name, Thing("rank")
    if "default" not in call.keywords and (constant(call.keywords.get("required")) or not flag.startswith("-")):
        return name, state.new()
    default = call.keywords.get("default", Const(FLAGS.get(action)))
    convert = call.keywords.get("type")
    if isinstance(constant(default), str) and convert:
        known = isinstance(convert, Ref) and convert.name in ("builtins.int", "builtins.str", "torch.device")
        default = state.call(convert, Call(call.node, [default])) if known else state.new()
    return name, as_option(state, default)


@function("argparse", "ArgumentParser")
def _parser(state: State, call: Call) -> Value:
    parser = state.new("parser")
    parents = call.keywords.get("parents")
    if isinstance(parents, Thing) and isinstance(parent := state.element(parents, call.node), Thing):
        parser.slots.update((parent.parent or parent).slots)
    return parser


@method("parser", "*")
def _parser_method(state: State, parser: Thing, name: str, call: Call) -> Value:
    """Defaults are kept under keys of their own, apart from the parser's methods."""
    if name in ("error", "exit"):
        raise Jump("raise")
    if name == "add_argument" and (option := declared(state, call)) and ("default", option[0]) not in parser.slots:
        state.store(parser.slots, ("default", option[0]), option[1])
    elif name == "set_defaults":
        for key, value in call.keywords.items():
            state.store(parser.slots, ("default", key), as_option(state, value))
    elif name.startswith("parse_"):
        options = state.new("options")
        options.slots.update(
            {key[1]: value for key, value in parser.slots.items() if isinstance(key, tuple) and key[0] == "default"}
        )
        return state.sequence([options, state.new()]) if "known" in name else options
    return parser if name.endswith("_group") else NONE if name == "add_argument" else state.new()


@function("builtins", "vars")
def _vars(state: State, call: Call) -> Value:
    given = call.get(0)
    if not isinstance(given, Thing) or given.kind != "options":
        return state.new()
    return dictionary(state, {name: value for name, value in given.slots.items() if isinstance(name, str)})


@function("argparse types", "Namespace SimpleNamespace")
def _namespace(state: State, call: Call) -> Value:
    made = state.new()
    made.slots.update(call.keywords.items())
    return made
