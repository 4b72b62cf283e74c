"""The probes of the machine, on made-up /sys, /proc and /etc, and on output written after each tool's format."""

import pytest

from probes import kernel_module, machine, pci, toolkit


def tree(root, files):
    for name, text in files.items():
        (root / name).parent.mkdir(parents=True, exist_ok=True)
        (root / name).write_text(text)
    return str(root)


def device(address, kind, vendor, model):
    values = {"class": kind, "vendor": vendor, "device": model}
    return {f"sys/bus/pci/devices/{address}/{name}": value + "\n" for name, value in values.items()}


def test_the_bus_shows_gpus_of_any_vendor_and_not_their_sound_chips(tmp_path):
    files = device("01.0", "0x030200", "0x10de", "0x20b0") | device("01.1", "0x040300", "0x10de", "0x1aef")
    root = tree(tmp_path, files | device("02.0", "0x120000", "0x1002", "0x74a1"))
    assert [(card["vendor"], card["device"]) for card in pci.from_sysfs(root)] == [("10de", "20b0"), ("1002", "74a1")]


def test_a_hidden_bus_is_unknown_and_not_empty(tmp_path):
    assert pci.from_sysfs(str(tmp_path)) is None
    assert pci.from_sysfs(tree(tmp_path, device("00.0", "0x060000", "0x8086", "0x0d57"))) == []


def test_windows_hardware_ids():
    graphics = [r"PCI\VEN_10DE&DEV_2204&SUBSYS_147D10DE&REV_A1", r"PCI\VEN_10DE&DEV_2204&CC_030000"]
    sound = [r"PCI\VEN_10DE&DEV_1AEF&CC_040300"]
    assert pci.from_hardware_ids([graphics, sound]) == [{"vendor": "10de", "device": "2204"}]


def test_a_loaded_module(tmp_path):
    files = {
        "sys/module/nvidia/initstate": "live\n",
        "proc/driver/nvidia/version": "NVRM version: NVIDIA UNIX Open Kernel Module for x86_64  570.124.06  Release\n",
        "proc/sys/kernel/osrelease": "6.8.0\n",
        "lib/modules/6.8.0/modules.dep": "updates/dkms/nvidia.ko.zst:\n",
        "dev/nvidia0": "",
        "dev/nvidiactl": "",
    }
    found = kernel_module.observe(tree(tmp_path, files))
    assert found["module"] == {"loaded": True, "version": "570.124.06", "open": True, "uvm": False, "built": True}
    assert found["device_nodes"] == ["nvidia0"]


def test_a_module_is_absent_only_where_others_can_be_seen(tmp_path):
    assert kernel_module.module(str(tmp_path))["loaded"] is None
    files = {"sys/module/ext4/x": "", "proc/sys/kernel/osrelease": "6", "lib/modules/6/modules.dep": "a/nvidiafb.ko:\n"}
    found = kernel_module.module(tree(tmp_path, files))
    assert (found["loaded"], found["built"]) == (False, False)


def test_an_xid_is_kept_without_the_name_of_the_process():
    line = "NVRM: Xid (PCI:0000:01:00): 79, pid=12, name=secret_job, GPU has fallen off the bus."
    assert kernel_module.LOG_LINE.findall(line) == ["NVRM: Xid (PCI:0000:01:00): 79"]


def test_wsl_in_docker(tmp_path, monkeypatch):
    monkeypatch.delenv("KUBERNETES_SERVICE_HOST", raising=False)
    files = {
        "etc/os-release": 'PRETTY_NAME="Ubuntu 22.04.4 LTS"\nID=ubuntu\nVERSION_ID="22.04"\n',
        "proc/sys/kernel/osrelease": "5.15.167.4-microsoft-standard-WSL2\n",
        "sys/firmware/efi/efivars/SecureBoot-8be4": "\x06\0\0\0\x01",
        ".dockerenv": "",
    }
    found = machine.linux(tree(tmp_path, files))
    keys = ("distribution", "distribution_version", "wsl", "container", "jetson", "secure_boot")
    assert [found[key] for key in keys] == ["ubuntu", "22.04", True, "docker", False, True]


@pytest.mark.parametrize(
    ("banner", "expected"),
    [
        ("c++ (Ubuntu 11.4.0-1ubuntu1~22.04) 11.4.0\nCopyright (C) 2021 Free Software Foundation", ("gcc", "11.4.0")),
        ("g++ (GCC) 8.5.0 20210514 (Red Hat 8.5.0-22)\nCopyright (C) 2018 Free Software Foundation", ("gcc", "8.5.0")),
        ("Apple clang version 15.0.0 (clang-1500.3.9.4)", ("clang", "15.0.0")),
        ("Microsoft (R) C/C++ Optimizing Compiler Version 19.38.33134 for x64", ("msvc", "19.38.33134")),
        ("command not found", (None, None)),
    ],
)
def test_compiler_banners(banner, expected):
    assert toolkit.parse_compiler(banner) == expected


def test_cuda_home_outranks_path(tmp_path, monkeypatch, compiler):
    for version in ("11.8", "12.4"):
        tree(
            tmp_path,
            {f"{version}/bin/nvcc": f"#!/bin/sh\necho 'Cuda compilation tools, release {version}, V{version}.89'"},
        )
        (tmp_path / version / "bin/nvcc").chmod(0o755)
    monkeypatch.setenv("CUDA_HOME", str(tmp_path / "12.4"))
    monkeypatch.setenv("PATH", str(tmp_path / "11.8/bin"))
    ours = [nvcc for nvcc in toolkit.observe()["nvccs"] if nvcc["path"].startswith(str(tmp_path))]
    assert [(nvcc["version"], nvcc["selected"]) for nvcc in ours] == [("12.4", True), ("11.8", False)]


@pytest.mark.parametrize(
    ("files", "variables", "expected"),
    [
        ({}, {"ENROOT_PID": "7", "KUBERNETES_SERVICE_HOST": "api"}, "enroot"),
        ({"proc/self/mountinfo": "91 80 0:50 /pyxis_7.0/.lock /.lock ro,nosuid - tmpfs tmpfs rw\n"}, {}, "enroot"),
        ({"proc/self/mountinfo": "91 80 0:50 / /data/.lock rw - tmpfs tmpfs rw\n", ".lock": ""}, {}, "none"),
        ({}, {"APPTAINER_CONTAINER": "/images/torch.sif"}, "apptainer"),
        ({"run/secrets/kubernetes.io/serviceaccount/namespace": "", ".dockerenv": ""}, {}, "kubernetes"),
        (
            {"proc/self/mountinfo": "1 0 0:9 / / rw - overlay overlay rw,lowerdir=/var/lib/containerd/1\n"},
            {},
            "containerd",
        ),
        ({"proc/self/mountinfo": "9 1 0:9 / /var/lib/docker/x rw - overlay overlay rw\n"}, {}, "none"),
    ],
)
def test_the_kind_of_container(tmp_path, monkeypatch, files, variables, expected):
    monkeypatch.setattr("os.environ", variables)
    assert machine.container(tree(tmp_path, files)) == expected


def test_the_drivers_folder_counts_only_with_a_libcuda_in_it(tmp_path):
    files = {"usr/lib64-nvidia/libcuda.so.1": "", "usr/local/nvidia/lib64/libnccl.so.2": ""}
    assert kernel_module.observe(tree(tmp_path, files))["folders"] == ["/usr/lib64-nvidia"]


def test_nvswitches_are_counted_and_other_bridges_are_not(tmp_path):
    assert pci.nvswitches(str(tmp_path)) is None
    files = device("01.0", "0x068000", "0x10de", "0x22a3") | device("02.0", "0x068000", "0x8086", "0x7113")
    assert pci.nvswitches(tree(tmp_path, files | device("03.0", "0x060400", "0x10de", "0x22b2"))) == 1


@pytest.mark.parametrize(
    ("flags", "speed", "expected"),
    [
        ("fpu sse", "8.0 GT/s PCIe", [{"gen": 5, "width": 8}, {"gen": 3, "width": 8}]),
        ("fpu hypervisor", "8.0 GT/s PCIe", None),
        ("fpu sse", "Unknown", None),
    ],
)
def test_the_links_above_a_gpu_behind_a_switch(tmp_path, flags, speed, expected):
    port = "sys/devices/pci0000:00/0000:00:01.0"
    switch, card = f"{port}/0000:01:00.0", f"{port}/0000:01:00.0/0000:02:00.0/0000:03:00.0"
    files = {"proc/cpuinfo": f"flags\t: {flags}\n", f"{card}/class": "0x030200\n", "sys/bus/pci/devices/none/class": ""}
    files |= {f"{port}/max_link_speed": speed, f"{port}/current_link_width": "8\n"}
    files |= {f"{switch}/max_link_speed": "32.0 GT/s PCIe\n", f"{switch}/current_link_width": "8\n"}
    root = tree(tmp_path, files)
    (tmp_path / "sys/bus/pci/devices/0000:03:00.0").symlink_to(tmp_path / card)
    assert pci.from_sysfs(root)[0]["uplinks"] == expected
