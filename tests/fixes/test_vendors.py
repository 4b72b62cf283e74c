"""A vendor's build is never replaced, and gets advice from its own world."""

import re
from typing import NamedTuple

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from envdoctor.diagnosis.engine import diagnose
from envdoctor.fixes import operations
from envdoctor.knowledge import rulebook
from envdoctor.repair import planning
from tests.diagnosis.changes import BLACKWELL, unlinked, vision
from tests.diagnosis.rows import ROWS
from tests.machines import DOCKER, NO_TORCH, cards, driver, gpu, machine, package, report, torch, words
from tests.sources.paste.samples import explained

ORIN = (
    {"machine.jetson": True, "machine.arch": "aarch64", "python.version": "3.10.12"}
    | driver("540.4.0", "12.6")
    | cards(gpu(name="Orin", capability="8.7"))
)
THOR = ORIN | {"python.version": "3.12.3"} | driver("580.00", "13.0") | cards(gpu(name="Thor", capability="11.0"))
RECENT = ["75", "80", "86", "90", "100", "120"]
V100 = cards(gpu(name="Tesla V100-SXM2-32GB", capability="7.0"))
NO_CUDSS = unlinked("library", "libcudss.so.0")
OLD_VISION = vision("0.19.0", requires_torch="==2.4.0")


def build(version, cuda, sass, *others):
    return torch(version, cuda, *others, sass=sass) | {"torch.version": version}


def jetson(*others):
    return ORIN | build("2.9.1", "12.6", ["87"], *others)


def ngc(*others):
    return DOCKER | build("2.8.0a0+5228986c39.nv25.05", "12.9", RECENT, *others)


def own(*others):
    return build("2.9.0a0+git1234567", "13.0", ["80"], *others)


class Row(NamedTuple):
    """What the first fix `says` for a vendor's build, and what it says `instead` after the `near_miss`."""

    name: str
    changes: list[dict]
    says: str
    near_miss: dict
    instead: str


ADVICE = [
    Row(
        "cudss",
        [jetson(), NO_CUDSS],
        "apt install cudss",
        {"machine.jetson": False, "torch.version": "2.9.1+cu126", "torch.sass": ["80"]} | cards(gpu()),
        "torch==2.9.1",
    ),
    Row(
        "cudnn",
        [jetson(), unlinked("library", "libcudnn.so.9")],
        "apt install nvidia-jetpack",
        DOCKER,
        "--runtime nvidia",
    ),
    Row(
        "jetson-vision",
        [jetson(OLD_VISION)],
        "torchvision==0.24.1 --index-url https://pypi.jetson-ai-lab.io/jp6/cu126",
        {
            "torch.version": "2.5.0a0+872d972e41.nv24.08",
            "packages": [vision("0.19.0", link_problems=[{"kind": "symbol", "path": "_C.so", "missing": "_ZN3c10"}])],
        },
        "vision.git@v0.20.0",
    ),
    Row(
        "ngc-v100",
        [ngc(), V100],
        "nvcr.io/nvidia/pytorch:24.05-py3",
        torch("2.8.0", "12.9", sass=RECENT),
        "torch==2.8.0",
    ),
    Row(
        "ngc-driver",
        [ngc(), {"torch.cuda": "13.0", "torch.version": "2.10.0a0+b558c986e8.nv25.11"}, driver("570.26", "12.8")],
        "pytorch:25.01-py3",
        torch("2.9.1", "13.0"),
        "pip install torch==2.9.1",
    ),
    Row(
        "own-gpu",
        [own(), cards(BLACKWELL)],
        'TORCH_CUDA_ARCH_LIST="12.0"',
        torch("2.6.0", "12.6"),
        "torch==2.7.0",
    ),
    Row(
        "own-driver",
        [own(), driver("570.26", "12.8")],
        "Keep this build",
        torch("2.9.0", "13.0"),
        "pip install torch==2.9.0",
    ),
    Row(
        "cluster",
        [build("2.7.1+computecanada", "12.6", ["80"]), NO_CUDSS],
        "Load the module that provides libcudss.so.0",
        torch("2.7.1", "12.6") | NO_CUDSS,
        "torch==2.7.1",
    ),
    Row(
        "debian",
        [build("2.6.0+debian", None, None)],
        "-m venv torch-env",
        torch("2.6.0+cpu", None),
        "Switch to PyTorch 2.6.0",
    ),
]


def first_fix(*changes):
    (fix, *_) = report(*changes).findings[0].fixes
    return "\n".join([fix.title, *fix.commands, fix.note or ""])


@pytest.mark.parametrize("row", ADVICE, ids=lambda row: row.name)
def test_the_first_fix_is_from_the_builds_own_world(row):
    assert row.says in first_fix(*row.changes)
    near_miss = first_fix(*row.changes, row.near_miss)
    assert row.instead in near_miss and row.says not in near_miss


@pytest.mark.parametrize("present", [NO_TORCH, torch("2.8.0+cpu", None), torch("2.9.1", "12.6", sass=["80", "90"])])
def test_a_jetson_without_its_own_build_is_sent_to_the_index_of_its_jetpack(present):
    assert "install torch --index-url https://pypi.jetson-ai-lab.io/jp6/cu126" in first_fix(ORIN, present)
    assert "pip" not in first_fix(ORIN, present, driver("35.4.1", "11.4"))
    assert planning.plan(report(ORIN, present), rulebook.builtin()).plan.operations == []


def test_thor_runs_the_published_wheels_for_arm():
    assert report(THOR, NO_TORCH).findings[0].fixes[0].install.variant == "cu130"


def test_a_paste_from_a_jetson():
    text = "Jetson Orin Nano\nPyTorch version: 2.8.0\nCUDA used to build PyTorch: 12.6\n"
    (finding,) = explained(text + "ImportError: libcudss.so.0: cannot open shared object file").findings
    assert finding.fixes[0].commands[-1] == "sudo apt install cudss"


def test_apex_never_comes_from_pypi():
    broken = [{"kind": "symbol", "path": "amp_C.so", "missing": "_ZN3c10"}]
    (finding,) = report(ngc(package("apex", "0.1", link_problems=broken, asked_as="apex"))).findings
    assert "start again from its image" in finding.fixes[0].title
    assert not re.search(r"pip install.* apex", words(finding))


def test_a_sites_rule_may_reinstall_its_own_build(tmp_path):
    rules = tmp_path / "site.toml"
    rules.write_text(
        '[[rule]]\nid = "ours"\nseverity = "error"\ntitle = "Old"\n'
        '[[rule.case]]\nwhen = [{ fact = "torch.version", matches = "git" }]\nevidence = "It is."\n'
        '[[rule.fix]]\ntitle = "Update"\npip = ["install", "torch==2.9.1+site"]\n'
    )
    (finding,) = diagnose(machine(own()), rulebook.load([rules])).findings
    assert finding.fixes[0].commands[0].endswith("torch==2.9.1+site")


VENDORS = [
    {"torch.version": "2.8.0a0+5228986c39.nv25.05"},
    {"torch.version": "2.5.0a0+872d972e41.nv24.08", "machine.jetson": True, "machine.arch": "aarch64"},
    {"torch.version": "2.9.1", "torch.sass": ["87"], "torch.backend": "cuda", "torch.cuda": "12.6", **ORIN},
    {"torch.version": "2.9.1+rocm7.2.0.lw.git7e1940d4", "torch.backend": "rocm"},
    {"torch.version": "2.7.1+computecanada"},
    {"torch.version": "2.6.0+debian"},
    {"torch.version": "2.9.0a0+git1234567"},
    {"torch.version": "2.9.0a0+git1234567", "machine.os": "macos"},
]
MANAGERS = [
    {},
    {"options.installer": "uv"},
    {"options.installer": "conda"},
    *({"python.project": {"tool": tool, "file": "/app/pyproject.toml"}} for tool in ("uv", "poetry", "pdm", "pixi")),
]
CHANGES_TORCH = re.compile(
    r"\b(install|uninstall|add|remove|reinstall)\b.* ['\"]?(py)?torch(?![\w-]|\[device)|\bsync\b"
)
WITH_TORCH = [row.fault for row in ROWS if machine(row.fault).torch.installed and "conda" not in str(row.fault)]


def assert_left_alone(result):
    fixes = [fix for finding in result.findings for fix in finding.fixes]
    assert all(finding.fixes for finding in result.findings if finding.severity != "info")
    try:
        fixes += [step.fix for step in planning.plan(result, rulebook.builtin()).plan.steps]
    except planning.InputError:
        assert result.facts.options.torch
    for fix in fixes:
        here = [line for line in fix.commands if not line.startswith("torch-env")]
        assert not any(map(CHANGES_TORCH.search, here)), fix
        changed = {name for operation in fix.operations for name in operations.names(operation)}
        assert changed.isdisjoint({"torch", "pytorch", "torchvision", "torchaudio"}), fix


@pytest.mark.parametrize("vendor", [VENDORS[0], VENDORS[2]], ids=["ngc", "jetson"])
def test_no_single_fault_replaces_a_vendors_build(vendor):
    for fault in WITH_TORCH:
        assert_left_alone(report(fault, vendor))


@settings(max_examples=200)
@given(
    faults=st.lists(st.sampled_from(WITH_TORCH), min_size=1, max_size=2),
    vendor=st.sampled_from(VENDORS),
    manager=st.sampled_from(MANAGERS),
    asked=st.sampled_from([None, None, "2.10"]),
)
def test_no_fix_and_no_plan_replaces_a_vendors_build(faults, vendor, manager, asked):
    assert_left_alone(report(*faults, vendor, manager, {"options.torch": asked}))
