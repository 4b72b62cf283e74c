"""Comments that silence a finding: `# envdoctor: ignore[ID, ...]`, and `ignore-file` for the whole file."""

import ast
import contextlib
import io
import re
import tokenize

from envdoctor.sources.scan.source import Source
from envdoctor.sources.scan.syntax import header_end

COMMENT = re.compile(r"#\s*envdoctor:\s*ignore(-file)?(?![\w-])\s*(?:\[([^\]]*)\])?")
WHOLE_FILE, ANY_RULE = 0, "*"


class Suppressions:
    """The rules that a file's comments silence, by line."""

    def __init__(self, source: Source) -> None:
        self._rules: dict[int, set[str]] = {}
        if "envdoctor" not in source.text and not source.origins:
            return
        with contextlib.suppress(tokenize.TokenError, SyntaxError):
            # From tokens, so that the same words in a string are no comment.
            for token in tokenize.generate_tokens(io.StringIO(source.text).readline):
                if token.type == tokenize.COMMENT and (match := COMMENT.search(token.string)):
                    line, column = token.start
                    if match[1]:
                        line = WHOLE_FILE
                    elif not token.line[:column].strip():
                        line += 1  # a comment that stands alone is about the next line
                    names = re.findall(r"[\w-]+", match[2] or "") or [ANY_RULE]
                    self._rules.setdefault(line, set()).update(names)

    def silences(self, rule: str, statement: ast.stmt) -> bool:
        """Tells whether a comment on any line of a statement, or alone on the line above it, silences a rule."""
        lines = (WHOLE_FILE, *range(statement.lineno, header_end(statement) + 1))
        return any(self._rules.get(line, set()) & {rule, ANY_RULE} for line in lines)
