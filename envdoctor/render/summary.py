"""The few lines that describe a machine, shared by the terminal and Markdown."""

from collections import Counter

from envdoctor.base.versions import numbers
from envdoctor.knowledge import tables
from envdoctor.machine import Patient
from envdoctor.machine.architectures import sm
from envdoctor.model.facts import Facts, Gpu, Location
from envdoctor.model.findings import NextStep
from envdoctor.model.report import Report
from envdoctor.render import sources, timeline

Rows = list[tuple[str, str]]
MOST_GPU_LINES = 3


def _joined(*parts: object) -> str:
    return ", ".join(str(part) for part in parts if part)


def _gpu(gpu: Gpu) -> str:
    name = gpu.name or (f"NVIDIA device {gpu.pci_id}" if gpu.pci_id else "not answering")
    return _joined(
        name, gpu.capability and f"sm_{sm(gpu.capability)}", gpu.memory_mib and f"{gpu.memory_mib / 1024:.0f} GB"
    )


def _gpus(patient: Patient) -> list[str]:
    kinds = Counter(map(_gpu, patient.gpus))
    lines = [f"{count} x {kind}" if count > 1 else kind for kind, count in kinds.items()]
    if len(lines) > MOST_GPU_LINES:
        lines[MOST_GPU_LINES - 1 :] = [f"and {len(lines) - MOST_GPU_LINES + 1} more kinds"]
    if lines and len(patient.visible) < len(patient.gpus):
        lines[-1] += f" ({len(patient.visible)} of {len(patient.gpus)} visible to CUDA)"
    others = [each.name or "Apple GPU" for each in patient.facts.live.devices if each.name or each.device == "mps:0"]
    others = others or [f"AMD device {each.device}" for each in patient.rocm_gpus]
    others = others or (["Apple GPU"] if patient.facts.machine.apple_silicon else [])
    return lines or others[:MOST_GPU_LINES] or ["no NVIDIA GPU" if patient.has_nvidia is False else "unknown"]


def _driver(patient: Patient) -> str | None:
    driver, ceiling = patient.facts.driver, numbers(patient.ceiling)
    version = driver.version or (driver.module.version and f"kernel module {driver.module.version}")
    if not version and not ceiling:
        return None if patient.has_nvidia is False else "none" if patient.libcuda.found is False else "unknown"
    limit = f"{ceiling[0]}.x" if ceiling >= (11,) else patient.ceiling
    return _joined(version, ceiling and f"supports CUDA {patient.ceiling}, so runs builds up to {limit}")


def _torch(patient: Patient) -> str:
    torch = patient.facts.torch
    exact = not patient.pasted or torch.sass is not None or len(patient.possible_builds) == 1
    targets = patient.targets if exact else None
    if not torch.installed and not torch.backend:
        return "not installed" if torch.installed is False else "unknown"
    kinds = {
        "cuda": f"built with CUDA {torch.cuda or ''}".strip(),
        "rocm": f"built with ROCm {torch.hip or ''}".strip(),
        "xpu": "built for Intel XPU",
    }
    span = targets and " to ".join(dict.fromkeys(f"sm_{targets.numbers[end]}" for end in (0, -1)))
    kind = kinds.get(torch.backend or "", torch.backend and "built without CUDA")
    return _joined(torch.version or "unknown version", kind, span and f"for {span}")


def _toolkit(facts: Facts) -> str | None:
    if facts.toolkit.nvccs is None:
        return None
    version = next((each.version or "of unknown version" for each in facts.toolkit.nvccs if each.selected), None)
    if version is None:
        return "none, and PyTorch runs without one" if facts.torch.backend == "cuda" else None
    return f"nvcc {version}, used only to compile extensions"


def _python(facts: Facts) -> str:
    python, home = facts.python, (facts.machine.home or "").rstrip("/\\")
    place = (python.prefix if python.kind in ("venv", "conda") else python.executable) or ""
    if home and place.startswith((home + "/", home + "\\")):
        place = "~" + place.removeprefix(home)
    return _joined(python.version, place) + (f" ({python.chosen_by})" if python.chosen_by else "")


def _tested(patient: Patient) -> str | None:
    if patient.facts.options.quick:
        return "nothing was launched (--quick)"
    done = [each for each in patient.facts.live.devices if each.transfer_seconds is not None]
    if not done:
        return None
    first, total = done[0], len(patient.facts.live.devices)
    where = first.device if total == 1 else f"{len(done)} of {total} GPUs"
    size, time = (first.transfer_bytes or 0) / 1e6, (first.transfer_seconds or 0) * 1000
    return f"kernels ran on {where}; moving a model of {size:.0f} MB took {time:.0f} ms"


def place(location: Location) -> str:
    """As editors and terminals read it."""
    cell = f"cell {location.cell}" if location.cell else None
    return ":".join(str(part) for part in (location.path, cell, location.line, location.column) if part)


def overview(facts: Facts) -> Rows:
    if facts.scan:
        return sources.overview(facts.scan)
    if facts.run:
        return timeline.overview(facts, facts.run)
    patient = Patient(facts)
    rows = [
        *(("" if index else "GPU", line) for index, line in enumerate(_gpus(patient))),
        ("Driver", _driver(patient)),
        ("PyTorch", _torch(patient)),
        ("Toolkit", _toolkit(facts)),
        ("Python", _python(facts)),
        ("Tested", _tested(patient)),
    ]
    return [(label, text) for label, text in rows if text and not (facts.source == "paste" and text == "unknown")]


def candidates(step: NextStep) -> str:
    return f"{step.title}. Candidates: {', '.join(step.candidates)}."


def system(facts: Facts) -> Rows:
    machine = facts.machine
    container = machine.container not in (None, "none") and f"in {machine.container}"
    text = _joined(
        machine.name, machine.arch, machine.glibc and f"glibc {machine.glibc}", machine.wsl and "WSL", container
    )
    packages = _joined(
        *(f"{each.name} {each.version}" for each in facts.packages if not each.name.startswith("nvidia-"))
    )
    return [(label, each) for label, each in (("System", text), ("Packages", packages)) if each]


def details(facts: Facts) -> Rows:
    """What --verbose adds."""
    groups = {
        "Variables": [f"{name}={value}" for name, value in facts.environment.items()],
        "libcuda": [facts.driver.libcuda.file or ""],
        "Libraries": facts.live.libraries or [each.path for each in facts.torch.libraries],
        "Stages": [
            f"{each.probe} {each.name}{'' if each.device is None else f' on device {each.device}'}: "
            f"{each.outcome}, {each.seconds:.2f} s"
            for each in facts.stages
        ],
    }
    rows = [
        ("" if index else label, line) for label, lines in groups.items() for index, line in enumerate(lines) if line
    ]
    return system(facts) + rows


def footer(report: Report) -> str:
    newer = numbers(report.facts.torch.version)[:3] > numbers(list(tables.releases())[-1])
    caveat = " This PyTorch is newer, and was judged without the tables." if newer else ""
    if report.facts.paste and report.facts.paste.shortened:
        caveat += " The text was long, and only its start and end were read."
    return f"envdoctor {report.envdoctor}, with knowledge of {report.knowledge_date}.{caveat}"
