"""The watcher's machinery by itself. None of it needs torch."""

import signal
import subprocess
import traceback

import pytest

from probes.watch import hooks, steps
from probes.watch.taps import Taps
from tests import lab

# Every collection lets go of the interpreter, as a finalizer may, while the main thread keeps changing its stack.
COLLECTING = """
import gc, sys, time, types, _thread
from probes.watch import hooks, sampler

main, foreign, samples = _thread.get_ident(), [], []
def collecting(*_):
    if _thread.get_ident() != main:
        foreign.append(sys._getframe(1).f_code.co_name not in ("_run", "pause", "resume"))
        time.sleep(0.0002)

def descend(depth, a=None, b=None):
    return [descend(depth - 1, {}, []) for _ in "x"] if depth else time.sleep(0)

journal = types.SimpleNamespace(closed=False, write=lambda: None)
steps = types.SimpleNamespace(kind=1, count=1, thread=main, on_begin=[])
stalls = types.SimpleNamespace(sample=lambda *_: samples.append(1))
sampler.SHORTEST_INTERVAL_S = sampler.LONGEST_INTERVAL_S = 0.0005
gc.set_threshold(20)
sampler.Sampler(journal, steps, stalls)
steps.on_begin[0]()
while not samples:
    time.sleep(0.001)
gc.collect()
gc.set_debug(gc.DEBUG_SAVEALL)
gc.callbacks.append(collecting)
turn = 0
while len(samples) < 300 and not hooks.faults:
    turn += 1
    descend(turn % 40)
journal.closed = True
while gc.get_threshold()[0] != 20:
    time.sleep(0.001)
gc.collect()
print(hooks.faults, foreign.count(True), len(foreign) < 60)
print("frames kept:", sum(isinstance(garbage, types.FrameType) for garbage in gc.garbage))
"""


@pytest.mark.parametrize("version", ["3.11", "3.13"])
def test_the_sampler_neither_collects_garbage_nor_makes_any(version):
    """In Python 3.11 a collection corrupts the frames being read, and a frame that is kept keeps its tensors."""
    done = subprocess.run(
        [lab.find_python(version), "-c", COLLECTING], cwd=lab.ROOT, timeout=120, capture_output=True, text=True
    )
    assert (done.returncode, done.stdout) == (0, "[] 0 True\nframes kept: 0\n")


class Thing:
    def halve(self, number):
        return 1 / number / 2


@pytest.fixture
def thing(monkeypatch):
    """An object of a class of its own, which a test may hook."""
    monkeypatch.setattr(hooks, "faults", [])
    monkeypatch.setattr("sys.excepthook", print)
    return type("Hooked", (Thing,), {})()


def test_a_fault_of_the_watchers_is_noted_and_never_reaches_the_program(thing):
    hooks.wrap(type(thing), "halve", before=lambda *_: {}["missing"])
    assert (thing.halve(1), hooks.faults) == (0.5, ["KeyError in safely"])


@pytest.mark.skipif(not hasattr(signal, "SIGALRM"), reason="needs POSIX signals")
def test_what_the_programs_signal_handler_raises_inside_the_watcher_is_passed_on(thing):
    def deadline(*_):
        raise TimeoutError

    hooks.wrap(type(thing), "halve", before=lambda *_: signal.raise_signal(signal.SIGALRM))
    before = signal.signal(signal.SIGALRM, deadline)
    with pytest.raises(TimeoutError):
        thing.halve(1)
    signal.signal(signal.SIGALRM, before)
    assert hooks.faults == []


def test_a_function_that_is_written_in_c_is_never_replaced():
    before = signal.raise_signal
    hooks.wrap(signal, "raise_signal", lambda *_: None)
    assert signal.raise_signal is before


def test_a_tap_sees_calls_leaves_the_method_as_it_is_and_comes_out_whole(thing):
    used, taps = [], Taps()
    taps.add(type(thing), "halve", lambda instance, _: used.append(instance))
    taps.switch(True)
    assert (thing.halve(1), used) == (0.5, [thing])
    assert type(thing).halve is Thing.halve
    with pytest.raises(ZeroDivisionError) as raised:
        thing.halve(0)
    assert len(traceback.extract_tb(raised.tb)) == 2
    taps.switch(False)
    assert "halve" not in vars(type(thing))


def test_a_tap_leaves_the_programs_own_patch_alone(thing):
    taps = Taps()
    taps.add(type(thing), "halve", print)
    taps.switch(True)
    type(thing).halve = patch = lambda *_: "patched"
    for on in (False, True, False):
        taps.switch(on)
        assert vars(type(thing))["halve"] is patch


def test_the_examined_steps_stand_for_all_and_come_in_few_bursts():
    schedule = steps.Schedule()
    weights = [schedule.next_weight() for _ in range(200_000)]
    last = max(step for step, weight in enumerate(weights, 1) if weight)
    assert sum(weights) == pytest.approx(last)
    assert last > 170_000 and sum(map(bool, weights)) < 250
