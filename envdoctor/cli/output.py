"""Where a report goes: stdout or a file."""

import contextlib
import errno
import os
import sys
from collections.abc import Iterator
from pathlib import Path
from typing import TYPE_CHECKING

from envdoctor.base.errors import InputError

if TYPE_CHECKING:
    from rich.console import Console


def _replace(path: Path, text: str) -> None:
    """Replaces a file whole or not at all. A link keeps pointing at it, and it keeps its permissions."""
    target = path.resolve()
    partial = target.with_name(f".{target.name[:200]}.{os.getpid()}.partial")
    try:
        partial.touch(exist_ok=False)
    except PermissionError:  # the file may be ours in a folder that is not
        target.write_text(text, encoding="utf-8")
        return
    try:
        if target.exists():
            partial.chmod(target.stat().st_mode)
        partial.write_text(text, encoding="utf-8")
        partial.replace(target)
    finally:
        partial.unlink(missing_ok=True)


def _to_stdout(text: str) -> None:
    if sys.stdout is None:
        raise OSError(errno.EBADF, "stdout is closed")
    encoding = sys.stdout.encoding or "ascii"
    try:
        sys.stdout.write(text.encode(encoding, "backslashreplace").decode(encoding))
        sys.stdout.flush()
    except OSError as error:
        # Or Python would complain again when it flushes at exit.
        os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())
        closed = errno.EINVAL if sys.platform == "win32" else errno.EPIPE
        if error.errno not in (closed, errno.EPIPE):  # the reader has seen enough
            raise


class Destination:
    """A file, or stdout if there is no name."""

    def __init__(self, name: str | None) -> None:
        """Fails at once if the file cannot be written, and leaves it as it is until there is a report."""
        self.path = None if name in (None, "-") else Path(os.path.expanduser(name or ""))
        if self.path and not self.path.is_fifo():
            existed = os.path.lexists(self.path)
            with self._explained():
                self.path.open("a").close()
                if not existed:
                    self.path.unlink()

    @contextlib.contextmanager
    def _explained(self) -> Iterator[None]:
        try:
            yield
        except OSError as error:
            raise InputError(f"cannot write {self.path or 'the report'}: {error.strerror}") from None

    def console(self) -> "Console":
        """Returns a console that lays text out for this destination."""
        from rich.console import Console

        from envdoctor.render.formats.terminal import plain_console

        if self.path:
            return plain_console()
        # The old Windows console takes colour only through calls, and not as text.
        plain = os.environ.get("NO_COLOR") or Console().legacy_windows
        return Console(color_system=None if plain else "auto")

    def write(self, text: str) -> None:
        with self._explained():
            if self.path is None:
                _to_stdout(text)
            elif str(self.path).startswith(("/dev/std", "/dev/fd/", "/proc/")) or (
                self.path.exists() and not self.path.is_file()
            ):
                self.path.write_text(text, encoding="utf-8")
            else:
                _replace(self.path, text)
