"""Made-up facts for the tests of rules and advice: a healthy machine, and ways to change it."""

import copy

import msgspec

from envdoctor.diagnosis.engine import diagnose
from envdoctor.knowledge import rulebook
from envdoctor.model.facts import Facts

PYTHON = "/env/bin/python"
SITE = "/env/lib/python3.11/site-packages"
DROP = object()


def gpu(index=0, name="NVIDIA A100-PCIE-40GB", capability="8.0", **more):
    return {
        "index": index,
        "name": name,
        "capability": capability,
        "uuid": f"GPU-{index}a1b2c3d-0000-4000-8000-0123456789ab",
        "bus_id": f"0000:{index + 1:02x}:00.0",
        "memory_mib": 40960,
        "free_mib": 40000,
        "processes": [],
        "compute_mode": "default",
        "persistence": True,
        **more,
    }


def package(name, version, **more):
    return {"name": name, "version": version, "site": SITE, "installer": "pip", **more}


def stage(name, outcome="ok", seconds=0.1, device=None, error=None, probe="live"):
    return {"probe": probe, "name": name, "outcome": outcome, "seconds": seconds, "device": device, "error": error}


def ran(device=0, **seconds):
    """The stages of a GPU that works."""
    names = ("context", "kernel", "matmul", "convolution", "transfer")
    start = [] if device else [stage(name) for name in ("import", "numpy", "available", "cudnn")]
    return {"stages": start + [stage(name, seconds=seconds.get(name, 0.1), device=device) for name in names]}


def failed(name, error, device=None):
    before = [] if name == "import" else [stage("import")]
    return {"stages": [*before, stage(name, "failed", device=device, error=error)]}


def cards(*gpus, visible=None):
    """These GPUs, with CUDA seeing those at the `visible` positions."""
    seen = gpus if visible is None else [gpus[position] for position in visible]
    devices = [{key: card[key] for key in ("name", "capability", "bus_id")} for card in seen]
    return {"gpus": list(gpus), "driver.libcuda.devices": devices or DROP, "driver.libcuda.init": 0 if devices else 100}


def driver(version, cuda):
    return {"driver.version": version, "driver.cuda": cuda, "driver.libcuda.cuda": cuda}


def init(code):
    return {"driver.libcuda.init": code, "driver.libcuda.devices": DROP}


def torch(version, cuda, *others, sass=None, ptx=(), installer="pip"):
    """Without `sass`, the architectures are left to the tables."""
    tagged = version if "+" in version or not cuda else f"{version}+cu{cuda.replace('.', '')}"
    return {
        "torch": {
            "installed": True,
            "path": f"{SITE}/torch",
            "version": tagged,
            "cuda": cuda,
            "backend": "cuda" if cuda else "rocm" if "rocm" in version else "cpu",
            "sass": sass,
            "ptx": list(ptx) if sass else None,
        },
        "packages": [package("torch", version, installer=installer), *others],
        "toolkit": {},
    }


def bus(vendor, device, **more):
    return {"machine.pci": [{"vendor": vendor, "device": device, "bus_id": "0000:01:00.0", **more}]}


def env(**variables):
    return {"environment": variables}


NO_GPU = {"gpus": DROP, "driver": {"nvml_status": 12, "libcuda": {"found": False}, "module": {"loaded": False}}}
NO_DRIVER = NO_GPU | bus("10de", "2204")
NO_TORCH = {"torch": {"installed": False}, "packages": []}
DOCKER = {"machine.container": "docker"}
WINDOWS = {
    "machine": {"os": "windows", "arch": "x86_64", "container": "none", "wsl": False},
    "python.executable": r"C:\env\Scripts\python.exe",
    "options.shell": "powershell",
}

HEALTHY = {
    "options": {"shell": "sh", "timeout": 90},
    "machine": {
        "os": "linux",
        "arch": "x86_64",
        "distribution": "ubuntu",
        "distribution_version": "24.04",
        "kernel": "6.8.0-51-generic",
        "glibc": "2.39",
        "container": "none",
        "wsl": False,
        "shm_mib": 8000,
        "pci": [],
    },
    "python": {"executable": PYTHON, "prefix": "/env", "version": "3.11.7", "bits": 64, "has_pip": True},
    "driver": {
        "version": "580.65.06",
        "cuda": "13.0",
        "nvml_status": 0,
        "libcuda": {
            "found": True,
            "path": "/usr/lib/libcuda.so.1",
            "cuda": "13.0",
            "init": 0,
            "devices": cards(gpu())["driver.libcuda.devices"],
        },
    },
    "gpus": [gpu()],
    "toolkit": {
        "nvccs": [{"path": "/usr/local/cuda/bin/nvcc", "version": "13.0", "selected": True}],
        "compiler": {"found": True, "path": "/usr/bin/g++", "family": "gcc", "version": "13.3.0"},
    },
    "torch": {
        **torch("2.14.1", "13.0", sass=["75", "80", "86", "90", "100", "120"])["torch"],
        "requires": {"nvidia-nccl-cu13": "==2.30.7", "nvidia-cudnn-cu13": "==9.24.0.43"},
    },
    "packages": [package("torch", "2.14.1")],
}


def machine(*changes):
    """The healthy machine with changes, each a table of dotted paths and their new values."""
    tree = copy.deepcopy(HEALTHY)
    for path, value in (item for change in changes for item in change.items()):
        *parents, key = path.split(".")
        node = tree
        for parent in parents:
            node = node.setdefault(parent, {})
        if value is DROP:
            node.pop(key, None)
        else:
            node[key] = copy.deepcopy(value)
    return msgspec.convert(tree, Facts)


def report(*changes):
    return diagnose(machine(*changes), rulebook.builtin())


def alarms(result):
    return [finding.id for finding in result.findings if finding.severity != "info"]


def words(finding):
    """All that a finding says, as one text."""
    fixes = [text for fix in finding.fixes for text in (fix.title, *fix.commands, fix.note or "")]
    return "\n".join([finding.title, *finding.evidence, *fixes])
