"""The machines that the arguments of `diff` stand for."""

import contextlib
import multiprocessing
import os
import re
import signal
import sys
import threading
from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import BrokenExecutor, ProcessPoolExecutor
from functools import partial
from typing import NamedTuple

from envdoctor import pipeline
from envdoctor.base.errors import InputError
from envdoctor.base.text import common_start
from envdoctor.knowledge.rulebook import Rulebook
from envdoctor.model.fleet import Fleet, Member, Unreached
from envdoctor.model.report import Report
from envdoctor.redact.pseudonyms import pseudonym
from envdoctor.sources import files

HERE = "."
HOST = re.compile(r'"hostname":\s*"([\w-]{2,63})[".]')
# A worker takes as long to start as some dozens of tickets take to diagnose.
FILES_A_WORKER = 100
MOST_WORKERS = 8


class Read(NamedTuple):
    """The diagnosis of one file. `host` is the machine's own name, where the file was not redacted."""

    result: Report | Fleet
    host: str | None = None


def _files(names: Sequence[str]) -> Iterator[str]:
    """Yields the files that were named.

    A folder stands for the files in it, since ten thousand names do not fit on every command line.
    """
    for name in names:
        if name == HERE or not os.path.isdir(name):
            yield name
            continue
        try:
            with os.scandir(name) as entries:
                inside = sorted(entry.path for entry in entries if entry.is_file() and not entry.name.startswith("."))
        except OSError as error:
            raise InputError(f"cannot read {name}: {error.strerror}") from None
        if not inside:
            raise InputError(f"the folder {name} holds no files")
        yield from inside


def _read(book: Rulebook, redact: bool, name: str) -> Read:
    text = files.load(name)
    host = HOST.search(text)
    return Read(pipeline.explain([(files.label(name), text)], book, redact), host[1] if host else None)


def _cores() -> int:
    if sys.platform == "linux":
        return len(os.sched_getaffinity(0))
    return os.cpu_count() or 1


_worker_read: Callable[[str], Read]


def _read_in_worker(name: str) -> Read:
    return _worker_read(name)


def _start_worker(read: Callable[[str], Read]) -> None:
    """Sets up a worker, which leaves Ctrl-C to its parent, and ends with it, however that ends.

    It gets the rules once. In each task they would fill the pipe, and then Python 3.10 hangs if a worker is killed.
    """
    global _worker_read
    _worker_read = read

    def watch() -> None:
        if parent := multiprocessing.parent_process():
            parent.join()
            os._exit(1)

    signal.signal(signal.SIGINT, signal.SIG_IGN)
    signal.signal(signal.SIGTERM, signal.SIG_DFL)
    threading.Thread(target=watch, daemon=True).start()


def _read_side_by_side(names: list[str], read: Callable[[str], Read], workers: int) -> dict[str, Read]:
    # Not multiprocessing.Pool, which ends its workers by a signal, and waits for ever if one misses it.
    pool = ProcessPoolExecutor(workers, initializer=_start_worker, initargs=(read,))
    try:
        return dict(zip(names, pool.map(_read_in_worker, names, chunksize=FILES_A_WORKER // 2), strict=True))
    finally:
        pool.shutdown(cancel_futures=True)


def _read_all(names: list[str], read: Callable[[str], Read]) -> dict[str, Read]:
    """Diagnoses the files, on several cores if there are many. Only this process can read stdin or a pipe."""
    shared = [name for name in names if os.path.isfile(name) and not name.startswith(("-", "/dev/", "/proc/"))]
    workers, found = min(_cores(), MOST_WORKERS, len(shared) // FILES_A_WORKER), {}
    # With no semaphores, as where /dev/shm is read-only, or after a worker was killed, this process does it all.
    with contextlib.suppress(OSError, NotImplementedError, BrokenExecutor):
        found = _read_side_by_side(shared, read, workers) if workers > 1 else {}
    return {name: found.get(name) or read(name) for name in names}


def _label(name: str, host: str | None, redact: bool) -> str:
    label = ("this machine" if name == HERE else files.label(name)).encode("utf-8", "replace").decode()
    if not redact:
        return label
    label = os.path.basename(label)  # a folder can give a name away
    return re.sub(rf"(?i)(?<![^\W_]){host}(?![^\W_])", pseudonym(host), label) if host else label


def load(
    names: Sequence[str], book: Rulebook, redact: bool, here: Callable[[], Report]
) -> tuple[list[Member], list[Unreached]]:
    """Returns the machines that the names stand for, and those that a summary could not reach.

    `here` examines this machine. That comes last, so that a bad file is refused before it.
    """
    files = list(_files(names))
    found = _read_all([name for name in dict.fromkeys(files) if name != HERE], partial(_read, book, redact))
    if HERE in files:
        found[HERE] = Read(here())
    members, unreached = [], []
    for name in files:
        result, label = found[name].result, _label(name, found[name].host, redact)
        if isinstance(result, Fleet):
            before = f"{label}:" if len(files) > 1 else ""
            members += [Member(before + member.name, member.via, member.report) for member in result.machines]
            unreached += result.unreached
        else:
            members.append(Member(label, None, result))
    if len({member.name for member in members}) < len(members):
        members = [Member(f"{member.name} ({at})", member.via, member.report) for at, member in enumerate(members, 1)]
    return members, unreached


def without_common_folder(members: list[Member]) -> list[Member]:
    """Drops the folder that all names share, which would hide the little in which they differ."""
    common = common_start([member.name for member in members])
    length = max(common.rfind("/"), common.rfind(os.sep)) + 1
    return [Member(member.name[length:], member.via, member.report) for member in members]
