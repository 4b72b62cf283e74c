"""One small reader for each format. None relies on where a line starts, since lines get prefixed and joined."""

from collections.abc import Callable

from envdoctor.sources.paste.notes import Sheet, Trust
from envdoctor.sources.paste.readers import (
    amd,
    banners,
    collect_env,
    errors,
    framework_dumps,
    installs,
    interpreter,
    kernel,
    lacks,
    memory,
    nvcc,
    nvidia_smi,
    nvidia_smi_query,
    p2p_bandwidth,
    packages,
    paths,
    shells,
    statements,
    torch_config,
    tracebacks,
)

READERS: list[tuple[Callable[[Sheet], None], Trust]] = [
    (errors.read, Trust.FAILED),
    (memory.read, Trust.FAILED),
    (tracebacks.read, Trust.FAILED),
    (lacks.read, Trust.FAILED),
    (shells.read, Trust.FAILED),
    (banners.read, Trust.REPORTED),
    (nvidia_smi_query.read, Trust.REPORTED),
    (collect_env.read, Trust.REPORTED),
    (nvidia_smi.read, Trust.REPORTED),
    (torch_config.read, Trust.REPORTED),
    (framework_dumps.read, Trust.REPORTED),
    (nvcc.read, Trust.REPORTED),
    (kernel.read, Trust.REPORTED),
    (p2p_bandwidth.read, Trust.REPORTED),
    (amd.read, Trust.STATED),
    (statements.read, Trust.STATED),
    (packages.read, Trust.LISTED),
    (installs.read, Trust.LISTED),
    (interpreter.read, Trust.GUESSED),
    (paths.read, Trust.GUESSED),
]
