"""One table for each family of rules."""

from tests.diagnosis.rows import (
    driver_rules,
    fallback_rules,
    gpu_rules,
    install_rules,
    libraries_rules,
    packages_rules,
    rocm_rules,
    speed_rules,
    toolkit_rules,
    windows_rules,
)

ROWS = [
    *install_rules.ROWS,
    *driver_rules.ROWS,
    *rocm_rules.ROWS,
    *gpu_rules.ROWS,
    *libraries_rules.ROWS,
    *packages_rules.ROWS,
    *windows_rules.ROWS,
    *toolkit_rules.ROWS,
    *speed_rules.ROWS,
    *fallback_rules.ROWS,
]
