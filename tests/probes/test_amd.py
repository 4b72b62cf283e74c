"""The probe of AMD's GPUs, on sysfs trees that are put together here.

The numbers of the MI210 are those of a recorded tree, testdata/topo-mi210-xgmi-pcie in ROCm/k8s-device-plugin.
All others are made up.
"""

import os
import subprocess

import pytest

from probes import amd, torch_files
from tests.probes.test_system import tree

PROCESSOR = {"cpu_cores_count": 64, "simd_count": 0, "gfx_target_version": 0}
MI210 = {"simd_count": 416, "gfx_target_version": 90010, "device_id": 29711, "location_id": 25344, "domain": 0}
ON_THE_BUS = [{"vendor": "1002", "device": "740f"}]


def nodes(numbered):
    return {
        f"sys/class/kfd/kfd/topology/nodes/{node}/properties": "".join(f"{key} {value}\n" for key, value in row.items())
        for node, row in numbered.items()
    }


def test_gpus_come_in_the_drivers_order_and_processors_are_left_out(tmp_path):
    files = nodes({0: PROCESSOR, 2: MI210 | {"drm_render_minor": 128}, 10: MI210 | {"drm_render_minor": 129}})
    files |= {"sys/module/amdgpu/initstate": "live\n", "dev/kfd": "", "dev/dri/renderD128": ""}
    found = amd.observe(ON_THE_BUS, tree(tmp_path, files))
    assert (found["loaded"], found["version"], found["kfd"]["access"]) == (True, None, "ok")
    assert [(gpu["node"], gpu["render"]["access"]) for gpu in found["gpus"]] == [(2, "ok"), (10, "absent")]
    assert [found["gpus"][0][key] for key in ("target", "pci_id", "bus_id")] == ["gfx90a", "740f", "0000:63:00.0"]


@pytest.mark.parametrize(("version", "name"), [(110501, "gfx1151"), (90402, "gfx942"), (90012, "gfx90c"), (0, None)])
def test_the_name_of_a_target(version, name):
    assert amd.target_name(version) == name


def test_a_module_is_absent_only_where_others_can_be_seen_and_a_card_is_there(tmp_path):
    assert amd.observe(ON_THE_BUS, str(tmp_path))["loaded"] is None
    root = tree(tmp_path, {"sys/module/ext4/initstate": "live\n"})
    assert amd.observe(ON_THE_BUS, root)["loaded"] is False
    assert amd.observe([{"vendor": "10de"}], root) is None


def test_a_device_that_is_closed_to_the_user_names_its_group(tmp_path, monkeypatch):
    grp = pytest.importorskip("grp")
    monkeypatch.setattr(os, "access", lambda *_: False)  # root may open anything
    found = amd.device_file("/dev/kfd", tree(tmp_path, {"dev/kfd": ""}))
    assert (found["access"], found["group"]) == ("denied", grp.getgrgid(found["gid"]).gr_name)


def test_a_builds_targets_are_read_from_its_library(tmp_path, compiler):
    source = 'const char *one = "gfx942", *flags = "gfx90a:xnack- gfx1030 gfx11-generic";'
    tree(tmp_path, {"torch/version.py": "__version__ = '2.9.1+rocm6.4'\nhip = '6.4.1'\n", "torch/lib/flags.c": source})
    subprocess.run(["cc", "-shared", "-o", "libtorch_python.so", "flags.c"], cwd=tmp_path / "torch/lib", check=True)
    found = torch_files.describe(str(tmp_path / "torch"))
    assert (found["gfx"], "gfx_packages" in found) == (["gfx90a:xnack-", "gfx1030", "gfx11-generic"], False)


def test_the_device_packages_of_amds_own_wheels(tmp_path):
    files = {"torch-2.12.0+rocm7.14.0.dist-info/METADATA": "Provides-Extra: device-gfx1100\n"}
    assert amd.build_targets(tree(tmp_path, files) + "/torch") == {"gfx_packages": []}
    files = {"amd_torch_device_gfx1100-2.12.0+rocm7.14.0.dist-info/METADATA": ""}
    assert amd.build_targets(tree(tmp_path, files) + "/torch") == {"gfx_packages": ["gfx1100"]}
