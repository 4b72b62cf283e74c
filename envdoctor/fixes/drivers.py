"""Commands that install an NVIDIA driver which suits the GPUs, and the container toolkit. They are never run."""

import re

from envdoctor.base.versions import major
from envdoctor.fixes import shell
from envdoctor.fixes.commands import Commands
from envdoctor.fixes.torch import builds
from envdoctor.knowledge import driver_recipes, tables
from envdoctor.knowledge.driver_recipes import Recipe
from envdoctor.knowledge.rules import PLACEHOLDER
from envdoctor.machine import Patient
from envdoctor.machine.hardware import capabilities_of

DOWNLOADS = "https://www.nvidia.com/drivers"
REPOSITORIES = "https://developer.download.nvidia.com/compute/cuda/repos"
TOOLKIT_GUIDE = "https://docs.nvidia.com/datacenter/cloud-native/container-toolkit/latest/install-guide.html"


def last_branch(patient: Patient) -> int | None:
    """Returns the last driver branch that supports every GPU, the hidden ones too: one driver serves them all."""
    return builds.last_branch(capabilities_of(patient.gpus))


def _recipe(patient: Patient, least: str | None, last: int | None) -> Recipe | None:
    known = bool(patient.gpus) and all(tables.model(gpu.pci_id, gpu.name) for gpu in patient.gpus)
    for recipe in driver_recipes.load().driver:
        suits_the_gpus = (last or 0) in recipe.last and (known or recipe.any_gpu)
        new_enough = recipe.branch is None or recipe.branch >= (major(least) or 0)
        complete = bool(recipe.with_nvswitch) or not patient.needs_fabric_manager
        if recipe.is_for(patient.facts.machine) and suits_the_gpus and new_enough and complete:
            return recipe
    return None


def _follow(commands: Commands, recipe: Recipe, values: dict[str, str]) -> None:
    templates = recipe.commands
    if recipe.with_nvswitch and commands.patient.needs_fabric_manager:
        templates = [*templates[:-1], *recipe.with_nvswitch, "sudo systemctl enable nvidia-fabricmanager"]
    for template in templates:
        line = PLACEHOLDER.sub(lambda match: values[match[1]], template)
        commands.lines.append(line.replace("sudo ", "") if commands.patient.facts.machine.root else line)
    commands.note(recipe.note)


def _from_packages(commands: Commands, recipe: Recipe, last: int | None) -> None:
    machine = commands.patient.facts.machine
    sudo = [] if machine.root else ["sudo"]
    if machine.driver_runfile:
        commands.run(*sudo, "nvidia-uninstall")
        commands.note("The present driver came from a .run file, and would clash with a package.")
    kernel = machine.kernel if re.fullmatch(r"\d[\w.+-]*", machine.kernel or "") else None
    values = {
        "repositories": REPOSITORIES,
        "kernel": shell.quote(kernel, commands.shell) if kernel else "$(uname -r)",
        "major": str(major(machine.distribution_version)),
        "arch": "sbsa" if machine.arch == "aarch64" else "x86_64",
        "open": "-open" if commands.patient.needs_open_modules else "",
        # The open modules need Turing or later, and every such GPU still has the newest driver.
        "stream": "dkms" if last else "open",
        "package": "cuda-drivers" if last else "nvidia-open",
    }
    _follow(commands, recipe, values)
    commands.reboot(sudo=not machine.root)
    if machine.secure_boot:
        commands.note("Secure Boot is on: if the install asks you to enrol a key, do so at the next start.")


def _ceiling(commands: Commands, least: str | None) -> int | None:
    """Returns the branch to stay on, if the GPUs have a last one and it is new enough, and notes why."""
    last = last_branch(commands.patient)
    if last and (major(least) or 0) > last:
        commands.note(f"That driver does not support this machine's oldest GPU, whose last branch is {last}.")
        return None
    if last:
        commands.note(f"Stay on branch {last} or below: later drivers do not support this GPU.")
    return last


def _with_fabric_manager(commands: Commands, driver: str) -> str:
    if not commands.patient.needs_fabric_manager:
        return driver
    if any(gpu >= 100 for gpu in commands.patient.capabilities):
        commands.note("From Blackwell on, it also needs NVIDIA's nvlsm package.")
    return f"{driver}, with the fabric manager of exactly the same version"


def install(commands: Commands, least: str | None) -> str:
    """Adds what it takes to get a driver from version `least` on, and returns that driver in words."""
    patient = commands.patient
    machine, last = patient.facts.machine, _ceiling(commands, least)
    open_only = patient.needs_open_modules
    if machine.jetson:
        commands.note("On Jetson the driver is part of JetPack.")
    elif patient.windows_driver:
        named = f" for the {patient.gpus[0].name}" if patient.gpus and patient.gpus[0].name else ""
        commands.note(f"Get the Windows driver{named} from {DOWNLOADS}, and restart.")
        if machine.wsl:
            commands.note("Install it in Windows, never inside WSL.")
    elif machine.container == "kubernetes":
        commands.note(
            "The driver belongs to the node, not to this pod. It is set in the node pool or the GPU operator."
        )
    elif patient.in_container:
        commands.note("The driver goes on the host, not in this container. Reboot the host afterwards.")
        commands.note("`envdoctor fix` on the host gives the commands for its distribution.")
    elif recipe := _recipe(patient, least, last):
        _from_packages(commands, recipe, last)
        open_only = False
    else:
        commands.note(f"Use your distribution's package if it is new enough, or else {DOWNLOADS}. Then reboot.")
    if open_only and not patient.windows_driver:
        commands.note("This GPU needs the open kernel modules.")
    return _with_fabric_manager(commands, f"NVIDIA driver {least} or later" if least else "the NVIDIA driver")


def install_container_toolkit(commands: Commands, on_host: bool) -> None:
    """Adds the commands for the host. Unless the facts were taken `on_host`, their distribution is the image's."""
    machine = commands.patient.facts.machine
    if machine.os == "windows":
        commands.run("wsl", "--update")
        commands.note("Docker Desktop has the toolkit built in. Turn on its WSL 2 engine, and restart it.")
        return
    if recipe := next(
        (recipe for recipe in driver_recipes.load().container_toolkit if on_host and recipe.is_for(machine)), None
    ):
        _follow(commands, recipe, {})
    else:
        commands.note(f"Install it first, as in {TOOLKIT_GUIDE}")
    commands.run("sudo", "nvidia-ctk", "runtime", "configure", "--runtime=docker")
    commands.run("sudo", "systemctl", "restart", "docker")
    if machine.wsl:
        commands.note("Docker Desktop has it built in, and needs none of this.")
