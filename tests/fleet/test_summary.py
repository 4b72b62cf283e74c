import json
import subprocess
import sys

import jsonschema
import pytest
import referencing
from hypothesis import given
from hypothesis import strategies as st

from envdoctor.base.errors import InputError
from envdoctor.model.fleet import Unreached
from envdoctor.render.views import fleet as fleet_view
from envdoctor.render.views import hostlist
from envdoctor.sources import files
from envdoctor.sources.remote import tasks
from tests import lab
from tests.diagnosis.changes import benched, link
from tests.fleet.fleets import fleet
from tests.formats import written
from tests.machines import NO_GPU, NO_TORCH, cards, driver, env, gpu, torch
from tests.sources.paste.samples import explained
from tests.sources.paste.test_explain import FORMS

OLD_DRIVER = driver("535.104.05", "12.2")
H100 = cards(gpu(name="NVIDIA H100", capability="9.0"))
LOST = Unreached("gpu09", 8, "srun -N 4", "it never answered", ["srun: error: gpu09: task 8: Killed"])


def shown(result, form="text", verbose=False):
    return written(fleet_view, result, form, verbose)


def schema(name):
    return json.loads((lab.ROOT / f"envdoctor/{name}.schema.json").read_text())


@pytest.mark.parametrize(
    ("usual", "odd", "fact", "value"),
    [
        ({}, driver("580.95.05", "13.0"), "driver.version", "580.95.05"),
        ({}, torch("2.14.1", "12.6"), "torch.version", "2.14.1+cu126"),
        (link(4, 16), link(4, 8), "live.devices.link.width", 8),
        (benched(24), benched(13), "benchmarks.gbps.h2d_pinned", 13),
        (cards(gpu(), gpu(1)), cards(gpu()), "gpus.count", 1),
        ({}, NO_GPU, "gpus.count", 0),
        (env(CUDA_VISIBLE_DEVICES="0"), env(CUDA_VISIBLE_DEVICES=""), "environment.CUDA_VISIBLE_DEVICES", ""),
    ],
)
def test_the_odd_one_out_and_how_it_differs(usual, odd, fact, value):
    result = fleet(usual, odd, usual, usual)
    assert [group.machines for group in result.groups] == [["gpu01", "gpu03", "gpu04"], ["gpu02"]]
    differing = {difference.fact: difference.value for difference in result.groups[1].differences}
    assert differing[fact] == pytest.approx(value)
    assert all(word in shown(result) for word in ("gpu[01,03-04]", "Odd one out: gpu02", fact))


def test_what_differs_on_any_two_machines_makes_none_odd():
    two = cards(gpu(), gpu(1), visible=[0])
    first = two | benched(24) | env(CUDA_VISIBLE_DEVICES="0", SLURM_JOB_ID="1") | {"machine.kernel": "6.5"}
    second = two | benched(21) | env(CUDA_VISIBLE_DEVICES="1", SLURM_JOB_ID="2")
    result = fleet(first, second)
    assert result.headline == "No fault on 2 machines, which are identical" and "up 21.0 to 24.0" in shown(result)


def test_in_a_mixed_fleet_a_machine_is_held_against_its_own_kind():
    result = fleet({}, {}, {}, H100, H100, H100 | driver("580.95.05", "13.0"))
    assert [group.like for group in result.groups] == [None, 0, 1]
    assert [difference.fact for difference in result.groups[2].differences] == ["driver.version"]


def test_each_finding_comes_once_and_no_machine_gets_anothers_fix():
    blocking = env(CUDA_LAUNCH_BLOCKING="1")
    result = fleet(blocking, OLD_DRIVER, blocking | {"options.shell": "fish"}, blocking)
    assert [(finding.id, len(finding.machines)) for finding in result.findings] == [
        ("driver-too-old", 1),
        ("launch-blocking", 3),
    ]
    assert [(case.machines, case.fixes[0].commands) for case in result.findings[1].cases] == [
        (["gpu01", "gpu04"], ["unset CUDA_LAUNCH_BLOCKING"]),
        (["gpu03"], ["set -e CUDA_LAUNCH_BLOCKING"]),
    ]
    lines = shown(result).splitlines()
    assert [lines.count(command) for command in ("unset CUDA_LAUNCH_BLOCKING", "set -e CUDA_LAUNCH_BLOCKING")] == [1, 1]
    assert result.headline == "Of 4 machines, 1 has an error and 3 have a warning"


def test_machines_with_the_same_best_fix_share_it_and_only_what_else_suits_them_all():
    result = fleet(NO_TORCH | {"python.others_with_torch": ["/other/python"]}, NO_TORCH)
    assert (result.headline, len(result.findings[0].cases)) == ("Both machines have an error", 2)
    assert shown(result).count("Fix:") == 1 and "--python /other/python" not in shown(result)
    assert "--python /other/python" in shown(result, verbose=True)


@pytest.mark.parametrize(
    ("change", "unreached", "statuses"),
    [({}, [], (0, 0)), (env(CUDA_LAUNCH_BLOCKING="1"), [], (0, 1)), (OLD_DRIVER, [], (1, 1)), ({}, [LOST], (1, 1))],
)
def test_the_exit_status(change, unreached, statuses):
    result = fleet({}, change, unreached=unreached)
    assert (result.exit_status(), result.exit_status(strict=True)) == statuses


def test_a_long_summary_is_cut_but_keeps_the_faults():
    result = fleet({}, {}, *(driver(f"580.{minor}.01", "13.0") for minor in range(70, 99)), OLD_DRIVER)
    brief, full = shown(result), shown(result, verbose=True)
    assert "Odd one out: gpu32" in brief and "19 more machines" in brief and "580.98.01" not in brief
    assert "580.98.01" in full


@pytest.mark.parametrize("form", ["text", "json", "markdown", "html"])
def test_every_format_names_the_odd_and_the_lost_and_keeps_text_inert(form):
    evil = Unreached("<script>\x1b[2J", None, "ssh <script>", "it never answered", ["\x1b]0;<script>"])
    result = fleet({}, {}, OLD_DRIVER, {}, unreached=[LOST, evil], names=["a", "b", "gpu03", "<script>\x1b[2J"])
    text = shown(result, form, verbose=True)
    assert all(word in text for word in ("gpu03", "535.104.05", "driver-too-old", "gpu09", "Killed"))
    assert "\x1b" not in text and (form in ("text", "json") or "<script" not in text.partition("```json")[0])


@pytest.mark.parametrize("form", ["json", "markdown", "html"])
@pytest.mark.parametrize("packaging", ["bom", "quoted", "logged"])
def test_a_saved_summary_is_diagnosed_the_same_again(form, packaging):
    result = fleet({}, {}, OLD_DRIVER, unreached=[LOST], redact=True)
    assert explained(files.decode(FORMS[packaging](shown(result, form)), "saved"), redact=True) == result


def test_markdown_stays_short_enough_to_post_and_says_what_it_lacks():
    text = shown(fleet(*[{}] * 60), "markdown")
    assert len(text) < 5000
    with pytest.raises(InputError, match="without its machines' facts"):
        explained(text)


def test_the_json_follows_the_schema_that_ships():
    printed = subprocess.check_output([sys.executable, lab.ROOT / "scripts/schema.py", "fleet"])
    assert json.loads(printed) == schema("fleet"), "run: python scripts/schema.py fleet > envdoctor/fleet.schema.json"
    registry = referencing.Registry().with_contents([("report.schema.json", schema("report"))])
    validator = jsonschema.Draft202012Validator(schema("fleet"), registry=registry)
    document = json.loads(fleet(benched(24), benched(9), OLD_DRIVER, unreached=[LOST]).to_json())
    validator.validate(document)
    document["machines"][0]["report"]["verdict"] = "fine"
    assert not validator.is_valid(document)


@given(st.sets(st.from_regex(r"(gpu|r1n|login)([0-9]{1,3}(-ib)?)?", fullmatch=True)))
def test_a_folded_list_is_slurms_and_loses_no_name(names):
    assert sorted(tasks.expand(hostlist.fold(sorted(names)).replace(", ", ","))) == sorted(names)
