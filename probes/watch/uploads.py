"""Sums up the uploads of each line, and finds those that upload the same data again."""

from __future__ import annotations

import ctypes
import weakref
import zlib
from typing import Any

from . import places, tensors
from .journal import Part
from .loaders import Loaders
from .places import MaybePlace
from .steps import Steps

# Module.to() moves buffers from functions of these names, and models are moved on purpose.
MOVING_A_MODEL = ("convert", "<lambda>")
MOST_SITES, MOST_CALLERS = 128, 4
REMEMBERED, MOST_BETWEEN = 32, 2
SMALLEST, LARGEST_CHECKED, LARGE = 256, 1 << 28, 1 << 18
SAMPLED_BYTES, VARIED = 192, 48
PROOFS, MOST_CHECKSUMS = 3, 16

_view = ctypes.PYFUNCTYPE(ctypes.py_object, ctypes.c_void_p, ctypes.c_ssize_t, ctypes.c_int)(
    ("PyMemoryView_FromMemory", ctypes.pythonapi)
)
READ_ONLY = 0x100


def _memory(tensor: Any) -> memoryview:
    """Returns all the bytes from a tensor's first element to its last, without a copy and without numpy."""
    span = 1 + sum((size - 1) * stride for size, stride in zip(tensor.shape, tensor.stride()))
    view: memoryview = _view(tensor.data_ptr(), span * tensor.element_size(), READ_ONLY)
    return view


def _version(tensor: Any) -> int:
    try:
        return int(tensor._version)
    except RuntimeError:  # tensors that were made in inference mode have none
        return 0


def _callers() -> list[places.Place]:
    """Returns the lines that lead to the running call, the innermost first, with one for each named function."""
    lines: dict[Any, places.Place] = {}
    for frame in places.stack():
        anonymous = frame.f_code.co_name in ("<listcomp>", "<dictcomp>", "<genexpr>", "<lambda>")
        if places.kind(frame) in (places.USER, places.LIBRARY) and not anonymous:
            lines.setdefault(frame.f_code, places.place(frame))
    return list(lines.values())[:MOST_CALLERS]


class Site:
    """One line that uploads.

    The counts are of the uploads that were examined, and the seconds stand for all steps. `proven` and `refuted` count
    the repeats whose every byte was compared.
    """

    def __init__(self, place: MaybePlace) -> None:
        self.place = place
        self.first: MaybePlace = None
        self.callers: list[places.Place] = []
        self.shape: list[int] = []
        self.uploads = self.repeats = self.bytes = self.proven = self.refuted = self.checksums = 0
        self.pageable = self.pageable_bytes = 0
        self.seconds = self.pageable_seconds = 0.0
        self.suspect = False


class Upload:
    """One recent upload. `followed` counts the later uploads of its shape."""

    def __init__(self, site: Site, tensor: Any, step: int, batch: int) -> None:
        self.site = site
        self.step = step
        self.batch = batch
        self.version = _version(tensor)
        self.owner = weakref.ref(tensor if tensor._base is None else tensor._base)
        self.shape = tuple(tensor.shape)
        self.followed = 0
        self.checksum: int | None = None


class Uploads(Part):
    """The uploads of this process, by the user's line."""

    def __init__(self, torch: Any, steps: Steps, loaders: Loaders) -> None:
        self._strided = torch.strided
        self._steps = steps
        self._loaders = loaders
        self.forget()

    def forget(self) -> None:
        self._sites: dict[MaybePlace, Site] = {}
        self._recent: dict[Any, Upload] = {}

    def state(self) -> dict[str, Any]:
        return {"uploads": [dict(vars(site)) for site in list(self._sites.values())]}

    def note(self, source: Any, target: Any, seconds: float) -> None:
        """Notes a copy from the host to a GPU on the line that is running."""
        size = tensors.size_in_bytes(source)
        site = self._site() if size >= SMALLEST and source.layout is self._strided else None
        if site is None:
            return
        site.uploads += 1
        seconds *= self._steps.weight
        if not site.refuted and self._is_repeat(site, source, target):
            site.repeats += 1
            site.bytes += size
            site.seconds += seconds
        elif size >= LARGE and self._steps.serial and not source.is_pinned():
            site.pageable += 1
            site.pageable_bytes += size
            site.pageable_seconds += seconds

    def _site(self) -> Site | None:
        frame = places.caller()
        if frame is None or (frame.f_code.co_name in MOVING_A_MODEL and places.kind(frame) == places.TORCH):
            return None
        place = places.here()
        if place not in self._sites and len(self._sites) < MOST_SITES:
            self._sites[place] = Site(place)
        return self._sites.get(place)

    def _is_repeat(self, site: Site, source: Any, target: Any) -> bool:
        memory = _memory(source)
        sample = memory[:: len(memory) // SAMPLED_BYTES | 1].tobytes()
        upload = Upload(site, source, self._steps.serial, self._loaders.batches)
        if site.suspect and site.checksums < MOST_CHECKSUMS and len(memory) <= LARGEST_CHECKED:
            site.checksums += 1
            upload.checksum = zlib.crc32(memory)
        key = sample, upload.shape, source.stride(), source.dtype, target.dtype, target.device
        earlier = self._remember(key, upload)
        if earlier is None or not _looks_unchanged(earlier, upload, sample) or _refuted(earlier, upload):
            return False
        site.suspect = earlier.site.suspect = True
        site.first = earlier.site.place
        site.shape = list(upload.shape)
        site.callers = site.callers or _callers()
        return True

    def _remember(self, key: Any, upload: Upload) -> Upload | None:
        """Keeps an upload among the recent ones, and returns the last one that looked the same."""
        for recent in self._recent.values():
            if recent.shape == upload.shape:
                recent.followed += 1
        earlier = self._recent.pop(key, None)
        self._recent[key] = upload
        if len(self._recent) > REMEMBERED:
            del self._recent[next(iter(self._recent))]
        return earlier


def _looks_unchanged(earlier: Upload, upload: Upload, sample: bytes) -> bool:
    # The same batch an epoch later is no repeat: a data set need not fit on the GPU.
    if upload.step - earlier.step > 1 or earlier.followed > MOST_BETWEEN + 1:
        return False
    if earlier.owner() is upload.owner():
        return earlier.version == upload.version
    # A fresh copy, as from_numpy makes. Masks of ones are equal by chance, and so may be a loader's batches.
    return earlier.batch == upload.batch and len(set(sample)) >= VARIED


def _refuted(earlier: Upload, upload: Upload) -> bool:
    """Compares checksums. numpy refills a buffer without torch's knowledge, perhaps only where the sample misses it."""
    if earlier.checksum is None or upload.checksum is None:
        return False
    site = upload.site
    if earlier.checksum != upload.checksum:
        site.refuted += 1
        return True
    site.proven += 1
    if site.proven >= PROOFS:
        site.checksums = MOST_CHECKSUMS
    return False
