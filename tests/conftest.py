import shutil
import signal
import subprocess
import sys

import pytest
from hypothesis import settings

from tests import lab

settings.register_profile("seeded", derandomize=True, database=None, deadline=None, max_examples=150)
settings.load_profile("seeded")
# A job in the background starts with Ctrl-C ignored, and the programs that the tests interrupt would inherit that.
signal.signal(signal.SIGINT, signal.default_int_handler)


def pytest_itemcollected(item):
    if "cuda_python" in item.fixturenames:
        item.add_marker(pytest.mark.torch)


@pytest.fixture(scope="session")
def compiler():
    if sys.platform != "linux" or not shutil.which("cc"):
        lab.unavailable("needs Linux and a C compiler")


@pytest.fixture(scope="session")
def cuda_python(compiler):
    """This interpreter, once it is known to have the CUDA build of torch that the simulator runs."""
    if not (lab.SITE / "torch/lib/libtorch_cuda.so").exists() or not (lab.SITE / "nvidia/cu13/include").exists():
        lab.unavailable("needs the CUDA 13 build of torch, which scripts/test.py installs on Linux x86-64")
    subprocess.run([*map(str, lab.simulated("a100")), "true"], check=True, env=lab.environment())
    return sys.executable


@pytest.fixture
def empty(tmp_path):
    return lab.Install(tmp_path / "env")


@pytest.fixture
def install(cuda_python, empty):
    yield empty.with_torch()
    shutil.rmtree(empty.folder)
