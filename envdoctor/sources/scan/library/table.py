"""The tables of functions and methods whose behaviour is known."""

import sys
from collections.abc import Callable

from envdoctor.sources.scan.model.state import Call, State
from envdoctor.sources.scan.model.values import Kind, Thing, Value

FunctionModel = Callable[[State, Call], Value]
MethodModel = Callable[[State, Thing, str, Call], Value]

FUNCTIONS: dict[str, FunctionModel] = {}
METHODS: dict[tuple[Kind | None, str], MethodModel] = {}
PACKAGES = {"torch", "torchvision", "torch_xla", "timm", "numpy", "sacred", "tqdm", "click", "hydra", "pytest"}


def is_known(module: str) -> bool:
    """Tells whether scan knows what a module does. Code from any other may do anything."""
    package = module.partition(".")[0]
    return package in PACKAGES or package in sys.stdlib_module_names


def function(prefixes: str, names: str) -> Callable[[FunctionModel], FunctionModel]:
    """Registers the model of each name under each prefix. Both are lists with spaces between."""

    def register(model: FunctionModel) -> FunctionModel:
        for prefix in prefixes.split():
            for name in names.split():
                FUNCTIONS[f"{prefix}.{name}"] = model
        return model

    return register


def method(kind: Kind, names: str) -> Callable[[MethodModel], MethodModel]:
    """Registers the model of methods of one kind of object. The name * stands for all others."""

    def register(model: MethodModel) -> MethodModel:
        for name in names.split():
            METHODS[kind, name] = model
        return model

    return register
