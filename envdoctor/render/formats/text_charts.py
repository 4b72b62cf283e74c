"""Draws charts in characters, and gives their figures as tables."""

from statistics import mean

from envdoctor.render import units
from envdoctor.render.document import Bandwidth, Bars, Series, Table, Timeline

EIGHTHS = " ▏▎▍▌▋▊▉"
LEVELS, ASCII_LEVELS = " ▁▂▃▄▅▆▇█", " ..::||##"
COLUMNS, ROWS = 56, 3
BAR_WIDTH, CELL_WIDTH = 18, 17


def _bar(share: float, width: int, unicode: bool) -> str:
    if not unicode:
        return ("#" * round(share * width) or ".").ljust(width)
    whole, rest = divmod(max(1, round(share * width * 8)), 8)
    return ("█" * whole + EIGHTHS[rest].strip()).ljust(width)


def bars(chart: Bars, unicode: bool) -> list[tuple[str, str]]:
    """Returns each bar with its label, and the text that follows it."""
    longest = max((bar.seconds for bar in chart.bars), default=0) or 1
    return [(f"  {bar.label:21}{_bar(bar.seconds / longest, BAR_WIDTH, unicode)} ", bar.text) for bar in chart.bars]


def bandwidth(chart: Bandwidth, unicode: bool) -> list[str]:
    """Returns a row for each size, with a rate and a bar for each curve."""

    def row(label: str, cells: list[str]) -> str:
        return (f"  {label:>7}  " + "".join(cell.ljust(CELL_WIDTH) for cell in cells)).rstrip()

    def cell(gbps: float | None) -> str:
        if not gbps:
            return ""
        return f"{units.rate(gbps):>5} {_bar(gbps / chart.highest, CELL_WIDTH - 7, unicode)}"

    lines = [row("", [curve.name for curve in chart.curves])]
    for size in chart.sizes:
        lines.append(row(units.size(size), [cell(curve.rates.get(size)) for curve in chart.curves]))
    lines.append(row("latency", [f"{units.duration(curve.latency_seconds):>8}" for curve in chart.curves]))
    return lines


def bandwidth_table(chart: Bandwidth) -> Table:
    rows = [["Size", *(curve.name for curve in chart.curves)]]
    for size in chart.sizes:
        rates = [curve.rates.get(size) for curve in chart.curves]
        rows.append([units.size(size), *(units.rate(gbps) if gbps else "" for gbps in rates)])
    rows.append(["latency", *(units.duration(curve.latency_seconds) for curve in chart.curves)])
    return Table(rows)


def _value_at(series: Series, moment: float) -> float:
    for end, value in series.points:
        if end >= moment:
            return value
    return series.points[-1][1]


def _heights(series: Series, seconds: float) -> list[int]:
    """Returns each column's height in eighths of a row: the mean of the periods that end in it, if any do."""
    columns: list[list[float]] = [[] for _ in range(COLUMNS)]
    for end, value in series.points:
        columns[min(COLUMNS - 1, max(0, int(end / seconds * COLUMNS)))].append(value)
    heights = []
    for position, values in enumerate(columns):
        value = mean(values) if values else _value_at(series, seconds * (position + 0.5) / COLUMNS)
        heights.append(max(1, round(min(1, value / series.top) * ROWS * 8)))
    return heights


def timeline(chart: Timeline, unicode: bool) -> list[str]:
    """Returns a few rows of columns for each series, and the axis below them."""
    levels = LEVELS if unicode else ASCII_LEVELS
    lines = []
    for series in chart.series:
        heights = _heights(series, chart.seconds)
        captions = {ROWS - 1: (series.label, series.unit(series.top)), 0: ("", "0")}
        for row in reversed(range(ROWS)):
            cells = "".join(levels[min(8, max(0, height - 8 * row))] for height in heights)
            label, scale = captions.get(row, ("", ""))
            lines.append(f"  {label:11}{scale:>10} {cells}".rstrip())
    lines.append(" " * 24 + "first step" + f"{units.elapsed(chart.seconds)} later".rjust(COLUMNS - 10))
    return lines
