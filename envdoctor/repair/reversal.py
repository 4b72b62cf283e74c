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
    old, new = ({each.key: each.version for each in side} for side in (before, now))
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
    for each in lost:
        variant = local(each.version) if VARIANT.fullmatch(local(each.version)) and not each.url else ""
        # Three signs, because ==2.14.1 would also take 2.14.1+cpu.
        by_variant.setdefault(variant, []).append(each.name + (f" @ {each.url}" if each.url else f"==={each.version}"))
    for variant, wanted in by_variant.items():
        index = ["--extra-index-url", INDEX + variant] if variant else []
        yield Operation("pip", "install", ["--force-reinstall", "--no-deps", *wanted, *index])


def _conda_packages(lost: list[Installed]) -> Iterator[Operation]:
    channels = dict.fromkeys(each.url.rsplit("/", 2)[0] for each in lost if each.url)
    options = [word for channel in channels for word in ("-c", channel)]
    if lost:
        yield Operation("conda", "install", [*options, *(f"{each.name}={each.version}" for each in lost)])


def way_back(snapshot: Snapshot, now: list[Installed]) -> list[Operation]:
    """What the user has changed since is left alone, and so is pip, which does the work."""
    keys = set(touched(snapshot.packages, now)) - {"pip:pip"}
    if snapshot.touched is not None:
        keys &= set(snapshot.touched)
    lost = [each for each in snapshot.packages if each.key in keys and NAME.fullmatch(each.name)]
    known = {each.key for each in snapshot.packages}
    added = [each for each in now if each.key in keys - known and NAME.fullmatch(each.name)]
    removals = [
        Operation("pip", "uninstall", [each.name for each in added if not each.conda]),
        Operation("conda", "uninstall", [each.name for each in added if each.conda]),
    ]
    return [
        *(each for each in removals if each.arguments),
        *_conda_packages([each for each in lost if each.conda]),
        *_wheels([each for each in lost if not each.conda]),
    ]
