"""A plan changes the package at fault, and keeps the others working."""

import re

import pytest

from envdoctor.knowledge import package_builds, packages, rulebook, validation
from envdoctor.repair import planning
from tests.diagnosis.changes import beside
from tests.machines import NO_TORCH, SITE, WINDOWS, alarms, driver, package, report, torch, words
from tests.stacks import bitsandbytes, compiled, requiring, stale, tried

OLD_DRIVER = driver("535.183.01", "12.2")
VLLM = compiled("vllm", "0.34.0", abi="c++", requires_torch="==2.14.0")


def steps(*changes):
    return planning.plan(report(*changes), rulebook.builtin()).plan.steps


def commands(*changes):
    return "\n".join(report(*changes).findings[0].fixes[0].commands)


def test_on_an_old_driver_the_driver_or_another_vllm_comes_before_another_torch():
    changes = OLD_DRIVER, torch("2.14.0", "13.0", VLLM), requiring("vllm", "0.34.0", "==2.14.0")
    first, second, third = report(*changes).findings[0].fixes
    assert "driver 580" in first.title
    assert second.commands[-1].endswith("vllm==0.19.1") and second.install.torch == "2.10.0"
    assert "vllm will then need replacing" in third.note
    assert [step.fix for step in steps(*changes)] == [first]


def test_the_driver_comes_first_for_any_package_that_has_no_build_to_follow_torch_with():
    finding = report(OLD_DRIVER, beside(compiled("sglang-kernel", "0.4.10", abi="c++"))).findings[0]
    assert "driver 580" in finding.fixes[0].title


def test_after_an_upgrade_of_torch_a_package_that_pins_it_can_follow_or_go_back():
    finding = report(torch("2.14.1", "13.0", stale("vllm", "0.27.0", requires_torch="==2.13.0"))).findings[0]
    assert (finding.id, finding.package) == ("extension-abi", "vllm")
    assert "Go back to PyTorch 2.13.0" in words(finding)
    assert not finding.fixes[0].title.startswith("Rebuild")


def test_going_back_to_the_torch_that_they_pin_mends_a_package_and_all_its_parts():
    part_of = [{"package": "novel", "version": "1", "range": "==2"}]
    parts = stale("novel", "1", requires_torch="==2.13.0"), stale("novel-kernels", "2", wanted_by=part_of)
    (step,) = steps(beside(*parts), requiring("novel", "1", "==2.13.0"))
    assert (step.fix.install.torch, step.fix.note, set(step.findings)) == ("2.13.0", None, {"extension-abi"})


def test_jax_follows_torch_to_another_cuda():
    plugin = compiled("jax-cuda13-plugin", "0.8.0", native={"wheels": ["nvidia-cudnn-cu13"]})
    lead, follower = steps(OLD_DRIVER, beside(package("jax", "0.8.0"), package("jaxlib", "0.8.0"), plugin))
    assert (lead.fix.install.variant, follower.package) == ("cu126", "jax-cuda13-plugin")
    assert follower.fix.commands[-1].endswith("'jax[cuda12]'")


def test_a_package_that_needs_another_cudnn_than_torch_gets_an_environment_of_its_own():
    fix = report(beside(compiled("tensorflow", "2.20.0", "12", ["libcudnn.so.9"]))).findings[0].fixes[0]
    assert ("cannot share one" in fix.title, fix.operations) == (True, [])


@pytest.mark.parametrize(
    ("changes", "expected"),
    [
        ([torch("2.8.0", "12.8", stale("flash-attn", "2.7.4"))], "2.8.3+cu12torch2.8cxx11abiTRUE-cp311-cp311-linux"),
        ([torch("2.5.1", "12.4", stale("flash-attn", "2.8.3"))], "post1+cu12torch2.5cxx11abiFALSE-cp311"),
        ([torch("2.8.0", "12.8", stale("flash-attn", "2.8.3")), {"machine.glibc": "2.31"}], "FORCE_BUILD=TRUE"),
        ([torch("2.8.0", "12.8", stale("torch-sparse", "0.6.18"))], "https://data.pyg.org/whl/torch-2.8.0+cu128.html"),
        ([torch("2.7.1", "11.8", stale("xformers", "0.0.29"))], "xformers==0.0.31.post1 --index-url https://down"),
        ([torch("2.7.1", "12.6", stale("torchcodec", "0.8.0"))], "install torchcodec==0.5"),
        ([torch("2.3.1", "12.1", compiled("ctranslate2", "4.5.0", "12", ["libcudnn_ops.so.9"]))], "ctranslate2==4."),
        ([beside(stale("ours", "1", origin="git+https://example.org/ours@abc"))], "'ours @ git+https://example.org/"),
        ([beside(stale("ours", "1", origin="https://example.org/ours-1.whl"))], "--no-binary ours ours==1"),
        ([beside(stale("apex", "0.1", asked_as="apex"))], "'apex @ git+https://github.com/NVIDIA/apex.git'"),
        ([{"options.packages": ["apex"]}], "'apex @ git+https://github.com/NVIDIA/apex.git'"),
        ([beside(compiled("cupy-cuda12x", "13.6.0", "12", ["libcublas.so.12"]))], "install cupy-cuda13x=="),
        ([NO_TORCH, {"packages": [compiled("novel", "1", "13", ["libcublas.so.13"])]}], "'nvidia-cublas==13.*'"),
    ],
)
def test_the_first_fix_takes_a_build_that_fits(changes, expected):
    assert expected in commands(*changes)


@pytest.mark.parametrize("name", ["torchao", "torchcodec"])
def test_what_has_no_usable_source_is_never_compiled(name):
    finding = report(torch("2.4.1", "12.1", stale(name, "0.8.0", asked_as=name))).findings[0]
    assert "--no-binary" not in words(finding)


def test_a_known_package_is_repaired_without_touching_torch():
    (step,) = steps(beside(bitsandbytes("0.45.5", "12.8")))
    assert step.automatic and re.search(r"install bitsandbytes==[\d.]+$", step.fix.commands[0])


def test_what_a_package_merely_requires_is_an_error_only_if_the_package_failed_in_it():
    wanted_by = [{"package": "vllm", "version": "0.34.0", "range": ">=0.14"}]
    codec = compiled("torchcodec", "1.0.0", lacks=["libavutil.so.60"], wanted_by=wanted_by)
    stack = beside(VLLM | {"asked_as": "vllm"}, codec)
    assert report(stack, tried("vllm", on_gpu=True)).verdict == "warning"
    failed = {"attempts.vllm.traceback": f'File "{SITE}/torchcodec/_core/ops.py", line 1'}
    assert report(stack, tried("vllm", "failed", "OSError"), failed).findings[0].package == "torchcodec"


def test_torch_can_move_instead_for_a_package_that_finds_it_too_old():
    changes = torch("2.2.2", "12.1", package("transformers", "5.0.0")), requiring("transformers", "5.0.0", ">=2.4")
    assert report(*changes).findings[0].fixes[1].install.torch == "2.4.0"


def test_windows_is_not_told_to_install_a_plug_in_that_exists_only_for_linux():
    assert alarms(report(WINDOWS, beside(package("jax", "0.8.0")))) == []


@pytest.mark.parametrize("entry", packages.builtin().values(), ids=list(packages.builtin()))
def test_every_entry_is_valid_and_has_the_table_that_it_promises(entry):
    assert list(validation.in_package(entry)) == []
    assert bool(entry.table_from) == any(release.name in entry.names for release in package_builds.releases())
