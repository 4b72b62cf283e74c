"""The rules over many machines, on made-up clusters that answer the real conductor."""

import json

import pytest

from envdoctor import pipeline
from envdoctor.base.errors import InputError
from envdoctor.diagnosis.cluster import engine
from envdoctor.diagnosis.cluster.study import Study
from envdoctor.knowledge import rulebook
from envdoctor.machine.cluster.nodes import Cluster
from tests.diagnosis.rows.distributed_rules import (
    BRIDGE,
    LOOPBACK_NAME,
    NVLINKS,
    ON_BRIDGE,
    ROWS,
    conf,
    infiniband,
    only_address,
    rdma,
)
from tests.machines import cards, env, gpu, words
from tests.sources.collective.simulation import Fault, Host, diagnosed, gather, interface, name

rows = pytest.mark.parametrize("row", ROWS, ids=lambda row: row.name)


def machines_of(row):
    hosts = [row.host() if position in row.odd else row.others() for position in range(row.size)]
    return gather(hosts, row.backend, row.quick)[0]


def alarms(fleet):
    return {finding.id: finding.machines for finding in fleet.findings if finding.severity != "info"}


@rows
def test_one_fault_is_held_against_its_machines_and_no_others(row):
    fleet = diagnosed(machines_of(row))
    blamed = [name(position) for position in row.blamed or row.odd]
    (finding,) = (finding for finding in fleet.findings if finding.id == row.rule)
    assert (finding.severity, sorted(finding.machines)) == (row.severity, blamed)
    assert list(alarms(fleet)) == ([] if row.severity == "info" else [row.rule])
    assert row.says in words(finding.cases[0])
    assert finding.cases[0].fixes and "unknown" not in words(finding.cases[0])


@pytest.mark.slow
@rows
def test_a_redacted_summary_has_the_same_faults_and_no_name_or_address(row):
    machines = machines_of(row)
    plain, redacted = diagnosed(machines), diagnosed(machines, redact=True)
    assert [[finding.id for finding in member.report.findings] for member in redacted.machines] == [
        [finding.id for finding in member.report.findings] for member in plain.machines
    ]
    for text in (redacted.to_json(), redacted.to_markdown(), redacted.to_html()):
        assert [private for private in ("gpu0", "10.7.", "10.8.", "172.1") if private in text] == []
    again = pipeline.explain([("ticket", redacted.to_html())], rulebook.builtin(), redact=True)
    assert json.loads(again.to_json()) == json.loads(redacted.to_json())


def test_the_rows_reach_every_case_that_a_detector_raises():
    reached = {("collective-not-run", "deadline")}  # by a test below
    for row in ROWS:
        facts = [machine.facts for machine in machines_of(row)]
        for observations in engine.observations(Study(Cluster([""] * len(facts), facts))).values():
            reached.update((observation.rule, observation.case) for observation in observations)
    book = rulebook.builtin()
    rules = [rule for rule in book.rules.values() if book.families[rule.id].name == "distributed"]
    cases = {(rule.id, case.name) for rule in rules for case in rule.case if case.computed and not case.supporting}
    assert cases - reached == set()
    assert reached <= {(rule.id, case.name) for rule in book.rules.values() for case in rule.case}


def pods():
    return [Host(only_address(f"10.244.{number}.7") | {"machine.container": "kubernetes"}) for number in range(3)]


HEALTHY = {
    "plain": lambda: [Host() for _ in range(4)],
    "InfiniBand, with a spare port": lambda: [infiniband(facts=rdma("active", "active", "down")) for _ in range(3)],
    "one machine whose name is on loopback": lambda: [Host(LOOPBACK_NAME | NVLINKS)],
    "one machine on a bridge": lambda: [Host(ON_BRIDGE, more_interfaces=[BRIDGE])],
    "bridges that nothing takes": lambda: [Host(more_interfaces=[BRIDGE]) for _ in range(3)],
    "pods in routed subnets": pods,
    "a little variation": lambda: [Host(gbps=20.0 - 2 * number) for number in range(4)],
    "the environment overrides the file": lambda: [
        Host(),
        Host(conf("NCCL_IB_DISABLE", "1") | env(NCCL_IB_DISABLE="0")),
    ],
    "little locked memory without RDMA in use": lambda: [Host(rdma(memlock_kib=64))],
    "a card with no bridge": lambda: [
        Host(
            cards(gpu(0), gpu(1), gpu(2))
            | {"network.nvlinks": [{"gpu": index, "active": 12 if index < 2 else 0} for index in range(3)]},
            gpus=3,
            own_gbps=12.0,
        )
    ],
}


@pytest.mark.parametrize("quick", [False, True])
@pytest.mark.parametrize("kind", HEALTHY)
def test_a_healthy_cluster_has_no_alarm(kind, quick):
    fleet = diagnosed(gather(HEALTHY[kind](), quick=quick)[0])
    assert (alarms(fleet), fleet.verdict) == ({}, "ok")
    assert fleet.collective.correct is (None if quick else True)


def test_what_was_seen_to_work_outranks_a_suspicion():
    hosts = [Host(LOOPBACK_NAME | ON_BRIDGE | {"network.iommu_translates": True}, more_interfaces=[BRIDGE]), Host()]
    assert diagnosed(gather(hosts)[0]).findings == []


def test_the_figures_are_those_of_nccl_tests():
    fleet = diagnosed(gather([infiniband(facts=NVLINKS) for _ in range(4)])[0])
    result, largest = fleet.collective, fleet.collective.curve[-1]
    assert (result.ranks, result.machines, result.bytes, result.latency_us) == (8, 4, 1 << 30, 20)
    assert largest.algorithm_gbps == pytest.approx(largest.bytes / largest.seconds / 1e9, rel=1e-3)
    assert result.bus_gbps == pytest.approx(largest.algorithm_gbps * 2 * 7 / 8, rel=1e-3) == pytest.approx(45, rel=1e-2)
    assert (result.limit_gbps, result.links) == (50, "2 x 200 Gb/s RDMA")
    assert "through IB and direct copies on mlx5_[0-1]" in " ".join(str(fleet).split())
    assert len(str(fleet).splitlines()) <= 24


def test_two_faults_are_mended_one_after_the_other():
    faults = [
        Fault("gloo", "failed", mended_by="GLOO_SOCKET_IFNAME", across=True),
        Fault("nccl", mended_by="NCCL_SOCKET_IFNAME", across=True),
    ]
    hosts = [Host(LOOPBACK_NAME | ON_BRIDGE, faults, more_interfaces=[BRIDGE]) for _ in range(2)]
    fleet = diagnosed(gather(hosts)[0])
    assert list(alarms(fleet)) == ["network-interface", "gloo-interface"]
    assert (fleet.collective.correct, fleet.collective.variables) == (
        True,
        ["GLOO_SOCKET_IFNAME", "NCCL_SOCKET_IFNAME"],
    )


def test_a_wrong_sum_is_not_forgotten_when_a_setting_mends_it():
    host = Host(faults=[Fault("check", "wrong", mended_by="NCCL_P2P_DISABLE")])
    assert diagnosed(gather([host])[0]).collective.correct is False


@pytest.mark.parametrize("timeout", [12, 18.5])
def test_a_deadline_is_neither_a_fault_nor_an_all_clear(timeout):
    fleet = diagnosed(gather([Host(), Host()], timeout=timeout)[0])
    assert (fleet.verdict, fleet.headline) == ("unknown", "The deadline came before the all-reduce had finished")


def test_a_gpu_that_is_full_is_left_alone():
    host = Host(cards(gpu(0), gpu(1, free_mib=200), gpu(2)), gpus=3)
    (machine,), _ = gather([host])
    assert machine.facts.collective.devices == [0, 2]
    assert "left out 1 GPU" in diagnosed([machine]).collective.notes[0]


def test_only_addresses_that_belong_to_one_named_machine_are_called():
    def host(number):
        stray = [BRIDGE, interface("docker0", f"172.{20 + number}.0.1", bridge=True)]
        return Host(more_interfaces=[*stray, interface("usb0", "169.254.3.1")] if number == 0 else stray)

    assert gather([host(0), host(1)])[1].addresses_called == {"10.7.0.1", "10.7.0.2"}


def test_more_ranks_than_gpus_are_refused():
    with pytest.raises(InputError, match="--ranks 3: gpu00 has 2 visible GPUs"):
        gather([Host()], ranks=3)


def test_two_tasks_with_the_same_gpus_are_refused():
    with pytest.raises(InputError, match="--ntasks-per-node 1"):
        gather([Host({"network.stack": 1}), Host({"network.stack": 1})])
