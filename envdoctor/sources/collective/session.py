"""One bench-collective from start to end: who is there, who can take part, and then the experiment."""

from collections.abc import Sequence
from typing import Any

from msgspec.structs import replace

from envdoctor.base.errors import InputError
from envdoctor.base.text import counted
from envdoctor.machine import Patient
from envdoctor.machine.cluster import connections
from envdoctor.machine.cluster.nodes import Node
from envdoctor.model.facts import Facts
from envdoctor.model.facts.network import Backend, Participation
from envdoctor.model.fleet import MachineFacts, Unreached
from envdoctor.sources.collective import addresses, replies
from envdoctor.sources.collective.conductor import Conductor, Seat
from envdoctor.sources.collective.crew import Crew, Progress, ThisMachine
from envdoctor.sources.collective.experiment import Experiment
from envdoctor.sources.probing import kit, transcript
from envdoctor.sources.probing.interpreter import Interpreter
from envdoctor.sources.probing.request import check_timeout
from envdoctor.sources.probing.survey import Survey
from envdoctor.sources.remote import answers
from envdoctor.sources.remote.conversation import Conversation
from envdoctor.sources.remote.dispatch import Dispatch
from envdoctor.sources.remote.responders import Answer

Gathered = tuple[list[MachineFacts], list[Unreached]]


def _has_nccl(facts: Facts) -> bool:
    if facts.network and facts.network.backends is not None:
        return "nccl" in facts.network.backends
    return facts.torch.backend in ("cuda", "rocm") and facts.machine.os == "linux" and not facts.machine.jetson


def enrolled(machines: Sequence[MachineFacts], asked: Backend | None) -> list[MachineFacts]:
    """Gives each machine its place in the run, and settles the backend."""
    backend = asked or ("nccl" if any(_has_nccl(machine.facts) for machine in machines) else "gloo")
    result = []
    for position, facts in enumerate(addresses.related([machine.facts for machine in machines])):
        options = replace(facts.options, require_gpu=backend == "nccl")
        facts = replace(facts, options=options, collective=Participation(position, len(machines), backend))
        result.append(machines[position]._replace(facts=facts))
    return result


def _seats(heard: Sequence[Answer], backend: Backend | None) -> tuple[list[Seat], list[Unreached]]:
    results = [answers.read_one(answer) for answer in heard]
    machines, unreached = answers.sort(results)
    present = [answer for answer, result in zip(heard, results, strict=True) if isinstance(result, MachineFacts)]
    seats = []
    for answer, machine in zip(present, enrolled(machines, backend), strict=True):
        assert answer.agent and answer.record
        ready = replies.read(answer.record.get("ready"))
        seats.append(Seat(answer.agent, machine, answer.record, ready, ready))
    return seats, unreached


def _name(seat: Seat) -> str:
    return seat.machine.name or "this machine"


def _has_backend(seat: Seat) -> bool:
    network = seat.facts.network
    return bool(seat.ready and network and seat.part.backend in (network.backends or []))


def _assign_gpus(conductor: Conductor, able: list[int], ranks: int | None) -> None:
    """Gives a rank to each GPU that has room for a guest."""
    # Where the driver did not start for the survey, asking torch would only cost another wait.
    started = []
    for position in able:
        facts = conductor.seats[position].facts
        if facts.torch.backend != "cuda" or facts.driver.libcuda.init == 0:
            started.append(position)
    taken: set[tuple[int | None, str]] = set()
    for position, count in conductor.count_gpus(started).items():
        seat = conductor.seats[position]
        if ranks and 0 < count < ranks:
            has = counted(count, "visible GPU")
            raise InputError(f"--ranks {ranks}: {_name(seat)} has {has}, and NCCL needs one for each rank")
        node = Node(seat.agent, seat.facts)
        patient, host = node.patient, node.network.stack
        gpus = {ordinal: patient.at_ordinal(ordinal) for ordinal in range(count)}
        free = [ordinal for ordinal, gpu in gpus.items() if not (gpu and patient.busy(gpu))][:ranks]
        whole = {(host, gpu.uuid) for gpu in map(gpus.get, free) if gpu and gpu.uuid and not gpu.mig_instances}
        if whole & taken:
            raise InputError(
                f"several tasks on {_name(seat)} see the same GPU: start one task on each machine, "
                "as `srun --ntasks-per-node 1` does"
            )
        taken |= whole
        seat.note(devices=free)


def _assign_processes(conductor: Conductor, able: list[int], ranks: int | None, asked_for_gloo: bool) -> None:
    """Gives each machine as many ranks of gloo as it has GPUs, and enough for there to be two."""
    for position in able:
        seat = conductor.seats[position]
        gpus = len(Patient(seat.facts).visible)
        only_one_gpu = gpus == 1 and not asked_for_gloo
        fewest = 2 if len(able) == 1 and not only_one_gpu else 1
        seat.note(devices=list(range(ranks or max(gpus, fewest))))


def _connected(conductor: Conductor, members: list[int]) -> list[int]:
    """Returns those of the machines that can connect to each other."""
    if len(members) < 2 or not conductor.has_time():
        return members
    for position in members:
        seat = conductor.seats[position]
        if seat.facts.machine.os != "linux":
            raise InputError(f"{_name(seat)} does not run Linux, which bench-collective needs across machines")
    conductor.connect(members)
    outside = connections.cut_off(conductor.cluster())
    return [position for position in members if position not in outside]


def run(crew: Crew, asked: dict[str, Any], progress: Progress) -> Gathered:
    """Returns the facts of the machines that answered, and those that did not. It leaves no process behind."""
    try:
        seats, unreached = _seats(crew.gather(progress), asked["backend"])
        conductor = Conductor(crew, seats, asked["timeout"], progress)
        able = [position for position, seat in enumerate(seats) if _has_backend(seat)]
        if seats[0].part.backend == "nccl":
            _assign_gpus(conductor, able, asked["ranks"])
        else:
            _assign_processes(conductor, able, asked["ranks"], asked["backend"] == "gloo")

        members = [position for position in able if seats[position].part.devices]
        if sum(len(seat.part.devices) for seat in seats) < 2:
            members = []
        Experiment(conductor, _connected(conductor, members)).run()
        # Last, since a driver that hangs would take the others' time.
        conductor.check([position for position in range(len(seats)) if position not in members])
    finally:
        crew.stop()
    return [seat.machine for seat in seats], unreached


def _silently(_status: object) -> None:
    """Stands in where no one wants to see progress."""


def here(interpreter: Interpreter, asked: dict[str, Any], progress: Progress | None = None) -> Gathered:
    """Gathers the facts of a run on this machine."""
    check_timeout(asked["timeout"])
    if not asked["quick"]:
        return run(ThisMachine(interpreter, asked), asked, progress or _silently)
    survey = Survey(interpreter, asked, kit.installed())
    try:
        survey.begin()
        facts = transcript.facts_of(survey.finish(None))
    finally:
        survey.stop()
    return enrolled([MachineFacts(None, None, facts)], asked["backend"]), []


def elsewhere(
    vias: Sequence[str], python: str | None, asked: dict[str, Any], progress: Progress | None = None
) -> Gathered:
    """Gathers the facts of a run on the machines that these launchers reach."""
    check_timeout(asked["timeout"])
    if not asked["quick"]:
        return run(Conversation(vias, python, asked), asked, progress or _silently)
    with Dispatch(vias, python, asked) as dispatch:
        machines, unreached = answers.read(dispatch.answers(progress))
    return enrolled(machines, asked["backend"]), unreached
