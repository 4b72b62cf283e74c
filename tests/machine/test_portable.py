"""A portable application's own Python is found, and every fix is written for it."""

import pytest

from envdoctor.base.errors import InputError
from envdoctor.sources.probing import interpreter
from probes.interpreter import is_portable
from tests.diagnosis.rows.windows_rules import PORTABLE
from tests.machines import NO_TORCH, report
from tests.probes.test_system import tree
from tests.sources.paste.samples import explained

NO_CUDA = "AssertionError: Torch not compiled with CUDA enabled"


@pytest.mark.parametrize(
    "files",
    [["python_embeded/python.exe"], ["system/python/python.exe"], ["runtime/python.exe", "runtime/python312._pth"]],
)
def test_the_applications_folder_names_its_python(tmp_path, files):
    assert interpreter.choose(tree(tmp_path, dict.fromkeys(files, ""))).path == str(tmp_path / files[0])


def test_any_other_python_in_a_folder_is_not_taken(tmp_path):
    with pytest.raises(InputError, match="holds no Python"):
        interpreter.choose(tree(tmp_path, {"tools/python.exe": ""}))
    assert not is_portable(str(tmp_path / "tools/python.exe"))


def test_without_pip_it_is_not_told_to_run_ensurepip_which_it_lacks():
    (command,) = report(PORTABLE, NO_TORCH, {"python.has_pip": False}).findings[0].fixes[0].commands
    assert command.startswith(r"uv pip install --python D:\app\python_embeded\python.exe torch==")


@pytest.mark.parametrize(
    ("line", "start"),
    [
        (
            r'File "D:\AI Art\python_embeded\Lib\site-packages\torch\cuda\__init__.py"',
            r'& "D:\AI Art\python_embeded\python.exe" -s -m pip',
        ),
        (
            r'File "E:\forge\system\python\lib\site-packages\torch\cuda\__init__.py"',
            r"E:\forge\system\python\python.exe -s -m pip",
        ),
        (r"D:\ComfyUI>.\python_embeded\python.exe -s ComfyUI\main.py", r".\python_embeded\python.exe -s -m pip"),
        (r'File "D:\env\Lib\site-packages\torch\cuda\__init__.py"', r"D:\env\Scripts\python.exe -m pip"),
    ],
)
def test_a_paste_gets_commands_for_the_python_in_its_traceback(line, start):
    commands = explained(f"{line}\n{NO_CUDA}").findings[0].fixes[0].commands
    assert commands and all(command.startswith(start) for command in commands)
