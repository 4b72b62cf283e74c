"""The search for the machines at fault, in simulation."""

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from tests.sources.collective.simulation import Fault, Host, diagnosed, gather, name

FAULTY = {
    "collective-failed": lambda: Host(faults=[Fault("check", across=True)], gpus=1),
    "link-slow": lambda: Host(gbps=5.0, gpus=1),
    "peer-unreachable": lambda: Host(deaf=("eth0",), mute=True, gpus=1),
}


def search(rule, size, bad, timeout):
    hosts = [FAULTY[rule]() if position in bad else Host(gpus=1) for position in range(size)]
    machines, simulation = gather(hosts, timeout=timeout)
    fleet = diagnosed(machines)
    assert {finding.id: set(finding.machines) for finding in fleet.findings} == {rule: set(map(name, bad))}
    return len(fleet.collective.rounds), simulation


@pytest.mark.slow
@settings(max_examples=40)
@given(st.sampled_from(list(FAULTY)), st.integers(3, 24), st.data())
def test_up_to_a_third_of_the_machines_are_named_wherever_they_stand(rule, size, data):
    # The connections are a few for each machine, so many that are cut off could cut off a sound one too.
    most = min(size // 3, 2) if rule == "peer-unreachable" else size // 3
    bad = data.draw(st.sets(st.integers(0, size - 1), min_size=1, max_size=most))
    rounds, _ = search(rule, size, bad, timeout=90)
    assert rounds <= size.bit_length() + 5


@pytest.mark.slow
def test_three_of_1024_machines_are_named_in_a_few_rounds():
    rounds, simulation = search("collective-failed", 1024, {0, 511, 1023}, timeout=600)
    assert rounds <= 6
    assert simulation.largest_order_bytes < 1 << 20
