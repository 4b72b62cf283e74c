"""Takes the packaging off a paste's lines: colours, quote marks, log prefixes, escapes and a terminal's wrapping."""

import re
from collections import Counter
from collections.abc import Iterator

from envdoctor.base.text import common_start
from envdoctor.sources.paste.sieve import PIECE, Line

# A colour, however its escape character was spelt, or a window's title.
TERMINAL_CODES = re.compile(
    r"(?:\x1b|\\u001b|\\x1b|␛|�)\[[0-9;?]{0,20}[A-Za-z]|\x1b\][^\x07\x1b\n]{0,200}(?:\x07|\x1b\\)"
)
PREFIXES = (
    r">(?!>>)",  # a mail's quote mark
    r"[\w.-]{1,60}[-_]\d{1,3} {1,20}\|",  # Docker Compose: web-1 |
    r"\[rank\d{1,5}\]:",  # torch.distributed
    r"\(\w{1,30} pid=\d{1,9}\)",  # Ray and vLLM
    r"#\d{1,3} \d{1,5}\.\d{1,3}",  # docker build: #12 3.141
    r"\[?\d{4}-\d\d-\d\d[T ][\d:.,]{5,20}(?:Z|[+-][\d:]{4,5})?\]?",  # a date and time
)
PREFIX = re.compile(rf"^(?:[ \t]{{0,40}}(?:{'|'.join(PREFIXES)})){{1,8}} ?")
ODD_SPACES = "\u00a0\u2007\u202f\u3000\ufffd\t"
INVISIBLE = "\u200b\ufeff\0"
PLAIN = str.maketrans(ODD_SPACES + "\uff1a\u2018\u2019\u201c\u201d", " " * len(ODD_SPACES) + ":''\"\"", INVISIBLE)
# In C:\new and site-packages\numpy, \n is no line break.
WINDOWS_PATH = re.compile(r"(?:[A-Za-z]:|packages)\\(?![\\n])|packages\\n[uv]")
ESCAPED_BREAK = re.compile(r"(?<!\\)(?:\\r)?\\n")
# Colab and VS Code copy a frame's file as a link: [/usr/lib/x.py](https://localhost:8080/#).
LINKED_FILE = re.compile(r"\[([^\]\n]{1,400})\]\((?:https://localhost|vscode-|file:)[^)\s]{0,800}\)")
# onnxruntime logs in UTF-16 on Windows, and the console shows a space after each character.
SPACED_OUT = re.compile(r"(?:[^ ] (?:  )?){40,}[^ ]?")
# Ranks that fail together print over each other: "KeyErrorKeyError: : 'a''a'".
DOUBLED_ERROR = re.compile(r"\b([A-Z]\w{1,40}?Error)\1+(?:: )+")
KEY = re.compile(r"[\w ]{2,30}: ")
USUAL_WIDTHS = (80, 100, 120, 132)


def plain(text: str) -> str:
    """Removes colours, and the spaces and quotation marks that a word processor puts in."""
    return TERMINAL_CODES.sub("", text).translate(PLAIN)


def clean(line: str) -> str:
    """Returns one line without its prefixes, Markdown's bold and links, and what an escaped string leaves behind."""
    line = PREFIX.sub("", plain(line))
    line = SPACED_OUT.sub(lambda spaced: spaced[0][::2], line) if " o n n x " in line else line
    line = DOUBLED_ERROR.sub(r"\1: ", line) if ": : " in line else line
    if "](" in line:
        line = LINKED_FILE.sub(r"\1", line)
    return line.replace("**", "").replace("\\'", "'").replace('\\"', '"').replace("#012", " ").rstrip()


def _without_log_prefix(lines: list[Line]) -> list[Line]:
    """Removes whatever every line starts with, numbers aside, if it holds a time of day."""
    shapes = [re.sub(r"\d", "0", line[:200]) for _, line in lines if line.strip()]
    common = common_start(shapes)
    if len(shapes) < 3 or "00:00" not in common:
        return lines
    end = max(common.rfind(mark) for mark in (": ", "] ", "| ", "- ", "Z "))
    if end < 0:
        return lines
    return [(number, line[end + 2 :]) for number, line in lines]


def _unescaped(lines: list[Line]) -> Iterator[Line]:
    """Splits a traceback that was logged as one string."""
    for number, line in lines:
        if line.count("\\n") < 2 or WINDOWS_PATH.search(line):
            yield number, line
            continue
        for part in ESCAPED_BREAK.split(line):
            yield number, part.replace("\\t", " ")


def _wrapping_width(lines: list[Line]) -> int | None:
    """Returns the width of the terminal that wrapped these lines, which leaves every long one at exactly that."""
    widths = Counter(len(line) for _, line in lines if not line.endswith(("|", "+", "--", "==")))
    width = max(widths, default=0)
    enough = 1 if width in USUAL_WIDTHS else 2
    # Wrapping between words leaves most lines a little short instead.
    a_little_short = sum(widths[width - gap] for gap in range(2, 8))
    if 40 <= width <= 250 and widths[width] >= max(enough, a_little_short):
        return width
    return None


def _rejoined(lines: list[Line]) -> list[Line]:
    """Undoes a terminal's wrapping."""
    width = _wrapping_width(lines)
    if width is None:
        return lines
    joined: list[Line] = []
    previous = 0
    for number, line in lines:
        if previous in (width, width - 1) and len(joined[-1][1]) < PIECE and not KEY.match(line):
            first_number, start = joined[-1]
            new_word = start[-1].islower() and line[:1].isupper()  # the line may be that long by chance
            gap = " " if previous < width or new_word else ""
            joined[-1] = (first_number, start + gap + line)
        else:
            joined.append((number, line))
        previous = len(line)
    return joined


def cleaned(lines: list[Line]) -> list[Line]:
    """Returns the lines as the program printed them, without the empty ones."""
    bare = [(number, clean(line)) for number, line in _unescaped(_without_log_prefix(lines))]
    return [(number, re.sub(" {3,}", "  ", line)) for number, line in _rejoined(bare) if line]
