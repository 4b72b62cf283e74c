import pytest
from hypothesis import given
from hypothesis import strategies as st

from envdoctor.base.versions import numbers
from envdoctor.fixes.torch import builds
from envdoctor.knowledge import tables
from envdoctor.machine import Patient
from tests.machines import NO_TORCH, WINDOWS, cards, driver, gpu, machine, package, torch

ARM = {"machine.arch": "aarch64"}


def choose(*changes):
    choice = builds.for_machine(Patient(machine(*changes)))
    return choice and (choice.build.torch, choice.build.variant, choice.driver)


def card(*capabilities):
    return cards(*(gpu(index, capability=capability) for index, capability in enumerate(capabilities)))


def python(version, **more):
    return {"python.version": version + ".0", **{f"python.{key}": value for key, value in more.items()}}


@pytest.mark.parametrize(
    ("changes", "expected"),
    [
        # Another variant of the same release.
        ([card("6.1")], ("2.14.1", "cu126", None)),
        ([torch("2.9.1", "13.0"), driver("570.26", "12.8")], ("2.9.1", "cu128", None)),
        ([torch("2.9.1", "13.0"), driver("560.35.05", "12.6")], ("2.9.1", "cu126", None)),
        ([torch("2.11.0", "12.8"), card("7.0")], ("2.11.0", "cu126", None)),
        # The nearest release, up or down.
        ([torch("2.16.0", "13.2"), card("6.1")], ("2.14.1", "cu126", None)),
        ([torch("2.5.1", "12.4"), card("12.0")], ("2.7.0", "cu128", None)),
        ([card("12.0"), driver("575.57.08", "12.9")], ("2.13.0", "cu129", None)),
        ([card("12.0"), driver("576.57", "12.9"), WINDOWS], ("2.11.0", "cu128", None)),
        ([driver("470.82.01", "11.4")], ("2.7.1", "cu118", None)),
        ([card("3.7"), driver("470.82.01", "11.4")], ("2.7.1", "cu118", None)),
        # A driver upgrade, only when no build runs on the present one.
        ([driver("470.82.01", "11.4"), python("3.14"), card("7.0")], ("2.14.1", "cu126", "525.60.13")),
        # Python, glibc and the platform narrow the choice.
        ([NO_TORCH], ("2.16.0", "cu132", None)),
        ([NO_TORCH, python("3.9")], ("2.8.0", "cu128", None)),
        ([NO_TORCH, python("3.13", free_threaded=True)], ("2.12.0", "cu130", None)),
        ([NO_TORCH, {"machine.glibc": "2.17"}], ("2.6.0", "cu124", None)),
        ([NO_TORCH, WINDOWS], ("2.15.0", "cu132", None)),
        ([NO_TORCH, ARM, card("9.0")], ("2.16.0", "cu132", None)),
        # All GPUs if one build serves them, and otherwise the default device.
        ([card("12.0", "7.0")], ("2.10.0", "cu128", None)),
        ([torch("2.5.1", "12.4"), card("12.0", "5.2")], ("2.7.0", "cu128", None)),
        # A variant that has the installed companions.
        (
            [torch("2.14.1+cpu", None, package("torchaudio", "2.11.0")), driver("595.45.04", "13.2")],
            ("2.14.1", "cu130", None),
        ),
        ([card("3.7"), python("3.14")], None),
        ([card("12.0"), python("3.8")], None),
    ],
)
def test_the_least_change(changes, expected):
    assert choose(*changes) == expected


@given(
    installed=st.sampled_from([build for build in tables.builds() if build.backend == "cuda"]),
    sm=st.sampled_from([37, 52, 61, 70, 75, 80, 86, 89, 90, 100, 120]),
    branch=st.sampled_from(tables.branches()),
    minor=st.integers(7, 15),
    glibc=st.sampled_from(["2.17", "2.28", "2.39"]),
)
def test_an_offered_build_is_published_and_works(installed, sm, branch, minor, glibc):
    platform = {"windows": WINDOWS, "linux-aarch64": ARM | {"machine.glibc": glibc}}
    version = f"{branch.branch}.99.99"
    facts = machine(
        platform.get(installed.platform, {"machine.glibc": glibc}),
        torch(installed.torch, installed.cuda),
        card(f"{sm // 10}.{sm % 10}"),
        driver(version, branch.max_cuda),
        python(f"3.{minor}"),
    )
    choice = builds.for_machine(Patient(facts))
    if choice is None:
        return
    build, release = choice.build, choice.build.release
    assert build.published != "unconfirmed" and build.platform == installed.platform and build != installed
    assert any(int(target) // 10 == sm // 10 and int(target) <= sm for target in build.sass.split())
    assert numbers(release.python_min) <= (3, minor) <= numbers(release.python_max)
    assert build.platform == "windows" or numbers(glibc) >= numbers(release.min_glibc)
    assert numbers(choice.driver or version) >= numbers(tables.cuda(build.cuda).min_driver(build.platform == "windows"))
