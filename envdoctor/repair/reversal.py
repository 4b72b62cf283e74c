"""The operations that lead from what is installed now back to a snapshot."""

import re
from collections.abc import Iterator

from envdoctor.base.versions import local
from envdoctor.fixes.torch.replacement import INDEX
from envdoctor.model.findings import Operation
from envdoctor.repair.snapshots import Installed, Snapshot

NAME = re.compile(r"\w[\w.-]*")
VARIANT = re.compile(r"cpu|cu\d+|rocm[\d.]+|xpu")
PUBLISHED_VERSION = re.compile(rf"[\d.]+(post\d+)?(\+({VARIANT.pattern}))?")


def touched(before: list[Installed], now: list[Installed]) -> list[str]:
    """Returns the keys of the packages that were added, removed or changed."""
    old = {package.key: package.version for package in before}
    new = {package.key: package.version for package in now}
    return sorted(key for key in old.keys() | new.keys() if old.get(key) != new.get(key))


def can_be_fetched(package: Installed) -> bool:
    """Whether it can be installed again. What was built on the spot, or came with an image, cannot."""
    return bool(package.url or package.conda or PUBLISHED_VERSION.fullmatch(package.version))


def _install_wheels(lost: list[Installed]) -> Iterator[Operation]:
    by_variant: dict[str, list[str]] = {}
    for package in lost:
        if package.conda:
            continue
        # Three signs, because ==2.14.1 would also take 2.14.1+cpu.
        variant, wanted = "", f"{package.name}==={package.version}"
        if package.url:
            wanted = f"{package.name} @ {package.url}"
        elif VARIANT.fullmatch(local(package.version)):
            variant = local(package.version)
        by_variant.setdefault(variant, []).append(wanted)
    for variant, requirements in by_variant.items():
        arguments = ["--force-reinstall", "--no-deps", *requirements]
        if variant:
            arguments += ["--extra-index-url", INDEX + variant]
        yield Operation("pip", "install", arguments)


def _install_conda_packages(lost: list[Installed]) -> Iterator[Operation]:
    channels: list[str] = []
    wanted = []
    for package in lost:
        if not package.conda:
            continue
        wanted.append(f"{package.name}={package.version}")
        channel = (package.url or "").rsplit("/", 2)[0]
        if channel and channel not in channels:
            channels += ["-c", channel]
    if wanted:
        yield Operation("conda", "install", channels + wanted)


def _remove(added: list[Installed]) -> Iterator[Operation]:
    if wheels := [package.name for package in added if not package.conda]:
        yield Operation("pip", "uninstall", wheels)
    if from_conda := [package.name for package in added if package.conda]:
        yield Operation("conda", "uninstall", from_conda)


def _among(keys: set[str], packages: list[Installed]) -> list[Installed]:
    """Returns the packages with these keys. A name from a record must not pass for an option."""
    return [package for package in packages if package.key in keys and NAME.fullmatch(package.name)]


def way_back(snapshot: Snapshot, now: list[Installed]) -> list[Operation]:
    """Returns the operations that undo a repair.

    What the user has changed since is left alone, and so is pip, which does the work.
    """
    keys = set(touched(snapshot.packages, now)) - {"pip:pip"}
    if snapshot.touched is not None:
        keys &= set(snapshot.touched)
    lost = _among(keys, snapshot.packages)
    added = _among(keys - {package.key for package in snapshot.packages}, now)
    return [*_remove(added), *_install_conda_packages(lost), *_install_wheels(lost)]
