"""Finds out why PyTorch cannot use the GPU, and what to type."""

from typing import TYPE_CHECKING

from envdoctor.api import bench_transfer, check
from envdoctor.base.errors import InputError

if TYPE_CHECKING:
    from envdoctor.model.report import Finding, Fix, Report

__version__ = "0.1.0"
__all__ = ["Finding", "Fix", "InputError", "Report", "bench_transfer", "check"]


def __getattr__(name: str) -> object:
    # On demand, so that the command can start its probes before it pays for these imports.
    if name in __all__:
        from envdoctor.model import report

        return getattr(report, name)
    raise AttributeError(f"module 'envdoctor' has no attribute {name!r}")
