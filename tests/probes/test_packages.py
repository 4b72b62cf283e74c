"""Small packages with real libraries, in a real environment. What is predicted is held against what then happens."""

import pytest

from probes import toolkit
from tests.lab import alarms, check, compile_library, run, simulated

CUBLAS = "int cublasCreate(void) { return 0; }"
USES_CUBLAS = "int cublasCreate(void); int use(void) { return cublasCreate(); }"
LOADS = "import ctypes, pathlib\nctypes.CDLL(str(next(pathlib.Path(__file__).parent.glob('**/*.so'))))\n"


@pytest.fixture
def on_a100(cuda_python):
    return {"inside": simulated("a100")}


def add(environment, name, version, code="", libraries=(), module=None, requires=()):
    """Installs a package with an __init__.py and libraries that are there already."""
    init = environment.site / (module or name.replace("-", "_")) / "__init__.py"
    init.parent.mkdir(exist_ok=True)
    init.write_text(code)
    environment.record(name, version, [init, *libraries], requires)


def needing_cublas(environment, path, tmp_path):
    cublas = compile_library(tmp_path / "build/libcublas.so.12", CUBLAS)
    return compile_library(environment.site / path, USES_CUBLAS, cublas, "-Wl,-rpath,$ORIGIN/../nvidia/cublas/lib")


def add_cublas(environment):
    library = compile_library(environment.site / "nvidia/cublas/lib/libcublas.so.12", CUBLAS)
    environment.record("nvidia-cublas-cu12", "12.8.0", [library])


def facts_of(name, report):
    return next(package for package in report["facts"]["packages"] if package["name"] == name)


def first(report):
    finding = report["findings"][0]
    return finding["id"], finding["severity"], finding["package"]


def test_an_unknown_package_is_read_from_its_files(empty, tmp_path, on_a100):
    add(empty, "novel", "1.0", LOADS, [needing_cublas(empty, "novel/_C.so", tmp_path)])
    assert "libcublas.so.12" in empty.runs("import novel").stderr
    report = check(empty.python, "--quick", **on_a100)
    assert first(report) == ("package-lib-missing", "warning", "novel")
    assert facts_of("novel", report)["native"]["cuda"] == "12"
    assert report["findings"][0]["fixes"][0]["commands"][-2].endswith("install nvidia-cublas-cu12")
    assert first(check(empty.python, "novel", **on_a100)) == ("package-lib-missing", "error", "novel")

    add_cublas(empty)
    assert empty.runs("import novel").returncode == 0
    report = check(empty.python, "novel", **on_a100)
    assert (alarms(report), report["headline"]) == ([], "Nothing wrong was found with novel")
    assert facts_of("novel", report)["native"]["wheels"] == ["nvidia-cublas-cu12"]


@pytest.mark.parametrize("paths", [["novel/plugins/libgpu.so"], ["novel/_k11.abi3.so", "novel/_k12.abi3.so"]])
def test_a_library_that_the_package_may_never_load_is_no_fault(empty, tmp_path, on_a100, paths):
    add(empty, "novel", "1.0", "", [needing_cublas(empty, path, tmp_path) for path in paths])
    report = check(empty.python, "--quick", **on_a100)
    assert "package-lib-missing" not in alarms(report)
    assert facts_of("novel", report)["native"]["library"]


def test_the_edition_that_was_installed_last_owns_the_files(empty, on_a100):
    shared = empty.site / "onnxruntime/capi/libonnxruntime.so"
    provider = compile_library(shared.with_name("libonnxruntime_providers_cuda.so"), CUBLAS)
    add(
        empty,
        "onnxruntime-gpu",
        "1.32.0",
        "",
        [compile_library(shared, "char gpu[99999] = {1};"), provider],
        "onnxruntime",
    )
    assert alarms(check(empty.python, "--quick", **on_a100)) == []
    add(empty, "onnxruntime", "1.32.0", "", [compile_library(shared, "int cpu;")])
    assert first(check(empty.python, "--quick", **on_a100)) == ("package-conflict", "warning", "onnxruntime-gpu")


def test_a_library_opened_by_name_must_be_on_the_loaders_path(empty, on_a100):
    library = compile_library(empty.site / "ctranslate2.libs/libctranslate2.so", 'const char *n = "libcublas.so.12";')
    add(empty, "ctranslate2", "4.9.2", "", [library])
    add_cublas(empty)
    folder = empty.site / "nvidia/cublas/lib"
    report = check(empty.python, "--quick", **on_a100)
    assert alarms(report) == ["package-lib-missing"]
    assert report["findings"][0]["fixes"][0]["commands"][0].startswith(f"export LD_LIBRARY_PATH={folder}:")
    assert alarms(check(empty.python, "--quick", LD_LIBRARY_PATH=folder, **on_a100)) == []


def test_the_cuda_of_a_package_that_states_none_is_that_of_the_wheels_in_its_extra(empty, on_a100):
    library = compile_library(empty.site / "tensorflow/libtensorflow_framework.so.2", "int framework;")
    add(empty, "tensorflow", "2.22.1", "", [library], requires=['nvidia-cublas-cu12>=12.5; extra == "and-cuda"'])
    finding = check(empty.python, "--quick", **on_a100)["findings"][0]
    assert finding["title"] == "tensorflow needs libcudart.so.12, which it will not find"
    assert finding["fixes"][0]["commands"][-1].endswith("'tensorflow[and-cuda]==2.22.1'")


def test_only_a_package_that_is_asked_about_is_imported(empty, tmp_path, on_a100):
    add(empty, "deepspeed", "0.18.0", f"open({str(tmp_path / 'imported')!r}, 'w')")
    check(empty.python, **on_a100)
    check(empty.python, "deepspeed", "--quick", **on_a100)
    assert not (tmp_path / "imported").exists()
    check(empty.python, "DeepSpeed", **on_a100)
    assert (tmp_path / "imported").exists()


@pytest.mark.parametrize(
    ("code", "rule", "says"),
    [
        ("raise KeyError('ours')", "package-failed", "ended with KeyError: 'ours'"),
        ("import os; print('last words', flush=True); os.abort()", "package-failed", "last words"),
        ("import time; time.sleep(99)", "probe-failed", "envdoctor check novel --python"),
    ],
)
def test_what_an_import_does_is_diagnosed(empty, code, rule, says):
    add(empty, "novel", "1.0", code)
    report = check(empty.python, "novel", "--timeout", "5" if "sleep" in code else "90")
    assert alarms(report) == [rule]
    assert says in str(report["findings"][0])


def test_a_package_can_be_named_by_its_module_and_an_absent_one_is_an_error(empty):
    add(empty, "scikit-novel", "1.0", module="sknovel")
    assert alarms(check(empty.python, "sknovel")) == []
    assert first(check(empty.python, "cupy")) == ("package-missing", "error", "cupy")


def test_a_script_is_no_package(empty):
    done = run("check", "train.py", "--python", empty.python)
    assert (done.returncode, "envdoctor scan" in done.stderr) == (2, True)


def test_a_site_adds_a_package_and_its_trial(empty, tmp_path, on_a100):
    add(empty, "novel", "1.0", "device = 'cpu'")
    (tmp_path / "site.toml").write_text("[package.novel]\ntrial = \"import novel; on_gpu = novel.device == 'gpu'\"\n")
    flags = ["novel", "--rules", tmp_path / "site.toml"]
    assert first(check(empty.python, *flags, **on_a100)) == ("package-cpu-only", "error", "novel")
    (empty.site / "novel/__init__.py").write_text("device = 'gpu'\n")
    assert check(empty.python, *flags, **on_a100)["headline"] == "novel runs on the GPU"
    (empty.site / "novel/__init__.py").write_text("")
    report = check(empty.python, *flags, **on_a100)
    assert (report["verdict"], first(report)) == ("unknown", ("package-failed", "info", "novel"))


@pytest.mark.parametrize("launcher", [[], ["--via", "env"]])
def test_a_sites_rule_can_ask_about_any_package(empty, tmp_path, launcher):
    add(empty, "novel", "1.0")
    (tmp_path / "site.toml").write_text(
        '[[rule]]\nid = "ours"\nseverity = "error"\ntitle = "T"\n'
        '[[rule.case]]\nwhen = [{ fact = "packages.novel.version", is = "1.0" }]\nevidence = "E"\n'
    )
    assert "ours" in alarms(check(empty.python, "--quick", "--rules", tmp_path / "site.toml", *launcher))


def test_a_wrapper_around_nvcc_is_not_taken_for_a_toolkit_without_headers(tmp_path):
    nvcc = tmp_path / "bin/nvcc"
    nvcc.parent.mkdir()
    nvcc.write_bytes(b"\x7fELF")
    assert toolkit.missing_header(str(nvcc)) == "cuda_runtime.h"
    nvcc.write_text('#!/bin/sh\nexec /opt/cuda/bin/nvcc "$@"\n')
    assert toolkit.missing_header(str(nvcc)) is None
