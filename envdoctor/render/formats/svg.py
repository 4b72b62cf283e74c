"""Draws charts as inline SVG."""

import math
from html import escape

from envdoctor.render import units
from envdoctor.render.document import Bandwidth, Bars, Series

WIDTH = 720
COLOURS = ("#0072b2", "#009e73", "#d55e00", "#cc79a7")  # Okabe and Ito's, which the colour-blind can tell apart


def _svg(label: str, height: int, parts: list[str]) -> str:
    return f'<svg viewBox="0 0 {WIDTH} {height}" role="img" aria-label="{escape(label)}">{"".join(parts)}</svg>'


def _text(x: float, y: float, text: str, anchor: str = "start", fill: str = "currentColor") -> str:
    return f'<text x="{x:.0f}" y="{y:.0f}" text-anchor="{anchor}" fill="{fill}">{escape(text)}</text>'


def bars(chart: Bars) -> str:
    longest = max((bar.seconds for bar in chart.bars), default=0) or 1
    parts = []
    for position, bar in enumerate(chart.bars):
        y, length = 26 * position, max(1, 300 * bar.seconds / longest)
        parts += [
            _text(150, y + 17, bar.label, "end"),
            f'<rect x="160" y="{y + 4}" width="{length:.0f}" height="18" fill="{COLOURS[0]}"/>',
            _text(168 + length, y + 17, bar.text),
        ]
    return _svg(f"The time of each {chart.subject.lower()}", 26 * len(chart.bars) + 4, parts)


def _round_step(highest: float) -> float:
    """Returns the distance between ticks: a round number, of which five reach the highest value."""
    magnitude: float = 10 ** math.floor(math.log10(highest / 5))
    return next(factor * magnitude for factor in (1, 2, 5, 10) if factor * magnitude * 5 >= highest)


def bandwidth(chart: Bandwidth) -> str:
    step, sizes = _round_step(chart.highest), chart.sizes
    ticks = math.ceil(chart.highest / step)
    left, right, top, bottom = 50, WIDTH - 160, 12, 250

    def x(size: int) -> float:
        return left + (right - left) * sizes.index(size) / max(1, len(sizes) - 1)

    def y(gbps: float) -> float:
        return bottom - (bottom - top) * gbps / (step * ticks)

    def level(gbps: float, style: str) -> str:
        return f'<path d="M{left} {y(gbps):.0f}H{right}" stroke="currentColor" {style}/>'

    parts = [_text(x(size), bottom + 20, units.size(size), "middle") for size in sizes]
    for tick in range(ticks + 1):
        parts += [level(tick * step, 'opacity=".15"'), _text(left - 8, y(tick * step) + 4, f"{tick * step:g}", "end")]
    if limit := chart.limit:
        parts += [level(limit, 'stroke-dasharray="6 4"'), _text(left + 6, y(limit) + 16, "the link's limit")]
    for position, (curve, colour) in enumerate(zip(chart.curves, COLOURS, strict=False)):
        points = " ".join(f"{x(size):.0f},{y(gbps):.1f}" for size, gbps in curve.rates.items())
        dashes = ' stroke-dasharray="7 7"' if curve.dashed else ""
        parts += [
            f'<polyline points="{points}" fill="none" stroke="{colour}" stroke-width="2.5"{dashes}/>',
            _text(right + 24, top + 20 + 22 * position, curve.name, fill=colour),
        ]
    return _svg(chart.title, bottom + 30, parts)


def caption(series: Series) -> str:
    """Names a series, with its lowest and highest value."""
    values = [value for _, value in series.points]
    low, high = series.unit(min(values)), series.unit(max(values))
    return f"{series.label}: {low}" if low == high else f"{series.label}: {low} to {high}"


def over_time(series: Series, seconds: float) -> str:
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
        _text(x(seconds / 2), bottom + 20, units.elapsed(seconds / 2), "middle"),
        _text(right, bottom + 20, units.elapsed(seconds), "end"),
    ]
    # Each value holds for the period that ends at its point.
    stairs = "".join(f"V{y(value):.1f}H{x(end):.1f}" for end, value in series.points)
    parts += [
        f'<path d="M{left} {bottom}{stairs}V{bottom}Z" fill="{COLOURS[0]}" opacity=".2"/>',
        f'<path d="M{left} {y(series.points[0][1]):.1f}{stairs}" fill="none" stroke="{COLOURS[0]}" stroke-width="2"/>',
    ]
    return _svg(caption(series).replace(": ", " over the run: ", 1), bottom + 30, parts)
