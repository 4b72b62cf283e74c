"""The command's entry point."""

import signal
import sys
from typing import NoReturn


class _Interrupt(KeyboardInterrupt):
    """Ctrl-C.

    Once a plain KeyboardInterrupt has passed through `exec`, as it does while a dataclass is made, `python -m` ends
    by the signal, whatever status it is given.
    """


def _interrupt(number: int, frame: object) -> NoReturn:
    raise _Interrupt


def main() -> None:
    # Ctrl-C may come while the command line is still being imported.
    try:
        if signal.getsignal(signal.SIGINT) is signal.default_int_handler:  # a background job ignores it
            signal.signal(signal.SIGINT, _interrupt)
        from envdoctor import cli

        cli.main()
    except KeyboardInterrupt:
        sys.exit(130)


if __name__ == "__main__":
    main()
