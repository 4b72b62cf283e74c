"""Fixes within a Jetson's world: JetPack, NVIDIA's package repository and the Jetson AI Lab's index."""

from collections.abc import Iterator

from envdoctor.base.versions import major, numbers
from envdoctor.fixes import drivers
from envdoctor.fixes.commands import Commands
from envdoctor.fixes.torch import builds
from envdoctor.machine import Patient
from envdoctor.model.findings import Fix

GUIDE = "https://docs.nvidia.com/deeplearning/frameworks/install-pytorch-jetson-platform/"
# The folders of the index, by the CUDA version and the Python that they are built for.
FOLDERS = {("12.6", "3.10"): "jp6/cu126", ("12.9", "3.12"): "jp6/cu129", ("13.0", "3.12"): "sbsa/cu130"}
# What builds for JetPack 6 link and JetPack lacks, with its package in NVIDIA's repository.
BEYOND_JETPACK = {"libcudss": "cudss", "libcusparseLt": "libcusparselt0"}


def index(patient: Patient, cuda: str | None) -> str | None:
    """Returns the Jetson AI Lab's index for a CUDA version, if it has wheels for this Python."""
    folder = FOLDERS.get((".".join(map(str, numbers(cuda)[:2])), patient.python_tag or ""))
    return f"https://pypi.jetson-ai-lab.io/{folder}" if folder else None


def install(patient: Patient) -> Iterator[Fix]:
    """Yields the fix for a Jetson with no torch or a generic one. `--apply` leaves a third party's index alone."""
    commands, url = Commands(patient), index(patient, patient.ceiling)
    if url is None:
        commands.note(f"See {GUIDE}")
        yield commands.fix("Install NVIDIA's wheel for your JetPack release")
        return
    names = ["torch", *builds.companions(patient)]
    if patient.facts.torch.installed:
        commands.run(*commands.tools.pip("uninstall", *names))
    commands.run(*commands.tools.pip("install", *names, "--index-url", url))
    commands.note(f"That is the Jetson AI Lab's index. NVIDIA's own wheels are at {GUIDE}")
    yield commands.fix(f"Install the PyTorch built for JetPack with CUDA {patient.ceiling}")


def library(patient: Patient, name: str) -> Fix:
    """Returns the fix for a CUDA library that is not installed."""
    commands, machine = Commands(patient), patient.facts.machine
    sudo = [] if machine.root else ["sudo"]
    package = BEYOND_JETPACK.get(name.partition(".")[0])
    if package is None and patient.in_container:
        commands.note("Start the container with `--runtime nvidia`.")
        return commands.fix(f"Use an image made for the host's JetPack release, which has {name}")
    if package is None:
        commands.run(*sudo, "apt", "install", "nvidia-jetpack")
        commands.note(f"If that has another version of {name}, this PyTorch is for another JetPack release.")
        return commands.fix("Install JetPack's CUDA libraries")
    jetpack7 = (major(patient.facts.torch.cuda) or 0) >= 13
    folder = "ubuntu2404/sbsa" if jetpack7 else "ubuntu2204/arm64"
    commands.run("wget", f"{drivers.REPOSITORIES}/{folder}/cuda-keyring_1.1-1_all.deb")
    commands.run(*sudo, "dpkg", "-i", "cuda-keyring_1.1-1_all.deb")
    commands.run(*sudo, "apt", "update")
    commands.run(*sudo, "apt", "install", package)
    return commands.fix(f"Keep this PyTorch, and install {package}, which JetPack does not include")
