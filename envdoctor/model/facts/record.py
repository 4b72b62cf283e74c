"""The base of every group of facts."""

from msgspec import Struct


class Record(Struct, frozen=True, omit_defaults=True):
    pass
