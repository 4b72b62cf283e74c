"""Turns the events of finished probes into facts, trusting none of them to be well formed."""

from collections.abc import Mapping
from typing import Any, Literal

import msgspec

from envdoctor.base.errors import InputError
from envdoctor.model.facts import Facts, Origin, Probe, Stage

Tree = dict[str, Any]


class Hello(msgspec.Struct, tag_field="event", tag="hello"):
    version: str


class Found(msgspec.Struct, tag_field="event", tag="facts"):
    facts: Tree


class Start(msgspec.Struct, tag_field="event", tag="start"):
    name: str
    device: int | None


class End(msgspec.Struct, tag_field="event", tag="end"):
    seconds: float
    error: str | None


class Refused(msgspec.Struct, tag_field="event", tag="refused"):
    reason: str


class Done(msgspec.Struct, tag_field="event", tag="done"):
    pass


class Said(msgspec.Struct):
    """A `Child.record`. A probe that has not said that it is done, and has not died, ran out of time."""

    events: list[Any]
    printed: list[str] = []
    died: str | None = None
    waited: float = 0


class Record(msgspec.Struct):
    """What `Survey.finish` returns. `known` are the facts that no probe had to find."""

    known: Tree
    probes: dict[str, Said]


EVENT = msgspec.json.Decoder(Hello | Found | Start | End | Refused | Done)


def merge(tree: Tree, more: Tree) -> Tree:
    merged = dict(tree)
    for key, value in more.items():
        old = tree.get(key)
        merged[key] = merge(old, value) if isinstance(old, dict) and isinstance(value, dict) else value
    return merged


def encodable(value: Any) -> Any:
    """Paths and variables may hold bytes that are not text, which arrive as lone surrogates."""
    if isinstance(value, str):
        try:  # under an ASCII locale they are mostly UTF-8 all the same
            return value if value.isascii() else value.encode("utf-8", "surrogateescape").decode()
        except UnicodeError:
            return value.encode("utf-8", "replace").decode()
    if isinstance(value, dict):
        return {encodable(key): encodable(inner) for key, inner in value.items()}
    return [encodable(inner) for inner in value] if isinstance(value, list) else value


class Transcript:
    """What one probe said. Raises InputError if it refused what the user asked for."""

    def __init__(self, name: str, said: Said) -> None:
        self._name = name
        self.tree: Tree = {}
        self.stages: list[Stage] = []
        self._started: Start | None = None
        self._done = False
        self._complaint: str | None = None
        for raw in said.events:
            try:
                self._take(EVENT.decode(msgspec.json.encode(encodable(raw))))
            except (msgspec.DecodeError, RecursionError) as error:
                self._complaint = str(error)
        self.probe = self._ending(said)

    def _take(self, event: object) -> None:
        match event:
            case Found():
                msgspec.convert(event.facts, Facts)  # to refuse what does not fit, and keep the rest
                self.tree = merge(self.tree, event.facts)
            case Start():
                self._started = event
            case End():
                self._end_stage("failed" if event.error else "ok", event.seconds, event.error)
            case Refused():
                raise InputError(event.reason)
            case Done():
                self._done = True

    def _end_stage(
        self, outcome: Literal["ok", "failed", "crashed", "timeout"], seconds: float, error: str | None
    ) -> None:
        if started := self._started:
            self.stages.append(Stage(self._name, started.name, outcome, seconds, started.device, error))
        self._started = None

    def _ending(self, said: Said) -> Probe:
        output = encodable("\n".join(said.printed)) or None
        if self._done:
            return Probe("garbled" if self._complaint else "ok", self._complaint, output)
        died = encodable(said.died)
        outcome: Literal["crashed", "timeout"] = "crashed" if died else "timeout"
        self._end_stage(outcome, said.waited, died)
        return Probe(outcome, died, output)


def assemble(known: Tree, transcripts: Mapping[str, Transcript]) -> Facts:
    tree = encodable(known)
    for transcript in transcripts.values():
        tree = merge(tree, transcript.tree)
    origins = {
        path: Origin(f"{name} probe")
        for name, transcript in transcripts.items()
        for section, part in transcript.tree.items()
        # Three probes share the driver's section.
        for path in ([f"driver.{key}" for key in part] if section == "driver" else [section])
    }
    facts = msgspec.convert(tree, Facts)
    return msgspec.structs.replace(
        facts,
        stages=[stage for transcript in transcripts.values() for stage in transcript.stages],
        probes={name: transcript.probe for name, transcript in transcripts.items()} | facts.probes,
        origins=origins,
    )


def facts_of(record: object) -> Facts:
    """Returns the facts in the record of a survey. Raises ValidationError if it is no such record."""
    checked = msgspec.convert(record, Record)
    return assemble(checked.known, {name: Transcript(name, said) for name, said in checked.probes.items()})
