"""Facts in, plan out."""

import re

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from envdoctor import pipeline
from envdoctor.base.errors import InputError
from envdoctor.diagnosis.engine import diagnose
from envdoctor.knowledge import rulebook, tables
from envdoctor.model.facts import Options
from envdoctor.render.views import plan as view
from envdoctor.repair import apply, planning
from tests.formats import written
from tests.machines import (
    NO_DRIVER,
    NO_GPU,
    NO_TORCH,
    PYTHON,
    SITE,
    WINDOWS,
    alarms,
    cards,
    driver,
    env,
    gpu,
    machine,
    package,
    report,
    torch,
)
from tests.stacks import stale

PASCAL = cards(gpu(capability="6.1"))
CPU = torch("2.13.0+cpu", None)
FORGE = {"python.kind": "conda", "python.conda": {"tool": "mamba", "forge": True}}
CONDA_CPU = torch("2.13.0", None, installer="conda")


def plan(*changes):
    return planning.plan(report(*changes), rulebook.builtin()).plan


def wants(*ranges, marker=None):
    listed = [
        {"package": f"pkg{n}", "version": "1", "range": wanted, "marker": marker} for n, wanted in enumerate(ranges)
    ]
    return {"torch.wanted_by": listed}


def project(tool, **more):
    return {"python.project": {"tool": tool, "file": "/app/pyproject.toml", **more}}


def built(*changes):
    (install,) = [step.fix.install for step in plan(*changes).steps if step.fix.install]
    return f"{install.torch}+{install.variant}"


def test_a_healthy_machine_needs_nothing():
    assert plan().steps == []


def test_packages_come_first_then_the_system_and_last_what_a_reboot_would_lose():
    steps = plan(env(CUDA_LAUNCH_BLOCKING="1"), NO_DRIVER, torch("2.2.2", "12.1", package("numpy", "2.1.0"))).steps
    assert [(step.findings, step.automatic) for step in steps] == [
        (["numpy-abi"], True),
        (["driver-missing"], False),
        (["launch-blocking"], False),
    ]


def test_one_build_serves_every_finding_about_packages_and_extensions_follow_it():
    damage = [{"path": f"{SITE}/torch/lib/libtorch_cpu.so", "recorded": 9, "size": 1, "truncated": True}]
    packages = [
        package("torch", "2.14.1", damage=damage),
        package("torchvision", "0.24.1", requires_torch="==2.9.1"),
        package("flash-attn", "2.8", link_problems=[]),
    ]
    first, second = plan(PASCAL, {"packages": packages}).steps
    assert first.findings == ["install-corrupt", "gpu-too-old"]
    assert "torch==2.14.1+cu126 torchvision==0.29.1+cu126" in first.fix.commands[-1]
    assert (second.automatic, second.fix.commands[-1].endswith("--no-binary flash-attn flash-attn")) == (False, True)


def test_a_stray_library_on_a_path_outlives_a_change_of_build():
    stray = {"name": "libnccl.so.2", "path": "/opt/nccl/libnccl.so.2", "through": "LD_PRELOAD"}
    lack = {"kind": "symbol", "path": f"{SITE}/torch/lib/libtorch_cuda.so", "missing": "x", "provider": stray["path"]}
    found = {"torch.libraries": [stray], "torch.link_problems": [lack]}
    first, second = plan(PASCAL, found, env(LD_PRELOAD=stray["path"])).steps
    assert (first.findings, second.fix.commands) == (["gpu-too-old"], ["unset LD_PRELOAD"])


def test_every_format_shows_the_steps_as_text():
    planned = planning.plan(report(PASCAL, {"python.executable": "/<b>/python"}), rulebook.builtin())
    assert "<h2>1. Switch to PyTorch 2.14.1" in written(view, planned, "html")
    assert "<b>/python" not in written(view, planned, "html")
    assert "**`gpu-too-old`:** This build has no kernels" in written(view, planned, "markdown")
    assert "\n'/<b>/python' -m pip install torch==2.14.1+cu126 " in written(view, planned)


@pytest.mark.parametrize(
    ("line", "installer", "start"),
    [
        ("$ uv sync", None, "uv add torch"),
        ("$ poetry install", None, "poetry source add"),
        ("", "pdm", "pdm add torch"),
    ],
)
def test_explain_writes_for_the_installer_that_the_paste_shows(line, installer, start):
    paste = f"{line}\nPyTorch version: 2.14.1+cu130\nGPU 0: NVIDIA GeForce GTX 1080\nDriver Version: 580.95.05\n"
    found = pipeline.explain([("-", paste)], rulebook.builtin(), False, Options(installer=installer)).findings[0]
    assert found.fixes[0].commands[0].startswith(start)


def test_two_installs_in_one_folder_are_reinstalled_and_not_upgraded():
    records = {"packages": [package("torch", "2.13.0+cpu"), package("torch", "2.14.1")]}
    assert plan(NO_GPU, CPU, records).steps[0].fix.title == "Reinstall PyTorch 2.14.1 for CUDA 13.0"


def test_a_damaged_wheel_does_not_survive_a_change_of_build():
    damage = [{"path": f"{SITE}/nvidia/libnccl.so.2", "recorded": 9, "size": 1, "truncated": True}]
    installed = torch("2.11.0", "12.8", package("nvidia-nccl-cu12", "2", damage=damage))
    steps = plan(installed, {"torch.requires": {"nvidia-nccl-cu12": "==2"}}, PASCAL).steps
    assert steps[0].fix.commands[0].endswith("uninstall -y nvidia-nccl-cu12")


@pytest.mark.parametrize(
    ("changes", "expected"),
    [
        ([NO_TORCH, wants("<2.9")], "2.8.0+cu128"),
        ([NO_TORCH, wants("==2.6.0", ">=2.1")], "2.6.0+cu124"),
        ([NO_TORCH, wants("==2.6.0+cu118")], "2.6.0+cu118"),
        ([NO_TORCH, wants("<2.9", marker="sys_platform == 'darwin'")], "2.16.0+cu132"),
        ([NO_TORCH, wants("<2.9", marker="python_version < '3.12' and os_name == 'posix'")], "2.8.0+cu128"),
        # The second rejects the present torch too, so it gives way.
        ([CPU, wants(">=2.10", "<2")], "2.13.0+cu130"),
        ([{"options.torch": "2.9"}], "2.9.1+cu130"),
        ([{"options.torch": "2.9.1+cu126"}], "2.9.1+cu126"),
        ([{"options.torch": "2.9.1+cpu"}], "2.9.1+cpu"),
        ([{"options.torch": "2.9.1"}, PASCAL], "2.9.1+cu126"),
        ([{"options.torch": "2.9.1"}, driver("535.54.03", "12.2")], "2.9.1+cu128"),
        ([{"options.torch": "2.9.1"}, NO_GPU], "2.9.1+cu130"),
        ([{"options.torch": "2.9.1"}, NO_GPU, CPU], "2.9.1+cpu"),
    ],
)
def test_the_build_that_is_chosen(changes, expected):
    assert built(*changes) == expected


def test_a_release_that_is_there_already_needs_nothing_and_one_that_cannot_run_is_refused():
    assert plan({"options.torch": "2.14"}).steps == []
    with pytest.raises(InputError, match="no such build runs on"):
        plan({"options.torch": "2.16.0"}, PASCAL)


def test_a_release_for_macos():
    mac = {"machine.os": "macos", "machine.arch": "aarch64", "options.torch": "2.9"}
    (step,) = plan(NO_GPU, NO_TORCH, mac).steps
    assert (step.findings, step.fix.commands) == (["torch-missing"], [f"{PYTHON} -m pip install 'torch==2.9.*'"])


def test_it_says_when_the_ranges_leave_no_solution():
    stuck = torch("2.5.1", "12.4"), wants("==2.5.1"), cards(gpu(capability="12.0"))
    (step,) = plan(*stuck).steps
    assert "pkg0 1 requires torch==2.5.1. No build in that range works here" in step.fix.note
    assert (step.automatic, step.held.endswith("--torch 2.7.0")) == (False, True)
    assert plan(*stuck, {"options.torch": "2.7.0"}).steps[0].automatic


@pytest.mark.parametrize(
    ("changes", "expected"),
    [
        (
            [CONDA_CPU, FORGE, {"python.conda.selectors": ["pytorch-cpu"]}, PASCAL],
            [
                "mamba remove --force --prefix /env pytorch-cpu",
                "mamba install --prefix /env --override-channels -c conda-forge 'pytorch=2.13.0=cuda129*'",
            ],
        ),
        (
            [torch("2.5.1", None, installer="conda"), {"python.conda": {"forge": False}}],
            [
                "conda create -n torch-env --override-channels -c conda-forge python=3.11 'pytorch=2.5.1=cuda126*'",
                "conda activate torch-env",
            ],
        ),
        (
            [NO_TORCH, FORGE, WINDOWS, {"python.prefix": r"C:\my env", "options.shell": "cmd"}],
            [r'mamba install --prefix "C:\my env" --override-channels -c conda-forge "pytorch=2.13.0=cuda130*"'],
        ),
        # pip put this torch into conda's environment.
        ([CPU, FORGE], [f"{PYTHON} -m pip install 'torch==2.13.0,!=2.13.0+cpu'"]),
        (
            [torch("2.2.2", "12.1", package("numpy", "2.1.0", installer="conda")), {"python.conda": {}}],
            ["conda install --prefix /env 'numpy<2'"],
        ),
        ([torch("2.2.2", "12.1", package("numpy", "2.1.0")), project("pdm")], ["pdm add --project /app 'numpy<2'"]),
        ([CPU, project("uv")], ["uv add --project /app torch==2.13.0"]),
        ([CPU, project("uv"), {"options.installer": "pip"}], [f"{PYTHON} -m pip install 'torch==2.13.0,!=2.13.0+cpu'"]),
        ([NO_TORCH, project("poetry", locked_torch="2.9.1")], ["poetry install --directory /app"]),
        (
            [CONDA_CPU, FORGE, project("pixi")],
            ["pixi add --manifest-path /app/pyproject.toml 'pytorch=2.13.0=cuda130*'"],
        ),
    ],
)
def test_commands_are_in_the_users_own_installer_and_check_gives_the_same(changes, expected):
    assert plan(*changes).steps[0].fix.commands == expected == report(*changes).findings[0].fixes[0].commands


@pytest.mark.parametrize(
    ("changes", "reason"),
    [
        ([torch("2.2.2", "12.1", package("numpy", "2.1.0")), {"python.externally_managed": True}], "the system"),
        ([torch("2.14.1", "13.0", stale("ours", "1"))], "where ours came from"),
        ([torch("2.14.1", "13.0", stale("flash-attn", "2.8"))], "compiling takes long"),
        ([CPU, project("uv", indexes=["cpu"])], "the other index"),
        ([CPU, {"options.installer": "poetry"}], "no poetry project"),
    ],
)
def test_what_apply_leaves_to_the_user(changes, reason):
    result = plan(*changes)
    assert (result.operations, reason in result.steps[0].held) == ([], True)


def test_a_new_environment_and_a_sites_rule_are_never_applied(tmp_path):
    assert plan(CPU, {"python.externally_managed": True}).operations == []
    (tmp_path / "site.toml").write_text(
        '[[rule]]\nid = "ours"\nseverity = "error"\ntitle = "T"\n'
        '[[rule.case]]\nwhen = [{ fact = "machine.os", is = "linux" }]\nevidence = "E"\n'
        '[[rule.fix]]\ntitle = "F"\npip = ["install", "numpy"]\n'
    )
    book = rulebook.load([tmp_path / "site.toml"])
    result = planning.plan(diagnose(machine(), book), book).plan
    assert (result.operations, result.steps[0].held) == ([], "it comes from a site's rule file")


CUDA_BUILDS = [
    build for build in tables.builds() if build.sass and build.release.python_min and build.backend == "cuda"
]
PLATFORMS = {"windows": WINDOWS, "linux-aarch64": {"machine.arch": "aarch64"}, "linux-x86_64": {}}


def installed(build, *others, conda=False):
    version = build.torch if conda or build.pypi_default == "yes" else f"{build.torch}+{build.variant}"
    cuda = build.cuda if build.backend == "cuda" else None
    sass = tables.words(build.sass) if conda else None
    return torch(version, cuda, *others, sass=sass, installer="conda" if conda else "pip")


def packages_after(result, numpy, vision):
    """What is beside torch once the plan has run."""
    asked = " ".join(word for operation in result.operations for word in operation.arguments)
    after = [package("numpy", "1.26.4" if "numpy<2" in asked else numpy)] if numpy else []
    if pin := re.search(r"torchvision==([\w.+]+)", asked):
        after.append(package("torchvision", pin[1]))
    elif vision and after and "torchvision" not in asked:
        after.append(package("torchvision", vision))
    return after


@settings(max_examples=200)
@given(
    before=st.sampled_from(CUDA_BUILDS),
    start=st.sampled_from(["cuda", "cuda", "cpu", "nothing", "conda"]),
    sms=st.lists(st.sampled_from([37, 52, 61, 70, 75, 80, 86, 89, 90, 100, 120]), min_size=1, max_size=2),
    branch=st.sampled_from(tables.branches()[7:]),
    minor=st.integers(7, 15),
    vision=st.sampled_from([None, "0.12.0", "0.24.1"]),
    numpy=st.sampled_from(["1.26.4", "2.2.6"]),
)
def test_the_offered_build_exists_and_the_plan_clears_what_it_set_out_to(
    before, start, sms, branch, minor, vision, numpy
):
    gpus = cards(*(gpu(at, capability=f"{sm // 10}.{sm % 10}") for at, sm in enumerate(sms)))
    host = [PLATFORMS[before.platform], gpus, driver(f"{branch.branch}.99.99", branch.max_cuda)]
    host += [{"python.version": f"3.{minor}.1"}, FORGE if start == "conda" else {}]
    others = [package("numpy", numpy), *([package("torchvision", vision)] if vision else [])]
    was = {"cuda": installed(before, *others), "cpu": torch(f"{before.torch}+cpu", None, *others)}.get(start, NO_TORCH)
    result = plan(*host, was)
    leads = [step for step in result.steps if step.fix.install]
    assert len(leads) <= 1
    if not leads:
        return
    (lead,) = leads
    conda = any(operation.kind == "conda" for operation in lead.fix.operations)
    key = (lead.fix.install.torch, lead.fix.install.variant, before.platform)
    (build,) = [
        b for b in (tables.conda_builds() if conda else tables.builds()) if (b.torch, b.variant, b.platform) == key
    ]
    assert build.published != "unconfirmed"

    after = packages_after(result, numpy if start in ("cuda", "cpu") else None, vision)
    if lead.needs_driver:
        host.append(driver(f"{tables.cuda(build.cuda).driver_branch}.99.99", build.cuda))
    cleared = {name for step in result.steps if step.automatic for name in step.findings}
    repaired = report(*host, installed(build, *after, conda=conda))
    left = apply.result(planning.plan(report(*host, was), rulebook.builtin()), repaired).left
    assert cleared and not cleared & set(left)
    assert len(sms) > 1 or not cleared & set(alarms(repaired))


@pytest.mark.parametrize("form", ["text", "markdown", "html"])
def test_every_format_says_what_apply_leaves_to_the_user(form):
    broken = report(torch("2.2.2", "12.1", package("numpy", "2.1.0")), {"python.externally_managed": True})
    text = written(view, planning.plan(broken, rulebook.builtin()), form)
    assert "--apply leaves this to you" in text
    assert ("All facts" in text) == (form != "text")
