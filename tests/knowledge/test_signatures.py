"""Every signature has an example beside it. Pasted by itself, that must raise its rule and no other."""

import pytest

from envdoctor.knowledge import patterns, rulebook, symptoms
from envdoctor.knowledge.conditions import lookup
from envdoctor.knowledge.rules import Signature
from envdoctor.sources.paste.text import Text
from tests.machines import failed, report
from tests.sources.paste.samples import answers, causes, explained

RULES = rulebook.builtin().rules.values()
IN_RULES = [(rule, case, signature) for rule in RULES for case in rule.case for signature in case.signatures]
IN_ERRORS = [(error, signature) for error in symptoms.load().error for signature in error.signatures]
IN_SYMPTOMS = [(symptom, signature) for symptom in symptoms.load().symptom for signature in symptom.signatures]
IN_ASIDES = [(aside, signature) for aside in symptoms.load().aside for signature in aside.signatures]


def named(value):
    return value.pattern[:40] if isinstance(value, Signature) else getattr(value, "id", "")


@pytest.mark.parametrize(("rule", "case", "signature"), IN_RULES, ids=named)
def test_an_example_raises_its_rule_and_no_other(rule, case, signature):
    match = patterns.search(signature.pattern, signature.example)
    assert match
    # A report keeps the matching lines as one, so a pattern must not ask for a line break.
    assert patterns.search(signature.pattern, Text(signature.example).origin(match).text)
    if any(condition.fact.startswith("stages.") for condition in case.when):  # only a probe has stages
        result = report(failed("import", signature.example))
    else:
        result = explained(signature.example)
    assert answers(result) == [rule.id]
    finding = result.findings[0]
    assert finding.fixes and "unknown" not in finding.title.split()
    assert finding.guess == (result.verdict == "unknown")


@pytest.mark.parametrize(("error", "signature"), IN_ERRORS, ids=named)
def test_an_example_states_its_facts(error, signature):
    assert patterns.search(signature.pattern, signature.example)
    facts = explained(signature.example).facts
    assert {path: lookup(facts, path) for path in error.facts} == {path: [value] for path, value in error.facts.items()}


@pytest.mark.parametrize(("symptom", "signature"), IN_SYMPTOMS, ids=named)
def test_an_example_of_a_symptom_raises_no_rule_and_asks_its_question(symptom, signature):
    assert patterns.search(signature.pattern, signature.example)
    result = explained(signature.example)
    assert (causes(result), result.next_step.command) == ([], symptom.command)
    assert set(symptom.candidates) <= set(result.next_step.candidates)


@pytest.mark.parametrize(("aside", "signature"), IN_ASIDES, ids=named)
def test_what_a_program_went_on_from_is_not_blamed_for_a_later_error(aside, signature):
    assert patterns.search(signature.pattern, signature.example)
    result = explained(f"{signature.example}\nstep 1\nKeyError: 'image'")
    assert causes(result) == [] and result.next_step.error.startswith("KeyError: 'image'")
    assert not aside.harmless or answers(explained(signature.example)) == []
