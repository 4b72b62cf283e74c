"""A comparison of machines, in each format."""

from rich.console import Console

from envdoctor.model.comparison import Comparison, Difference, Value
from envdoctor.render import html, markdown, terminal
from envdoctor.render.page import Page


def _headline(result: Comparison) -> str:
    causes = [each for each in result.differences if not each.noise]
    return f"The likeliest cause is {causes[0].fact}" if causes else "Nothing that matters is known to differ"


def _machines(result: Comparison) -> list[tuple[str, str]]:
    return [(each.name, ": ".join(filter(None, [each.verdict, ", ".join(each.findings)]))) for each in result.machines]


def _why(difference: Difference) -> str:
    return difference.why + (f"; bears on {', '.join(difference.explains)}" if difference.explains else "")


def shown(value: Value) -> str:
    return "unknown" if value is None else "(empty)" if value == "" else str(value)


def _values(difference: Difference) -> list[str]:
    return [shown(value) for value in difference.values]


def _table(result: Comparison) -> list[list[str]]:
    heading = ["Fact", *(each.name for each in result.machines), "Why it matters"]
    return [heading, *([each.fact, *_values(each), _why(each)] for each in result.differences)]


def goal(result: Comparison) -> str:
    return f"To make {result.machines[result.worse].name} like {result.machines[result.better].name}"


def _hidden(result: Comparison) -> str:
    return (
        f"{result.hidden} more, which are noise or known for one machine only, show with --verbose."
        if result.hidden
        else ""
    )


def as_text(result: Comparison, console: Console) -> str:
    page = Page(console)
    page.prose(_headline(result), style="bold")
    page.blank()
    # Letters, since the names may be long paths.
    letters = [chr(65 + at) if at < 26 else str(at + 1) for at in range(len(result.machines))]
    for letter, (name, verdict) in zip(letters, _machines(result), strict=True):
        page.prose(f"{name} ({verdict})", lead=f"  {letter}  ")
    for difference in result.differences:
        page.blank()
        page.prose(f"{difference.fact}: {_why(difference)}", style="dim" if difference.noise else "bold")
        for letter, value in zip(letters, _values(difference), strict=True):
            page.prose(value, lead=f"  {letter}  ")
    if result.fixes:
        page.blank()
        page.prose(goal(result), style="bold")
        terminal.fixes(page, result.fixes, later="Then")
    if result.hidden:
        page.blank()
        page.prose(_hidden(result), style="dim")
    return page.text()


def as_markdown(result: Comparison) -> str:
    lines = [
        f"### {markdown.prose(_headline(result))}",
        "",
        *markdown.table([("Machine", "Verdict"), *_machines(result)]),
    ]
    lines += markdown.table(_table(result)) if result.differences else []
    if result.fixes:
        lines += [f"#### {markdown.prose(goal(result))}", "", *markdown.fixes(result.fixes, "", later="Then")]
    return "\n".join([*lines, _hidden(result)]).rstrip() + "\n"


def as_html(result: Comparison) -> str:
    parts = [html.table(_machines(result)), "<h2>Differences</h2>", html.table(_table(result))]
    if result.fixes:
        parts += [f"<h2>{html.prose(goal(result))}</h2>", *html.fixes(result.fixes, later="Then")]
    return html.page(_headline(result), "unknown", parts, _hidden(result))
