"""The few rows that describe a machine."""

from collections import Counter
from collections.abc import Iterable

from envdoctor.base.versions import numbers
from envdoctor.machine import Patient, stack, vendors
from envdoctor.machine.architectures import sm
from envdoctor.machine.patient import SUBJECT
from envdoctor.model.facts import Facts, Gpu

Row = tuple[str, str]
MOST_GPU_LINES = 3
MOST_PACKAGES = 6


def _joined(*parts: object) -> str:
    """Joins the parts that are known."""
    return ", ".join(str(part) for part in parts if part)


def under(label: str, lines: list[str]) -> list[Row]:
    """Returns a row for each line, of which only the first has the label."""
    return [("" if position else label, line) for position, line in enumerate(lines)]


def _gpu(gpu: Gpu) -> str:
    name = gpu.name or (gpu.pci_id and f"NVIDIA device {gpu.pci_id}") or "not answering"
    capability = gpu.capability and f"sm_{sm(gpu.capability)}"
    memory = gpu.memory_mib and f"{gpu.memory_mib / 1024:.0f} GB"
    return _joined(name, capability, memory)


def _counted(kinds: Iterable[str]) -> list[str]:
    lines = []
    for kind, count in Counter(kinds).items():
        lines.append(f"{count} x {kind}" if count > 1 else kind)
    if len(lines) > MOST_GPU_LINES:
        lines[MOST_GPU_LINES - 1 :] = [f"and {len(lines) - MOST_GPU_LINES + 1} more kinds"]
    return lines


def _nvidia_gpus(patient: Patient) -> list[str]:
    lines = _counted(map(_gpu, patient.gpus))
    if len(patient.visible) < len(patient.gpus):
        lines[-1] += f" ({len(patient.visible)} of {len(patient.gpus)} visible to CUDA)"
    return lines


def _gpus(patient: Patient) -> list[str]:
    if patient.amd.cards and (patient.facts.torch.backend == "rocm" or not patient.has_nvidia):
        others = [f"Intel {model.name}" for model in patient.intel_gpus] + list(map(_gpu, patient.gpus))
        return _counted([*(_joined(card.name, card.target) for card in patient.amd.cards), *others])
    if patient.gpus:
        return _nvidia_gpus(patient)
    tried = [trial for trial in patient.facts.live.devices if trial.name or trial.device == "mps:0"]
    if tried:
        return [trial.name or "Apple GPU" for trial in tried[:MOST_GPU_LINES]]
    if patient.rocm_gpus:
        return [f"AMD device {card.device}" for card in patient.rocm_gpus[:MOST_GPU_LINES]]
    if patient.intel_gpus:
        return [f"Intel {model.name}" for model in patient.intel_gpus]
    if patient.facts.machine.apple_silicon:
        return ["Apple GPU"]
    return ["no NVIDIA GPU" if patient.has_nvidia is False else "unknown"]


def _driver(patient: Patient) -> str | None:
    driver, ceiling = patient.facts.driver, numbers(patient.ceiling)
    if patient.facts.torch.backend == "rocm" and (amd := patient.facts.amd) and amd.loaded is not None:
        return f"amdgpu {amd.version or 'of the kernel'}" if amd.loaded else "amdgpu is not loaded"
    version = driver.version or (driver.module.version and f"kernel module {driver.module.version}")
    if ceiling:
        limit = f"{ceiling[0]}.x" if ceiling >= (11,) else patient.ceiling
        return _joined(version, f"supports CUDA {patient.ceiling}, so runs builds up to {limit}")
    if version or patient.has_nvidia is False:
        return version
    return "none" if patient.libcuda.found is False else "unknown"


def _architectures(patient: Patient) -> str | None:
    exact = not patient.pasted or patient.facts.torch.sass is not None or len(patient.possible_builds) == 1
    if not exact or not patient.targets:
        return None
    oldest, newest = patient.targets.numbers[0], patient.targets.numbers[-1]
    return f"for sm_{oldest}" if oldest == newest else f"for sm_{oldest} to sm_{newest}"


def _torch(patient: Patient) -> str:
    torch = patient.facts.torch
    if not torch.installed and not torch.backend:
        return "not installed" if torch.installed is False else "unknown"
    backends = {
        "cuda": f"built with CUDA {torch.cuda or ''}".strip(),
        "rocm": f"built with ROCm {torch.hip or ''}".strip(),
        "xpu": "built for Intel XPU",
        "cpu": "built without CUDA",
    }
    maker = patient.vendor and vendors.NAMES[patient.vendor]
    return _joined(
        torch.version or "unknown version", backends.get(torch.backend or ""), _architectures(patient), maker
    )


def _gpu_packages(patient: Patient) -> str:
    """Names the other GPU packages that were looked at, those that were asked about first."""
    asked = [package for package in patient.facts.packages if package.asked_as and package.name != "torch"]
    others = sorted(stack.gpu_packages(patient), key=lambda package: package.name not in patient.known)
    names = list(dict.fromkeys(f"{package.name} {package.version}".strip() for package in (*asked, *others)))
    if len(names) > MOST_PACKAGES:
        names[MOST_PACKAGES - 1 :] = [f"and {len(names) - MOST_PACKAGES + 1} more"]
    return ", ".join(names)


def _toolkit(facts: Facts) -> str | None:
    if facts.toolkit.nvccs is None:
        return None
    for nvcc in facts.toolkit.nvccs:
        if nvcc.selected:
            return f"nvcc {nvcc.version or 'of unknown version'}, used only to compile extensions"
    return "none, and PyTorch runs without one" if facts.torch.backend == "cuda" else None


def _python(facts: Facts) -> str:
    python, home = facts.python, (facts.machine.home or "").rstrip("/\\")
    place = (python.prefix if python.kind in ("venv", "conda") else python.executable) or ""
    if home and place.startswith((home + "/", home + "\\")):
        place = "~" + place.removeprefix(home)
    text = _joined(python.version, place)
    return f"{text} ({python.chosen_by})" if python.chosen_by else text


def _torch_tested(facts: Facts) -> list[str]:
    done = [trial for trial in facts.live.devices if trial.transfer_seconds is not None]
    if not done:
        return []
    first, total = done[0], len(facts.live.devices)
    where = first.device if total == 1 else f"{len(done)} of {total} GPUs"
    megabytes, milliseconds = (first.transfer_bytes or 0) / 1e6, (first.transfer_seconds or 0) * 1000
    return [f"kernels ran on {where}", f"moving a model of {megabytes:.0f} MB took {milliseconds:.0f} ms"]


def _package_tested(name: str, facts: Facts) -> str:
    outcomes = {stage.name: stage.outcome for stage in facts.stages if stage.probe == SUBJECT + name}
    attempt = facts.attempts.get(name)
    if attempt and attempt.on_gpu is not None:
        return f"{name} ran on the {'GPU' if attempt.on_gpu else 'CPU'}"
    if outcomes.get("package-import") != "ok":
        return f"{name} was not imported"
    return f"{name} failed its trial" if "package-trial" in outcomes else f"{name} was only imported"


def _tested(facts: Facts) -> str:
    if facts.options.quick:
        return "nothing was launched (--quick)"
    packages = [_package_tested(name, facts) for name in facts.options.packages if name != "torch"]
    return "; ".join(_torch_tested(facts) + packages)


def overview(facts: Facts) -> list[Row]:
    """Returns the rows at the top of a report. Those that a paste says nothing about are left out."""
    patient = Patient(facts)
    rows = [
        *under("GPU", _gpus(patient)),
        ("Driver", _driver(patient)),
        ("PyTorch", _torch(patient)),
        ("Others", _gpu_packages(patient)),
        ("Toolkit", _toolkit(facts)),
        ("Python", _python(facts)),
        ("Tested", _tested(facts)),
    ]
    return [(label, text) for label, text in rows if text and not (facts.source == "paste" and text == "unknown")]


def system(facts: Facts) -> list[Row]:
    """Returns the rows that a ticket adds to the overview."""
    machine = facts.machine
    glibc = machine.glibc and f"glibc {machine.glibc}"
    container = machine.container not in (None, "none") and f"in {machine.container}"
    packages = [package for package in facts.packages if not package.name.startswith("nvidia-")]
    rows = [
        ("System", _joined(machine.name, machine.arch, glibc, machine.wsl and "WSL", container)),
        ("Packages", ", ".join(f"{package.name} {package.version}" for package in packages)),
    ]
    return [(label, text) for label, text in rows if text]


def details(facts: Facts) -> list[Row]:
    """Returns the rows that --verbose adds."""
    stages = []
    for stage in facts.stages:
        device = "" if stage.device is None else f" on device {stage.device}"
        stages.append(f"{stage.probe} {stage.name}{device}: {stage.outcome}, {stage.seconds:.2f} s")
    libcuda = facts.driver.libcuda.file
    return [
        *system(facts),
        *under("Variables", [f"{name}={value}" for name, value in facts.environment.items()]),
        *under("libcuda", [libcuda] if libcuda else []),
        *under("Libraries", facts.live.libraries or [library.path for library in facts.torch.libraries]),
        *under("Stages", stages),
    ]
