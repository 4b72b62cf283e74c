"""A document: what a result says, in blocks that every format can write.

In prose, what stands in backticks is code. All other text is literal, and each format escapes it.
"""

from collections.abc import Callable, Sequence
from typing import NamedTuple, TypeAlias


class Audience(NamedTuple):
    """Who a document is for. A `ticket` is posted or saved, so it leaves out less than a terminal does."""

    ticket: bool = False
    verbose: bool = False


class Prose(NamedTuple):
    """A paragraph. `tone` is "dim" for an aside, "bold", or a verdict or severity."""

    text: str
    tone: str = ""


class Bullets(NamedTuple):
    """A list of sentences. A terminal shows `marker` before each."""

    lines: Sequence[str]
    marker: str = ""


class Rows(NamedTuple):
    """Labels with their values. An empty label continues the row above."""

    rows: Sequence[tuple[str, str]]


class Code(NamedTuple):
    """Lines to copy, which are never wrapped, boxed or indented. `language` is a shell, "python" or "toml"."""

    lines: Sequence[str]
    language: str = "sh"


class Quote(NamedTuple):
    """A place in a file or a line of output, never wrapped, with the line of `code` that stands there."""

    text: str
    code: str | None = None


class Table(NamedTuple):
    """Rows of cells. The first row is the heading."""

    rows: Sequence[Sequence[str]]


class Bar(NamedTuple):
    label: str
    seconds: float
    text: str


class Bars(NamedTuple):
    """Durations side by side. `subject` says what each bar is, such as "Phase"."""

    subject: str
    bars: Sequence[Bar]


class Curve(NamedTuple):
    """GB/s by size in bytes, and the time of the smallest size."""

    name: str
    rates: dict[int, float]
    latency_seconds: float
    dashed: bool = False


class Bandwidth(NamedTuple):
    """Curves over the same sizes. `limit` is what the link can carry, in GB/s."""

    title: str
    curves: Sequence[Curve]
    limit: float | None = None

    @property
    def sizes(self) -> list[int]:
        return sorted({size for curve in self.curves for size in curve.rates})

    @property
    def highest(self) -> float:
        rates = [rate for curve in self.curves for rate in curve.rates.values()]
        return max(self.limit or 0, *rates) or 1


class Series(NamedTuple):
    """A measure over time, on an axis up to `top`. A point is the end of a period, in seconds, and its value."""

    label: str
    points: list[tuple[float, float]]
    top: float
    unit: Callable[[float], str]


class Timeline(NamedTuple):
    """Series over one axis of time, which starts at a run's first step."""

    series: Sequence[Series]

    @property
    def seconds(self) -> float:
        return max(series.points[-1][0] for series in self.series)


class Item(NamedTuple):
    """A labelled line with blocks that belong to it, such as a fix or a step. `mark` colours the label."""

    label: str
    title: str
    blocks: Sequence["Block"] = ()
    mark: str = "bold"


class Section(NamedTuple):
    """Blocks that are set apart from what is before them. `mark`, a verdict or severity, colours the `label`."""

    blocks: Sequence["Block"]
    title: str = ""
    label: str = ""
    mark: str = ""


Block: TypeAlias = Prose | Bullets | Rows | Code | Quote | Table | Bars | Bandwidth | Timeline | Item | Section


class Attachment(NamedTuple):
    """The facts that a ticket ends with, from which it can be diagnosed again. A terminal leaves them out."""

    data: dict[str, object]
    redacted: bool
    in_markdown: bool = True

    @property
    def title(self) -> str:
        return "All facts" if self.redacted else "All facts (not redacted)"


class Document(NamedTuple):
    """A whole output. `verdict` marks the headline."""

    headline: str
    verdict: str | None
    blocks: Sequence[Block]
    footer: Sequence[str] = ()
    attachment: Attachment | None = None
