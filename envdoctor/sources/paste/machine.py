"""All that some texts say about one machine."""

from collections.abc import Iterator
from itertools import islice

from msgspec.structs import replace

from envdoctor.knowledge import symptoms
from envdoctor.knowledge.rulebook import Rulebook
from envdoctor.model.facts import Facts, Origin
from envdoctor.sources.paste import reconcile
from envdoctor.sources.paste.notes import Notes, Sheet, Trust
from envdoctor.sources.paste.readers import READERS
from envdoctor.sources.paste.text import Text

MESSAGE_REACH = 150


def messages(text: Text, book: Rulebook) -> Iterator[Origin]:
    """Only the lines that some signature matches are kept, so a report holds no more of a paste than it needs."""
    known = [pattern for rule in book.rules.values() for case in rule.case for pattern in case.patterns]
    known += [signature.pattern for symptom in symptoms.load().symptom for signature in symptom.signatures]
    for pattern in dict.fromkeys(known):
        yield from (text.origin(match, MESSAGE_REACH) for match in islice(text.all(pattern), 1))


def read(texts: list[Text]) -> Facts:
    """Returns the facts that these texts state about one machine."""
    notes = Notes()
    for text in texts:
        for error in symptoms.load().error:
            for signature in error.signatures:
                Sheet(text, notes, Trust.GUESSED if error.weak else Trust.FAILED).mark(signature.pattern, error.facts)
        for reader, trust in READERS:
            reader(Sheet(text, notes, trust))
    facts = reconcile.facts(notes)
    assert facts.paste
    return replace(facts, paste=replace(facts.paste, shortened=any(text.shortened for text in texts)))
