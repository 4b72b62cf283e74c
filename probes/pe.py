"""Reads just enough of a 64-bit Windows DLL to tell what the loader will do with it.

Like the reader of ELF, it reads small pieces at known offsets.
"""

from __future__ import annotations

import os
import struct
from functools import lru_cache

PE32_PLUS = 0x20B
BY_ORDINAL = 1 << 63
BLOCK = 1 << 16
LONGEST_NAME = 1 << 13
MOST_ROWS = 1 << 17


class Pe:
    """One DLL. `linker` is the version of the toolset that made it, such as (14, 44)."""

    def __init__(self, path: str) -> None:
        """Raises OSError if the file cannot be read, and ValueError or struct.error if it is no such DLL."""
        self.path = path
        self.name = os.path.basename(path).lower()
        self._blocks: dict[int, bytes] = {}
        self._exports: set[str] | None = None
        head = self._read(0, 4096)
        (at,) = struct.unpack_from("<I", head, 0x3C)
        signature, count, optional_size, magic, major, minor = struct.unpack_from("<4s2xH12xH2xHBB", head, at)
        if head[:2] != b"MZ" or signature != b"PE\0\0" or magic != PE32_PLUS:
            raise ValueError("not a 64-bit PE file: " + path)
        self.linker = (major, minor)
        self._exports_at, self._imports_at = struct.unpack_from("<I4xI", head, at + 24 + 112)
        table = self._read(at + 24 + optional_size, 40 * count)
        # The address of each section in memory, and its size and place in the file.
        self._sections = list(struct.iter_unpack("<12xIII16x", table))
        self.truncated = any(offset + size > os.path.getsize(path) for _, size, offset in self._sections)

    def _read(self, at: int, size: int) -> bytes:
        with open(self.path, "rb", buffering=0) as file:
            file.seek(at)
            return file.read(size)

    def _at(self, address: int, size: int) -> bytes:
        """Returns what is at an address in memory. Names and small tables lie close together, so they are cached."""
        for start, length, offset in self._sections:
            if start <= address < start + length:
                at = offset + address - start
                if size > LONGEST_NAME:
                    return self._read(at, size)
                block = at - at % BLOCK
                if block not in self._blocks:
                    self._blocks[block] = self._read(block, BLOCK + LONGEST_NAME)
                return self._blocks[block][at - block : at - block + size]
        return b""

    def _string(self, address: int) -> str:
        text = self._at(address, 256)
        if b"\0" not in text:
            text = self._at(address, LONGEST_NAME)
        return text.partition(b"\0")[0].decode("latin-1")

    def _rows(self, layout: str, address: int) -> list[tuple[int, ...]]:
        """Returns a table that ends with a row of zeros."""
        rows: list[tuple[int, ...]] = []
        size = struct.calcsize(layout)
        while address and len(rows) < MOST_ROWS:
            data = self._at(address + len(rows) * size, size)
            if len(data) < size or not any(data):
                break
            rows.append(struct.unpack(layout, data))
        return rows

    def _descriptors(self) -> list[tuple[str, int]]:
        rows = self._rows("<I8xII", self._imports_at)
        return [(self._string(name), lookup or addresses) for lookup, name, addresses in rows]

    def needed(self) -> list[str]:
        """Returns the DLLs that must load with it. Those that it loads only on first use are not among them."""
        return list(dict.fromkeys(name for name, _ in self._descriptors()))

    def imports(self, dll: str) -> list[str]:
        """Returns the names that it takes from one DLL. What it takes by number is left out."""
        names = []
        for name, table in self._descriptors():
            if name.lower() == dll.lower():
                names += [self._string(entry + 2) for (entry,) in self._rows("<Q", table) if entry < BY_ORDINAL]
        return names

    def exports(self) -> set[str]:
        if self._exports is None:
            directory = self._at(self._exports_at, 40)
            count, at = struct.unpack("<24xI4xI4x", directory) if len(directory) == 40 else (0, 0)
            table = self._at(at, 4 * min(count, MOST_ROWS))
            self._exports = {self._string(name) for (name,) in struct.iter_unpack("<I", table[: len(table) & ~3])}
        return self._exports


@lru_cache(maxsize=512)
def open_pe(path: str) -> Pe | None:
    try:
        return Pe(path)
    except (OSError, ValueError, struct.error):
        return None
