"""What travels in the bundle must run on Python 3.7, with nothing beside it."""

import ast
import sys

import pytest

from envdoctor.sources.remote import bundle
from tests import lab

OURS = {path: text for path, text in bundle.sources().items() if "/envdoctor/" in path and text}
# Imported only for annotations, or only where the probes are on disk.
NOT_THERE = {"envdoctor.model.facts.Shell", "envdoctor.base.resources"}


@pytest.mark.parametrize("path", OURS)
def test_a_module_imports_only_the_standard_library_and_the_bundle(path):
    packed = {f"envdoctor.{name.replace('/', '.')}" for name in bundle.PORTABLE}
    for node in ast.walk(ast.parse(OURS[path], feature_version=(3, 7))):
        if isinstance(node, ast.Import | ast.ImportFrom):
            for name in (".".join(filter(None, [getattr(node, "module", ""), alias.name])) for alias in node.names):
                inside = {name, name.rpartition(".")[0]} & packed
                assert inside or name in NOT_THERE or name.partition(".")[0] in sys.stdlib_module_names


def test_it_holds_every_probe_and_nvidias_licence():
    packed = {lab.ROOT / path.removeprefix("<bundle>/") for path in bundle.sources() if "/probes/" in path}
    assert packed == {path for path in (lab.ROOT / "probes").rglob("*.py") if path.parent.name != "watch"}
    assert "Copyright (c) 2011" in bundle.standalone() and bundle.standalone().isascii()
