"""Which ROCm build an AMD GPU is offered, and what pastes from such machines are told."""

import pytest
from hypothesis import given
from hypothesis import strategies as st

from envdoctor.fixes.torch import builds
from envdoctor.knowledge import tables
from envdoctor.machine import Patient
from tests.machines import NO_TORCH, WINDOWS, alarms, bus, cards, env, gpu, machine, package, report, torch, words
from tests.radeons import NO_FUNCTION, radeons, tried
from tests.sources.paste.samples import explained


def test_a_healthy_radeon_is_described_and_has_no_findings():
    result = report(radeons("gfx1100"), tried(None))
    assert (result.findings, result.headline) == ([], "PyTorch runs on the GPU")
    assert "  GPU      Radeon RX 7900, gfx1100\n  Driver   amdgpu of the kernel\n" in str(result)


@pytest.mark.parametrize(
    ("target", "python", "offered"),
    [
        ("gfx1031", "3.10.12", True),
        ("gfx1031", "3.12.3", False),
        ("gfx1010", "3.10.12", False),
        ("gfx1036", "3.10.12", False),
    ],
)
def test_an_override_is_offered_only_where_no_build_has_the_target_and_it_is_known_to_work(target, python, offered):
    (finding,) = report(radeons(target), {"python.version": python}).findings
    assert ("export HSA_OVERRIDE_GFX_VERSION=10.3.0" in words(finding)) == offered


@given(
    model=st.sampled_from(list(tables.amd_models().values())),
    minor=st.integers(8, 15),
    system=st.sampled_from([{}, WINDOWS]),
    present=st.sampled_from([NO_TORCH, torch("2.4.1+rocm6.1", None), torch("2.16.0", "13.2")]),
)
def test_an_offered_build_is_known_to_have_the_target(model, minor, system, present):
    card = bus("1002", model.pci_device_ids[:4]) | {"amd": None, "machine.rocm": True}
    facts = machine(radeons("gfx1100"), system, card, present, {"python.version": f"3.{minor}.0"})
    if choice := builds.for_machine(Patient(facts)):
        assert model.target in choice.build.sass.split()
        assert choice.build.platform == ("windows" if system else "linux-x86_64")


def test_a_build_whose_targets_are_unknown_is_installed_only_on_request():
    def chosen(asked):
        return builds.for_machine(Patient(machine(radeons("gfx1100"), NO_TORCH, {"options.torch": asked}))).build

    assert (chosen(None).torch, chosen("2.15").variant) == ("2.14.1", "rocm10.0")


def test_cudas_triton_makes_way_for_rocms():
    def first_command(present):
        return report(radeons("gfx1151"), present).findings[0].fixes[0].commands[0]

    assert first_command(torch("2.14.1", "13.0", package("triton", "3.8.0"))).endswith("uninstall -y triton")
    assert "uninstall" not in first_command({"packages": [package("triton-rocm", "3.5.1")]})


def test_a_radeon_beside_an_nvidia_card_keeps_its_rocm_build():
    both = radeons("gfx1151") | cards(gpu())
    assert report(both).findings[0].fixes[0].install.variant.startswith("rocm")


def test_gpus_that_pytorch_counts_otherwise_are_not_matched_by_position():
    two = {"live.devices": [{"device": "cuda:0"}, {"device": "cuda:1", "name": "AMD Radeon Graphics"}]}
    result = report(radeons("gfx1100"), tried(None, NO_FUNCTION), two)
    assert alarms(result) == ["gpu-fails"] and "cuda:1 (AMD Radeon Graphics)" in result.findings[0].title


def test_a_choice_by_uuid_is_not_judged():
    assert report(radeons("gfx1100"), env(ROCR_VISIBLE_DEVICES="GPU-1902f0a1")).findings == []


@pytest.mark.parametrize(
    ("text", "cause", "says"),
    [
        (
            f"PyTorch version: 2.5.1+rocm6.2\nAMD Radeon Graphics (gfx1201)\n{NO_FUNCTION}",
            "amd-no-kernels",
            "torch==2.7.0+rocm6",
        ),
        (f"My RX 6700 XT says\n{NO_FUNCTION}", "amd-no-kernels", "torch[device-gfx1031]"),
        (f"RX 7900 XTX\nHSA_OVERRIDE_GFX_VERSION=10.3.0\n{NO_FUNCTION}", "amd-override", "unset HSA_OVERRIDE"),
        (NO_FUNCTION, "amd-no-kernels", "envdoctor check"),
        ("docker run rocm/pytorch\nRuntimeError: No HIP GPUs are available", "amd-unavailable", "--device=/dev/kfd"),
    ],
)
def test_a_paste(text, cause, says):
    result = explained(text)
    assert alarms(result) == [cause] and says in words(result.findings[0])
