"""Makes one consistent set of facts out of all that was noted."""

import re
from typing import Any

import msgspec

from envdoctor.base.versions import local, numbers
from envdoctor.model.facts import Facts
from envdoctor.sources.paste.notes import Notes, Trust

TAGS = {"cu": "cuda", "rocm": "rocm", "xpu": "xpu", "cpu": "cpu"}


def _copy(notes: Notes, source: str, target: str, value: Any = None, trust: Trust | None = None) -> None:
    """Notes what follows from another note, with that one's line."""
    if source in notes.entries:
        own, same, origin = notes.entries[source]
        notes.add(target, same if value is None else value, origin, own if trust is None else trust)


def _trust_the_running_torch(notes: Notes) -> None:
    """Drops a package list that is of another environment, and prefers it where it only adds the variant."""
    listed, running = notes.get("packages.torch.version"), notes.get("torch.version")
    if not listed or not running:
        return
    if numbers(listed)[:2] != numbers(running)[:2]:
        installer = notes.entries.get("packages.torch.installer")
        notes.drop("packages.")
        notes.drop("conda.")
        if installer and installer.value == "conda":
            notes.entries["packages.torch.installer"] = installer
    elif local(listed) and not (local(running) or notes.get("torch.cuda") or notes.get("torch.backend")):
        notes.drop("torch.version")


def _follow_the_version(notes: Notes) -> None:
    note = notes.entries["torch.version"]
    if re.fullmatch(r"\d+\.\d+", note.value):
        notes.entries["torch.version"] = note._replace(value=f"{note.value}.0")
    _copy(notes, "torch.version", "torch.installed", True, max(Trust.LISTED, note.trust))
    _copy(notes, "torch.version", "packages.torch.version", trust=Trust.FAILED)
    if tag := re.match(r"(cu|rocm|xpu|cpu)(?:(?<=cu)(1\d|[89])(\d))?(?<!cu)", local(note.value)):
        _copy(notes, "torch.version", "torch.backend", TAGS[tag[1]])
        if tag[2]:
            _copy(notes, "torch.version", "torch.cuda", f"{tag[2]}.{tag[3]}")


def _torch(notes: Notes) -> None:
    _trust_the_running_torch(notes)
    _copy(notes, "packages.torch.version", "torch.version")
    if version := notes.get("torch.version"):
        _follow_the_version(notes)
    else:
        notes.drop("packages.torch.")
    if not local(version) and notes.get("conda.cuda") == "none":
        _copy(notes, "conda.cuda", "torch.backend", "cpu")
    elif not local(version):
        _copy(notes, "conda.cuda", "torch.cuda")
    _copy(notes, "torch.hip", "torch.backend", "rocm")
    _copy(notes, "torch.cuda", "torch.backend", "cuda")
    _copy(notes, "torch.sass", "torch.backend", "cuda", Trust.STATED)
    if notes.get("torch.backend") == "cpu":
        notes.drop("torch.cuda")


def _machine(notes: Notes) -> None:
    _copy(notes, "toolkit.nvcc", "toolkit.nvccs", [{"version": notes.get("toolkit.nvcc"), "selected": True}])
    if notes.get("gpus") and (mode := notes.get("paste.compute_mode")):
        notes.get("gpus")[0]["compute_mode"] = mode
    if notes.get("machine.os") == "windows":
        notes.drop("machine.glibc")
    # An error that says that there is no driver is mistaken if the paste shows CUDA at work.
    if (
        notes.get("live.available")
        and notes.get("driver.libcuda.found") is False
        and not notes.get("options.require_gpu")
    ):
        notes.drop("driver.libcuda.found")
    _copy(notes, "torch.cuda" if notes.get("torch.cuda") else "toolkit.nvcc", "paste.presumed_cuda", trust=Trust.STATED)
    notes.drop("conda.")
    notes.entries.pop("toolkit.nvcc", None)


def facts(notes: Notes) -> Facts:
    _torch(notes)
    _machine(notes)
    tree: dict[str, Any] = {"source": "paste", "paste": {}}
    for path, (_, value, _) in notes.entries.items():
        *parents, key = path.split(".")
        node = tree
        for parent in parents:
            node = node.setdefault(parent, {})
        node[key] = value
    packages = tree.get("packages", {})
    tree["packages"] = [fields | {"name": name} for name, fields in packages.items() if "version" in fields]
    origins = {path: origin for path, (_, _, origin) in notes.entries.items()}
    return msgspec.structs.replace(msgspec.convert(tree, Facts), origins=origins)
