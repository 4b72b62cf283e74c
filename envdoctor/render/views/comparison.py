"""The differences between two machines."""

from envdoctor.model.comparison import Compared, Comparison, Difference, Value
from envdoctor.render.document import Audience, Block, Document, Rows, Section, Table
from envdoctor.render.views import findings

LETTERS = "AB"


def shown(value: Value) -> str:
    if value is None:
        return "unknown"
    return str(value) or "(empty)"


def state(verdict: str, alarms: list[str]) -> str:
    """Gives a machine's verdict, with the ids of its warnings and errors."""
    return f"{verdict}: {', '.join(alarms)}" if alarms else verdict


def fixes(result: Comparison) -> Section:
    goal = f"To make {result.machines[result.worse].name} like {result.machines[result.better].name}"
    return Section(findings.fixes(result.fixes, None, later="Then"), goal)


def _machine(machine: Compared) -> str:
    return f"{machine.name} ({state(machine.verdict, machine.findings)})"


def _why(difference: Difference) -> str:
    if difference.explains:
        return f"{difference.why}; bears on {', '.join(difference.explains)}"
    return difference.why


def _differences(result: Comparison, audience: Audience) -> list[Block]:
    if audience.ticket and result.differences:
        rows = [["Fact", *LETTERS, "Why it matters"]]
        for difference in result.differences:
            rows.append([difference.fact, *map(shown, difference.values), _why(difference)])
        return [Table(rows)]
    sections: list[Block] = []
    for difference in result.differences:
        values = Rows(list(zip(LETTERS, map(shown, difference.values), strict=True)))
        sections.append(Section([values], f"{difference.fact}: {_why(difference)}"))
    return sections


def document(result: Comparison, audience: Audience) -> Document:
    """The machines get letters, since their names may be long paths."""
    causes = [difference.fact for difference in result.differences if not difference.noise]
    headline = f"The likeliest cause is {causes[0]}" if causes else "Nothing that matters is known to differ"
    machines = Rows(list(zip(LETTERS, map(_machine, result.machines), strict=True)))
    blocks = [Section([machines]), *_differences(result, audience)]
    if result.fixes:
        blocks.append(fixes(result))
    footer = []
    if result.hidden:
        footer.append(f"{result.hidden} more, which are noise or known for one machine only, show with --verbose.")
    return Document(headline, None, blocks, footer)
