"""Follows a file as Python would run it, without running it, and notes what it would do.

The interpreter is one class in layers, each of which builds on the one before: branches, attributes, containers,
conditions, expressions, statements and calls.
"""

from envdoctor.sources.scan.interpreter.entries import Program

__all__ = ["Program"]
