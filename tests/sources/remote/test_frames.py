import hashlib
import random
from itertools import pairwise

import pytest
from hypothesis import given
from hypothesis import strategies as st

from envdoctor.sources.remote import frames

SENDERS = [f"{number:012x}" for number in range(3)]
MESSAGES = {name: {"host": "gpü", "text": hashlib.shake_128(name.encode()).hexdigest(900)} for name in SENDERS}
LABELS = ["{}: ", "[1,{}]<stdout>:", "gpu{} | ", "[{}] ", "\x1b[32mgpu{}:\x1b[0m "]


def sent(name):
    return [line.decode() for line in frames.encode(name, 0, MESSAGES[name])]


def received(lines):
    receiver = frames.Receiver()
    return [tuple(message) for line in lines for message in receiver.read(line)[0]]


def shuffled(streams, chance):
    """Each stream keeps its own order."""
    turns = [iterator for stream in streams for iterator in [iter(stream)] * len(stream)]
    chance.shuffle(turns)
    return [next(iterator) for iterator in turns]


def pieces(line, chance):
    cuts = sorted({0, len(line), *(chance.randrange(len(line)) for _ in range(3))})
    return [line[start:end] for start, end in pairwise(cuts)]


def test_a_frame_is_written_to_a_pipe_in_one_piece():
    assert len(sent(SENDERS[0])) > 2 and max(map(len, sent(SENDERS[0]))) <= frames.LONGEST_FRAME <= 512


@given(st.sampled_from(LABELS), st.integers())
def test_labelled_lines_may_be_split_and_interleaved(label, seed):
    chance = random.Random(seed)
    streams = [
        [label.format(rank) + piece + "\r\n" for line in sent(name) for piece in pieces(line.strip(), chance)]
        for rank, name in enumerate(SENDERS)
    ]
    assert dict(received(shuffled(streams, chance))) == MESSAGES


def test_a_frame_may_land_inside_another():
    first, second = sent(SENDERS[0]), sent(SENDERS[1])
    text = "".join(outer[:100] + inner + outer[100:] for outer, inner in zip(first, second, strict=True))
    assert dict(received(text.splitlines())) == {name: MESSAGES[name] for name in SENDERS[:2]}


def test_each_piece_may_have_a_time_of_its_own():
    parts = [piece for line in sent(SENDERS[0]) for piece in pieces(line.strip(), random.Random(0))]
    assert received(f"10:00:{at:02} {part}" for at, part in enumerate(parts)) == [(SENDERS[0], MESSAGES[SENDERS[0]])]


@given(st.integers())
def test_what_is_garbled_is_never_misread_and_a_repeat_mends_it(seed):
    chance = random.Random(seed)
    streams = [[piece for line in sent(name) for piece in pieces(line, chance)] for name in SENDERS]
    garbled = "".join(shuffled(streams, chance)).splitlines()
    assert all(MESSAGES[name] == body for name, body in received(garbled))
    assert sorted(received(garbled + [line for name in SENDERS for line in sent(name)])) == sorted(MESSAGES.items())


def test_one_changed_character_loses_the_frame():
    first, *rest = sent(SENDERS[0])
    assert received([first[:50] + ("A" if first[50] != "A" else "B") + first[51:], *rest]) == []


@pytest.mark.parametrize("line", ["Welcome to gpu7", "alice@gpu7: Permission denied (publickey).", "Killed"])
def test_other_lines_are_handed_back(line):
    assert frames.Receiver().read(line + "\n") == ([], line)
