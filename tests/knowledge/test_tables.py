"""The tables agree with each other, and every row has a source."""

import pytest

from envdoctor.base.versions import numbers
from envdoctor.knowledge import history, packages, providers, rulebook, tables
from envdoctor.machine.architectures import sm
from tests.lab import ROOT

KEYED = {
    "releases": (tables.read("torch_releases.tsv", tables.Release), lambda row: numbers(row.torch)),
    "builds": (tables.builds(), lambda row: (row.torch, row.variant, row.platform)),
    "conda": (tables.conda_builds(), lambda row: (row.torch, row.variant, row.platform)),
    "cudas": (tables.read("cuda_drivers.tsv", tables.Cuda), lambda row: numbers(row.cuda)),
    "branches": (tables.branches(), lambda row: int(row.branch)),
    "images": (tables.ngc_images(), lambda row: row.tag),
    "amd builds": (tables.amd_builds(), lambda row: (row.torch, row.variant, row.platform)),
    "amd models": (tables.read("amd_gpus.tsv", tables.AmdModel), lambda row: row.target),
    "intel models": (tables.intel_models(), lambda row: row.name),
    "dlls": (tables.dlls(), lambda row: row.pattern),
    "models": (tables.models(), lambda row: (row.name, row.compute_capability, row.pci_device_ids)),
}


@pytest.mark.parametrize("name", KEYED)
def test_rows_are_unique_and_cite_known_sources(name):
    rows, key = KEYED[name]
    assert len({key(row) for row in rows}) == len(rows)
    assert {source for row in rows for source in row.source.split(",")} <= set(rulebook.builtin().sources)


@pytest.mark.parametrize("name", ["releases", "cudas", "branches"])
def test_rows_come_oldest_first(name):
    rows, key = KEYED[name]
    assert rows == sorted(rows, key=key)


def test_every_build_fits_its_release_and_its_toolkit():
    for build in tables.builds() + tables.conda_builds():
        assert build.torch in tables.releases(), build
        assert build.conda or build.index_path.endswith(build.variant), build
        if build.backend == "cuda":
            assert build.variant == "cu" + build.cuda.replace(".", ""), build
            accepted = tables.cudas()[build.cuda].sm_list.split()
            assert not accepted or {*tables.words(build.sass), *tables.words(build.ptx)} <= set(accepted), build


def test_every_rocm_target_is_a_known_gpus_and_no_pci_id_is_two_gpus():
    for build in tables.builds() + tables.amd_builds():
        assert build.backend != "rocm" or set(build.sass.split()) <= set(tables.amd_models()), build
    ids = [device for model in tables.amd_models().values() for device in model.pci_device_ids.split()]
    assert len(set(ids)) == len(ids)


def test_pypi_has_one_build_of_a_release_for_each_platform():
    defaults = [(build.torch, build.platform) for build in tables.builds() if build.pypi_default == "yes"]
    assert len(set(defaults)) == len(defaults)


def test_every_toolkit_has_its_driver_branch():
    for row in tables.cudas().values():
        assert tables.branch(row.driver_branch).max_cuda == row.cuda
        assert numbers(row.min_driver_linux)[0] <= int(row.driver_branch)


def test_the_last_driver_of_a_gpu_follows_from_its_capability():
    for model in tables.models():
        if model.last_driver_branch != "n/a":
            assert str(tables.last_branch(sm(model.compute_capability)) or "current") == model.last_driver_branch, model


def test_lookups():
    assert tables.branch("572.61").max_cuda == "12.8"
    assert tables.cuda("10.1.243").min_driver(windows=False) == "418.39"
    assert tables.model("2204").compute_capability == "8.6"
    assert tables.model(name="geforce gtx 1080").architecture == "Pascal"
    assert tables.model(name="GeForce GT 730") is None  # sold with several chips


def test_each_library_with_a_history_has_its_table_and_is_installed_by_its_own_name():
    listed = [line.split("\t")[:2] for line in (ROOT / "scripts/libraries.tsv").read_text().splitlines()[1:]]
    assert sorted(module.partition(".")[0] for module, _ in listed) == history.libraries()
    for module, name in listed:
        assert name in packages.builtin() or providers.of_module(module).name == name
