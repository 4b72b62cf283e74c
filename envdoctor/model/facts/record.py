"""The base of every group of facts."""

from typing import Annotated

from msgspec import Meta, Struct

PUBLIC = Meta(extra={"public": True})
# A version, a product's name or a fixed word. Redaction looks for names and addresses in every other text.
Public = Annotated[str, PUBLIC]


class Record(Struct, frozen=True, omit_defaults=True):
    pass
