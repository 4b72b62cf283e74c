"""The command line of the file that `envdoctor bundle` writes."""

from __future__ import annotations

import argparse
import sys
from typing import Any

from envdoctor.base.errors import InputError
from envdoctor.base.limits import DEFAULT_MODEL, DEFAULT_TIMEOUT_S
from envdoctor.base.text import inert
from envdoctor.sources.probing import interpreter, request
from envdoctor.sources.probing.survey import Kit, Survey
from envdoctor.sources.remote import printout
from envdoctor.sources.remote.agent import stop_on_signals


def _parser() -> argparse.ArgumentParser:
    parser = argparse.ArgumentParser(description="Runs envdoctor's probes, and prints what they saw.")
    add = parser.add_argument
    add("packages", metavar="PACKAGE", nargs="*", help="also import this, and try it on the GPU")
    add("--python", metavar="PATH", help="the interpreter or environment to examine; by default this, if it has torch")
    add("--timeout", metavar="SECONDS", type=float, default=DEFAULT_TIMEOUT_S, help="for all probes together")
    add("--quick", action="store_true", help="never import torch")
    add("--bench-transfer", action="store_true", help="time model.to(device), as envdoctor bench-transfer does")
    add("--model", help=f"for --bench-transfer; by default {DEFAULT_MODEL}")
    add("--device", help="for --bench-transfer; by default the first GPU")
    add("--repeat", metavar="N", type=int, help="for --bench-transfer")
    return parser


def _options(given: argparse.Namespace) -> dict[str, Any]:
    request.check_timeout(given.timeout)
    if not given.bench_transfer:
        if (given.model, given.device, given.repeat) != (None, None, None):
            raise InputError("--model, --device and --repeat need --bench-transfer")
        return {"quick": given.quick, "timeout": given.timeout, "packages": request.package_names(given.packages)}
    if given.quick or given.packages:
        raise InputError(f"{'--quick' if given.quick else 'a package'} and --bench-transfer contradict each other")
    bench = request.bench_options(given.model or DEFAULT_MODEL, given.device or "auto", given.repeat)
    return dict(bench, timeout=given.timeout)


def main(kit: Kit) -> int:
    """Runs the probes as the arguments say, prints their record, and returns the exit status."""
    stop_on_signals()
    given = _parser().parse_args()
    try:
        chosen = interpreter.choose_for_caller(given.python, "the one that ran the bundle")
        survey = Survey(chosen, _options(given), kit)
        try:
            survey.begin()
            sys.stdout.write(printout.write(survey.finish(None)))
            sys.stdout.flush()
        finally:
            survey.stop()
    except InputError as error:
        print(f"envdoctor: {inert(str(error))}", file=sys.stderr)
        return 2
    except OSError as error:
        print(f"envdoctor: cannot write the result: {error.strerror}", file=sys.stderr)
        return 2
    return 0
