"""From one file's code to its mistakes."""

import ast
from collections.abc import Iterator, Sequence

from envdoctor.sources.scan.checks import CHECKS, Check, Mistake
from envdoctor.sources.scan.interpreter import Program
from envdoctor.sources.scan.sieve import Sieve
from envdoctor.sources.scan.source import Source

MOST_MISTAKES = 500


def relevant(text: str) -> list[Check]:
    """Gives the checks that could hold, from the text alone. Most files have none, and need not be parsed."""
    sieve = Sieve(text)
    return [check for check in CHECKS if all(map(sieve.mentions, check.words))]


def _all_mistakes(program: Program, checks: Sequence[Check]) -> Iterator[Mistake]:
    for with_gpu in (True, False):
        applicable = [check for check in checks if check.with_gpu == with_gpu]
        # The traces with a GPU also tell what to follow without one.
        if applicable or (with_gpu and checks):
            for trace in program.traces(with_gpu):
                for check in applicable:
                    yield from check.find(trace)


def mistakes(source: Source, checks: Sequence[Check]) -> list[Mistake]:
    """Gives one mistake for each rule and place, however many ways lead there.

    What is left undone joins the source's `problems`.
    """
    program = Program(source, [check.words for check in checks])
    found: dict[tuple[str, ast.AST], Mistake] = {}
    for mistake in _all_mistakes(program, checks):
        found.setdefault((mistake.rule, mistake.at.node), mistake)
        if len(found) == MOST_MISTAKES:
            source.problems.append(f"all but its first {MOST_MISTAKES} findings")
            break
    if program.gave_up_at:
        source.problems.append(f"from {source.place(program.gave_up_at)} on, as it is too long to follow")
    return sorted(found.values(), key=lambda mistake: source.span(mistake.at.node))
