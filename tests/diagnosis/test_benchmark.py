import pytest

from envdoctor.diagnosis.benchmark import spread
from tests.diagnosis.changes import benched
from tests.machines import cards, gpu, report, stage


def result(*changes, **raw):
    return report(benched(20, **raw), *changes).benchmarks[0]


@pytest.mark.parametrize(
    ("samples", "median", "noisy"),
    [([1], 1, False), ([1, 1.1], 1.05, False), ([1, 1, 9, 1, 1], 1, False), ([1, 2, 3, 1, 2], 2, True)],
)
def test_one_outlier_is_not_noise(samples, median, noisy):
    assert (spread(samples).median, spread(samples).noisy) == (median, noisy)


def test_a_noisy_result_is_flagged():
    assert "Noisy: the warm transfer" in result(warm_transfer=[1, 2, 3]).notes[0]


def test_the_driver_start_up_belongs_to_the_context():
    stages = [stage("import", seconds=2), stage("available", seconds=3), stage("context", seconds=0.5, device=0)]
    assert result({"stages": stages}).seconds == {"import": 2, "context": 3.5}


def test_the_expected_times_follow_from_rate_latency_and_link():
    curve = [{"bytes": 4096, "seconds": [1e-5]}, {"bytes": 10**8, "seconds": [0.01]}]
    model = {"name": "m", "tensors": 1000, "bytes": 315_000_000, "parameters": 1}
    found = result(model=model, copies={"h2d_pageable": curve})
    assert found.expected_seconds == {"at_measured_rate": 0.0415, "at_link_limit": 0.01}


@pytest.mark.parametrize(("seconds", "fastest"), [(0.5, "flat"), (0.95, None), (0.85, None)])
def test_a_way_wins_only_beyond_the_noise(seconds, fastest):
    ways = {"pinned": {"setup": 1, "seconds": [2]}, "flat": {"setup": 1, "seconds": [seconds]}}
    assert result(warm_transfer=[0.8, 1, 1], alternatives=ways).fastest == fastest


def test_pcie_is_not_the_yardstick_on_grace():
    found = result(cards(gpu(name="NVIDIA GH200 480GB", capability="9.0")))
    assert "link_limit" not in found.gbps and "not reach host memory through PCIe" in found.notes[0]
