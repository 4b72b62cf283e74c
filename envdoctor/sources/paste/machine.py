"""All that some texts say about one machine."""

from collections.abc import Iterator

from msgspec.structs import replace

from envdoctor.knowledge import symptoms
from envdoctor.knowledge.rulebook import Rulebook
from envdoctor.model.facts import Facts, Origin
from envdoctor.redact import names
from envdoctor.sources.paste import reconcile
from envdoctor.sources.paste.notes import Notes, Sheet, Trust
from envdoctor.sources.paste.readers import READERS
from envdoctor.sources.paste.text import Text

MESSAGE_REACH = 150


def messages(text: Text, book: Rulebook) -> Iterator[Origin]:
    """Yields the lines that some signature matches. A report holds no more of a paste than it needs."""
    known = [*book.site_signatures]
    known += [pattern for rule in book.rules.values() for case in rule.case for pattern in case.patterns]
    known += [signature.pattern for symptom in symptoms.load().symptom for signature in symptom.signatures]
    for pattern in dict.fromkeys(known):
        if match := text.first(pattern):
            yield text.origin(match, MESSAGE_REACH)


def read(texts: list[Text]) -> Facts:
    """Returns the facts that these texts state about one machine."""
    notes = Notes()
    for text in texts:
        for error in symptoms.load().error:
            sheet = Sheet(text, notes, Trust.GUESSED if error.weak else Trust.FAILED)
            for signature in error.signatures:
                sheet.mark(signature.pattern, error.facts)
        for reader, trust in READERS:
            reader(Sheet(text, notes, trust))
    facts = reconcile.facts(notes)
    assert facts.paste
    shortened, garbled = any(text.shortened for text in texts), any(text.garbled for text in texts)
    people = [name for text in texts for name in names.mentioned(text.text)]
    return replace(
        facts,
        paste=replace(facts.paste, shortened=shortened, garbled=garbled),
        machine=replace(facts.machine, other_users=people),
    )
