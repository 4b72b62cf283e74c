"""What a change to torch or its libraries does to the other packages."""

from msgspec.structs import replace

from envdoctor.base.text import listing
from envdoctor.base.versions import major, numbers
from envdoctor.fixes import operations
from envdoctor.knowledge.tables import Build
from envdoctor.machine import Patient, stack
from envdoctor.model.facts import Package
from envdoctor.model.findings import Fix


def is_made_for(package: Package, build: Build, patient: Patient) -> bool:
    """Whether a package, or one that requires it, pins the release of this build."""
    pinners = {package.name, *(need.package for need in package.wanted_by)}
    pins = [need.range for need in patient.facts.torch.wanted_by if need.package in pinners]
    pins.append(package.requires_torch or "")
    return any(pin.startswith("==") and stack.accepts(pin, build.torch) for pin in pins)


def _stops_linking(package: Package, build: Build, patient: Patient) -> bool:
    native = package.native
    if native is None:  # the first release recorded only that it is compiled against torch
        return package.links_torch
    if native.variants:
        entry = patient.entry(package.name)
        return build.backend == "cuda" and not stack.has_variant(entry, package.version, native.variants, build.cuda)
    other_series = numbers(build.torch)[:2] != numbers(patient.facts.torch.version)[:2]
    other_cuda = native.cuda is not None and major(native.cuda) != major(build.cuda)
    if package.links_torch:
        return other_cuda or (other_series and native.torch_abi == "c++" and not is_made_for(package, build, patient))
    # cuDNN's wheel for another major takes the place of the one that it loads.
    return other_cuda and build.backend == "cuda" and any("cudnn" in wheel for wheel in native.wheels)


def stranded_by(build: Build, patient: Patient) -> list[Package]:
    """Returns the packages that will need another build of their own, once this build of torch is installed."""
    if build == patient.build:
        return []
    needing = [package for package in stack.gpu_packages(patient) if stack.needs_its_library(package, patient)]
    return [package for package in needing if _stops_linking(package, build, patient)]


def wheels_in_use(patient: Patient) -> set[str]:
    """Returns the nvidia-* wheels that packages load which do not depend on torch's build."""
    independent = [package for package in stack.gpu_packages(patient) if not package.links_torch]
    return {wheel for package in independent if package.native for wheel in package.native.wheels}


def deprived_by(fix: Fix, patient: Patient) -> list[str]:
    """Returns the packages of another CUDA major than torch's whose libraries a fix removes."""
    removed = {name for step in fix.operations if step.verb == "uninstall" for name in operations.names(step)}
    found = []
    for package in stack.gpu_packages(patient):
        native = package.native
        if native and removed & set(native.wheels) and major(native.cuda) != major(patient.facts.torch.cuda):
            found.append(package.name)
    return found


def with_warning(fix: Fix, patient: Patient) -> Fix:
    """Adds a note if a fix for torch's libraries takes away those of another package."""
    deprived = [] if fix.install else deprived_by(fix, patient)
    if not deprived:
        return fix
    warning = (
        f"{listing(deprived)} needs the wheel that this removes, and PyTorch the other: they cannot share an "
        "environment while they are for different CUDA majors. `envdoctor check` afterwards says what it then needs."
    )
    return replace(fix, note=f"{fix.note or ''} {warning}".strip())
