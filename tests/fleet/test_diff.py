import json

import pytest

from envdoctor.fleet.ranking import compare
from envdoctor.fleet.values import aspects
from envdoctor.knowledge import rulebook
from envdoctor.knowledge.conditions import why_not_a_fact
from envdoctor.render.views import comparison
from tests import lab
from tests.diagnosis.changes import benched
from tests.formats import written
from tests.machines import cards, driver, env, gpu, report
from tests.sources.paste.samples import V100_2019, collect_env, explained

PROBED = {"probes": {"machine": {"outcome": "ok"}}}


def compared(*reports, verbose=False):
    return compare([f"m{at}" for at in range(len(reports))], reports, rulebook.builtin(), verbose)


def facts(result):
    return [difference.fact for difference in result.differences]


@pytest.mark.parametrize("order", [1, -1])
def test_the_ten_minute_transfer_is_solved_by_the_downgrade(order):
    colab = "Tesla K80 - Driver 418.67\nCuda toolkit 10.0.130\nPyTorch 1.2.0\n"
    result = compared(*[explained(V100_2019), explained(colab)][::order])
    assert (facts(result)[0], result.differences[0].values) == ("torch.version", ["1.3.0", "1.2.0"][::order])
    (fix,) = result.fixes
    assert (fix.install.torch, fix.install.variant, fix.commands) == (
        "1.2.0",
        "cu100",
        ["python -m pip uninstall -y torchvision", "python -m pip install torch==1.2.0 torchvision==0.4.0"],
    )


def test_what_a_finding_rests_on_comes_first_and_only_that_is_changed():
    result = compared(report(PROBED, driver("595.45.04", "13.2")), report(PROBED, env(CUDA_LAUNCH_BLOCKING="1")))
    assert facts(result) == ["environment.CUDA_LAUNCH_BLOCKING", "driver.version"]
    assert (result.worse, [fix.commands for fix in result.fixes]) == (1, [["unset CUDA_LAUNCH_BLOCKING"]])


def test_noise_and_what_one_side_does_not_say_are_hidden_unless_verbose():
    reports = explained(collect_env()), explained(collect_env().replace("22.04.4", "24.04").replace("Libc", "x"))
    assert (facts(compared(*reports)), compared(*reports).hidden) == ([], 2)
    assert facts(compared(*reports, verbose=True)) == ["machine.name", "machine.glibc"]


def test_a_build_that_would_not_work_there_is_not_offered():
    old_gpu = explained(collect_env("2.11.0+cu128", "12.8", "Tesla P40"))
    assert compared(old_gpu, explained(collect_env())).fixes == []


def test_with_equal_verdicts_the_slower_machine_is_the_worse():
    fast = report(benched(24, warm_transfer=[0.01]))
    slow = report(benched(9, warm_transfer=[0.2]), cards(gpu(persistence=False)))
    result = compared(fast, slow)
    assert facts(result)[:2] == ["gpus.persistence", "benchmarks.seconds.warm_transfer"]
    assert (result.worse, result.fixes[0].commands) == (1, ["sudo nvidia-smi -pm 1"])


def test_every_format_shows_values_as_text():
    result = compared(report(PROBED, env(CC="<script>\x1b]0;")), report(PROBED))
    assert result.differences[0].values == ["<script>\x1b]0;", "(none)"]
    text = written(comparison, result)
    assert "<script>\\x1b" in text and max(map(len, text.splitlines())) <= 80
    assert "<script" not in written(comparison, result, "html") + written(comparison, result, "markdown")


def test_the_table_names_real_facts():
    assert not any(why_not_a_fact(aspect.fact) for aspect in aspects() if not aspect.fact.endswith("."))


def test_this_machine_against_a_paste(cuda_python, tmp_path):
    (tmp_path / "theirs.txt").write_text(collect_env("2.14.1+cu126", "12.6", "NVIDIA GeForce GTX 1080"))
    done = lab.run(
        "diff", ".", "theirs.txt", "--python", cuda_python, "--json", inside=lab.simulated("gtx1080"), cwd=tmp_path
    )
    result = json.loads(done.stdout)
    assert (done.returncode, result["differences"][0]["values"]) == (0, ["2.14.1+cu130", "2.14.1+cu126"])
    assert result["fixes"][0]["install"] == {"torch": "2.14.1", "variant": "cu126"}
