"""From one file, as the way into its project, to the mistakes that it leads to."""

import ast
from collections.abc import Iterator, Sequence
from typing import NamedTuple

from envdoctor.sources.scan.checks import CHECKS, Check, Mistake
from envdoctor.sources.scan.interpreter import Entry, Program
from envdoctor.sources.scan.sieve import Need, Sieve, Words

MOST_MISTAKES = 500


class Analysis(NamedTuple):
    """The `mistakes` that one file leads to. The `problems` say what was skipped of it."""

    mistakes: list[Mistake]
    problems: list[str]
    passed_over_calls: bool


def relevant(sieves: Sequence[Sieve]) -> list[Check]:
    """Gives the checks that could hold in a file and those that it imports. With none, it need not be parsed."""

    def is_mentioned(words: Words) -> bool:
        return any(sieve.mentions(words) for sieve in sieves)

    return [check for check in CHECKS if all(map(is_mentioned, check.words)) and check.sift(sieves[0].text)]


def _all_mistakes(program: Program, checks: Sequence[Check]) -> Iterator[Mistake]:
    for with_gpu in (True, False):
        applicable = [check for check in checks if check.with_gpu == with_gpu]
        # The traces with a GPU also tell what to follow without one.
        if applicable or (with_gpu and checks):
            for trace in program.traces(with_gpu):
                for check in applicable:
                    yield from check.find(trace)


def analyse(entry: Entry, checks: Sequence[Check]) -> Analysis:
    """Follows a file, and gives one mistake for each rule and place, however many ways lead there."""
    source = entry.source
    program = Program(entry, [Need(check.words, check.only_in) for check in checks])
    problems = list(source.problems)
    found: dict[tuple[str, ast.AST], Mistake] = {}
    for mistake in _all_mistakes(program, checks):
        found.setdefault((mistake.rule, mistake.at.node), mistake)
        if len(found) == MOST_MISTAKES:
            problems.append(f"all but its first {MOST_MISTAKES} findings")
            break
    if program.gave_up_at:
        problems.append(f"from {source.place(program.gave_up_at, source)} on, as it is too long to follow")
    return Analysis(list(found.values()), problems, program.passed_over_calls)
