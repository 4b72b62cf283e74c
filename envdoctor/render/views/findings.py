"""Findings and their fixes, as every view shows them."""

from collections.abc import Sequence

from msgspec.structs import replace

from envdoctor.model.facts import Location
from envdoctor.model.findings import Finding, Fix
from envdoctor.render.document import Block, Bullets, Code, Item, Prose, Quote, Section

MOST_BRIEF_PLACES = 5


def place(location: Location) -> str:
    """Writes a location as editors and terminals read it."""
    cell = f"cell {location.cell}" if location.cell else None
    return ":".join(str(part) for part in (location.path, cell, location.line, location.column) if part)


def how_to(fix: Fix, shell: str | None) -> list[Block]:
    """Returns what stands below a fix's title: its edit, its commands and its note."""
    blocks: list[Block] = []
    if fix.note and fix.conditional:
        blocks.append(Prose(fix.note))
    if fix.edit and fix.edit.language == "python":  # code is changed where the finding is
        blocks.append(Code(fix.edit.lines, "python"))
    elif fix.edit:
        blocks += [Prose(f"Put this in {fix.edit.path}:"), Code(fix.edit.lines, fix.edit.language)]
        if fix.commands:
            blocks.append(Prose("Then run:"))
    blocks.append(Code(fix.commands, shell or "sh"))
    if fix.note and not fix.conditional:
        blocks.append(Prose(fix.note, "dim"))
    return blocks


def fixes(alternatives: Sequence[Fix], shell: str | None, later: str = "Or", close: bool = False) -> list[Block]:
    """Lays out fixes. `later` labels those after the first, and with `close` they are not set apart."""
    blocks: list[Block] = []
    for position, fix in enumerate(alternatives):
        label = f"{later}:" if position else "Fix:"
        ending = ":" if fix.commands or fix.edit else "."
        item = Item(label, fix.title + ending, how_to(fix, shell))
        blocks.append(item if close else Section([item]))
    return blocks


def details(finding: Finding, shell: str | None, close: bool = False) -> list[Block]:
    """Returns what stands below a finding's title: its line of code, its evidence and its fixes."""
    blocks: list[Block] = []
    if location := finding.location:
        blocks.append(Quote(place(location), (location.text or "").strip()))
    return [*blocks, Bullets(finding.evidence), *fixes(finding.fixes, shell, close=close)]


def grouped(findings: Sequence[Finding]) -> list[list[Finding]]:
    """Gathers the findings that are one mistake on many lines."""
    groups: dict[object, list[Finding]] = {}
    for position, finding in enumerate(findings):
        key = (finding.id, finding.severity, finding.title) if finding.location else position
        groups.setdefault(key, []).append(finding)
    return list(groups.values())


def _title(group: list[Finding]) -> str:
    if len(group) == 1:
        return group[0].title
    return f"{group[0].title} ({len(group):,} places)"


def label(severity: str, rule: str) -> str:
    return f"{severity} `{rule}`:"


def section(group: list[Finding], blocks: Sequence[Block]) -> Section:
    """Puts blocks under the heading of a group of findings."""
    return Section(blocks, _title(group), label(group[0].severity, group[0].id), group[0].severity)


def in_full(group: list[Finding], shell: str | None) -> Section:
    """Explains the first finding of a group, and gives for the others only what is their own."""
    first, *others = group
    blocks = details(first, shell, close=bool(others))
    for finding in others:
        evidence = [line for line in finding.evidence if line not in first.evidence]
        own_fixes = [fix for fix in finding.fixes if fix.edit or fix not in first.fixes]
        blocks.append(Section(details(replace(finding, evidence=evidence, fixes=own_fixes), shell, close=True)))
    return section(group, blocks)


def in_brief(group: list[Finding]) -> Item:
    """Gives a group's title and its first few places."""
    places = [Quote(place(finding.location)) for finding in group[:MOST_BRIEF_PLACES] if finding.location]
    if len(group) > MOST_BRIEF_PLACES:
        places.append(Quote(f"and {len(group) - MOST_BRIEF_PLACES} more"))
    return Item(label(group[0].severity, group[0].id), _title(group), places, mark="dim")
