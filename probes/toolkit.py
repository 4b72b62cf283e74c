"""CUDA toolkits and the host compiler, which matter only for building extensions."""

from __future__ import annotations

import glob
import os
import re
import shutil
import sys
from typing import Any

from .system import output

NVCC = "nvcc.exe" if sys.platform == "win32" else "nvcc"
USUAL_HOMES = (
    ["C:/Program Files/NVIDIA GPU Computing Toolkit/CUDA/v*"]
    if sys.platform == "win32"
    else ["/usr/local/cuda", "/usr/local/cuda-*", "/opt/cuda"]
)

TRIAL_SOURCE = "#include <cuda_fp16.h>\n#include <cuda/std/type_traits>\n__global__ void kernel() {}\n"


def which(program: str) -> str | None:
    """Finds a program on PATH, but never in the working directory, where Windows looks first."""
    path = shutil.which(program)
    return path if path and os.path.isabs(path) else None


def cuda_home() -> tuple[str | None, str | None]:
    """The toolkit that torch.utils.cpp_extension would build with, and what selects it."""
    for variable in ("CUDA_HOME", "CUDA_PATH"):
        if os.environ.get(variable):
            return os.environ[variable], variable
    on_path = which(NVCC)
    if on_path:
        return os.path.dirname(os.path.dirname(on_path)), "PATH"
    usual = glob.glob(USUAL_HOMES[0])
    return (usual[0], "default") if usual else (None, None)


def missing_header(nvcc: str) -> str | None:
    """Returns a header that any CUDA source needs, and that this nvcc's toolkit lacks."""
    with open(nvcc, "rb") as file:
        if file.read(2) == b"#!":  # a script that starts an nvcc somewhere else
            return None
    home = os.path.dirname(os.path.dirname(os.path.realpath(nvcc)))
    folders = [os.path.join(home, "include"), *glob.glob(os.path.join(glob.escape(home), "targets", "*", "include"))]
    if home.startswith(("/usr/lib/", "/usr/bin")):  # a distribution's package
        folders.append("/usr/include")
    for header in ("cuda_runtime.h", "crt/host_config.h"):
        if not any(os.path.exists(os.path.join(folder, header)) for folder in folders):
            return header
    return None


def why_it_cannot_compile(nvcc: str) -> str | None:
    """Compiles a few lines, with the headers that any extension has, and returns the first error."""
    import tempfile

    with tempfile.TemporaryDirectory(prefix="envdoctor-") as folder:
        source = os.path.join(folder, "trial.cu")
        with open(source, "w") as file:
            file.write(TRIAL_SOURCE)
        said = output(nvcc, "-ptx", source, "-o", os.path.join(folder, "trial.ptx"), timeout=30) or ""
        if os.path.exists(os.path.join(folder, "trial.ptx")):
            return None
    error = re.search(r"(?m)\b(?:fatal error|error|fatal)\s*: (.+)$", said)
    return error.group(1).strip() if error else None


def _flaw(nvcc: str, thorough: bool) -> str | None:
    header = missing_header(nvcc)
    if header:
        return f"its toolkit has no {header}"
    return why_it_cannot_compile(nvcc) if thorough else None


def nvccs(home: str | None, thorough: bool = False) -> list[dict[str, Any]]:
    """Returns every nvcc, starting with the one under `home`. With `thorough`, each is tried."""
    patterns = USUAL_HOMES + [os.path.join(glob.escape(entry), "nvidia", "cu[0-9]*") for entry in sys.path]
    homes = [home, sys.prefix, *(found for pattern in patterns for found in sorted(glob.glob(pattern)))]
    folders = [os.path.join(folder, "bin") for folder in homes if folder] + os.get_exec_path()
    found: dict[str, dict[str, Any]] = {}
    for folder in filter(os.path.isabs, folders):
        path = os.path.join(folder, NVCC)
        if os.path.isfile(path) and os.path.realpath(path) not in found:
            release = re.search(r"release (\d+\.\d+)", output(path, "--version") or "")
            found[os.path.realpath(path)] = {
                "path": path,
                "version": release.group(1) if release else None,
                "flaw": _flaw(path, thorough),
                "selected": home is not None and folder == os.path.join(home, "bin"),
            }
    return list(found.values())


def parse_compiler(banner: str) -> tuple[str | None, str | None]:
    """The family and version in a compiler's banner."""
    patterns = [
        ("msvc", r"Microsoft.*?(\d+\.\d+\.\d+)"),
        ("clang", r"clang version (\d+(?:\.\d+)*)"),
        ("gcc", r"(?s)\) (\d+(?:\.\d+)+).*Free Software Foundation"),
    ]
    for family, pattern in patterns:
        match = re.search(pattern, banner)
        if match:
            return family, match.group(1)
    return None, None


def visual_studio(drive: str = "C:") -> str | None:
    """Finds Microsoft's compiler.

    cl.exe is on PATH only in a developer prompt, but setuptools finds it all the same.
    """

    def toolset(path: str) -> list[int]:  # the product's folder is no guide: 18 came after 2022
        return [int(digits) for digits in re.findall(r"\d+", re.split(r"[/\\]", path)[-5])]

    pattern = "/Program Files*/Microsoft Visual Studio/*/*/VC/Tools/MSVC/*/bin/Host[xX]64/x64/cl.exe"
    paths = glob.glob(glob.escape(drive) + pattern)
    return os.path.normpath(max(paths, key=toolset)) if paths else None


def is_apple_stand_in(path: str, developer_folder: str | None) -> bool:
    """Whether a compiler is only macOS's placeholder.

    Without the command line tools, the compilers in macOS's /usr/bin open a window that offers them.
    """
    return path.startswith("/usr/bin/") and not os.path.isdir((developer_folder or "").strip())


def compiler() -> dict[str, Any]:
    flags: list[str]
    if sys.platform == "win32":
        path, flags = which("cl") or visual_studio(os.environ.get("SYSTEMDRIVE", "C:")), []
    else:
        named = [os.environ.get(name, "").split() for name in ("NVCC_CCBIN", "CC", "CXX")]
        # The last word that is no option, as in "ccache gcc -m64".
        names = [word for words in named for word in reversed(words) if word[0] != "-"] + ["g++", "c++", "clang++"]
        path, flags = next(filter(None, map(which, names)), None), ["--version"]
    if path is None or (sys.platform == "darwin" and is_apple_stand_in(path, output("/usr/bin/xcode-select", "-p"))):
        return {"found": False}
    family, version = parse_compiler(output(path, *flags) or "")
    return {"found": True, "path": path, "family": family, "version": version}


def ptxas() -> str | None:
    """Returns the CUDA version of the newest ptxas that Triton would use."""
    paths = [os.environ.get("TRITON_PTXAS_PATH", ""), os.environ.get("TRITON_PTXAS_BLACKWELL_PATH", "")]
    for entry in sys.path:
        paths += glob.glob(os.path.join(glob.escape(entry), "triton", "backends", "nvidia", "bin", "ptxas*"))
    banners = [output(path, "--version") or "" for path in paths if os.path.isabs(path)]
    return max(re.findall(r"release (\d+\.\d+)", "".join(banners)), key=float, default=None)


def observe(building: bool = False) -> dict[str, Any]:
    home, chosen_by = cuda_home()
    return {
        "home": home,
        "chosen_by": chosen_by,
        "nvccs": nvccs(home, thorough=building),
        "compiler": compiler(),
        "ptxas": ptxas(),
    }
