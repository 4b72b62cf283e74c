"""Really broken installs, made from the real torch with nothing to download. Each must fail for real first."""

import shutil

import pytest

from tests import lab

NCCL = "nvidia/nccl/lib/libnccl.so.2"
OLD_NCCL = "int ncclGetVersion(void) { return 0; }"
# Two of torch's C++ functions by their linker names. Only the first exists.
CALLER = 'void f(void) __asm__("{}"); void g(void) {{ f(); }}'
PRESENT, ABSENT = "_ZN3c1015GetCPUAllocatorEv", "_ZN3c1015NoSuchAllocatorEv"


def diagnosed(install, expected, said="", *, breaks="import torch", cwd=None, **variables):
    """The same one alarm from the files alone and from the live probe."""
    inside = [*lab.simulated("a100"), "sh", "-c", 'LD_PRELOAD="$LD_PRELOAD:$MORE" exec "$@"', "sh"]
    more = variables.pop("LD_PRELOAD", "")
    if breaks:
        assert install.runs(breaks, LD_PRELOAD=more, **variables).returncode != 0
    for flags in (["--quick"], []):
        report = lab.check(install.python, *flags, inside=inside, cwd=cwd, MORE=more, **variables)
        assert lab.alarms(report) == ([expected] if expected else [])
        assert said in str(report["findings"])


def test_torch_is_missing_here_and_another_interpreter_has_it(cuda_python, empty):
    folder = cuda_python.rpartition("/")[0]
    diagnosed(empty, "torch-missing", f"--python {folder}/python", PATH=f"{folder}:/usr/bin:/bin")


@pytest.mark.parametrize("name", ["torch.py", "torch/__init__.py"])
@pytest.mark.parametrize("through", ["cwd", "PYTHONPATH"])
def test_a_stray_torch_is_named_and_never_run(cuda_python, tmp_path, name, through):
    (tmp_path / name).parent.mkdir(exist_ok=True)
    (tmp_path / name).write_text(f"open({str(tmp_path / 'ran')!r}, 'w')")
    report = lab.check(cuda_python, inside=lab.simulated("a100"), **{through: tmp_path})
    assert lab.alarms(report) == ["torch-shadowed"]
    assert not (tmp_path / "ran").exists()


def test_decoys_raise_no_alarm(install, tmp_path):
    (tmp_path / "work/torch").mkdir(parents=True)
    old = lab.compile_library(tmp_path / "old/libnccl.so.2", OLD_NCCL)
    # The stale record of a wheel that torch does not use, and a module that was edited on purpose.
    install.record("nvidia-nccl-cu12", "2.21.5")
    (install.metadata("nvidia-nccl-cu12") / "RECORD").write_text(f"{NCCL},,123\n")
    edited = install.site / "torch/hub.py"
    text = edited.read_text()
    edited.unlink()
    edited.write_text(text + "# patched\n")
    diagnosed(install, None, breaks=None, cwd=tmp_path / "work", LD_LIBRARY_PATH=old.parent)


def test_a_truncated_library(install):
    library = install.site / "torch/lib/libtorch_cpu.so"
    with library.open("rb") as file:
        head = file.read(16 << 20)
    library.unlink()
    library.write_bytes(head)
    diagnosed(install, "install-corrupt", "libtorch_cpu.so has 16777216 bytes")


def test_two_dist_infos(install):
    install.record("torch", "2.13.0+cpu")
    diagnosed(install, "install-corrupt", "2.13.0+cpu and 2.14.1", breaks=None)


def test_a_missing_wheel(install):
    install.uninstall("nvidia-cusparselt-cu13")
    diagnosed(install, "cuda-lib-missing", "--no-deps nvidia-cusparselt-cu13==0.8.1")


def test_a_wheel_of_another_cuda_major_overwrote_the_file(install):
    install.record("nvidia-nccl-cu12", "2.21.5", [lab.compile_library(install.site / NCCL, OLD_NCCL)])
    diagnosed(install, "cuda-lib-shadowed", "uninstall -y nvidia-nccl-cu12")


def test_an_old_library_is_preloaded(install, tmp_path):
    old = lab.compile_library(tmp_path / "libnccl.so.2", OLD_NCCL)
    diagnosed(install, "cuda-lib-shadowed", "out of LD_PRELOAD", LD_PRELOAD=old)


def test_an_old_wheel_is_on_pythonpath(install, tmp_path):
    aside = tmp_path / "aside"
    install.record("nvidia-nccl-cu13", "2.27.7", [lab.compile_library(aside / NCCL, OLD_NCCL)], site=aside)
    diagnosed(install, "cuda-lib-shadowed", "unset PYTHONPATH", PYTHONPATH=aside)


def compiled(install, path, symbol):
    return lab.compile_library(install.site / path, CALLER.format(symbol), install.site / "torch/lib/libc10.so")


@pytest.mark.parametrize(("name", "expected"), [("fastattn", "extension-abi"), ("torchaudio", "companion-mismatch")])
def test_a_package_compiled_for_another_torch(install, name, expected):
    library = compiled(install, f"{name}/_C.so", ABSENT)
    install.record(name, "2.11.0", [library])
    diagnosed(install, expected, "c10::NoSuchAllocator", breaks=f"import torch, ctypes; ctypes.CDLL({str(library)!r})")


def test_an_extension_needs_only_one_of_its_variants_to_load(install):
    variants = [compiled(install, "codec/libcore6.so", ABSENT), compiled(install, "codec/libcore7.so", PRESENT)]
    install.record("codec", "1", variants)
    assert install.runs(f"import torch, ctypes; ctypes.CDLL({str(variants[1])!r})").returncode == 0
    diagnosed(install, None, breaks=None)


def test_a_missing_python_dependency(install):
    shutil.rmtree(install.site / "torchgen")
    assert lab.alarms(lab.check(install.python, inside=lab.simulated("a100"))) == ["install-corrupt"]
