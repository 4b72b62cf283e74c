"""The reader of DLLs and the model of Windows' loader, on small DLLs that are written here byte by byte."""

import struct
from pathlib import Path

import pip
import pytest
from hypothesis import given
from hypothesis import strategies as st

from probes import pe
from probes.distributions import Distribution
from probes.dll_linkage import DllLinkage, Folders

START = 0x1000  # of the one section, in memory


def dll(imports=None, exports=(), linker=(14, 44)):
    """Returns a DLL that takes names from other DLLs, and offers some."""
    body = bytearray(8)

    def add(data):
        body.extend(data)
        return START + len(body) - len(data)

    descriptors = b""
    for library, symbols in (imports or {}).items():
        names = [add(b"\0\0" + symbol.encode() + b"\0") for symbol in symbols]
        table = add(struct.pack(f"<{len(names) + 1}Q", *names, 0))
        descriptors += struct.pack("<I8xII", table, add(library.encode() + b"\0"), table)
    imports_at = add(descriptors + bytes(20))
    names = [add(symbol.encode() + b"\0") for symbol in exports]
    exports_at = add(struct.pack("<24xI4xI4x", len(names), add(struct.pack(f"<{len(names)}I", *names))))
    optional = struct.pack("<HBB108xI4xI116x", 0x20B, *linker, exports_at, imports_at)
    head = struct.pack("<2s58xI4sHH12xH2x", b"MZ", 64, b"PE\0\0", 0x8664, 1, len(optional)) + optional
    return (head + struct.pack("<12xIII16x", START, len(body), 512)).ljust(512, b"\0") + body


HEALTHY = {
    "site/torch/lib/c10.dll": dll({"MSVCP140.dll": ["_Mtx_lock"], "api-ms-win-crt-heap-l1-1-0.dll": ["free"]}, ["ok"]),
    "site/torch/lib/torch_cpu.dll": dll({"c10.dll": ["ok"], "KERNEL32.dll": ["Sleep"]}),
    "system32/msvcp140.dll": dll(exports=["_Mtx_lock"]),
    "system32/kernel32.dll": dll(),
}
OLD_RUNTIME = dll(exports=["_Mtx_lock"], linker=(14, 29))


def linkage(folder, changes):
    for name, data in (HEALTHY | changes).items():
        if data:
            (folder / name).parent.mkdir(parents=True, exist_ok=True)
            (folder / name).write_bytes(data)
    torch = distribution(folder, "torch", ["torch/lib/c10.dll", "torch/lib/torch_cpu.dll"])
    folders = Folders([str(folder / "python")], [], str(folder / "system32"), [str(folder / "on-path")])
    return DllLinkage(str(folder / "site/torch"), folders, [torch])


def distribution(folder, name, files):
    (folder / f"site/{name}-1.dist-info").mkdir()
    (folder / f"site/{name}-1.dist-info/RECORD").write_text("".join(f"{file},,1\n" for file in files))
    return Distribution(str(folder / "site"), f"{name}-1.dist-info")


@pytest.mark.parametrize(
    ("changes", "expected"),
    [
        ({}, None),
        ({"system32/msvcp140.dll": None}, {"kind": "library", "missing": "MSVCP140.dll", "package": None}),
        ({"system32/msvcp140.dll": None, "on-path/msvcp140.dll": HEALTHY["system32/msvcp140.dll"]}, None),
        ({"python/msvcp140.dll": OLD_RUNTIME}, {"kind": "version", "missing": "14.40"}),
        ({"on-path/msvcp140.dll": OLD_RUNTIME}, None),
        ({"site/torch/lib/c10.dll": None}, {"kind": "library", "missing": "c10.dll", "package": "torch"}),
        ({"site/torch/lib/c10.dll": dll()}, {"kind": "symbol", "missing": "ok", "package": "torch", "leftover": None}),
        ({"python/c10.dll": dll()}, None),
        ({"site/torch/lib/c10.dll": HEALTHY["site/torch/lib/c10.dll"][:520]}, {"kind": "truncated"}),
        ({"site/torch/lib/c10_cuda.dll": dll({"c10.dll": ["gone"]})}, {"missing": "gone", "leftover": True}),
        ({"site/torch/lib/c10_cuda.dll": dll({"c10.dll": ["ok"]})}, None),
    ],
)
def test_what_the_loader_will_do(tmp_path, changes, expected):
    found = [{key: problem[key] for key in expected or ()} for problem in linkage(tmp_path, changes).problems()]
    assert found == ([expected] if expected else [])


@pytest.mark.parametrize(
    ("imports", "expected"),
    [
        ({"c10.dll": ["gone"]}, ["gone"]),
        ({"c10.dll": ["ok"], "c10_cuda.dll": []}, ["c10_cuda.dll"]),
        ({"c10.dll": ["ok"], "avcodec-61.dll": []}, []),
        ({"KERNEL32.dll": []}, None),
    ],
)
def test_a_package_that_is_compiled_against_torch(tmp_path, imports, expected):
    loaded = linkage(tmp_path, {"site/ops/_C.pyd": dll(imports)})
    problems = loaded.extension_problems(distribution(tmp_path, "ops", ["ops/_C.pyd"]))
    assert (problems and [problem["missing"] for problem in problems]) == expected


def test_programs_that_microsofts_linker_made():
    launchers = Path(pip.__file__).parent / "_vendor/distlib"
    program = pe.open_pe(str(launchers / "t64.exe"))
    assert program.needed() == ["KERNEL32.dll", "SHLWAPI.dll"]
    assert "CreateProcessW" in program.imports("kernel32.dll")
    assert pe.open_pe(str(launchers / "t32.exe")) is None


@given(changes=st.dictionaries(st.integers(0, 640), st.integers(0, 255), max_size=12), size=st.integers(0, 900))
def test_a_mangled_dll_is_refused_or_read_and_raises_nothing(tmp_path_factory, changes, size):
    data = bytes(changes.get(at, byte) for at, byte in enumerate(HEALTHY["site/torch/lib/c10.dll"]))
    path = tmp_path_factory.getbasetemp() / "mangled.dll"
    path.write_bytes(data[:size])
    if found := pe.open_pe.__wrapped__(str(path)):
        names = [*found.exports(), *(symbol for name in found.needed() for symbol in found.imports(name))]
        assert all(name.encode("latin-1") in data for name in names)
