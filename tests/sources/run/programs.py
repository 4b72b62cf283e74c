"""Runs programs under the real command. A comment `# here: ID` marks each line that must get a finding."""

import json
import re
import sys

from tests import lab

MARK = re.compile(r" *# here: (\S+)")
ADVICE = ("launch-bound", "full-precision")


def write(folder, **modules):
    """Writes modules, and returns what was marked. No mark is left in the files."""
    due = set()
    for name, text in modules.items():
        lines = enumerate(text.splitlines(), 1)
        due |= {(mark[1], f"{name}.py", number) for number, line in lines if (mark := MARK.search(line))}
        (folder / f"{name}.py").write_text(MARK.sub("", text))
    return due


def watch(folder, *command, flags=(), scenario=None, **variables):
    """Returns the finished process and its report."""
    arguments = [
        "run",
        "--output",
        "report.json",
        "--ignore",
        "shm-small",
        *flags,
        "--",
        *(command or [sys.executable, "train.py"]),
    ]
    inside = lab.simulated(scenario) if scenario else ()
    done = lab.run(*arguments, inside=inside, cwd=folder, OMP_NUM_THREADS=1, **variables)
    report = json.loads((folder / "report.json").read_text())
    assert report["facts"]["run"].get("faults") is None
    return done, report


def found(report):
    """Returns the id, file and line of each finding, but for advice, which comes only if a run takes long enough."""
    result = set()
    for finding in report["findings"]:
        location = finding.get("location", {})
        if finding["id"] not in ADVICE:
            result.add((finding["id"], location.get("path"), location.get("line")))
    return result


def named(report, rule):
    return [finding for finding in report["findings"] if finding["id"] == rule]


def evidence(report, rule):
    return " ".join(line for finding in named(report, rule) for line in finding["evidence"])


def loops(report):
    return [(loop.get("rank"), loop["marked_by"], loop["steps"]) for loop in report["facts"]["run"].get("loops", [])]
