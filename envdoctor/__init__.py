"""Finds out why PyTorch cannot use the GPU, and what to type."""

from importlib import import_module
from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from envdoctor.api import bench_collective, bench_transfer, check
    from envdoctor.base.errors import InputError
    from envdoctor.model.report import Finding, Fix, Report

__version__ = "0.1.0"
__all__ = ["Finding", "Fix", "InputError", "Report", "bench_collective", "bench_transfer", "check"]

_HOMES = {"InputError": "base.errors", "Finding": "model.report", "Fix": "model.report", "Report": "model.report"}


def __getattr__(name: str) -> object:
    # On demand, so that the command can start its probes before it pays for these imports.
    if name in __all__:
        return getattr(import_module(f"envdoctor.{_HOMES.get(name, 'api')}"), name)
    raise AttributeError(f"module 'envdoctor' has no attribute {name!r}")


def __dir__() -> list[str]:
    return [*__all__, "__version__"]
