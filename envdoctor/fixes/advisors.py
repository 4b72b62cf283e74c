"""The fixes that need working out. A rule file asks for one with `advice = "name"`."""

from collections.abc import Callable, Iterator
from typing import NamedTuple

from envdoctor.fixes import containers, library_path, system, toolkit, windows
from envdoctor.fixes.packages import advisors as packages
from envdoctor.fixes.packages import pasted, requested, versions
from envdoctor.fixes.torch import advisors as torch
from envdoctor.fixes.torch import history, rocm, vendors
from envdoctor.fixes.values import Values
from envdoctor.knowledge.rules import Advice
from envdoctor.machine import Patient
from envdoctor.model.findings import Fix


class Advisor(NamedTuple):
    """A function that yields fixes, best first, with what `envdoctor rules` says of it.

    `for_a_vendor` takes its place where torch is a vendor's build or self-built.
    """

    fixes: Callable[[Patient, Values], Iterator[Fix]]
    summary: str
    for_a_vendor: Callable[[Patient, Values], Iterator[Fix]] | None = None

    def advise(self, patient: Patient, values: Values) -> Iterator[Fix]:
        if self.for_a_vendor and patient.has_vendor_torch:
            return self.for_a_vendor(patient, values)
        return self.fixes(patient, values)


ADVISORS: dict[Advice, Advisor] = {
    "another-build": Advisor(
        packages.another_build,
        "Install the nearest build that suits the GPUs, driver, Python and platform, or a newer driver",
        vendors.another_build,
    ),
    "build-for-driver": Advisor(
        packages.build_for_driver,
        "Install the nearest build that this driver runs, or a newer driver",
        vendors.another_build,
    ),
    "first-install": Advisor(
        torch.first_install, "Install the newest build that suits the GPUs, driver, Python and platform"
    ),
    "reinstall-torch": Advisor(torch.reinstall_torch, "Reinstall the same build of PyTorch", vendors.reinstall),
    "reinstall-wheels": Advisor(
        torch.reinstall_wheels, "Reinstall only the nvidia-* wheels at fault, in the versions that the build asks for"
    ),
    "matching-companions": Advisor(
        torch.matching_companions,
        "Install the torchvision or torchaudio that goes with this build",
        vendors.matching_companions,
    ),
    "vendor-library": Advisor(vendors.library, "For a vendor's build, get the library from the same vendor"),
    "fitting-package": Advisor(
        packages.fitting_package, "Install the release or published build that fits this PyTorch, or else compile it"
    ),
    "package-libraries": Advisor(
        packages.package_libraries, "Install the release for PyTorch's CUDA, or the libraries that this one lacks"
    ),
    "one-of-them": Advisor(packages.one_of_them, "Remove all that own the files, and install one again"),
    "gpu-edition": Advisor(packages.gpu_edition, "Install the edition or plug-in that has its GPU code"),
    "driver-for-package": Advisor(packages.driver_for_package, "Install a driver that runs the package's CUDA"),
    "torch-for-package": Advisor(packages.torch_for_package, "Install the nearest PyTorch that the package accepts"),
    "release-with-the-name": Advisor(
        history.release_with_the_name,
        "Install the nearest release that has the name, or upgrade the package that uses it",
    ),
    "unused-package": Advisor(packages.unused_package, "Remove it, if you do not use it"),
    "newer-package": Advisor(pasted.newer_package, "Install a later release of the package, or do without it"),
    "source-build": Advisor(pasted.source_build, "Compile the package on this system"),
    "prebuilt": Advisor(pasted.prebuilt, "Install a prebuilt wheel instead"),
    "missing-module": Advisor(pasted.missing_module, "Install the package, for the Python that ran"),
    "asked-release": Advisor(requested.asked_release, "Install the release and the extras that the error asks for"),
    "dated-release": Advisor(versions.dated_release, "Install a release that has what the code uses"),
    "one-release": Advisor(versions.one_release, "Reinstall the package, whose files are of two releases"),
    "real-package": Advisor(versions.real_package, "Replace it with the package that is meant"),
    "traceback-packages": Advisor(versions.traceback_packages, "Upgrade the packages in which the traceback ends"),
    "matching-versions": Advisor(versions.matching_versions, "Upgrade both packages, so that they match"),
    "without-isolation": Advisor(pasted.without_isolation, "Build it against the installed PyTorch"),
    "library-wheel": Advisor(pasted.library_wheel, "Install NVIDIA's wheel of the library, and put it on the path"),
    "system-library": Advisor(pasted.system_library, "Install the system's package that has the library"),
    "torch-for-cuda": Advisor(torch.torch_for_cuda, "Install the same PyTorch for the package's CUDA major"),
    "newer-torch": Advisor(torch.newer_torch, "Upgrade to the PyTorch that the error asks for", vendors.another_build),
    "cuda-toolkit": Advisor(toolkit.cuda_toolkit, "Install the CUDA toolkit that suits PyTorch and the GPU"),
    "older-python": Advisor(toolkit.older_python, "Make an environment with an older Python"),
    "install-driver": Advisor(system.install_driver, "Install a driver that supports both the GPU and the build"),
    "container-toolkit": Advisor(
        system.container_toolkit, "Install the NVIDIA Container Toolkit on the host, and tell Docker of it"
    ),
    "sync-project": Advisor(torch.sync_project, "Install what the project's lock file lists, if that has PyTorch"),
    "another-gpu": Advisor(system.another_gpu, "Select a GPU that works, with CUDA_VISIBLE_DEVICES"),
    "drop-from-path": Advisor(
        library_path.drop_from_path, "Take the wrong library out of LD_LIBRARY_PATH, LD_PRELOAD or PYTHONPATH"
    ),
    "drop-cuda-folders": Advisor(
        library_path.drop_cuda_folders, "Take CUDA's folders out of LD_LIBRARY_PATH, but for the driver's"
    ),
    "add-driver-folder": Advisor(
        library_path.add_driver_folder, "Put the folder in which WSL, GKE or Colab keeps the driver on LD_LIBRARY_PATH"
    ),
    "pass-nvidia": Advisor(containers.pass_nvidia, "Start the container with the GPUs, in its runtime's own way"),
    "pass-amd": Advisor(containers.pass_amd, "Start the container with AMD's devices, in its runtime's own way"),
    "keep-gpus": Advisor(system.keep_gpus, "Hide the GPU at fault, with its maker's variable"),
    "rocm-kernels": Advisor(rocm.kernels, "Install a build that has the GPU's target, or else override the target"),
    "xpu-build": Advisor(torch.xpu_build, "Install the nearest build for Intel's GPUs"),
    "dlls": Advisor(windows.dlls, "Install what the DLL is part of, or set aside the one that is in the way"),
    "after-2.4.0": Advisor(windows.after_2_4_0, "Upgrade to PyTorch 2.4.1, which does not need that DLL"),
    "triton-windows": Advisor(windows.triton, "Install the triton-windows that goes with this PyTorch"),
    "rename": Advisor(system.rename, "Rename the file or folder"),
}
