"""The rules for what goes wrong only on Windows."""

from tests.diagnosis.changes import Row, beside
from tests.machines import WINDOWS, cards, failed, gpu, package, ran, torch

LIB = r"C:\env\Lib\site-packages\torch\lib"
PORTABLE = WINDOWS | {"python.executable": r"D:\app\python_embeded\python.exe", "python.portable": True}
ERROR_126 = failed("import", rf'OSError: [WinError 126] Not found. Error loading "{LIB}\fbgemm.dll" or one of its')


def unloadable(kind, missing, provider=None, user="fbgemm.dll", **more):
    problem = {"kind": kind, "path": rf"{LIB}\{user}", "missing": missing, "provider": provider, **more}
    return WINDOWS | {"torch.link_problems": [problem]}


def triton(version):
    return beside(package("triton-windows", version))


ROWS = [
    Row(
        "system-lib",
        "error",
        fault=torch("2.4.0+cu124", "12.4") | unloadable("library", "libomp140.x86_64.dll") | ERROR_126,
        says="torch==2.4.1+cu124",
        near_miss=ran(),
    ),
    Row(
        "system-lib",
        "error",
        fault=unloadable("library", "MSVCP140.dll"),
        says="winget install Microsoft.VCRedist",
        near_miss=ran(),
    ),
    Row(
        "system-lib",
        "error",
        fault=unloadable("library", "mkl_core.1.dll"),
        says="mkl and intel-openmp",
        near_miss=ran(),
    ),
    Row(
        "system-lib",
        "error",
        fault=unloadable("library", "tbb12.dll", package="tbb") | beside(package("tbb", "2021.11")),
        says="--no-deps tbb==2021.11",
        near_miss=ran(),
    ),
    Row(
        "system-lib",
        "error",
        fault=unloadable("version", "14.40", r"C:\py\msvcp140.dll"),
        says=r"ren C:\py\msvcp140.dll msvcp140.dll.off",
        near_miss=ran(),
    ),
    Row(
        "system-lib",
        "error",
        fault=unloadable("symbol", "?what@Error@c10@@UEBAPEBDXZ", rf"{LIB}\c10.dll", package="torch"),
        says=rf"needs c10::Error::what, which {LIB}\c10.dll lacks."
        " That file belongs to the package torch",
        near_miss=ran(),
    ),
    Row(
        "system-lib",
        "error",
        fault=unloadable("symbol", "?a@c10@@Z", rf"{LIB}\c10.dll", "c10_cuda.dll", package="torch", leftover=True),
        says="c10_cuda.dll c10_cuda.dll.off",
        near_miss=ran(),
    ),
    Row(
        "triton-windows",
        "warning",
        fault=PORTABLE | triton("3.2.0.post21"),
        says=r'python_embeded\python.exe -s -m pip install --upgrade "triton-windows<3.9"',
        near_miss=cards(gpu(capability="7.5")),
    ),
    Row(
        "triton-windows",
        "warning",
        fault=WINDOWS | triton("3.9.0.post30"),
        says="goes with Triton 3.8",
        near_miss=triton("3.8.0.post29"),
    ),
    Row(
        "triton-windows",
        "warning",
        fault=PORTABLE | triton("3.8.0.post29") | {"python.has_headers": False},
        says="libs, not Lib",
        near_miss={"python.has_headers": True},
    ),
]
