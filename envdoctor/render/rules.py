"""The knowledge base for a reader: the list of rules, or one of them in full."""

import json
from collections.abc import Iterable
from itertools import groupby

from rich.console import Console

from envdoctor.knowledge.rulebook import PLACEHOLDER, Advice, Remedy, Rule, Rulebook
from envdoctor.render.page import STYLES, Page

FAMILIES = {
    "code": "The code",
    "program": "The program",
    "install": "The install",
    "driver": "The driver",
    "gpu": "The GPU",
    "libraries": "Libraries and compiled packages",
    "toolkit": "Building extensions (errors with --building)",
    "speed": "Speed",
    "training": "A running job",
    "fallback": "Failures with no known cause",
    "site": "This site's rules",
}
ADVICE: dict[Advice, str] = {
    "another-build": "Install the nearest build that suits the GPUs, driver, Python and platform, or a newer driver",
    "first-install": "Install the newest build that suits the GPUs, driver, Python and platform",
    "reinstall-torch": "Reinstall the same build of PyTorch",
    "reinstall-wheels": "Reinstall only the nvidia-* wheels at fault, in the versions that the build asks for",
    "matching-companions": "Install the torchvision or torchaudio that goes with this build",
    "install-driver": "Install a driver that supports both the GPU and the build",
    "container-toolkit": "Install the NVIDIA Container Toolkit on the host, and tell Docker of it",
    "sync-project": "Install what the project's lock file lists, if that has PyTorch",
    "another-gpu": "Select a GPU that works, with CUDA_VISIBLE_DEVICES",
    "drop-from-path": "Take the wrong library out of LD_LIBRARY_PATH, LD_PRELOAD or PYTHONPATH",
    "rename": "Rename the file or folder",
}


def generic(text: str) -> str:
    return PLACEHOLDER.sub(lambda match: f"<{match[1]}>", text)


def listing(book: Rulebook, console: Console) -> str:
    page, width = Page(console), max(map(len, book.rules))
    for family, rules in groupby(book.rules.values(), key=lambda rule: book.families[rule.id]):
        page.prose(FAMILIES[family], style="bold")
        for rule in rules:
            page.prose(generic(rule.title), f"  {rule.id:{width}}  ", lead_style=STYLES[rule.severity])
        page.blank()
    page.prose(f"Knowledge of {book.date}. `envdoctor rules ID` explains one rule.", style="dim")
    return page.text()


def _section(page: Page, heading: str, items: Iterable[str]) -> None:
    if unique := list(dict.fromkeys(items)):
        page.blank()
        page.prose(heading, style="bold")
        for item in unique:
            page.prose(item, lead="  - ")


def _remedy(remedy: Remedy) -> str:
    if remedy.advice:
        return ADVICE[remedy.advice]
    steps = [
        *(f"unset {name}" for name in remedy.unset),
        *(f"set {name} to {value}" for name, value in remedy.set.items()),
        *([" ".join(["pip", *remedy.pip])] if remedy.pip else []),
        *([" ".join(["conda install", *remedy.conda])] if remedy.conda else []),
        *remedy.commands,
    ]
    return generic(": ".join(filter(None, [remedy.title, "; ".join(steps)])))


def explanation(rule: Rule, book: Rulebook, console: Console) -> str:
    page = Page(console)
    page.prose(generic(rule.title), f"{rule.severity} {rule.id}: ", "bold", STYLES[rule.severity], indent=0)
    if rule.about:
        page.blank()
        page.prose(rule.about)
    for heading, supporting in (("Raised on any of", False), ("Further evidence", True)):
        cases = [case for case in rule.case if case.supporting == supporting]
        lines = (
            " ".join([generic(case.evidence), *(f"[{each.describe()}]" for each in case.when)])
            + "".join(f" /{pattern}/" for pattern in case.signatures)
            for case in cases
        )
        _section(page, heading, lines)
    _section(page, "An error when", (each.describe() for each in rule.error_when))
    _section(page, "Fixes, of which a report shows those that apply", map(_remedy, rule.fix))
    _section(page, "Takes the place of", [", ".join(rule.supersedes)] if rule.supersedes else [])
    _section(page, "Sources", (book.sources.get(key, key) for key in rule.sources))
    return page.text()


def as_json(rules: Iterable[Rule], book: Rulebook) -> str:
    described = [
        {
            "id": rule.id,
            "severity": rule.severity,
            "title": generic(rule.title),
            "family": book.families[rule.id],
            "about": rule.about,
            "fixes": list(dict.fromkeys(map(_remedy, rule.fix))),
            "supersedes": rule.supersedes,
            "sources": [book.sources.get(key, key) for key in rule.sources],
        }
        for rule in rules
    ]
    return json.dumps({"schema": "envdoctor.rules/1", "knowledge_date": book.date, "rules": described}, indent=2) + "\n"
