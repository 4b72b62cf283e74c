import re

import pytest

from envdoctor.model.fleet import Unreached
from envdoctor.redact.pseudonyms import KEY_VARIABLE, pseudonym
from envdoctor.render.views import fleet as fleet_view
from tests.fleet.fleets import fleet
from tests.formats import written
from tests.machines import env


def redacted(via, *output, reason="it never answered"):
    return fleet({}, unreached=[Unreached(None, None, via, reason, list(output))], redact=True).unreached[0]


def filled(text):
    return re.sub(r"\{(.*?)\}", lambda match: pseudonym(match[1]), text)


def test_a_pseudonym_is_stable_and_needs_the_key(monkeypatch):
    first = pseudonym("gpu7")
    assert first == pseudonym("GPU7.example.org") != pseudonym("gpu8")
    assert pseudonym("10.0.0.1") != pseudonym("10.0.0.2")
    assert fleet({}, {}, names=["a", "gpu7"], redact=True).machines[1].name == first
    assert fleet({}, {}, names=["gpu7", "gpu7"], redact=True).groups[0].machines == [f"{first}#1", f"{first}#2"]
    monkeypatch.setenv(KEY_VARIABLE, "the team's")
    assert pseudonym("gpu7") != first


@pytest.mark.parametrize(
    ("via", "expected"),
    [
        ("ssh alice@zeus.corp.example", "ssh <user>@{zeus}"),
        ("/usr/bin/ssh -i /keys/acme -J10.1.2.3 -p 22 zeus", "ssh -i <path> -{J10} -p 22 {zeus}"),
        ("ssh fe80::1", "ssh {fe80::1}"),
        ("kubectl exec -i --namespace=acme trainer-0 --", "kubectl exec -i --namespace={acme} {trainer-0} --"),
        ("srun -N64 --ntasks-per-node 1 -w zeus,hera", "srun -N64 --ntasks-per-node 1 -w {zeus},{hera}"),
        ("sshpass -p 1234 ssh zeus", "{sshpass} -p <number> ssh {zeus}"),
        ("docker exec -i -e PASSWORD=4711 job", "docker exec -i -e PASSWORD=<number> job"),
    ],
)
def test_a_launcher_keeps_only_its_shape(via, expected):
    assert redacted(via).via == filled(expected)


@pytest.mark.parametrize(
    ("line", "expected"),
    [
        ("ssh: connect to host olympus.acme port 22: No route", "ssh: connect to host {olympus} port 22: No route"),
        ("bob@zeus: Permission denied (publickey).", "<user>@{zeus}: Permission denied (publickey)."),
        ("srun: error: gpu01: task 0: Killed", "srun: error: {gpu01}: task 0: Killed"),
        ("Connection to hera closed.", "Connection to ... closed."),
        ("Connection closed by 10.1.2.3 port 22", "Connection closed by ... port 22"),
        ("Welcome to Acme Robotics", "... to ..."),
    ],
)
def test_a_launchers_output_keeps_only_harmless_words(line, expected):
    assert redacted("ssh zeus", line).output == [filled(expected)]


def test_a_reason_loses_the_names_in_its_paths():
    lost = redacted("ssh alice@zeus", reason="--python /scratch/alice/zeus/gpu01/env: no such file")
    assert lost.reason == filled("--python /scratch/<other>/{zeus}/{gpu01}/env: no such file")


@pytest.mark.parametrize("form", ["json", "markdown", "html"])
def test_no_machine_gives_anothers_name_away(form):
    paths = env(LD_LIBRARY_PATH="/net/Hera-2-scratch/lib:/net/zeus_1/lib:/net/ares/lib")
    lost = Unreached("ares", None, "ssh ares", "it never answered", [])
    result = fleet(paths, {}, {}, names=["apollo", "hera-2.acme.example", "zeus_1"], unreached=[lost], redact=True)
    assert not re.findall(r"(?i)apollo|hera|zeus|\bares|acme", written(fleet_view, result, form, True))
    expected = "/net/<host>-scratch/lib:/net/<host>/lib:/net/<host>/lib"
    assert result.machines[0].report.facts.environment["LD_LIBRARY_PATH"] == expected
