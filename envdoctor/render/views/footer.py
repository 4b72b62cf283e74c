"""The last line of a document, which says what judged it."""

from envdoctor.base.versions import numbers
from envdoctor.knowledge import tables
from envdoctor.model.fleet import Fleet
from envdoctor.model.report import Report
from envdoctor.render.document import Audience


def signature(result: Report | Fleet) -> str:
    return f"envdoctor {result.envdoctor}, with knowledge of {result.knowledge_date}."


def of_report(report: Report) -> str:
    """Returns the signature, with whatever limits the diagnosis."""
    sentences = [signature(report)]
    if numbers(report.facts.torch.version)[:3] > numbers(tables.newest_release().torch):
        sentences.append("This PyTorch is newer, and was judged without the tables.")
    if report.facts.paste and report.facts.paste.shortened:
        sentences.append("The text was long, and only its start, its end and its errors were read.")
    if report.facts.paste and report.facts.paste.garbled:
        sentences.append("Part of the text is not UTF-8, and could not be read.")
    return " ".join(sentences)


def with_hint(footer: str, audience: Audience) -> str:
    """Tells someone at a terminal how to see more."""
    if audience.ticket or audience.verbose:
        return footer
    return f"{footer} More with --verbose."
