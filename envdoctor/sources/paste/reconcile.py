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


def _torch(notes: Notes) -> None:
    listed, running = notes.get("packages.torch.version"), notes.get("torch.version")
    if listed and running and numbers(listed)[:2] != numbers(running)[:2]:
        installer = notes.entries.get("packages.torch.installer")
        notes.drop("packages.")  # another environment's list
        notes.drop("conda.")
        notes.entries.update({"packages.torch.installer": installer} if installer and installer[1] == "conda" else {})
    elif (
        listed
        and running
        and local(listed)
        and not local(running)
        and not notes.get("torch.cuda")
        and not notes.get("torch.backend")
    ):
        notes.drop("torch.version")
    _copy(notes, "packages.torch.version", "torch.version")

    if version := notes.get("torch.version"):
        if re.fullmatch(r"\d+\.\d+", version):
            notes.entries["torch.version"] = (
                notes.entries["torch.version"][0],
                version + ".0",
                notes.entries["torch.version"][2],
            )
        _copy(notes, "torch.version", "torch.installed", True, max(Trust.LISTED, notes.entries["torch.version"][0]))
        _copy(notes, "torch.version", "packages.torch.version", trust=Trust.FAILED)
        if tag := re.match(r"(cu|rocm|xpu|cpu)(?:(?<=cu)(1\d|[89])(\d))?(?<!cu)", local(version)):
            _copy(notes, "torch.version", "torch.backend", TAGS[tag[1]])
            _copy(notes, "torch.version", "torch.cuda", f"{tag[2]}.{tag[3]}") if tag[2] else None
    if notes.get("conda.cuda") and not local(version):
        _copy(
            notes, "conda.cuda", *(("torch.backend", "cpu") if notes.get("conda.cuda") == "none" else ("torch.cuda",))
        )
    _copy(notes, "torch.hip", "torch.backend", "rocm")
    _copy(notes, "torch.cuda", "torch.backend", "cuda")
    _copy(notes, "torch.sass", "torch.backend", "cuda", Trust.STATED)
    if notes.get("torch.backend") == "cpu":
        notes.drop("torch.cuda")
    if not version:
        notes.drop("packages.torch.")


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
    _copy(notes, "torch.cuda" if notes.get("torch.cuda") else "toolkit.nvcc", "paste.presumed_cuda")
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
