"""Keeps Python's garbage collector from running in the watcher's thread.

Any thread that makes an object can start a collection, and then runs the finalizers of the program's garbage. Some of
those, such as Tk's, must not run in another thread.

In Python 3.11 it is worse. The object for a frame is made only when it is asked for. If making it starts a collection,
the thread that the frame belongs to goes on meanwhile and reuses the frame's memory. The result is some other object in
place of a frame, or a crash.
"""

from __future__ import annotations

import gc

# A threshold that is never reached, and that no program sets. gc.disable() could not be told from the program's own.
PAUSED = 2**31 - 3

_usual = gc.get_threshold()[0]


def pause() -> None:
    global _usual
    threshold = gc.get_threshold()[0]
    if threshold != PAUSED:
        _usual = threshold
        gc.set_threshold(PAUSED)


def resume() -> None:
    if gc.get_threshold()[0] == PAUSED:  # or else the program has set its own meanwhile
        gc.set_threshold(_usual)
