"""Link problems and C++ symbols in words that a person can read."""

import re

from envdoctor.model.facts import LinkProblem

MANGLED = re.compile(r"\b_Z\w+")
MICROSOFT = re.compile(r"(?<!\S)\?([\w?$@]+?)@@[\w?$@]*")
PREFIX = re.compile(r"_Z(?:T[VIS]|GV)?N?[rVKRO]*(St)?")
LENGTH = re.compile(r"\d{1,3}")


def demangled(symbol: str) -> str:
    """Returns a C++ symbol's qualified name, without its parameters. Any other symbol stays as it is."""
    prefix = PREFIX.match(symbol)
    if not prefix:
        return symbol
    names, rest = ["std"] if prefix[1] else [], symbol[prefix.end() :]
    while length := LENGTH.match(rest):
        end = length.end() + int(length[0])
        names.append(rest[length.end() : end])
        rest = rest[end:]
        if "N" not in prefix[0]:  # it is in no namespace, and what follows are its parameters
            break
    return "::".join(names) or "a C++ symbol"


def _from_microsofts(scopes: str) -> str:
    """Returns c10::Error::what for what@Error@c10. A leading ?0 or ?1 marks a constructor or destructor."""
    scopes = scopes.removeprefix("?0").removeprefix("?1")
    return "a C++ symbol" if "?" in scopes else "::".join(reversed(scopes.split("@")))


def readable(text: str) -> str:
    """Demangles every symbol in a text."""
    text = MICROSOFT.sub(lambda match: _from_microsofts(match[1]), text)
    return MANGLED.sub(lambda match: demangled(match[0]), text)


def lack(problem: LinkProblem) -> str:
    """Says what a library lacks, as in "libfoo.so needs libbar.so.1, which the loader cannot find"."""
    reasons = {
        "library": "which the loader cannot find",
        "truncated": "which is cut short",
        "version": "which this system lacks",
    }
    user = re.split(r"[/\\]", problem.path)[-1]
    return f"{user} needs {problem.missing}, {reasons.get(problem.kind, 'which nothing that is loaded defines')}"
