import os
import sys

import pytest

from envdoctor.sources.probing import interpreter, user_shell
from tests.lab import Install


def test_the_order_of_defaults(tmp_path, monkeypatch):
    names = ("active", "conda", ".venv", "on-path")
    active, conda, local, on_path = (Install(tmp_path / name) for name in names)
    monkeypatch.chdir(tmp_path)
    monkeypatch.setenv("PATH", str(on_path.python.parent))
    monkeypatch.setenv("VIRTUAL_ENV", str(active.folder))
    monkeypatch.setenv("CONDA_PREFIX", str(conda.folder))
    assert interpreter.choose("on-path").path == str(on_path.python)
    assert interpreter.choose(None) == (str(active.python), "the active venv")
    monkeypatch.delenv("VIRTUAL_ENV")
    assert interpreter.choose(None).path == str(conda.python)
    monkeypatch.delenv("CONDA_PREFIX")
    assert interpreter.choose(None).path == str(local.python)

    monkeypatch.chdir(active.folder)
    monkeypatch.setattr(sys, "path", [str(active.site)])
    assert interpreter.choose(None) == (str(on_path.python), "first on PATH")
    (active.site / "torch").mkdir()
    for name in ("__init__.py", "version.py"):
        (active.site / "torch" / name).touch()
    monkeypatch.delitem(sys.path_importer_cache, str(active.site))
    assert interpreter.choose(None) == (sys.executable, "envdoctor's own")


@pytest.mark.parametrize(("login", "expected"), [("/usr/bin/fish", "fish"), ("/bin/tcsh", "csh"), ("/bin/zsh", "sh")])
def test_the_login_shell_counts_when_no_shell_is_the_parent(monkeypatch, login, expected):
    monkeypatch.setattr(os, "getppid", lambda: 0)
    monkeypatch.setenv("SHELL", login)
    assert user_shell.detect() == expected
