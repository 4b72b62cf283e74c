"""What a detector hands to the engine."""

from collections.abc import Callable, Iterator, Sequence
from typing import Any, NamedTuple

from envdoctor.machine import Patient
from envdoctor.model.facts import Location
from envdoctor.model.findings import Severity


class Sign(NamedTuple):
    """A case of a rule was seen. `values` fill the placeholders in its evidence and fixes.

    Each `location` gives a finding of its own, and `change` is the code as it should be there.
    """

    case: str
    values: dict[str, Any]
    severity: Severity | None = None
    location: Location | None = None
    change: Sequence[str] = ()


def sign(case: str, severity: Severity | None = None, /, **values: Any) -> Sign:
    return Sign(case, values, severity)


Signs = Iterator[Sign]
Detector = Callable[[Patient], Signs]
