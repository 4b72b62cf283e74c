"""The probes of Windows and macOS. Every sample is written after the tool's format; none was recorded."""

import os

import pytest

from probes import host_memory, jit_cache, machine, pci, toolkit
from tests.probes.test_system import tree

SW_VERS = "ProductName:\t\tmacOS\nProductVersion:\t\t15.3.1\nBuildVersion:\t\t24D70\n"
KERNEL = "Darwin Kernel Version 24.3.0: Thu Jan  2 20:24:16 PST 2025; root:xnu-11215.81.4~3/RELEASE_"
VM_STAT = """Mach Virtual Memory Statistics: (page size of 16384 bytes)
Pages free:                                4000.
Pages active:                            300000.
Pages inactive:                          250000.
Pages speculative:                         2000.
Pages wired down:                        110000.
Pages purgeable:                           9000.
"""


@pytest.mark.parametrize(
    ("kernel", "arch", "expected"),
    [
        ("ARM64_T6000", "arm64", ("aarch64", True)),
        ("ARM64_T6000", "x86_64", ("x86_64", True)),
        ("X86_64", "x86_64", ("x86_64", False)),
    ],
    ids=["native", "rosetta", "intel"],
)
def test_macs(kernel, arch, expected):
    found = machine.macos(SW_VERS, KERNEL + kernel, arch)
    assert (found["name"], found["arch"], found["apple_silicon"]) == ("macOS 15.3.1", *expected)


def test_apples_stand_in_for_a_compiler_is_not_run(tmp_path):
    refusal = "xcode-select: error: Unable to get active developer directory.\n"
    assert toolkit.is_apple_stand_in("/usr/bin/g++", refusal)
    assert not toolkit.is_apple_stand_in("/usr/bin/g++", f"{tmp_path}\n")
    assert not toolkit.is_apple_stand_in("/opt/homebrew/bin/g++", refusal)


def test_free_memory_on_macos():
    assert (host_memory.from_vm_stat(VM_STAT), host_memory.from_vm_stat("")) == (256_000 * 16384, None)


@pytest.mark.parametrize(("limit", "expected"), [("max\n", 8_000_000 * 1024), ("2147483648\n", 2 << 30)])
def test_free_memory_in_a_container(tmp_path, limit, expected):
    files = {"proc/meminfo": "MemFree: 9 kB\nMemAvailable:    8000000 kB\n", "sys/fs/cgroup/memory.max": limit}
    assert host_memory.from_linux(tree(tmp_path, files)) == expected


@pytest.mark.parametrize(("platform", "arch"), [("win-amd64", "x86_64"), ("win-arm64", "aarch64")])
def test_windows(platform, arch):
    assert machine.windows((10, 0, 26100), platform) == {"name": "Windows 10.0.26100", "arch": arch}


def test_a_laptops_two_gpus():
    intel = [r"PCI\VEN_8086&DEV_A7A0&SUBSYS_0BF51028&REV_04", r"PCI\VEN_8086&DEV_A7A0&CC_030000"]
    nvidia = [r"PCI\VEN_10DE&DEV_28A0&SUBSYS_0BF51028", r"PCI\VEN_10DE&DEV_28A0&CC_030200"]
    assert [card["device"] for card in pci.from_hardware_ids([intel, nvidia])] == ["a7a0", "28a0"]
    assert pci.from_hardware_ids([]) is None


def test_the_newest_msvc_is_that_of_the_newest_toolset(tmp_path):
    homes = [
        "Program Files (x86)/Microsoft Visual Studio/2019/BuildTools/VC/Tools/MSVC/14.29.30133",
        "Program Files/Microsoft Visual Studio/2022/Community/VC/Tools/MSVC/14.44.35207",
        "Program Files/Microsoft Visual Studio/18/Community/VC/Tools/MSVC/14.50.35717",
    ]
    assert toolkit.visual_studio(str(tmp_path)) is None
    assert "14.50" in toolkit.visual_studio(tree(tmp_path, {f"{home}/bin/Hostx64/x64/cl.exe": "" for home in homes}))


def test_msvc_in_chinese_and_in_the_wrong_encoding():
    banner = "用于 x64 的 Microsoft (R) C/C++ 优化编译器 19.38.33134 版".encode("gbk").decode("utf-8", "replace")
    assert toolkit.parse_compiler(banner) == ("msvc", "19.38.33134")


def test_a_program_in_the_working_directory_is_not_taken(tmp_path, monkeypatch):
    tree(tmp_path, {toolkit.NVCC: ""})
    (tmp_path / toolkit.NVCC).chmod(0o755)
    monkeypatch.chdir(tmp_path)
    for path, expected in ((".", None), ("", None), (str(tmp_path), str(tmp_path / toolkit.NVCC))):
        monkeypatch.setenv("PATH", f"{path}{os.pathsep}nowhere")
        assert toolkit.which(toolkit.NVCC) == expected


def test_a_cache_under_an_unknown_home_is_unknown(monkeypatch):
    monkeypatch.setenv("CUDA_CACHE_PATH", "~/.nv/ComputeCache")  # what is left when ~ cannot be expanded
    assert jit_cache.observe() == {}
