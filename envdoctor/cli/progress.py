"""The line on stderr that says what is being waited for."""

import contextlib
import sys
import time
from collections.abc import Callable, Iterator
from typing import TYPE_CHECKING, Any

from envdoctor.base.text import inert
from envdoctor.sources.probing.processes import Progress

if TYPE_CHECKING:
    from envdoctor.sources.remote.dispatch import Status

SLOW_S = 4
ACTIVITIES = {
    "import": "Importing torch",
    "nvml-init": "Waiting for the driver",
    "cuda-init": "Starting CUDA",
    "available": "Starting CUDA",
    "context": "Creating a context",
    "kernel": "Launching the first kernel",
    "matmul": "Running a matmul",
    "convolution": "Running a convolution",
    "transfer": "Moving a model",
    "link": "Sampling the PCIe link",
    "package-import": "Importing the package",
    "package-trial": "Trying the package on the GPU",
    "model": "Building the model",
    "first-transfer": "Moving the model",
    "warm-transfer": "Moving the model again",
    "pageable-copies": "Timing pageable copies",
    "pinned-copies": "Timing pinned copies",
    "alternatives": "Trying faster ways",
    "peer": "Copying between GPUs",
    "connect": "Connecting the machines",
    "store": "Meeting at the store",
    "gloo": "Connecting over gloo",
    "nccl": "Starting NCCL",
    "check": "Checking an all-reduce",
    "timing": "Timing all-reduces",
}
WAKING = "Probably the driver is waking a GPU that has persistence mode off."
SUSPECTS = {
    "import": "Probably a slow or cold disk: torch reads hundreds of megabytes.",
    "nvml-init": WAKING,
    "cuda-init": WAKING,
    "available": WAKING,
    "context": "Probably persistence mode is off, or an old CUDA is compiling PTX.",
    "kernel": "Probably the driver is compiling PTX, which can take minutes.",
    "peer": "Probably an IOMMU or PCIe access control is in the way.",
}


@contextlib.contextmanager
def _status_line() -> Iterator[Callable[[str], None]]:
    """Gives a function that updates the line. Nothing is drawn, or imported, until there is something to say."""
    with contextlib.ExitStack() as stack:
        status: Any = None

        def update(text: str) -> None:
            nonlocal status
            if status is None:
                from rich.console import Console

                status = stack.enter_context(
                    Console(stderr=True, no_color=True, highlight=False).status("", spinner="line")
                )
            status.update(text)

        yield update


def _activity(stage: dict[str, Any], seconds: float, timeout: float) -> str:
    device = f" on device {stage['device']}" if isinstance(stage.get("device"), int) else ""
    waited = f" ({seconds:.0f} s; gives up after {timeout:g} s in all)" if seconds >= SLOW_S else ""
    name = str(stage.get("name"))
    why = f"\n  {SUSPECTS[name]}" if waited and name in SUSPECTS else ""
    return ACTIVITIES.get(name, "Examining") + device + waited + why


@contextlib.contextmanager
def progress(timeout: float) -> Iterator[Progress | None]:
    """Shows a line on stderr that says what is being waited for, on a terminal only."""
    if not (sys.stderr and sys.stderr.isatty()):
        yield None
        return
    with _status_line() as update:
        yield lambda stage, seconds: update(_activity(stage, seconds, timeout))


def _password_prompt() -> bool:
    """Returns whether a launcher is asking for a password.

    A program that reads a password turns the terminal's echo off.
    """
    if sys.platform != "win32":
        import termios

        with contextlib.suppress(termios.error):
            return not termios.tcgetattr(sys.stderr)[3] & termios.ECHO
    return False


@contextlib.contextmanager
def remote_progress(timeout: float) -> Iterator[Callable[["Status"], None] | None]:
    """The same for --via. A launcher may be asking for a password, so nothing is redrawn until all are through."""
    if not (sys.stderr and sys.stderr.isatty()):
        yield None
        return
    due: float | None = time.monotonic() + SLOW_S
    drawing = False

    def show(status: "Status") -> None:
        nonlocal due, drawing
        if status.connecting and not drawing:
            if due and time.monotonic() > due and not _password_prompt():
                due, more = None, len(status.connecting) - 1
                names = inert(status.connecting[0]) + (f" and {more} more" if more else "")
                print(f"Waiting up to {timeout:g} s for {names}", file=sys.stderr)
            return
        drawing = True
        count = f"{status.settled} of {status.heard} machines are done. " if status.heard > 1 else ""
        count += f"{status.purpose}. " if status.purpose else ""
        update(count + (_activity(*status.stage, timeout) if status.stage else "Examining"))

    with _status_line() as update:
        yield show
