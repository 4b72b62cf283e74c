"""The bars and charts of a benchmark or a run, as inline SVG."""

import math
from html import escape

from envdoctor.model.benchmark import Benchmark
from envdoctor.render import figures, timeline

WIDTH = 720
COLOURS = ("#0072b2", "#009e73", "#d55e00", "#cc79a7")  # Okabe and Ito's, which the colour-blind can tell apart


def _svg(label: str, height: int, parts: list[str]) -> str:
    return f'<svg viewBox="0 0 {WIDTH} {height}" role="img" aria-label="{escape(label)}">{"".join(parts)}</svg>'


def _text(x: float, y: float, text: str, anchor: str = "start", fill: str = "currentColor") -> str:
    return f'<text x="{x:.0f}" y="{y:.0f}" text-anchor="{anchor}" fill="{fill}">{escape(text)}</text>'


def bars(label: str, rows: list[figures.Bar]) -> str:
    longest = max((row.seconds for row in rows), default=0) or 1
    parts = []
    for index, row in enumerate(rows):
        y, length = 26 * index, max(1, 300 * row.seconds / longest)
        parts += [
            _text(150, y + 17, row.label, "end"),
            f'<rect x="160" y="{y + 4}" width="{length:.0f}" height="18" fill="{COLOURS[0]}"/>',
            _text(168 + length, y + 17, row.text),
        ]
    return _svg(label, 26 * len(rows) + 4, parts)


def chart(result: Benchmark) -> str:
    names, rows = figures.bandwidth(result)
    limit = result.gbps.get("link_limit")
    highest = max(limit or 0, *(rate or 0 for row in rows.values() for rate in row)) or 1
    magnitude = 10 ** math.floor(math.log10(highest / 5))
    step: float = next(each * magnitude for each in (1, 2, 5, 10) if each * magnitude * 5 >= highest)
    ticks = math.ceil(highest / step)
    left, right, top, bottom = 50, WIDTH - 160, 12, 250

    def y(gbps: float) -> float:
        return bottom - (bottom - top) * gbps / (step * ticks)

    def level(gbps: float, style: str) -> str:
        return f'<path d="M{left} {y(gbps):.0f}H{right}" stroke="currentColor" {style}/>'

    xs = {count: left + (right - left) * index / max(1, len(rows) - 1) for index, count in enumerate(rows)}
    parts = [_text(x, bottom + 20, figures.size(count), "middle") for count, x in xs.items()]
    for tick in range(ticks + 1):
        parts += [level(tick * step, 'opacity=".15"'), _text(left - 8, y(tick * step) + 4, f"{tick * step:g}", "end")]
    if limit:
        parts += [level(limit, 'stroke-dasharray="6 4"'), _text(left + 6, y(limit) + 16, "the link's limit")]
    for index, (name, colour) in enumerate(zip(names, COLOURS, strict=False)):
        points = " ".join(f"{xs[each.bytes]:.0f},{y(each.gbps):.1f}" for each in result.curves[name])
        # Up and down often coincide, so one of them lets the other show through.
        dashes = ' stroke-dasharray="7 7"' if name.startswith("d2h") else ""
        parts += [
            f'<polyline points="{points}" fill="none" stroke="{colour}" stroke-width="2.5"{dashes}/>',
            _text(right + 24, top + 20 + 22 * index, figures.CURVES[name], fill=colour),
        ]
    return _svg(figures.bandwidth_title(result), bottom + 30, parts)


def over_time(series: timeline.Series, seconds: float) -> str:
    left, right, top, bottom = 80, WIDTH - 10, 12, 132

    def x(moment: float) -> float:
        return left + (right - left) * max(0, moment) / seconds

    def y(value: float) -> float:
        return bottom - (bottom - top) * min(1, value / series.top)

    parts = []
    for value in (0, series.top / 2, series.top):
        parts += [
            f'<path d="M{left} {y(value):.0f}H{right}" stroke="currentColor" opacity=".15"/>',
            _text(left - 8, y(value) + 4, series.unit(value) if value else "0", "end"),
        ]
    parts += [
        _text(left, bottom + 20, "first step"),
        _text(x(seconds / 2), bottom + 20, timeline.elapsed(seconds / 2), "middle"),
        _text(right, bottom + 20, timeline.elapsed(seconds), "end"),
    ]
    # Each value holds for the period that ends at its point.
    stairs = "".join(f"V{y(value):.1f}H{x(end):.1f}" for end, value in series.points)
    parts += [
        f'<path d="M{left} {bottom}{stairs}V{bottom}Z" fill="{COLOURS[0]}" opacity=".2"/>',
        f'<path d="M{left} {y(series.points[0][1]):.1f}{stairs}" fill="none" stroke="{COLOURS[0]}" stroke-width="2"/>',
    ]
    return _svg(f"{series.label} over the run: {series.span}", bottom + 30, parts)
