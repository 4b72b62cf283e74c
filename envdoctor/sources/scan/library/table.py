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
    """Code from any other module may do anything."""
    package = module.partition(".")[0]
    return package in PACKAGES or package in sys.stdlib_module_names


def function(prefixes: str, names: str) -> Callable[[FunctionModel], FunctionModel]:
    """Both are lists with spaces between."""

    def register(model: FunctionModel) -> FunctionModel:
        FUNCTIONS.update({f"{prefix}.{name}": model for prefix in prefixes.split() for name in names.split()})
        return model

    return register


def method(kind: Kind, names: str) -> Callable[[MethodModel], MethodModel]:
    """The name * stands for all others."""

    def register(model: MethodModel) -> MethodModel:
        METHODS.update({(kind, name): model for name in names.split()})
        return model

    return register
