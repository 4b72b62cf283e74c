"""Nothing private comes out of a redacted report, wherever it went in."""

import re
import types
import typing

import msgspec
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from envdoctor import pipeline
from envdoctor.knowledge import rulebook
from envdoctor.model.facts import Facts
from envdoctor.redact import strings
from envdoctor.redact.facts import redacted
from envdoctor.render.views import report as view
from tests.diagnosis.rows import ROWS
from tests.formats import FORMS, written
from tests.machines import machine
from tests.sources.paste.samples import explained

SECRETS = ["https://me:zzsecret@mirror.invalid/x", "--password zzsecret", 'key="zzsecret"', "X_TOKEN=zzsecret"]
NO_GPU = "\nRuntimeError: No CUDA GPUs are available\n"


def planted(kind, value, secret):
    """A value of this type with the secret in every string. What `value` lacks is made up."""
    origin, arguments = typing.get_origin(kind), typing.get_args(kind)
    if origin in (types.UnionType, typing.Union):
        return planted(arguments[0], value, secret)
    if origin is typing.Literal:
        return value or arguments[0]
    if origin is list:
        return [planted(arguments[0], member, secret) for member in value or [None]]
    if origin is dict:
        return {key: planted(arguments[1], member, secret) for key, member in (value or {secret: None}).items()}
    if hasattr(kind, "__struct_fields__"):
        hints = typing.get_type_hints(kind)
        return kind(
            **{name: planted(hints[name], getattr(value, name, None), secret) for name in kind.__struct_fields__}
        )
    if kind is str:
        return f"{value or ''} {secret}"
    return kind(1) if value is None and kind in (int, float, bool) else value


def everywhere(report):
    return "".join(written(view, report, form, verbose=True) for form in FORMS)


@pytest.mark.parametrize("secret", SECRETS)
def test_a_secret_in_every_string_of_every_kind_of_fact_is_removed(secret):
    facts = planted(Facts, None, secret)
    assert msgspec.json.encode(facts).count(b"zzsecret") > 100
    assert b"zzsecret" not in msgspec.json.encode(redacted(facts))


@settings(max_examples=40)
@given(st.sampled_from(ROWS), st.sampled_from(SECRETS))
def test_a_secret_in_every_string_of_a_faulty_machine_is_in_no_format(row, secret):
    facts = strings.changed(machine(row.fault), lambda text, public: text if public else f"{text} {secret}")
    assert "zzsecret" not in everywhere(pipeline.report(facts, rulebook.builtin(), redact=True))


@given(st.integers(0, 200), st.integers(0, 200))
@settings(max_examples=25)
def test_a_quotation_is_redacted_before_it_is_cut(before, after):
    key = "zzsecret" * 5
    line = f"$ WANDB_API_KEY={key} {'X' * before}=1 CUDA_VISIBLE_DEVICES=-1 a.py {'y' * after} --password {key}"
    report = explained(line + NO_GPU, redact=True)
    assert report.findings[0].id == "gpus-hidden" and "zzs" not in everywhere(report)


@pytest.mark.parametrize(
    "text",
    [
        'OSError: [WinError 126] Error loading "C:\\Users\\Pat O\'Quill\\v\\torch\\lib\\fbgemm.dll"',
        "ImportError: /home/users/quill/env/libcusparse.so.12: undefined symbol: __nvJitLinkAddData_12_1",
        "ImportError: /gpfs/lab7/quill/.local/libcusparse.so.12: undefined symbol: __nvJitLinkAddData_12_1",
        "(env) quill@lab:~$ python a.py\nImportError: /scratch/quill/libcudnn.so.9: file too short",
        "[me@quill-box x]$ python a.py\nRuntimeError: cannot reach quill-box",
    ],
)
def test_a_name_that_only_the_paste_gives_goes(text):
    assert re.search("(?i)quill", explained(text).to_json())
    assert not re.search("(?i)quill", everywhere(explained(text, redact=True)))
