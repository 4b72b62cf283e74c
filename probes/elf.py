"""Reads just enough of a 64-bit little-endian ELF file to tell what the loader will do with it.

It reads small pieces at known offsets: mapping a gigabyte of kernels costs far more time and memory.
"""

from __future__ import annotations

import os
import struct
from array import array
from functools import lru_cache
from typing import Iterable, Iterator

DT_NEEDED, DT_SONAME, DT_RPATH, DT_RUNPATH = 1, 14, 15, 29
STB_GLOBAL = 1


class Elf:
    def __init__(self, path: str) -> None:
        """Raises OSError if the file cannot be read, and ValueError if it is not this kind of ELF."""
        self.path = path
        self._name_blocks: dict[int, bytes] = {}
        self._undefined: list[bytes] | None = None
        self._versions: set[str] | None = None
        self.size = os.path.getsize(path)
        head = self.read(0, 64)
        if len(head) < 64 or head[:6] != b"\x7fELF\x02\x01":
            raise ValueError("not a 64-bit little-endian ELF file: " + path)
        self.machine, programs_at, sections_at, programs, sections, names_index = struct.unpack_from(
            "<18xH12xQQ8xH2xHH", head
        )
        segments = self._rows("<I4xQ16xQ16x", programs_at, programs * 56)
        self.truncated = len(segments) < programs or any(
            kind == 1 and at + size > self.size for kind, at, size in segments
        )
        self.sections: dict[str, tuple[int, int]] = {}
        rows = self._rows("<I20xQQ24x", sections_at, sections * 64)
        if names_index < len(rows):
            names = self.read(*rows[names_index][1:]).decode("latin-1")
            self.sections = {names[name : names.find("\0", name)]: (at, size) for name, at, size in rows}

        tags = self._rows("<qQ", *self.sections.get(".dynamic", (0, 0)))
        values = [(tag, self._name(at)) for tag, at in tags if tag in (DT_NEEDED, DT_SONAME, DT_RPATH, DT_RUNPATH)]
        single = dict(values)
        self.needed = [name for tag, name in values if tag == DT_NEEDED]
        self.soname = single.get(DT_SONAME, os.path.basename(path))
        self.runpath = self._folders(single.get(DT_RUNPATH))
        self.rpath = [] if self.runpath else self._folders(single.get(DT_RPATH))

    def read(self, at: int, size: int) -> bytes:
        if at >= self.size:
            return b""
        with open(self.path, "rb", buffering=0) as file:
            file.seek(at)
            return file.read(min(size, self.size - at))

    def section(self, name: str) -> bytes:
        return self.read(*self.sections.get(name, (0, 0)))

    def _rows(self, layout: str, at: int, size: int) -> list[tuple[int, ...]]:
        data = self.read(at, size)
        return list(struct.iter_unpack(layout, data[: len(data) - len(data) % struct.calcsize(layout)]))

    def _name(self, at: int) -> str:
        # The names that are asked for one by one lie close together.
        block = at & ~0x3FFF
        if block not in self._name_blocks:
            self._name_blocks[block] = self.read(self.sections.get(".dynstr", (0, 0))[0] + block, 0x8000)
        return _string(self._name_blocks[block], at - block)

    def _folders(self, search_path: str | None) -> list[str]:
        origin = os.path.dirname(os.path.abspath(self.path))
        entries = search_path.split(":") if search_path else []
        return [entry.replace("${ORIGIN}", origin).replace("$ORIGIN", origin) for entry in entries]

    def _symbols(self, count: int | None = None) -> Iterator[tuple[bytes, int, bool]]:
        """The name and binding of the first dynamic symbols, and whether each is defined here."""
        at, size = self.sections.get(".dynsym", (0, 0))
        names = self.section(".dynstr")
        for name, info, section in self._rows("<IBxH16x", at, size if count is None else count * 24):
            yield names[name : names.find(b"\0", name)], info >> 4, section != 0

    def undefined(self) -> list[bytes]:
        """The symbols that must come from elsewhere. Weak ones may stay unresolved, and are left out."""
        if self._undefined is None:
            # With a GNU hash table, the undefined symbols come before the hashed ones.
            header = self._rows("<4xI", self.sections[".gnu.hash"][0], 8) if ".gnu.hash" in self.sections else []
            symbols = self._symbols(header[0][0] if header else None)
            self._undefined = [name for name, binding, defined in symbols if binding == STB_GLOBAL and not defined]
        return self._undefined

    def defines(self, wanted: Wanted) -> set[bytes]:
        table = self.section(".gnu.hash")
        if len(table) < 16:
            return {name for name, _, defined in self._symbols() if defined and name in wanted.names}
        buckets, _, bloom_words, _ = struct.unpack_from("<4I", table)
        # The chains hold 31 bits of each name's hash, enough to do without the names.
        chains = array("I", table[16 + 8 * bloom_words + 4 * buckets : len(table) & ~3])
        return {name for value in wanted.hashes.intersection(chains) for name in wanted.by_hash[value | 1]}

    def versions_needed(self) -> Iterator[tuple[str, str]]:
        """Pairs such as ("libstdc++.so.6", "GLIBCXX_3.4.30")."""
        table = self.section(".gnu.version_r")
        for at in _chain(table, 0, 12):
            file, first = struct.unpack_from("<II", table, at + 4)
            library = self._name(file)
            for entry in _chain(table, at + first, 12):
                flags, name = struct.unpack_from("<H2xI", table, entry + 4)
                if not flags & 2:  # VER_FLG_WEAK
                    yield library, self._name(name)

    def versions_defined(self) -> set[str]:
        if self._versions is None:
            table = self.section(".gnu.version_d")
            entries = (at + struct.unpack_from("<I", table, at + 12)[0] for at in _chain(table, 0, 16))
            self._versions = {self._name(struct.unpack_from("<I", table, entry)[0]) for entry in entries}
        return self._versions


class Wanted:
    """Symbol names, hashed once for looking up in many libraries."""

    def __init__(self, names: Iterable[bytes]) -> None:
        self.names = set(names)
        self.by_hash: dict[int, list[bytes]] = {}
        for name in self.names:
            value = 5381
            for byte in name:
                value = (value * 33 + byte) & 0xFFFFFFFF
            self.by_hash.setdefault(value | 1, []).append(name)
        self.hashes = set(self.by_hash) | {value - 1 for value in self.by_hash}


def _chain(table: bytes, at: int, next_field: int) -> Iterator[int]:
    """The offsets of records that each say how far away the next one is."""
    while at + next_field + 4 <= len(table):
        yield at
        (step,) = struct.unpack_from("<I", table, at + next_field)
        if not step:
            return
        at += step


def _string(table: bytes, at: int) -> str:
    return os.fsdecode(table[at : table.find(b"\0", at)])


@lru_cache(maxsize=512)
def open_elf(path: str) -> Elf | None:
    try:
        return Elf(path)
    except (OSError, ValueError):
        return None
