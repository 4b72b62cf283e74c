"""Turns the watcher's tallies into what each line costs a step, and describes the model and its compilations."""

import re

from envdoctor.model.facts.run import Compilation, Cost, Network, Threads
from envdoctor.sources.run.code import Code, quotable
from envdoctor.sources.run.records import Process, Tally

# One odd step, such as one that logs much, must not stand for many.
FEWEST_SEEN = 3
MOST_COSTS = 4
LONGEST_REASON = 200
MIB = 1 << 20


def _costliest(costs: list[Cost]) -> list[Cost]:
    return sorted(costs, key=lambda cost: -cost.share)[:MOST_COSTS]


def of_tallies(tallies: list[Tally], process: Process, code: Code) -> list[Cost]:
    """Returns the costs of the lines that wait for the GPU, or of those that empty its cache."""
    costs = []
    for tally in tallies:
        if tally.seen < FEWEST_SEEN or code.silences("frequent-sync", tally.place):
            continue
        cost = Cost(
            location=code.locate(tally.place),
            calls=round(tally.calls / tally.steps, 1),
            seconds=round(tally.seconds / tally.steps, 7),
            share=round(process.share_of_steps(tally.seconds), 3),
            inside=tally.inside,
            blocks=round(tally.blocks / tally.calls, 1) or None,
            steps=round(min(1, tally.steps / max(1, process.examined_steps)), 3),
        )
        costs.append(cost)
    return _costliest(costs)


def of_pageable_uploads(process: Process, code: Code) -> list[Cost]:
    """Returns the costs of the lines that upload from ordinary memory. `seconds` is that of all of a step's uploads."""
    costs = []
    for site in process.uploads:
        if site.pageable < FEWEST_SEEN or code.silences("pageable-upload", site.place):
            continue
        share = process.share_of_steps(site.pageable_seconds)
        seconds = site.pageable_seconds / max(1, process.examined_steps)
        mib = site.pageable_bytes / site.pageable / MIB
        costs.append(Cost(code.locate(site.place), 1, round(seconds, 7), round(share, 3), mib=round(mib, 2)))
    return _costliest(costs)


def network(process: Process, steps: int, code: Code) -> Network | None:
    """Describes the largest model of a process that made so many steps."""
    model, kernels = process.model, process.kernels
    if model is None:
        return None
    # In compiled code, or in steps that were not examined, autocast would go unseen.
    knows_precision = kernels.examined > 0 and not process.uses_compiler
    return Network(
        location=code.locate(model.place),
        parameters=model.parameters,
        on_cpu=model.device == "cpu" and process.allocations < steps,
        float32=knows_precision and model.dtype == "float32" and not kernels.autocast and not kernels.tf32,
        compiled=process.uses_compiler,
        queued=round(kernels.queued / kernels.examined, 2) if kernels.examined else None,
    )


def _reason(text: str) -> str:
    """Returns the first line of torch's reason, without the number of the attempt that it begins with."""
    return quotable(re.sub(r"^[\d/!]+: ", "", text.strip()).partition("\n")[0], LONGEST_REASON)


def compilations(process: Process, code: Code) -> list[Compilation]:
    """Returns the functions that were compiled more than once, the costliest first."""
    found = []
    for function in process.compiled:
        if function.times < 2 or code.silences("recompiles", function.place):
            continue
        compilation = Compilation(
            function=function.name,
            location=code.locate(function.place),
            times=function.times,
            seconds=round(function.seconds, 3),
            steps=function.steps,
            last=round(function.last_step / process.serial, 2) if process.serial else None,
            reason=_reason(function.reason or "") or None,
            gave_up=function.gave_up,
        )
        found.append(compilation)
    return sorted(found, key=lambda compilation: -compilation.seconds)[:MOST_COSTS]


def threads(stepping: list[Process]) -> Threads | None:
    """Sums up the threads of the processes that were making steps at the same time as the first."""
    together = []
    for process in stepping:
        if process.threads and process.started < stepping[0].written and stepping[0].started < process.written:
            together.append(process.threads)
    ready = sum((own.running + own.waiting) / own.seconds for own in together)
    cores: float = len({core for own in together for core in own.cores})
    if not ready or not cores:
        return None
    return Threads(
        count=sum(own.count for own in together),
        processes=len(together),
        cores=min(cores, together[0].quota or cores),
        ready=round(ready, 1),
        waiting=round(sum(own.waiting / own.seconds for own in together) / ready, 2),
    )
