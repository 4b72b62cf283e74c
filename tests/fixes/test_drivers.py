import pytest

from envdoctor import pipeline
from envdoctor.knowledge import driver_recipes, rulebook
from tests.machines import DOCKER, NO_GPU, WINDOWS, bus, cards, driver, gpu, report, torch

AMPERE, BLACKWELL, PASCAL, KEPLER, UNKNOWN = "2204", "2b85", "1b80", "102d", "ffff"


def system(name, version=None, *like, **more):
    machine = {"distribution": name, "distribution_version": version, "distribution_like": list(like), **more}
    return {f"machine.{key}": value for key, value in machine.items()}


def fix(device, *changes):
    findings = report(NO_GPU, bus("10de", device), torch("2.7.1", "11.8"), *changes).findings
    return next(finding for finding in findings if finding.id == "driver-missing").fixes[0]


@pytest.mark.parametrize(
    ("device", "host", "last_command"),
    [
        (AMPERE, system("ubuntu", "24.04"), "sudo apt install nvidia-driver-580"),
        (BLACKWELL, system("ubuntu", "22.04"), "sudo apt install nvidia-driver-580-open"),
        (PASCAL, system("linuxmint", "22.1", "ubuntu"), "sudo apt install nvidia-driver-580"),
        (AMPERE, system("ubuntu", "20.04"), "sudo apt install nvidia-driver-570"),
        (KEPLER, system("ubuntu", "22.04"), "sudo apt install nvidia-driver-470"),
        (UNKNOWN, system("ubuntu", "24.04"), "sudo ubuntu-drivers install"),
        (AMPERE, system("debian", "13"), "sudo apt install nvidia-open"),
        (PASCAL, system("debian", "12"), "sudo apt install linux-headers-6.8.0-51-generic nvidia-driver"),
        (AMPERE, system("rocky", "9.6", "rhel"), "sudo dnf install --allowerasing nvidia-open"),
        (PASCAL, system("almalinux", "8.10", "rhel"), "sudo dnf install --allowerasing cuda-drivers"),
        (AMPERE, system("fedora", "44"), "sudo akmods --force"),
        (AMPERE, system("endeavouros", None, "arch"), "sudo pacman -Syu linux-headers nvidia-open-dkms nvidia-utils"),
        (PASCAL, system("arch"), "yay -S linux-headers nvidia-580xx-dkms"),
    ],
)
def test_the_driver_comes_from_the_distributions_own_packages(device, host, last_command):
    assert fix(device, host).commands[-2:] == [last_command, "sudo reboot"]


@pytest.mark.parametrize(
    ("device", "host", "said"),
    [
        # Its only package would not drive this GPU.
        (PASCAL, system("rocky", "10.0", "rhel"), "Stay on branch 580"),
        (KEPLER, system("ubuntu", "24.04"), "Stay on branch 470"),
        (BLACKWELL, system("gentoo"), "needs the open kernel modules"),
        (AMPERE, system("kali", "2026.1", "debian"), "distribution's package"),
    ],
)
def test_where_no_package_is_known_to_fit_none_is_named(device, host, said):
    found = fix(device, host)
    assert (found.commands, said in found.note) == ([], True)


@pytest.mark.parametrize(
    ("host", "said"),
    [(WINDOWS, "Get the Windows driver"), ({"machine.wsl": True}, "never inside WSL"), (DOCKER, "on the host")],
)
def test_no_linux_driver_goes_into_windows_wsl_or_a_container(host, said):
    found = report(host, driver("537.13", "12.2")).findings[0].fixes[1]
    assert (found.commands, said in found.note) == ([], True)


def test_a_driver_from_a_run_file_is_removed_first_and_root_needs_no_sudo():
    host = system("ubuntu", "24.04", driver_runfile=True, root=True)
    assert fix(AMPERE, host).commands == ["nvidia-uninstall", "apt install nvidia-driver-580", "reboot"]


def test_a_hidden_old_gpu_holds_the_driver_back_too():
    gpus = cards(gpu(0, "GeForce RTX 3090", "8.6"), gpu(1, "GeForce GTX 1080", "6.1"), visible=[0])
    hidden = {"environment": {"CUDA_VISIBLE_DEVICES": "0"}}
    found = report(gpus, hidden, driver("535.54.03", "12.2"), system("rocky", "9.6")).findings[0].fixes[1]
    assert "sudo dnf module enable nvidia-driver:580-dkms" in found.commands


def test_the_container_toolkit_is_installed_for_the_hosts_distribution():
    paste = (
        "OS: Ubuntu 22.04.4 LTS (x86_64)\n"
        'docker: Error response from daemon: could not select device driver "" with capabilities: [[gpu]].\n'
    )
    commands = pipeline.explain([("-", paste)], rulebook.builtin(), False).findings[0].fixes[0].commands
    assert commands[-3:] == [
        "sudo apt install nvidia-container-toolkit",
        "sudo nvidia-ctk runtime configure --runtime=docker",
        "sudo systemctl restart docker",
    ]


def test_every_recipe_cites_known_sources():
    everything = driver_recipes.load().driver + driver_recipes.load().container_toolkit
    assert all(recipe.sources and set(recipe.sources) <= set(rulebook.builtin().sources) for recipe in everything)
