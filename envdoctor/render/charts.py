"""The bars and charts of a benchmark or a run, in characters."""

from statistics import mean

from envdoctor.model.benchmark import Benchmark
from envdoctor.model.facts import Run
from envdoctor.render import figures, timeline
from envdoctor.render.page import Page

EIGHTHS = " ▏▎▍▌▋▊▉"
LEVELS = {True: " ▁▂▃▄▅▆▇█", False: " ..::||##"}
COLUMNS, ROWS = 56, 3
BAR_WIDTH, CELL_WIDTH = 18, 17


def _bar(share: float, width: int, unicode: bool) -> str:
    if not unicode:
        return ("#" * round(share * width) or ".").ljust(width)
    whole, rest = divmod(max(1, round(share * width * 8)), 8)
    return ("█" * whole + EIGHTHS[rest].strip()).ljust(width)


def _bars(page: Page, bars: list[figures.Bar]) -> None:
    longest = max((bar.seconds for bar in bars), default=0) or 1
    for bar in bars:
        page.prose(bar.text, lead=f"  {bar.label:21}{_bar(bar.seconds / longest, BAR_WIDTH, page.unicode)} ")


def _chart(page: Page, result: Benchmark) -> None:
    names, rows = figures.bandwidth(result)
    top = max(result.gbps.get("link_limit", 0), *(rate or 0 for row in rows.values() for rate in row)) or 1

    def row(label: str, cells: list[str]) -> None:
        page.verbatim((f"  {label:>7}  " + "".join(cell.ljust(CELL_WIDTH) for cell in cells)).rstrip())

    row("", [figures.CURVES[name] for name in names])
    for count, rates in rows.items():
        cells = [f"{figures.rate(r):>5} {_bar(r / top, CELL_WIDTH - 7, page.unicode)}" if r else "" for r in rates]
        row(figures.size(count), cells)
    row("latency", [f"{figures.duration(result.latency_us[name] / 1e6):>8}" for name in names])


def draw(page: Page, result: Benchmark) -> None:
    page.prose(figures.title(result), style="bold")
    _bars(page, figures.phases(result))
    for line in (*figures.reading(result), *result.notes):
        page.prose(line, lead="  ")
    if result.curves:
        page.blank()
        page.prose(figures.bandwidth_title(result), style="bold")
        _chart(page, result)
    if peers := figures.peers(result):
        page.prose(peers, lead="  ")
    if bars := figures.alternatives(result):
        page.blank()
        page.prose("Other ways to move it", style="bold")
        _bars(page, bars)
        verdict, code = figures.advice(result)
        page.prose(verdict, lead="  ")
        for line in code:
            page.command(line)


def _columns(series: timeline.Series, seconds: float) -> list[float]:
    """The mean of the periods that end in each column, or else the one that covers it."""
    cells: list[list[float]] = [[] for _ in range(COLUMNS)]
    for end, value in series.points:
        cells[min(COLUMNS - 1, max(0, int(end / seconds * COLUMNS)))].append(value)
    return [mean(cell) if cell else series.at(seconds * (at + 0.5) / COLUMNS) for at, cell in enumerate(cells)]


def run_lines(run: Run, unicode: bool) -> list[str]:
    """Each series as a few rows of columns, over one axis of time."""
    found, lines = timeline.series(run), []
    if not found:
        return []
    seconds = timeline.length(found)
    for series in found:
        heights = [max(1, round(min(1, value / series.top) * ROWS * 8)) for value in _columns(series, seconds)]
        for row in reversed(range(ROWS)):
            cells = "".join(LEVELS[unicode][min(8, max(0, height - 8 * row))] for height in heights)
            label, scale = (series.label, series.unit(series.top)) if row == ROWS - 1 else ("", "" if row else "0")
            lines.append(f"  {label:11}{scale:>10} {cells}".rstrip())
    return [*lines, " " * 24 + "first step" + f"{timeline.elapsed(seconds)} later".rjust(COLUMNS - 10)]
