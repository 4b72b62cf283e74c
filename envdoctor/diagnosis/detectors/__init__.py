"""The parts of rules that need computing: one module for each family of rules."""

from envdoctor.diagnosis.detectors import (
    driver,
    fallback,
    gpu,
    history,
    install,
    libraries,
    packages,
    program,
    rocm,
    speed,
    toolkit,
)
from envdoctor.diagnosis.signs import Detector

DETECTORS: dict[str, Detector] = {
    **program.DETECTORS,
    **install.DETECTORS,
    **driver.DETECTORS,
    **rocm.DETECTORS,
    **gpu.DETECTORS,
    **libraries.DETECTORS,
    **packages.DETECTORS,
    **history.DETECTORS,
    **toolkit.DETECTORS,
    **speed.DETECTORS,
    **fallback.DETECTORS,
}
