"""The GPU architectures that a build of torch has code for, read from its libraries."""

from __future__ import annotations

import os
import re
import struct
from collections import Counter

from .elf import Elf, open_elf

FATBIN_MAGIC = 0xBA55ED50
PTX, SASS = 1, 2
CHUNK = 1 << 20
LONGEST_FLAGS = 4096


def from_flags(flags: str) -> tuple[list[str], list[str]]:
    """Returns the machine-code and PTX targets, such as "86" and "90a", in nvcc's -gencode flags."""
    codes = re.findall(r"(sm|compute)_(\d+[af]?)", " ".join(re.findall(r"code=(\[[^]]*]|\w+)", flags)))
    sass = list(dict.fromkeys(sm for kind, sm in codes if kind == "sm"))
    ptx = list(dict.fromkeys(sm for kind, sm in codes if kind == "compute"))
    return sass, ptx


def compiler_flags(library: Elf) -> str | None:
    """The flags that torch.__config__.show() prints."""
    start, size = library.sections.get(".rodata", (0, 0))
    for at in range(start, start + size, CHUNK):
        found = library.read(at, CHUNK + 16).find(b"-gencode;arch=")
        if found >= 0:
            return library.read(at + found, LONGEST_FLAGS).partition(b"\0")[0].decode("ascii", "replace")
    return None


def from_fatbins(library: Elf, least_share: float = 0.25) -> tuple[list[str], list[str]]:
    """Returns the targets that at least this share of the fat binaries hold. A few are always built for others."""
    counts: Counter[tuple[int, int, str]] = Counter()
    at, size = library.sections.get(".nv_fatbin", (0, 0))
    end = min(at + size, library.size)
    while at + 16 <= end:
        magic, header, body = struct.unpack("<I2xHQ", library.read(at, 16))
        if magic != FATBIN_MAGIC or header < 16:  # padding
            at += 8
            continue
        entry, at = at + header, at + header + body
        while entry + 48 <= min(at, end):
            kind, header, payload, sm, flags = struct.unpack("<H2xIQ12xI8xQ", library.read(entry, 48))
            counts[kind, sm, "a" if flags & 0x100000 else "f" if flags & 0x200000 else ""] += 1
            entry += max(header, 48) + payload
    most = max(counts.values(), default=0)
    common = sorted(target for target, count in counts.items() if count >= least_share * most)
    sass = [f"{sm}{suffix}" for kind, sm, suffix in common if kind == SASS]
    ptx = [f"{sm}{suffix}" for kind, sm, suffix in common if kind == PTX]
    return sass, ptx


def architectures(folder: str) -> tuple[list[str], list[str]] | None:
    """Returns the machine-code and PTX targets of the build whose libraries are in `folder`."""
    names = ("libtorch_cuda_cpp.so", "libtorch_cuda_cu.so", "libtorch_cuda.so", "libtorch.so", "libcaffe2_gpu.so")
    libraries = list(filter(None, (open_elf(os.path.join(folder, name)) for name in names)))
    # The flags come first: they describe torch's own kernels, whereas a library that has cuDNN linked in
    # holds fat binaries for more GPUs than torch can use.
    for library in libraries:
        targets = from_flags(compiler_flags(library) or "")
        if any(targets):
            return targets
    return next(filter(any, map(from_fatbins, libraries)), None)
