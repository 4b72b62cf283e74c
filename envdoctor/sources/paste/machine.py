"""All that some texts say about one machine."""

from collections.abc import Iterator

from msgspec.structs import replace

from envdoctor.knowledge import symptoms
from envdoctor.knowledge.rulebook import Rulebook
from envdoctor.model.facts import Facts, Origin
from envdoctor.redact import names
from envdoctor.sources.paste import asides, reconcile
from envdoctor.sources.paste.notes import Notes, Sheet, Trust
from envdoctor.sources.paste.readers import READERS
from envdoctor.sources.paste.text import Text

MESSAGE_REACH = 150


def _signatures(book: Rulebook) -> list[str]:
    """Returns the pattern of every rule and symptom, a site's own first."""
    found = [*book.site_signatures]
    for rule in book.rules.values():
        for case in rule.case:
            found += case.patterns
    for symptom in symptoms.load().symptom:
        found += [signature.pattern for signature in symptom.signatures]
    return list(dict.fromkeys(found))


def messages(text: Text, book: Rulebook) -> Iterator[Origin]:
    """Yields the lines that some signature matches. A report holds no more of a paste than it needs."""
    for pattern in _signatures(book):
        if match := asides.first(text, pattern):
            yield replace(text.origin(match, MESSAGE_REACH), survived=asides.is_survived(text, match))


def _take_notes(text: Text, notes: Notes, book: Rulebook) -> None:
    sheet = Sheet(text, notes, Trust.FAILED, book.packages)
    for error in symptoms.load().error:
        trust = Trust.GUESSED if error.weak else Trust.FAILED
        for signature in error.signatures:
            sheet.at(trust).mark(signature.pattern, error.facts)
    for reader, trust in READERS:
        reader(sheet.at(trust))


def read(texts: list[Text], book: Rulebook) -> Facts:
    """Returns the facts that these texts state about one machine."""
    notes = Notes()
    people = []
    for text in texts:
        _take_notes(text, notes, book)
        # An image's user is often named after its package, and that word must stay.
        people += [name for name in names.mentioned(text.text) if name not in book.packages]
    facts = reconcile.facts(notes)
    assert facts.paste
    shortened, garbled = any(text.shortened for text in texts), any(text.garbled for text in texts)
    return replace(
        facts,
        paste=replace(facts.paste, shortened=shortened, garbled=garbled),
        machine=replace(facts.machine, other_users=people),
    )
