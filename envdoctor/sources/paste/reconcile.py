"""Makes one consistent set of facts out of all that was noted."""

import re
from typing import Any

import msgspec

from envdoctor.base.versions import local, major, numbers
from envdoctor.model.facts import Facts
from envdoctor.sources.paste.notes import Notes, Trust

# The tag after a version's plus sign: cu128, rocm6.4, xpu or cpu.
CUDA_TAG = re.compile(r"cu(1\d|[89])(\d)")
OTHER_TAG = re.compile(r"rocm|xpu|cpu")


def _copy(notes: Notes, source: str, target: str, value: Any = None, trust: Trust | None = None) -> None:
    """Notes what follows from another note, with that one's line. By default it has the same value and trust."""
    if source not in notes.entries:
        return
    note = notes.entries[source]
    notes.add(target, note.value if value is None else value, note.origin, note.trust if trust is None else trust)


def _trust_the_running_torch(notes: Notes) -> None:
    """Drops a package list that is of another environment, and prefers it where it only adds the variant."""
    listed, running = notes.get("packages.torch.version"), notes.get("torch.version")
    if not listed or not running:
        return
    if numbers(listed)[:2] != numbers(running)[:2]:
        installer = notes.entries.get("packages.torch.installer")
        notes.drop("packages.")
        notes.drop("conda.")
        notes.drop("paste.lists_packages")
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
    if tag := CUDA_TAG.match(local(note.value)):
        _copy(notes, "torch.version", "torch.backend", "cuda")
        _copy(notes, "torch.version", "torch.cuda", f"{tag[1]}.{tag[2]}")
    elif tag := OTHER_TAG.match(local(note.value)):
        _copy(notes, "torch.version", "torch.backend", tag[0])


def _follow_the_source(notes: Notes) -> None:
    """Notes the variant of a torch whose version has no tag, from where it was installed."""
    if notes.get("conda.cuda") == "none":
        _copy(notes, "conda.cuda", "torch.backend", "cpu")
        return
    _copy(notes, "conda.cuda", "torch.cuda")
    # On Windows, pip lists every CUDA build with its tag. One without is PyPI's, which is for the CPU.
    listed = notes.entries.get("torch.version")
    is_from_pypi = listed and listed.trust == Trust.LISTED and notes.get("packages.torch.installer") != "conda"
    if is_from_pypi and notes.get("machine.os") == "windows" and notes.get("live.available") is False:
        _copy(notes, "torch.version", "torch.backend", "cpu", Trust.GUESSED)


def _torch(notes: Notes) -> None:
    _trust_the_running_torch(notes)
    _copy(notes, "packages.torch.version", "torch.version")
    version = notes.get("torch.version")
    if version:
        _follow_the_version(notes)
    else:
        notes.drop("packages.torch.")
    if not local(version):
        _follow_the_source(notes)
    _copy(notes, "torch.hip", "torch.backend", "rocm")
    _copy(notes, "torch.cuda", "torch.backend", "cuda")
    _copy(notes, "torch.sass", "torch.backend", "cuda", Trust.STATED)
    if notes.get("torch.backend") == "cpu":
        notes.drop("torch.cuda")


def _first_gpu(notes: Notes) -> None:
    """Adds what was said about the GPU apart from its name."""
    if capability := notes.entries.pop("capability", None):
        notes.add("gpus", [{"index": 0}], capability.origin, Trust.GUESSED)
    if not notes.get("gpus"):
        return
    gpu = notes.get("gpus")[0]
    if capability and not gpu.get("capability"):
        gpu["capability"] = capability.value
    if mode := notes.get("paste.compute_mode"):
        gpu["compute_mode"] = mode


def _machine(notes: Notes) -> None:
    _copy(notes, "toolkit.nvcc", "toolkit.nvccs", [{"version": notes.get("toolkit.nvcc"), "selected": True}])
    if notes.get("machine.os") == "windows":
        notes.drop("machine.glibc")
    else:
        notes.drop("options.shell")
    # An error that says that there is no driver is mistaken if the paste shows CUDA at work.
    works = notes.get("live.available") and not notes.get("options.require_gpu")
    if works and notes.get("driver.libcuda.found") is False:
        notes.drop("driver.libcuda.found")
    surest_cuda = "torch.cuda" if notes.get("torch.cuda") else "toolkit.nvcc"
    _copy(notes, surest_cuda, "paste.presumed_cuda", trust=Trust.STATED)
    notes.drop("conda.")
    notes.entries.pop("toolkit.nvcc", None)


def _owner_of_the_library(notes: Notes) -> None:
    """Blames a server for a missing library of another CUDA than torch's, where no traceback shows who wants it."""
    wanted = re.match(r"libcudart\.so\.(\d+)", notes.get("paste.missing_library") or "")
    is_not_torchs = wanted and int(wanted[1]) != major(notes.get("torch.cuda"))
    if is_not_torchs and notes.get("paste.application") in ("vllm", "sglang"):
        _copy(notes, "paste.application", "paste.failing_package", trust=Trust.GUESSED)


def _as_tree(notes: Notes) -> dict[str, Any]:
    tree: dict[str, Any] = {"source": "paste", "paste": {}}
    for path, note in notes.entries.items():
        *parents, key = path.split(".")
        node = tree
        for parent in parents:
            node = node.setdefault(parent, {})
        node[key] = note.value
    packages = tree.get("packages", {})
    tree["packages"] = [fields | {"name": name} for name, fields in packages.items() if "version" in fields]
    return tree


def facts(notes: Notes) -> Facts:
    """Returns the facts, each with the line that it came from."""
    _torch(notes)
    _first_gpu(notes)
    _machine(notes)
    _owner_of_the_library(notes)
    origins = {path: note.origin for path, note in notes.entries.items()}
    return msgspec.structs.replace(msgspec.convert(_as_tree(notes), Facts), origins=origins)
