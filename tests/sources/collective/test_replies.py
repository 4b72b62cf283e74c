"""What is kept of a rank's errors, and what a damaged reply or ticket comes to."""

import json

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from envdoctor import pipeline
from envdoctor.base.errors import InputError
from envdoctor.knowledge import rulebook
from envdoctor.model.facts.network import Round
from envdoctor.sources.collective import replies
from tests.sources.collective.simulation import Fault, Host, diagnosed, gather


def error_of(text):
    events = [{"event": "start", "name": "nccl", "device": None}, {"event": "end", "seconds": 1, "error": text}]
    reply = replies.read({"number": 1, "outcome": "failed", "port": 1, "records": [{"events": events}]})
    return replies.part(Round(1, "all", 0, "lost"), reply).error


@pytest.mark.parametrize(
    ("text", "kept"),
    [
        (
            "RuntimeError: [/src/gloo/transport/tcp/pair.cc:534] Connection closed by peer [gpu2.corp.example]:4242",
            "RuntimeError: Connection closed by peer <host>:4242",
        ),
        ("RuntimeError: connect [192.0.2.8]:42: refused", "RuntimeError: connect [192.0.2.8]:42: refused"),
        (
            "NCCL error in: a.cpp:9\nLast error:\nConnection closed by remote peer ip-1.corp<42>",
            "NCCL: Connection closed by remote peer <host><42>",
        ),
        (
            "Last error:\nGot completion from peer fe80::7%ib0<42> with status=12 "
            "localGid fe80::1 remoteGidsfe80::2 hca mlx5_0",
            "NCCL: Got completion from peer <host><42> with status=12 hca mlx5_0",
        ),
    ],
)
def test_an_error_keeps_no_name_that_redaction_would_miss(text, kept):
    assert error_of(text) == kept


@pytest.mark.parametrize("message", [None, {}, {"number": 1, "outcome": "ok", "port": 1, "records": [7]}])
def test_a_machine_whose_reply_cannot_be_read_is_lost(message):
    assert replies.part(Round(1, "all", 0, "ok"), replies.read(message)).ending == "lost"


def places(tree):
    """Yields each container of a JSON tree with each of its keys."""
    for key, value in tree.items() if isinstance(tree, dict) else enumerate(tree):
        yield tree, key
        if isinstance(value, dict | list):
            yield from places(value)


@pytest.fixture(scope="module")
def tickets():
    slow = [Host(), Host(gbps=2.0), Host(), Host(deaf=("eth0",))]
    failing = [Host(), Host(faults=[Fault("check", across=True)]), Host()]
    made = [json.dumps(diagnosed(gather(hosts)[0]).ticket()) for hosts in (slow, failing)]
    return [*made, json.dumps(diagnosed(gather([Host()])[0]).machines[0].report.ticket())]


@pytest.mark.slow
@settings(max_examples=120)
@given(st.data())
def test_an_altered_ticket_is_diagnosed_or_refused(tickets, data):
    ticket = json.loads(data.draw(st.sampled_from(tickets)))
    reports = [machine["report"] for machine in ticket["machines"]] if "machines" in ticket else [ticket]
    everywhere = []
    for report in reports:
        everywhere += [*places(report["facts"]["collective"]), *places(report["facts"]["network"])]
    for container, key in data.draw(st.lists(st.sampled_from(everywhere), min_size=1, max_size=4)):
        others = {int: [0, -1, 1, 2, 99], float: [0.0, 1e300], str: ["", "pair", "ok", "lost", "x"], list: [[]]}
        container[key] = data.draw(st.sampled_from(others.get(type(container[key]), [None])))
    try:
        result = pipeline.explain([("ticket", json.dumps(ticket))], rulebook.builtin(), redact=False)
    except InputError as error:
        assert "ticket" in str(error)
    else:
        assert result.headline in result.to_html().replace("&#x27;", "'")
