import getpass
import os
import shutil
import subprocess

import pytest

from envdoctor.fixes import shell
from tests import lab

HOSTILE = [
    "a b",
    "it's",
    '"q"',
    "$(touch x)",
    "`id`",
    "$HOME",
    "a;b|c&d",
    "*",
    "a\\b\\",
    "!1",
    "~root",
    "{a,b}",
    "#",
    "数据",
    "",
]
PROGRAMS = {"sh": ["sh"], "fish": ["fish", "--no-config"], "csh": ["tcsh", "-f"]}


def output(kind, script, folder):
    if not shutil.which(PROGRAMS[kind][0]):
        lab.unavailable(f"needs {PROGRAMS[kind][0]}")
    variables = {
        "PATH": os.environ["PATH"],
        "HOME": str(folder / "my home"),
        "USER": getpass.getuser(),
        "LC_ALL": "C.UTF-8",
    }
    done = subprocess.run(
        PROGRAMS[kind], input=script + "\n", capture_output=True, encoding="utf-8", env=variables, cwd=folder
    )
    return done.stdout.splitlines()


@pytest.mark.parametrize("kind", PROGRAMS)
def test_words_and_values_stay_text_in_the_real_shell(kind, tmp_path):
    assert output(kind, shell.join(["printf", "%s\\n", *HOSTILE], kind), tmp_path) == HOSTILE
    script = "\n".join(f"{shell.export('V', word, kind)}\nprintenv V" for word in HOSTILE)
    assert output(kind, f"{script}\n{shell.unset('V', kind)}\nprintenv V", tmp_path) == HOSTILE


@pytest.mark.parametrize("kind", PROGRAMS)
def test_redacted_paths_expand_again(kind, tmp_path):
    script = [
        shell.join(["printf", "%s\\n", "~/my env/python", "/data/<user>_env/python"], kind),
        shell.export("V", "~/a:/b:~/c", kind),
        "printenv V",
    ]
    home = tmp_path / "my home"
    assert output(kind, "\n".join(script), tmp_path) == [
        f"{home}/my env/python",
        f"/data/{getpass.getuser()}_env/python",
        f"{home}/a:/b:{home}/c",
    ]


@pytest.mark.parametrize(
    ("word", "powershell", "cmd"),
    [
        (r"C:\env\python.exe", r"C:\env\python.exe", r"C:\env\python.exe"),
        ("numpy<2", '"numpy<2"', '"numpy<2"'),
        ("torch==2,!=2+cpu", '"torch==2,!=2+cpu"', '"torch==2,!=2+cpu"'),
        (r"~\env\python.exe", r'"${HOME}\env\python.exe"', r'"%USERPROFILE%\env\python.exe"'),
        ("$(x) %PATH%", '"`$(x) %PATH%"', '"$(x) "^%"PATH"^%""'),
    ],
)
def test_windows_shells(word, powershell, cmd):
    assert (shell.quote(word, "powershell"), shell.quote(word, "cmd")) == (powershell, cmd)


def test_cmd_keeps_quotation_marks_out_of_the_value():
    assert shell.export("CUDA_VISIBLE_DEVICES", "0,1", "cmd") == 'set "CUDA_VISIBLE_DEVICES=0,1"'
    assert shell.export("CUDA_VISIBLE_DEVICES", "0,1", "powershell") == '$env:CUDA_VISIBLE_DEVICES = "0,1"'
