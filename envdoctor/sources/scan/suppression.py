"""Comments that silence a finding: `# envdoctor: ignore[ID, ...]`, and `ignore-file` for the whole file."""

import ast
import contextlib
import io
import re
import tokenize

from envdoctor.sources.scan.edits import header_end
from envdoctor.sources.scan.source import Source

COMMENT = re.compile(r"#\s*envdoctor:\s*ignore(-file)?(?![\w-])\s*(?:\[([^\]]*)\])?")
WHOLE_FILE, ANY_RULE = 0, "*"


class Suppressions:
    def __init__(self, source: Source) -> None:
        self._rules: dict[int, set[str]] = {}
        if "envdoctor" not in source.text and not source.origins:
            return
        with contextlib.suppress(tokenize.TokenError, SyntaxError):
            # From tokens, so that the same words in a string are no comment.
            for token in tokenize.generate_tokens(io.StringIO(source.text).readline):
                if token.type == tokenize.COMMENT and (match := COMMENT.search(token.string)):
                    alone = not token.line[: token.start[1]].strip()
                    line = WHOLE_FILE if match[1] else token.start[0] + alone
                    names = re.findall(r"[\w-]+", match[2] or "") or [ANY_RULE]
                    self._rules.setdefault(line, set()).update(names)

    def silences(self, rule: str, statement: ast.stmt) -> bool:
        """The comment is on any line of the statement, or alone on the line above it."""
        lines = (WHOLE_FILE, *range(statement.lineno, header_end(statement) + 1))
        return any(self._rules.get(line, set()) & {rule, ANY_RULE} for line in lines)
