"""Reads what a worker replies, trusting none of it to be well formed."""

import re
from typing import Annotated, Any, Literal

import msgspec
from msgspec.structs import replace

from envdoctor.base.text import first_line
from envdoctor.machine.cluster.attempts import telling
from envdoctor.model.facts.network import Connection, Ending, NcclLog, Round, Timing
from envdoctor.sources.probing.transcript import Said, Transcript, encodable

LONGEST_ERROR = 400
SOURCE_LINE = re.compile(r"\[(?:enforce fail at )?[^\]\s]*\.(?:cc|cpp|h):\d+\] ?| in: \S+\.[ch]pp:\d+")
# How gloo and NCCL write a peer. Redaction finds an IPv4 address, but not every name that a reverse lookup gives.
PEER = re.compile(r"\[(?![\d.]+\])[^\]\s]+\](?=:\d)|(?<=\s)(?![\d.]+<)[^\s<]+(?=<\d+>)")
GIDS = re.compile(r" localGid .*? (?=hca )| (?:local|remote) ?(?:Gid|GID).*")


class Listener(msgspec.Struct):
    """Where a machine answers connections, and with what."""

    port: int
    token: str


class ForkRecord(Said):
    """The record of one of a worker's probes."""

    log: NcclLog = msgspec.field(default_factory=NcclLog)


class Reply(msgspec.Struct):
    """A worker's answer to an order. `port` is free for the next round. Only the first has a listener and a name."""

    number: int
    outcome: Literal["ok", "failed", "hung", "stopped"]
    port: Annotated[int, msgspec.Meta(gt=0)]
    records: list[ForkRecord]
    listener: Listener | None = None
    name: str | None = None


class Result(msgspec.Struct):
    """All that the probes `gpus`, `dial` and `rank` may have found."""

    gpus: int = 0
    connections: list[Connection] = []
    correct: bool | None = None
    timings: list[Timing] = []


def read(message: dict[str, Any] | None) -> Reply | None:
    """Returns None for what is no reply."""
    try:
        return msgspec.convert(encodable(message), Reply)
    except msgspec.ValidationError:
        return None


def _result(transcript: Transcript) -> Result:
    try:
        return msgspec.convert(transcript.tree.get("result", {}), Result)
    except msgspec.ValidationError:
        return Result()


def result(reply: Reply | None) -> Result:
    """Returns what the one probe of an order found."""
    if reply is None or not reply.records:
        return Result()
    return _result(Transcript("", reply.records[0]))


def _without_peers(text: str) -> str:
    return PEER.sub("<host>", GIDS.sub(" ", text)).strip()[:LONGEST_ERROR]


def _gist(error: str) -> str:
    """Returns an error on one line. For NCCL that is its last warning, which torch puts after a general message."""
    _, _, last_warning = error.partition("Last error:")
    if first_line(last_warning):
        return _without_peers(f"NCCL: {first_line(last_warning)}")
    return _without_peers(SOURCE_LINE.sub("", first_line(error)).partition(" This is typically caused")[0])


def _of_rank(blank: Round, record: ForkRecord, outcome: str) -> Round:
    transcript = Transcript("rank", record)
    found = _result(transcript)
    part = replace(blank, ending="ok", correct=found.correct, timings=found.timings)
    last = transcript.stages[-1] if transcript.stages else None
    if last and last.name == "timing" and last.outcome == "ok":  # whatever happened while it waited to leave
        return part

    ending: Ending = "hung" if outcome == "hung" else "stopped"
    error = None
    if found.correct is False:
        ending, error = "wrong", last and last.error
    elif last and last.outcome == "failed":
        ending, error = "failed", last.error
    elif record.died:
        ending, error = "crashed", " after: ".join([f"it ended with {record.died}", *record.printed[-1:]])
    if last:
        part = replace(part, stage=last.name, waited=round(last.seconds, 1))
    return replace(part, ending=ending, error=error and _gist(error))


def _merged(logs: list[NcclLog]) -> NcclLog:
    fullest = max(logs, key=lambda log: (bool(log.network), bool(log.interface)))
    transports: set[str] = set()
    warnings: list[str] = []
    for log in logs:
        transports.update(log.transports)
        warnings += map(_without_peers, log.warnings)
    return replace(fullest, transports=sorted(transports), warnings=list(dict.fromkeys(warnings))[:4])


def part(blank: Round, reply: Reply | None) -> Round:
    """Fills in a machine's part in a round. Of its ranks, the one that says most about a failure speaks for all."""
    if reply is None:
        return replace(blank, ending="lost")
    if not reply.records:
        return replace(blank, ending="stopped")
    ranks = [_of_rank(blank, record, reply.outcome) for record in reply.records]
    return replace(min(ranks, key=telling), log=_merged([record.log for record in reply.records]))
