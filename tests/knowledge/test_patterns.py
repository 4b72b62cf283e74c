"""A pattern's words are looked for before it is compiled, which must never hide a match."""

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from envdoctor.knowledge import patterns


def test_the_word_that_is_looked_for_first_never_hides_a_match():
    for pattern, text in [
        ("colou?r x", "color x"),
        ("a|bcd", "a"),
        (r"(abc)?d\.e", "d.e"),
        ("[abc]{2}d", "abd"),
        ("(?i)Ab", "aB"),
        (r"a\s?b c", "ab\nc"),
        (r"xy (\w+ ){0,400}?end", "xy end"),
        (r"(?:one|two)?(?P<name>red|blue (sky|sea))(?!ish)", "blue sea"),
        (r"(?<!not)ab{2,3}(cd|\d)", "abb7"),
        (r"\x41bc\u0044ef\107hi\N{COMMA}", "AbcDefGhi,"),
        (r"ab(?#a remark)cd", "abcd"),
        (r"(?ix)ab#remark", "AB"),
        (r"(((((ab|cd)))))ef", "cdef"),
        (r"[(|]ab[)]|cd", "cd"),
        (r"(xy)?(?(1)ab|cd)", "cd"),
        (r"(ab){,2}cd{0}", "c"),
    ]:
        assert patterns.search(pattern, text), pattern


QUANTIFIERS = st.sampled_from(["", "", "", "?", "*", "+", "{0,2}", "{2}", "??"])
ATOMS = st.sampled_from(["ab", "Cd", "e-f", "g", r"\d", r"\(", r"\|", r"\x41", "[)|h]", "[^]i]"])
OPENINGS = st.sampled_from(["(", "(?:", "(?i:"])


def _joined(*parts):
    return st.tuples(*parts).map("".join)


def _grouped(inner):
    alternatives = st.lists(inner, min_size=1, max_size=3).map("|".join)
    return _joined(inner, inner) | _joined(OPENINGS, alternatives, st.just(")"), QUANTIFIERS)


@settings(max_examples=300, derandomize=True, deadline=None)
@given(st.recursive(_joined(ATOMS, QUANTIFIERS), _grouped, max_leaves=8), st.data())
def test_looking_for_words_first_loses_no_match(pattern, data):
    text = data.draw(st.from_regex(pattern, fullmatch=True, alphabet=st.characters(max_codepoint=127)))
    assert patterns.search(pattern, text)


@pytest.mark.parametrize("pattern", ["no kernel", "(no kernel|no (image|code)) here", "(?i:red|blue) sky|green sea"])
def test_a_pattern_whose_words_are_absent_is_not_compiled(pattern, monkeypatch):
    monkeypatch.setattr(patterns, "_compiled", None)
    assert not patterns.search(pattern, "no sky here, and no sea")
