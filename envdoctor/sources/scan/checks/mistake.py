"""What a check hands back."""

import ast
from dataclasses import dataclass, field

from envdoctor.sources.scan.edits.patches import Patch, shown
from envdoctor.sources.scan.model.events import Frame
from envdoctor.sources.scan.syntax import first_line


@dataclass
class Mistake:
    """A case of a rule in knowledge/rules/, at a place.

    The rule's text is filled in with `values`, and with the names of the other `places` that take part. The
    `patches` remove the mistake, where a safe edit is known. A `mild` case gives way to another at the same place,
    which a different way into the code may show.
    """

    rule: str
    case: str
    at: Frame
    values: dict[str, str] = field(default_factory=dict)
    places: dict[str, Frame] = field(default_factory=dict)
    patches: list[Patch] = field(default_factory=list)
    mild: bool = False

    def __post_init__(self) -> None:
        # A fix names only the finding's own file. A lambda has no statements of its own to change.
        function = self.at.scope.function
        in_lambda = function is not None and isinstance(function.node, ast.Lambda)
        if in_lambda or any(patch.source is not self.at.source for patch in self.patches):
            self.patches = []

    def paths(self) -> set[str]:
        """Gives the files that take part."""
        return {frame.source.path for frame in (self.at, *self.places.values())}

    def change(self) -> list[str]:
        """Gives the lines of the edit as they are shown."""
        return shown(self.patches, first_line(self.at.node))

    def described(self) -> dict[str, str | int | float]:
        """Gives all that fills in the rule's text."""
        described: dict[str, str | int | float] = dict(self.values)
        for name, frame in self.places.items():
            described[name] = frame.source.place(frame.node, self.at.source)
        return described
