"""Which files are read, and that no file can crash or hang a scan."""

import json
import os
import subprocess
import sys
from typing import NamedTuple

import pytest
from hypothesis import given
from hypothesis import strategies as st

from envdoctor.base.errors import InputError
from envdoctor.sources import scan
from envdoctor.sources.scan.source import Unreadable
from tests.sources.scan.samples import SAMPLES, found

FAULT = 'import os\nos.environ["CUDA_LAUNCH_BLOCKING"] = "1"\n'
posix = pytest.mark.skipif(os.name == "nt", reason="needs links, pipes or modes")


@pytest.fixture(autouse=True)
def here(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


def write(files):
    for name, text in files.items():
        os.makedirs(os.path.dirname(name) or ".", exist_ok=True)
        with open(name, "wb") as file:
            file.write(text if isinstance(text, bytes) else text.encode())


def places(*paths):
    return [seen.location.path.replace(os.sep, "/") for seen in scan.survey(paths)[1]]


def skipped(*paths):
    return {file.path: file.reason for file in scan.survey(paths)[0].skipped}


def test_gitignore_is_read_as_git_reads_it():
    names = "a.py old.py src/old.py src/b_gen.py src/keep_gen.py src/deep/c.py build/d.py src/build/e.py mine.py"
    write(dict.fromkeys([*names.split(), "with space/f.py", "logs/keep.py", "[x].py"], FAULT))
    subprocess.run(["git", "init", "-q"], check=True)
    write({".gitignore": "/old.py\r\n*_gen.py\nbuild/\nlogs/\n!logs/keep.py\n\\[x\\].py\n!\nbad\\\n"})
    write({"src/.gitignore": "\ufeff!keep_gen.py\ndeep\n", ".git/info/exclude": "mine.py\n"})
    listed = ["git", "-c", "core.excludesFile=", "ls-files", "--others", "--exclude-standard", "*.py"]
    kept = subprocess.run(listed, capture_output=True, text=True, check=True).stdout.splitlines()
    assert sorted(places(".")) == sorted(kept) == ["a.py", "src/keep_gen.py", "src/old.py", "with space/f.py"]
    assert places("src") == ["src/keep_gen.py", "src/old.py"]
    assert places("old.py", "build") == ["old.py", "build/d.py"]


def test_installed_code_is_read_only_when_asked_for():
    write({"env/pyvenv.cfg": "", "env/bin/a.py": FAULT, "conda/conda-meta/history": "", "conda/b.py": FAULT})
    write({"lib/site-packages/c/d.py": FAULT, ".ipynb_checkpoints/e.py": FAULT, "train": FAULT, "f.py": FAULT})
    assert places(".") == ["f.py"]
    assert places("lib/site-packages/c", "train", "f.py", "./f.py") == ["lib/site-packages/c/d.py", "train", "f.py"]


def test_a_missing_path_is_named():
    with pytest.raises(InputError, match=r"cannot read gone\.py: No such file"):
        scan.survey(["gone.py"])


class Encoded(NamedTuple):
    data: bytes
    line: int
    column: int


ENCODED = [
    Encoded(data=b"\xef\xbb\xbf" + FAULT.encode(), line=2, column=1),
    Encoded(data=FAULT.replace("\n", "\r\n").encode(), line=2, column=1),
    Encoded(data=FAULT.replace("\n", "\r").encode(), line=2, column=1),
    Encoded(data=("# coding: gbk\n# 训练\n" + FAULT).encode("gbk"), line=4, column=1),
    Encoded(data=("# coding: latin-1\n" + FAULT.replace("\nos", "\né = 'é'; os")).encode("latin-1"), line=3, column=10),
    Encoded(data=("\f\n'\u2028'\n" + FAULT).encode(), line=4, column=1),
]


@pytest.mark.parametrize(Encoded._fields, ENCODED)
def test_encodings_and_line_ends_keep_the_place(data, line, column):
    write({"a.py": data})
    (only,) = scan.survey(["a.py"])[1]
    assert (only.location.line, only.location.column) == (line, column)
    assert only.location.text[column - 1 :] == FAULT.splitlines()[1]


class BadFile(NamedTuple):
    name: str
    data: str | bytes
    reason: str


BAD_FILES = [
    BadFile(name="a.py", data="x = 1\ndef broken(:\n", reason="line 2: "),
    BadFile(name="a.py", data="print 'old'\n", reason="line 1: Missing parentheses"),
    BadFile(name="a.py", data=b"x = 1\0\n", reason="null bytes"),
    BadFile(name="a.py", data=FAULT.encode("utf-16"), reason="not UTF-8"),
    BadFile(name="a.py", data=b"\n\n# caf\xe9\n", reason="not UTF-8"),
    BadFile(name="a.py", data=b"# coding: hex\n", reason="not UTF-8"),
    BadFile(name="a.py", data="#" * 5_000_001, reason="over 5 MB"),
    BadFile(name="a.py", data=FAULT + "x = " + "(" * 5000 + ")" * 5000, reason="nested"),
    BadFile(name="a.py", data=FAULT + "x = " + "x + " * 2000 + "x", reason="nested too deeply"),
    BadFile(name="a.ipynb", data="<<<<<<< HEAD", reason="not a notebook"),
    BadFile(name="a.ipynb", data='{"worksheets": []}', reason="not a notebook of format 4"),
    BadFile(name="a.ipynb", data='{"cells": [{"outputs": ' + "[" * 100_000, reason="not a notebook"),
    BadFile(
        name="a.ipynb", data='{"cells": [], "metadata": {"language_info": {"name": "R"}}}', reason="its language is r"
    ),
]


@pytest.mark.parametrize(BadFile._fields, BAD_FILES, ids=[row.reason for row in BAD_FILES])
def test_a_bad_file_is_named_and_the_rest_is_read(name, data, reason):
    write({name: data, "b.py": FAULT})
    assert reason in skipped(".")[name]
    assert places(".") == ["b.py"]


@posix
def test_links_and_pipes():
    write({"folder/a.py": FAULT})
    os.symlink("..", "folder/up")
    os.symlink("loop.py", "loop.py")
    os.symlink("gone", "dangling.py")
    os.mkfifo("pipe.py")
    os.mkfifo("folder/.gitignore")
    assert places(".") == ["folder/a.py"]
    assert skipped(".") == {
        "dangling.py": "No such file or directory",
        "loop.py": "Too many levels of symbolic links",
        "pipe.py": "it is not a regular file",
    }


@posix
def test_what_may_not_be_read():
    write({"open/a.py": FAULT, "open/secret.py": FAULT, "open/closed/b.py": FAULT})
    os.chmod("open/secret.py", 0)
    os.chmod("open/closed", 0)
    os.chdir("open")
    root = os.geteuid() == 0
    # For root, modes mean nothing.
    os.seteuid(65534 if root else os.geteuid())
    try:
        reasons = skipped(".")
    finally:
        os.seteuid(0 if root else os.geteuid())
        os.chmod("closed", 0o700)
    assert reasons == {"secret.py": "Permission denied", "closed": "Permission denied"}


@pytest.mark.skipif(sys.platform != "linux", reason="other systems refuse such a name")
def test_a_name_that_is_not_text():
    write({os.fsdecode(b"caf\xe9.py"): FAULT})
    assert places(".") == ["caf\\xe9.py"]


def nested(header, depth):
    return "".join(" " * at + header.format(at) + "\n" for at in range(depth)) + " " * depth + "x.cuda()\n"


@pytest.mark.slow
@pytest.mark.parametrize(
    "code",
    [
        "s = 'ab'\n" + "s = s + s\n" * 200 + "n = 9\n" + "n = n * n\n" * 200 + "9 ** 9 ** 9\n'a' * 10 ** 12\n",
        "a = [1]\n" + "a = [*a, *a, a, a]\n" * 200 + "print(a)\nf(a)\n",
        nested("for i{} in (1, 2, 3, 4):", 19),
        nested("for i{} in x:", 19),
        nested("if x.a{}:", 90),
        "def f0(): x.cuda()\n" + "".join(f"def f{n + 1}():\n" + f" f{n}()\n" * 30 for n in range(30)) + "f30()\n",
        "def f(): g()\ndef g(): f()\nf()\nh = lambda h: h(h) + h(h)\nh(h)\n",
        "class A:\n @property\n def a(self): return self.a\n def __getitem__(self, k): return self[k]\nA().a\nA()[0]\n",
        "a = []\na.append(a)\nd = {}\nd['d'] = d\nd[a] = d\nprint(a, d)\ntorch.optim.Adam(a)\nfor b in a: b.cuda()\n",
        "def f():\n" + "".join(f" if x.a{n}: return {n}\n" for n in range(3000)) + " x.cuda()\nf()\n",
        "return\nbreak\nyield 1\n",
    ],
    ids=range(11),
)
def test_code_that_would_take_for_ever_to_follow_does_not(code):
    write({"a.py": FAULT + "import torch\nif torch.cuda.is_available(): torch.ones(1).cuda()\n" + code})
    read, observations = scan.survey(["a.py"])
    assert read.skipped == []
    assert "launch-blocking" in [seen.rule for seen in observations]


def test_among_many_files_only_those_that_can_matter_are_parsed():
    write({f"{number}.py": "def broken(:\n" for number in range(200)} | {"matters.py": FAULT + "def broken(:\n"})
    assert list(skipped(".")) == ["matters.py"]
    assert list(skipped("7.py", ".")) == ["7.py", "matters.py"]


@pytest.mark.slow
def test_what_is_left_undone_in_a_huge_file_is_said():
    write({"long.py": FAULT + "x = 1\n" * 30_000, "many.py": FAULT * 600})
    assert skipped(".") == {
        "long.py": "from line 20001 on, as it is too long to follow",
        "many.py": "all but its first 500 findings",
    }


LINES = sorted({line for sample in SAMPLES for line in sample.text.splitlines() if line.strip()})


@given(st.sampled_from(SAMPLES), st.lists(st.tuples(st.integers(0, 40), st.sampled_from(LINES)), max_size=6))
def test_programs_that_are_mixed_up_are_followed_without_a_fault(sample, insertions):
    lines = sample.text.splitlines()
    for at, line in insertions:
        neighbour = lines[at % len(lines)]
        indent = neighbour[: len(neighbour) - len(neighbour.lstrip())]
        if not line.endswith(":"):
            lines.insert(at % len(lines), indent + line.strip())
    try:
        results = found("\n".join(lines))
    except Unreadable:
        return
    assert all(1 <= line <= len(lines) for _, _, line in results)


def notebook(*cells, **others):
    made = [{"cell_type": "code", "source": cell.splitlines(keepends=True), "outputs": []} for cell in cells]
    return json.dumps({"cells": [{"cell_type": "markdown", "source": "x.cuda()"}, *made], "nbformat": 4, **others})


def test_a_notebook_is_one_program_with_magics():
    cells = [
        "!pip install \\\n  torch\n%matplotlib inline\npip install timm\nimport torch, time\ntorch.ones?",
        "%%bash\nexport CUDA_LAUNCH_BLOCKING=1\nif true; then :; fi",
        "%%time\nnames = !ls\nfor name in names:\n    %cd {name}\n%time x = torch.ones(4, 4).cuda()",
        "%env CUDA_VISIBLE_DEVICES=1",
        "not python at all",
        "",
        "  start = time.time()\n  x @ x\n  print('%f'\n        % (time.time() - start))",
    ]
    write({"a.ipynb": notebook(*cells)})
    read, (late, timing) = scan.survey(["a.ipynb"])
    assert [part.reason for part in read.skipped] == ["cell 6, line 1: invalid syntax"]
    assert (late.location.cell, late.location.line, late.location.text) == (5, 1, cells[3])
    assert late.values == {"start": "cell 4, line 5"}
    assert late.change == ["# Remove cell 5, line 1, and add before cell 4, line 5:", cells[3]]
    assert (timing.rule, timing.location.cell, timing.location.line) == ("unsynced-timing", 8, 4)


def test_a_variable_for_a_shell_command_of_a_notebook_is_not_late():
    write({"a.ipynb": notebook("import torch\ntorch.ones(1).cuda()", "%env CUDA_VISIBLE_DEVICES 1\n!python train.py")})
    assert places("a.ipynb") == []


class Comment(NamedTuple):
    code: str
    silenced: bool


COMMENTS = [
    Comment(code="{set}  # envdoctor: ignore", silenced=True),
    Comment(code="{set}  # noqa  #envdoctor:ignore[unguarded-cuda, launch-blocking] while debugging", silenced=True),
    Comment(code="# envdoctor: ignore[launch-blocking]\n{set}", silenced=True),
    Comment(code='os.environ[\n"CUDA_LAUNCH_BLOCKING"\n] = "1"  # envdoctor: ignore', silenced=True),
    Comment(code="{set}\n\n# envdoctor: ignore-file[launch-blocking]", silenced=True),
    Comment(code="{set}  # envdoctor: ignore[unguarded-cuda]", silenced=False),
    Comment(code="x = 1  # envdoctor: ignore\n{set}", silenced=False),
    Comment(code="{set}; x = '# envdoctor: ignore'", silenced=False),
    Comment(code="{set}  # envdoctor: ignored", silenced=False),
]


@pytest.mark.parametrize(Comment._fields, COMMENTS)
def test_a_comment_silences_a_finding(code, silenced):
    write({"a.py": "import os\n" + code.format(set=FAULT.splitlines()[1]) + "\n"})
    read, observations = scan.survey(["a.py"])
    assert (read.suppressed, len(observations)) == (silenced, not silenced)


def test_observe_reads_one_file_and_never_raises(tmp_path):
    write({"a.py": FAULT})
    assert [seen.rule for seen in scan.observe(tmp_path / "a.py")] == ["launch-blocking"]
    assert scan.observe(tmp_path / "gone.py") == scan.observe(tmp_path) == []
