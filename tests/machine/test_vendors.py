"""Which builds of torch are taken for a vendor's. The versions are as public reports give them."""

from typing import NamedTuple

import pytest

from envdoctor.knowledge import tables
from envdoctor.machine import Patient
from tests.machines import env, machine, torch

JETSON = {"machine.jetson": True, "machine.arch": "aarch64"}
DESKTOP_SASS = ["75", "80", "86", "90", "100", "120"]


class Row(NamedTuple):
    version: str
    vendor: str | None
    cuda: str | None = "12.6"
    sass: list[str] | None = None
    installer: str | None = "pip"
    more: dict = {}  # noqa: RUF012


ROWS = [
    Row("2.9.1", "jetson", sass=["87"], more=JETSON),
    Row("2.5.0a0+872d972e41.nv24.08", "jetson", more=JETSON),
    Row("2.9.1+cu126", None, sass=["80", "90"], more=JETSON),
    Row("2.5.1", None, cuda="12.4", sass=["90"], more=JETSON),
    Row("2.8.0", None, cuda=None, more=JETSON),
    Row("2.8.0a0+5228986c39.nv25.05", "ngc"),
    Row("2.1.0a0+32f93b1", "ngc", more=env(NVIDIA_PYTORCH_VERSION="23.10")),
    Row("2.9.1+cu126", None, more=env(NVIDIA_PYTORCH_VERSION="23.10")),
    Row("2.6.0+rocm6.4.1.git1ded221d", "amd", cuda=None),
    Row("2.9.0+rocmsdk20251116", "amd", cuda=None),
    Row("2.9.1+rocm7.13.0", "amd", cuda=None),
    Row("2.6.0+rocm6.2.4", None, cuda=None),
    Row("2.8.0.dev20250529+rocm6.4", None, cuda=None),
    Row("2.7.1+computecanada", "cluster"),
    Row("2.1.2", "cluster", more={"torch.path": "/apps/PyTorch/2.1.2-foss-2023a-CUDA-12.1.1/lib/torch"}),
    Row("2.7.1+cu126", None, more={"torch.path": "/cvmfs/lab.org/env/lib/torch"}),
    Row("2.7.0", "system", more={"torch.path": "/usr/lib/python3/dist-packages/torch"}),
    Row("2.7.0", None, more={"torch.path": "/usr/local/lib/python3.12/dist-packages/torch"}),
    Row("2.9.0a0+git1234567", "source"),
    Row("1.0.0a0", "source"),
    Row("2.14.1", "source", cuda="13.0", sass=["86"]),
    Row("2.14.1", None, cuda="13.0", sass=DESKTOP_SASS),
    Row("2.14.1", None, cuda="13.0", sass=["86"], installer="conda"),
    Row("1.0.1.post2", None),
    Row("2.19.0+cu140", None, cuda="14.0", sass=["120"]),
    Row("2.4.0+cpu.cxx11.abi", None, cuda=None),
]


@pytest.mark.parametrize("row", ROWS, ids=lambda row: f"{row.version}-{row.vendor}")
def test_who_made_a_build(row):
    installed = torch(row.version, row.cuda, sass=row.sass, installer=row.installer)
    patient = Patient(machine(installed, {"torch.version": row.version}, row.more))
    assert (patient.vendor, patient.has_vendor_torch) == (row.vendor, row.vendor is not None)


def test_no_published_wheel_is_taken_for_a_vendors():
    for build in tables.builds():
        cuda = build.cuda if build.backend == "cuda" else None
        installed = torch(f"{build.torch}+{build.variant}", cuda, sass=tables.words(build.sass))
        assert Patient(machine(installed)).vendor is None, build
