"""Quantities in words."""


def duration(seconds: float) -> str:
    if seconds >= 0.9995:
        return f"{seconds:.1f} s"
    if seconds >= 1e-3:
        value, unit = seconds * 1e3, "ms"
    else:
        value, unit = seconds * 1e6, "us"
    digits = 1 if value < 9.95 else 0
    return f"{value:.{digits}f} {unit}"


def elapsed(seconds: float) -> str:
    """Gives a time that may be as long as days."""
    if seconds < 120:
        return duration(seconds)
    if seconds < 7200:
        return f"{seconds / 60:.0f} min"
    return f"{seconds / 3600:.1f} h"


def size(count: int) -> str:
    """Gives a number of bytes that is a power of two."""
    if count >= 1 << 20:
        return f"{count >> 20} MiB"
    if count >= 1 << 10:
        return f"{count >> 10} KiB"
    return f"{count} B"


def memory(mib: float) -> str:
    if mib >= 10_000:
        return f"{mib / 1024:.1f} GiB"
    if mib >= 10:
        return f"{mib:,.0f} MiB"
    return f"{mib:.1f} MiB"


def rate(gbps: float) -> str:
    """Gives GB/s without the unit."""
    return f"{gbps:.2f}" if gbps < 1 else f"{gbps:.1f}"
