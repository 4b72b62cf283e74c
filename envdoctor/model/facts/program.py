"""What was seen in the user's program, by reading it or by watching it run."""

from envdoctor.model.facts.record import Public, Record


class Location(Record, frozen=True):
    """Lines and columns count from 1. In a notebook, `line` counts within `cell`. `text` is the line itself."""

    path: str
    line: int
    column: int | None = None
    cell: int | None = None
    text: str | None = None


class Observation(Record, frozen=True):
    """A case of a rule. `values` fill its placeholders, and `change` is the code as it should be."""

    rule: Public
    case: Public
    location: Location | None = None
    values: dict[str, str | int | float] = {}
    change: list[str] = []
