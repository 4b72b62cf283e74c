"""Writes any result in any format, as the command line does."""

from envdoctor.render.document import Audience
from envdoctor.render.formats import html, markdown, terminal

WRITERS = {"text": terminal.write, "markdown": markdown.write, "html": html.write}
FORMS = ("json", *WRITERS)


def written(view, result, form="text", verbose=False):
    """`view` is the module of envdoctor.render.views for this kind of result."""
    if form == "json":
        return result.to_json()
    return WRITERS[form](view.document(result, Audience(ticket=form != "text", verbose=verbose)))
