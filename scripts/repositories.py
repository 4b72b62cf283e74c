"""Reads the files of a Git repository at its releases. Nothing is checked out, and nothing in it is run."""

import argparse
import io
import re
import subprocess
import sys
from pathlib import Path
from typing import NamedTuple
from zipfile import ZipFile

from packaging.version import Version

CLONES = Path.home() / ".cache/envdoctor-clones"
# v1.2.0, networkx-3.6, core_v0.9.0. A repository may also tag its other packages, under their own names.
RELEASE_TAG = r"(?:{name}-|core_|lib/)?v?(\d+(?:\.\d+){{1,3}})"


class Repository(NamedTuple):
    folder: Path

    def _git(self, *arguments: str) -> bytes:
        return subprocess.run(["git", "-C", self.folder, *arguments], check=True, stdout=subprocess.PIPE).stdout

    def releases(self, name: str) -> dict[Version, str]:
        """Returns the tag of each release of a package."""
        tags = self._git("tag").decode().split()
        matches = (re.fullmatch(RELEASE_TAG.format(name=re.escape(name)), tag) for tag in tags)
        return {Version(match[1]): f"tags/{match[0]}" for match in matches if match}

    def files(self, revision: str) -> list[str]:
        return self._git("ls-tree", "-r", "-z", "--name-only", revision).decode().split("\0")[:-1]

    def archive(self, tree: str, *patterns: str) -> ZipFile:
        """Returns the files that match the patterns, of which each must match one."""
        return ZipFile(io.BytesIO(self._git("archive", "--format=zip", "-0", tree, "--", *patterns)))

    def package(self, revision: str, module: str) -> ZipFile | None:
        """Returns a package's sources as a wheel would hold them, whether they are at the top or in src."""
        print(f"Reading {module} {revision}", file=sys.stderr)
        path = module.replace(".", "/")
        starts = (re.fullmatch(rf"(|src/|python/){path}/\w+\.py", file) for file in self.files(revision))
        start = next(filter(None, starts), None)
        return self.archive(f"{revision}:{start[1]}", f"{path}/*.py") if start else None


def add_options(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("--github", default="https://github.com")
    parser.add_argument("--clones", type=Path, default=CLONES, help="a clone that is there already is used as it is")


def cloned(name: str, options: argparse.Namespace) -> Repository:
    """Returns the repository called owner/name."""
    folder = options.clones / name
    if not folder.exists():
        subprocess.run(["git", "clone", "--quiet", "--bare", f"{options.github}/{name}", folder], check=True)
    return Repository(folder)
