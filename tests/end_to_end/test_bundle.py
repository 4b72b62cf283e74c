"""The file of `envdoctor bundle`, and `explain` on what it prints."""

import html
import json
import re
import subprocess
import sys

import pytest

from envdoctor.base.errors import InputError
from envdoctor.sources import files
from envdoctor.sources.remote import printout
from tests import lab
from tests.sources.paste.samples import explained
from tests.sources.paste.test_explain import FORMS, each_line

pytestmark = pytest.mark.slow

PACKAGINGS = FORMS | {
    "in a session": lambda text: f"Last login: today\n[me@box ~]$ python3 b.py\n{text}[me@box ~]$ exit {{\n".encode(),
    "cut at 50 columns": lambda text: re.sub(r"(.{50})", "\\1\n", text).encode(),
    "with curly quotes": lambda text: text.replace('"', "\u201d").encode(),
    "in a web page": lambda text: f"<pre>{html.escape(text)}</pre>".encode(),
    "with times": lambda text: "".join(
        f"10:{n // 60:02}:{n % 60:02} {x}\n" for n, x in enumerate(text.split("\n"))
    ).encode(),
}


@pytest.fixture(scope="module")
def bundle(tmp_path_factory):
    path = tmp_path_factory.mktemp("bundle") / "probes.py"
    assert lab.run("bundle", "--output", path).returncode == 0
    for name in ("json", "torch", "argparse"):
        path.with_name(f"{name}.py").write_text("raise SystemExit(9)")
    return path


def run(*command, inside=(), cwd=None, **variables):
    words = [str(word) for word in (*inside, *command)]
    return subprocess.run(words, capture_output=True, text=True, cwd=cwd, env=lab.environment(**variables))


@pytest.fixture(scope="module")
def printed(bundle, cuda_python):
    secrets = {"HF_TOKEN": "hf_" + "a" * 20, "PYTHONPATH": "/opt/my ~lib/token=hunter2"}
    done = run(cuda_python, bundle, inside=lab.simulated("driver535"), **secrets)
    assert (done.returncode, done.stderr) == (0, "")
    return done.stdout


def test_it_gives_the_findings_of_a_local_check(printed, cuda_python, tmp_path):
    (tmp_path / "machine.txt").write_text(printed)
    done = lab.run("explain", tmp_path / "machine.txt", "--json", "--no-redact", "--ignore", "shm-small")
    here = lab.check(cuda_python, inside=lab.simulated("driver535"))
    assert (done.returncode, lab.alarms(here)) == (1, ["driver-too-old"])
    assert json.loads(done.stdout)["findings"] == here["findings"]


def test_it_says_what_it_holds_and_holds_no_more(printed):
    assert "It is not redacted" in printed and max(map(len, printed.splitlines())) <= printout.WIDTH
    facts = explained(printed).facts
    assert facts.environment["PYTHONPATH"] == "/opt/my ~lib/token=<secret>" and "HF_TOKEN" not in facts.environment
    assert facts.gpus[0].uuid is None and explained(printed, redact=True).facts.machine.hostname == "<host>"


def test_uuids_stay_where_a_variable_selects_by_them(bundle, cuda_python):
    done = run(cuda_python, bundle, "--quick", inside=lab.simulated("a100"), CUDA_VISIBLE_DEVICES="GPU-fffff")
    assert explained(done.stdout).facts.gpus[0].uuid.startswith("GPU-")


@pytest.mark.parametrize("packaging", PACKAGINGS)
def test_it_is_read_however_it_arrives(printed, packaging):
    text = files.unwrap(files.decode(PACKAGINGS[packaging](printed), "paste"))
    assert explained(text).facts == explained(printed).facts


def test_the_interleaved_lines_of_srun_are_a_summary(printed):
    host = explained(printed).facts.machine.hostname
    tasks = [each_line(f"{rank}: {{}}")(printed).decode().splitlines() for rank in range(3)]
    fleet = explained("\n".join(line for lines in zip(*tasks, strict=True) for line in lines))
    assert [group.machines for group in fleet.groups] == [[f"{host}#{number}" for number in (1, 2, 3)]]


def test_so_are_the_blocks_of_mpirun_which_end_in_the_middle_of_a_line(printed):
    blocks = [printed[at : at + 4096] for at in range(0, len(printed), 4096)]
    lines = (f"[1,{rank}]<stdout>:{line}" for block in blocks for rank in (0, 1) for line in block.splitlines(True))
    assert [machine.report.facts for machine in explained("".join(lines)).machines] == [explained(printed).facts] * 2


def test_output_that_is_cut_short_or_altered_is_refused(printed):
    with pytest.raises(InputError, match="cut short"):
        explained(printed[:3000])
    with pytest.raises(InputError, match="not what a bundle prints"):
        explained(printed.replace('"probes":', '"others":'))


@pytest.mark.parametrize("version", ["3.7", "3.13"])
def test_it_needs_only_a_bare_python_and_leaves_nothing(bundle, cuda_python, version):
    python, before = lab.find_python(version), set(bundle.parent.iterdir())
    done = run(python, bundle, "--python", python, inside=lab.simulated("two-gpus"), cwd=bundle.parent)
    facts = explained(done.stdout).facts
    assert {probe.outcome for probe in facts.probes.values()} == {"ok"} and facts.python.version.startswith(version)
    assert [gpu.capability for gpu in facts.gpus] == ["7.5", "8.0"] and set(bundle.parent.iterdir()) == before


@pytest.mark.parametrize("version", ["2.7", "3.6"])
def test_an_older_python_is_told_so(bundle, version):
    done = run(lab.find_python(version), bundle)
    assert (done.returncode, done.stderr) == (
        2,
        f"envdoctor: this is Python {version}, and the probes need 3.7 or later\n",
    )


def test_it_measures_transfers(bundle, cuda_python):
    done = run(cuda_python, bundle, "--bench-transfer", "--model", "1MB", "--device", "cpu", "--repeat", "1")
    (result,) = explained(done.stdout).benchmarks
    assert (result.device, result.model.bytes) == ("cpu", 10**6)


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ("--python /no/such", "no such file"),
        ("--timeout 0", "above 0"),
        ("--model 1MB", "need --bench-transfer"),
        ("--bench-transfer --device tpu", "not known"),
    ],
)
def test_bad_input_gets_one_line_and_status_2(bundle, arguments, message):
    done = run(sys.executable, bundle, *arguments.split())
    assert (done.returncode, done.stdout, len(done.stderr.splitlines())) == (2, "", 1)
    assert message in done.stderr
