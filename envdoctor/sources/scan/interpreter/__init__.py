"""Follows a program as Python would run it, without running it, and notes what it would do.

The interpreter is one class in layers, each of which builds on the one before: branches, attributes, containers,
conditions, expressions, statements, modules and calls.
"""

from envdoctor.sources.scan.interpreter.entries import Program
from envdoctor.sources.scan.interpreter.modules import Entry

__all__ = ["Entry", "Program"]
