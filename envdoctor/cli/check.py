"""envdoctor check"""

from typing import Any

import click

from envdoctor.cli import examining, options, reporting
from envdoctor.sources.probing.request import package_names


@click.command(short_help="Diagnose this machine, and give the fix.")
@options.packages
@click.option("--quick", is_flag=True, help="Read the files and ask the driver, but never import torch.")
@options.require_gpu
@options.building
@options.installer
@options.via
@reporting.common_options
def check(
    packages: tuple[str, ...], quick: bool, require_gpu: bool, building: bool, installer: str | None, **common: Any
) -> int:
    """Compares the driver, the GPUs and the PyTorch install, launches kernels, and names the root cause and its fix.

    Each PACKAGE, such as vllm, is also imported and tried on the GPU.
    """
    asked = {"quick": quick, "require_gpu": require_gpu, "building": building, "installer": installer}
    return examining.examine(asked | {"packages": package_names(packages)}, **common)
