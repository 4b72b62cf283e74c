"""What goes wrong only on Windows: DLLs that cannot load, and the Triton that is made for it."""

from envdoctor.base.versions import numbers
from envdoctor.diagnosis.signs import Signs, sign
from envdoctor.knowledge import tables
from envdoctor.machine import Patient
from envdoctor.machine.architectures import TURING
from envdoctor.model.facts import LinkProblem

CASES = {"library": "dll-absent", "symbol": "dll-symbol", "version": "dll-old"}
LAST_TRITON_FOR_TURING = (3, 2)


def _origin(problem: LinkProblem, name: str) -> str:
    if problem.package:
        return f" That file belongs to the package {problem.package}."
    known = tables.dll(name)
    return f" It is part of {known.part_of}." if known else ""


def dlls(patient: Patient) -> Signs:
    for problem in patient.link_problems:
        if problem.kind not in CASES:
            continue
        name = patient.split(problem.provider or problem.missing)[1]
        yield sign(
            "dll-leftover" if problem.leftover else CASES[problem.kind],
            problem=problem,
            name=name,
            user=patient.split(problem.path)[1],
            missing=problem.missing,
            provider=problem.provider,
            origin=_origin(problem, name),
        )


def triton(patient: Patient) -> Signs:
    package, python = patient.package("triton-windows"), patient.facts.python
    if package is None:
        return
    have, series = numbers(package.version)[:2], patient.release and patient.release.windows_triton
    on_purpose = have == LAST_TRITON_FOR_TURING and TURING in patient.capabilities
    if series and have != series and not on_purpose:
        yield sign("series", series=".".join(map(str, series)), version=package.version)
    if python.portable and python.has_headers is False:
        yield sign("headers")
