from envdoctor.model.facts import Conda, Python
from envdoctor.repair import conda_history, reversal
from envdoctor.repair.snapshots import Installed, Snapshot

FORGE = "https://conda.anaconda.org/conda-forge"


def way_back(before, now, touched=None):
    snapshot = Snapshot("envdoctor.snapshot/1", before, {}, touched)
    return [f"{step.kind} {step.verb} {' '.join(step.arguments)}" for step in reversal.way_back(snapshot, now)]


def test_each_package_comes_back_from_where_it_came_after_the_additions_are_gone():
    before = [
        Installed("torch", "2.9.1+cu126"),
        Installed("torchvision", "0.24.1", "file:///w/torchvision-0.24.1-py3-none-any.whl"),
        Installed("numpy", "2.2.6"),
        Installed("mkl", "2025.0=h1", f"{FORGE}/linux-64/mkl-2025.0-h1.conda", conda=True),
    ]
    now = [Installed("torch", "2.9.1"), Installed("triton", "3.5"), Installed("pip", "25"), Installed("numpy", "2.2.6")]
    assert way_back(before, now) == [
        "pip uninstall triton",
        f"conda install -c {FORGE} mkl=2025.0=h1",
        "pip install --force-reinstall --no-deps torch===2.9.1+cu126 --extra-index-url https://download.pytorch.org/whl/cu126",
        "pip install --force-reinstall --no-deps torchvision @ file:///w/torchvision-0.24.1-py3-none-any.whl",
    ]


def test_what_the_user_installed_since_stays():
    now = [Installed("numpy", "1.26.4"), Installed("timm", "1")]
    assert way_back([Installed("numpy", "2.2.6")], now, ["pip:numpy"]) == [
        "pip install --force-reinstall --no-deps numpy===2.2.6"
    ]


def test_a_build_of_ones_own_cannot_be_fetched_again():
    versions = ["2.9.1", "2.9.1+cu126", "2.9.0a0+git1234", "2.10.0.dev20260101+cu130", "2.5.0+nv24.8"]
    fetchable = [reversal.can_be_fetched(Installed("torch", version)) for version in versions]
    assert fetchable == [True, True, False, False, False]


def test_condas_history_loses_the_repair_and_the_undo_and_keeps_what_lies_between(tmp_path):
    (tmp_path / "conda-meta").mkdir()
    history = tmp_path / "conda-meta/history"
    history.write_text("create\nrepair\nuser\nundo\n")
    conda_history.forget(Python(prefix=str(tmp_path), conda=Conda()), 7, 14, 19)
    assert history.read_text() == "create\nuser\n"
