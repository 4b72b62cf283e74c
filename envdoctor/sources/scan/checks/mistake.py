"""What a check hands back."""

from dataclasses import dataclass, field

from envdoctor.sources.scan.edits.patches import Patch
from envdoctor.sources.scan.model.events import Frame


@dataclass
class Mistake:
    """A case of a rule in knowledge/rules/, at a place.

    The rule's text is filled in with `values`, and with the names of the other `places` that take part. The
    `patches` remove the mistake, where a safe edit is known.
    """

    rule: str
    case: str
    at: Frame
    values: dict[str, str] = field(default_factory=dict)
    places: dict[str, Frame] = field(default_factory=dict)
    patches: list[Patch] = field(default_factory=list)

    def described(self) -> dict[str, str | int | float]:
        """Gives all that fills in the rule's text."""
        described: dict[str, str | int | float] = dict(self.values)
        for name, frame in self.places.items():
            described[name] = frame.source.place(frame.node)
        return described
