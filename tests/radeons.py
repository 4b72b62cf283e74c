"""Made-up facts of machines with AMD GPUs."""

from tests.machines import NO_GPU, ran, stage, torch

TARGETS = ["gfx908", "gfx90a", "gfx942", "gfx1030", "gfx1100", "gfx1101", "gfx1102", "gfx1200", "gfx1201"]
PCI_IDS = {"gfx90a": "740f", "gfx1010": "731f", "gfx1031": "73df", "gfx1036": "164e", "gfx1100": "744c"}
PCI_IDS |= {"gfx1102": "7480", "gfx1151": "1586", "gfx1201": "7550"}
NO_FUNCTION = "RuntimeError: HIP error: invalid device function"
UNAVAILABLE = {"live.available": False, "stages": [stage("import"), stage("available")]}


def device(path, access="ok", **more):
    return {"path": path, "access": access, **more}


def radeons(*targets, render="ok"):
    """A machine with these GPUs, and PyTorch's own ROCm build."""
    gpus = [
        {"node": node, "target": target, "render": device(f"/dev/dri/renderD{127 + node}", render, gid=110)}
        for node, target in enumerate(targets, 1)
    ]
    return (
        NO_GPU
        | torch("2.9.1+rocm6.4", None)
        | {"torch.gfx": TARGETS, "torch.hip": "6.4.43484"}
        | {"amd": {"loaded": True, "kfd": device("/dev/kfd"), "gpus": gpus}}
        | {"machine.pci": [{"vendor": "1002", "device": PCI_IDS[target]} for target in targets]}
    )


def tried(*errors):
    """The stages of one GPU for each error, which is None where the GPU works."""
    stages = [stage("import"), stage("available")]
    for ordinal, error in enumerate(errors):
        if error is None:
            stages += [done for done in ran(ordinal)["stages"] if done["device"] is not None]
        else:
            stages.append(stage("kernel", "crashed" if error.startswith("SIG") else "failed", 0.1, ordinal, error))
    return {"stages": stages, "live.available": True}
