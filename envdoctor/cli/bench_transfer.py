"""envdoctor bench-transfer"""

from typing import Any

import click

from envdoctor.base.limits import DEFAULT_MODEL
from envdoctor.cli import examining, options, reporting
from envdoctor.sources.probing.request import bench_options


@click.command("bench-transfer", short_help="Find out why model.to('cuda') is slow.")
@click.option(
    "--model",
    metavar="MODEL",
    default=DEFAULT_MODEL,
    help="densenet121 (the default), resnet152, bert-base, a size such as 2GB, "
    "package.module:factory, or a .safetensors file.",
)
@click.option(
    "--device", metavar="DEVICE", default="auto", help="cuda, cuda:N, all, cpu, mps or xpu. By default, the first GPU."
)
@click.option(
    "--repeat", metavar="N", type=int, help="Samples of each warm timing. By default up to 7, as time allows."
)
@options.via
@reporting.common_options
def bench_transfer(model: str, device: str, repeat: int | None, **common: Any) -> int:
    """Times model.to(device) phase by phase in a fresh process, measures the link, and tries faster ways."""
    return examining.examine(bench_options(model, device, repeat), **common)
