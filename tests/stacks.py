"""Made-up facts about GPU packages, as the probes report their real wheels."""

from tests.machines import SITE, package, ran, stage

KERNELS = ["80", "90"]


def compiled(name, version, cuda="13", lacks=(), abi=None, **more):
    """A package with one library. What it `lacks` are libraries, versions of glibc, or symbols."""
    library = f"{SITE}/{name.replace('-', '_')}/_C.so"
    native = {"library": library, "cuda": cuda, "torch_abi": abi, "sass": KERNELS, "loaded_on_import": True}
    problems = []
    for missing in lacks:
        kind = "library" if ".so" in missing else "version" if missing.startswith("GLIBC") else "symbol"
        problems.append({"kind": kind, "path": library, "missing": missing})
    return package(name, version, native=native | more.pop("native", {}), **{"link_problems": problems, **more})


def stale(name, version, **more):
    """An extension that was compiled against another torch."""
    return compiled(name, version, abi="c++", lacks=["_ZN3c104cuda29c10_cuda_check_implementationEiPKcS2_ib"], **more)


def bitsandbytes(version, *variants, **more):
    return compiled("bitsandbytes", version, native={"variants": list(variants)}, **more)


def without_gpu_code(name, version, **more):
    return package(name, version, native={"loaded_on_import": True}, **more)


def requiring(name, version, wanted):
    return {"torch.wanted_by": [{"package": name, "version": version, "range": wanted}]}


def tried(name, outcome="ok", error=None, on_gpu=None, step="package-import"):
    """What `check NAME` saw when it imported or tried the package."""
    probe = f"subject:{name}"
    return {
        "options.packages": [name],
        "attempts": {name: {"module": name.replace("-", "_"), "on_gpu": on_gpu}},
        "stages": [*ran()["stages"], stage(step, outcome, error=error, probe=probe)],
        "probes": {probe: {"outcome": "crashed" if outcome == "crashed" else "ok"}},
    }
