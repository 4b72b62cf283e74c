"""The operations that lead from what is installed now back to a snapshot."""

import re
from collections.abc import Iterator

from envdoctor.base.versions import local
from envdoctor.fixes.torch.replacement import INDEX
from envdoctor.model.findings import Operation
from envdoctor.repair.snapshots import Installed, Snapshot

NAME = re.compile(r"\w[\w.-]*")
VARIANT = re.compile(r"cpu|cu\d+|rocm[\d.]+|xpu")


def touched(before: list[Installed], now: list[Installed]) -> list[str]:
    old, new = ({package.key: package.version for package in side} for side in (before, now))
    return sorted(key for key in old.keys() | new.keys() if old.get(key) != new.get(key))


def can_be_fetched(package: Installed) -> bool:
    """False for what was built on the spot, or came with an image."""
    return bool(
        package.url
        or package.conda
        or re.fullmatch(r"[\d.]+(post\d+)?(\+(cpu|cu\d+|rocm[\d.]+|xpu))?", package.version)
    )


def _wheels(lost: list[Installed]) -> Iterator[Operation]:
    by_variant: dict[str, list[str]] = {}
    for package in lost:
        variant = local(package.version) if VARIANT.fullmatch(local(package.version)) and not package.url else ""
        # Three signs, because ==2.14.1 would also take 2.14.1+cpu.
        by_variant.setdefault(variant, []).append(
            package.name + (f" @ {package.url}" if package.url else f"==={package.version}")
        )
    for variant, wanted in by_variant.items():
        index = ["--extra-index-url", INDEX + variant] if variant else []
        yield Operation("pip", "install", ["--force-reinstall", "--no-deps", *wanted, *index])


def _conda_packages(lost: list[Installed]) -> Iterator[Operation]:
    channels = dict.fromkeys(package.url.rsplit("/", 2)[0] for package in lost if package.url)
    options = [word for channel in channels for word in ("-c", channel)]
    if lost:
        yield Operation("conda", "install", [*options, *(f"{package.name}={package.version}" for package in lost)])


def way_back(snapshot: Snapshot, now: list[Installed]) -> list[Operation]:
    """What the user has changed since is left alone, and so is pip, which does the work."""
    keys = set(touched(snapshot.packages, now)) - {"pip:pip"}
    if snapshot.touched is not None:
        keys &= set(snapshot.touched)
    lost = [package for package in snapshot.packages if package.key in keys and NAME.fullmatch(package.name)]
    known = {package.key for package in snapshot.packages}
    added = [package for package in now if package.key in keys - known and NAME.fullmatch(package.name)]
    removals = [
        Operation("pip", "uninstall", [package.name for package in added if not package.conda]),
        Operation("conda", "uninstall", [package.name for package in added if package.conda]),
    ]
    return [
        *(removal for removal in removals if removal.arguments),
        *_conda_packages([package for package in lost if package.conda]),
        *_wheels([package for package in lost if not package.conda]),
    ]
