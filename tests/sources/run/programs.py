"""Runs programs under the real command. A comment `# here: ID` marks each line that must get a finding."""

import json
import re
import sys

from tests import lab

MARK = re.compile(r" *# here: (\S+)")


def write(folder, **modules):
    """Returns what was marked, and leaves no mark in the files."""
    due = set()
    for name, text in modules.items():
        lines = enumerate(text.splitlines(), 1)
        due |= {(mark[1], f"{name}.py", number) for number, line in lines if (mark := MARK.search(line))}
        (folder / f"{name}.py").write_text(MARK.sub("", text))
    return due


def watch(folder, *command, flags=(), scenario=None, **variables):
    """The finished process and its report."""
    arguments = ["run", "--output", "report.json", *flags, "--", *(command or [sys.executable, "train.py"])]
    inside = lab.simulated(scenario) if scenario else ()
    done = lab.run(*arguments, inside=inside, cwd=folder, OMP_NUM_THREADS=1, **variables)
    report = json.loads((folder / "report.json").read_text())
    assert report["facts"]["run"].get("faults") is None
    return done, report


def found(report):
    places = [(each["id"], each.get("location", {})) for each in report["findings"]]
    return {(name, place.get("path"), place.get("line")) for name, place in places}


def evidence(report, name):
    return " ".join(line for each in report["findings"] if each["id"] == name for line in each["evidence"])


def loops(report):
    return [(each.get("rank"), each["marked_by"], each["steps"]) for each in report["facts"]["run"].get("loops", [])]
