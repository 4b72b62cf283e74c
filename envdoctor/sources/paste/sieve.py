"""Cuts a long log down to what can matter, in linear time, so that the readers always have little to read."""

import re
from collections import Counter, deque
from collections.abc import Iterable, Iterator, Sequence

from envdoctor.knowledge import patterns

Line = tuple[int, str]

WHOLE = 200_000  # characters; a longer paste is sifted
BLOCK, PIECE, OVERLAP = 65_536, 2000, 200
BEFORE, AFTER = 4, 16  # lines of context
MOST_ALIKE, MOST_BETWEEN = 24, 50
KEYWORDS = (
    *("cuda", "torch", "nvidia", "gpu", "nvcc", "nvml", "nvrm", "nccl", "cudnn", "numpy", "python", "error", "warn"),
    *("fail", "fatal", "driver", "libc", "os:", "symbol", "docker", "vga", "tesla", "rtx", "geforce", "shm", "mib"),
    *("p2p", "exception", "traceback", "killed", "core dumped"),
)
RAISED = re.compile(r"(?:Error|Exception): ")
NO_DIGITS = dict.fromkeys(b"0123456789")


def _pieces(number: int, line: str) -> Iterator[Line]:
    """Splits an endless line, so that no pattern has to run along it."""
    for start in range(0, max(len(line) - OVERLAP, 1), PIECE - OVERLAP):
        yield number, line[start : start + PIECE]


def _is_wanted(text: str, wanted: Sequence[str]) -> bool:
    return any(patterns.search(pattern, text) for pattern in wanted)


def _may_matter(text: str, wanted: Sequence[str]) -> bool:
    lowered = text.lower()
    return any(keyword in lowered for keyword in KEYWORDS) or _is_wanted(text, wanted)


def _blocks(text: str) -> Iterator[Line]:
    """Yields runs of whole lines, where there are lines, each with the number of its first."""
    number, start = 1, 0
    while start < len(text):
        end = text.rfind("\n", start, start + BLOCK) + 1 if start + BLOCK < len(text) else len(text)
        block = text[start : end or start + BLOCK + OVERLAP]
        yield number, block
        number += block.count("\n", 0, BLOCK)
        start = end or start + BLOCK


def _sift(text: str, wanted: Sequence[str]) -> Iterator[Line]:
    """Yields the lines that may matter, with their neighbours. Of those that differ only in numbers, a few will do."""
    alike, after = Counter[int](), 0
    before: deque[Line] = deque(maxlen=BEFORE)
    for number, block in _blocks(text):
        # What someone added to a log is at one end of it, and need not have a keyword.
        at_an_end = text.startswith(block) or text.endswith(block)
        if not (after or at_an_end or _may_matter(block, wanted)):
            continue
        shapes = block.translate(NO_DIGITS).split("\n")
        for offset, (line, shape) in enumerate(zip(block.split("\n"), map(hash, shapes), strict=True)):
            if alike[shape] >= MOST_ALIKE:
                after = max(0, after - 1)
                continue
            if len(alike) < WHOLE or shape in alike:
                alike[shape] += 1
            for piece in _pieces(number + offset, line):
                before.append(piece)
                after = AFTER + 1 if at_an_end or _may_matter(piece[1], wanted) else after
                if after:
                    yield from before
                    before.clear()
                    after -= 1


def _bounded(lines: Iterable[Line], wanted: Sequence[str]) -> tuple[list[Line], bool]:
    """Keeps the start and the end, where the versions and the last error are, and the first errors between them."""
    head: list[Line] = []
    middle: list[Line] = []
    tail: deque[Line] = deque()
    head_size, tail_size, errors, dropped = 0, 0, 0, False
    for line in lines:
        if head_size < WHOLE:
            head.append(line)
            head_size += len(line[1]) + 1
            continue
        tail.append(line)
        tail_size += len(line[1]) + 1
        while tail_size > WHOLE:
            leaving, dropped = tail.popleft(), True
            tail_size -= len(leaving[1]) + 1
            if len(middle) < 2 * MOST_BETWEEN and _is_wanted(leaving[1], wanted):
                middle.append(leaving)
            elif errors < MOST_BETWEEN and RAISED.search(leaving[1]):
                middle.append(leaving)
                errors += 1
    return [*head, *middle, *tail], dropped


def lines(text: str, wanted: Sequence[str] = ()) -> tuple[list[Line], bool]:
    """Returns numbered lines, and whether there were so many that some which may matter were left out.

    `wanted` are a site's own signatures, of which the keywords know nothing.
    """
    if len(text) > WHOLE:
        return _bounded(_sift(text, wanted), wanted)
    numbered = enumerate(re.split(r"\r*\n|\r", text), 1)
    return [piece for number, line in numbered for piece in _pieces(number, line)], False
