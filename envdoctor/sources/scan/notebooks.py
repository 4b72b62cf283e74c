"""A notebook as one program: its code cells from the top, with IPython's own syntax made Python."""

import re

import msgspec

from envdoctor.sources.scan.source import Origin, Source, Unreadable, parse

# The cell magics whose body is Python that runs in the kernel.
PYTHON_CELL = re.compile(r"%%(time|timeit|capture|prun)\b")
ESCAPE = re.compile(r"(\s*)(?:([\w.]+(?:\s*,\s*[\w.]+)*)\s*=\s*)?(%\w.*|!(?!=).*|\?.*)|(\s*)[\w.]+\?{1,2}\s*")
VARIABLE = re.compile(r"%(?:set_)?env\s+(\w+)\s*[=\s]\s*(\S.*)")
TIMED = re.compile(r"%(?:time|timeit)\s+(?:-[nrp]\s*\d+\s+|-[oqtc]\s+)*(.+)")
AUTOMAGIC = re.compile(r"(\s*)((?:pip|conda|cd|ls|pwd|env|cat|mkdir)\s+[^\s=(].*)")


class Cell(msgspec.Struct):
    """A cell without its outputs, which are most of a notebook and are left unread."""

    cell_type: str = ""
    source: str | list[str] = ""


class Language(msgspec.Struct):
    name: str = ""


class Metadata(msgspec.Struct):
    language_info: Language = msgspec.field(default_factory=Language)


class Notebook(msgspec.Struct):
    cells: list[Cell]
    metadata: Metadata = msgspec.field(default_factory=Metadata)


def _python(line: str) -> str:
    """Translates a line that uses IPython's own syntax into Python that does what matters of it."""
    if bare := AUTOMAGIC.fullmatch(line):
        line = f"{bare[1]}%{bare[2]}"
    match = ESCAPE.fullmatch(line)
    if not match:
        return line
    indent, targets, magic = match[1] or match[4] or "", match[2], match[3] or ""
    if variable := VARIABLE.fullmatch(magic):
        return f"{indent}__import__('os').environ[{variable[1]!r}] = {variable[2].strip()!r}"
    start = f"{indent}{targets} = " if targets else indent
    if timed := TIMED.fullmatch(magic):
        return start + timed[1]
    if magic.startswith("!"):
        return start + "__import__('os').system('')"
    return start + "get_ipython()"


def _translated(lines: list[str]) -> list[str]:
    result: list[str] = []
    continued = False
    for line in lines:
        result.append("" if continued else _python(line))
        continued = line.endswith("\\") and result[-1] != line
    return result


def _cell(lines: list[str]) -> list[str]:
    """Gives a cell as Python. Code that parses as it stands is left alone: a line of it may start with % or !=."""
    first = next((index for index, line in enumerate(lines) if line.strip()), 0)
    if lines[first].lstrip().startswith("%%"):
        if not PYTHON_CELL.match(lines[first].lstrip()):
            return [""] * len(lines)
        lines = [*lines[:first], "", *lines[first + 1 :]]
    try:
        parse("\n".join(lines))
    except Unreadable:
        # IPython takes off the first line's indentation.
        indent = lines[first][: len(lines[first]) - len(lines[first].lstrip())]
        lines = _translated([line.removeprefix(indent) for line in lines])
        parse("\n".join(lines))
    return lines


def cells(data: bytes) -> dict[int, list[str]]:
    """Gives the lines of each code cell, by its position among all cells, from 1."""
    try:
        notebook = msgspec.json.decode(data.decode("utf-8-sig", "replace"), type=Notebook)
    except (msgspec.DecodeError, RecursionError) as error:
        raise Unreadable(f"it is not a notebook of format 4: {error}".replace("`", "'")) from None
    language = notebook.metadata.language_info.name.lower()
    if language not in ("", "python", "python3"):
        raise Unreadable(f"its language is {language}")
    code = {}
    for number, cell in enumerate(notebook.cells, 1):
        if cell.cell_type == "code":
            code[number] = re.split(r"\r\n?|\n", "".join(cell.source))
    return code


def program(path: str, code: dict[int, list[str]]) -> Source:
    """Joins the cells into one program. A cell that does not parse is left out, as it is when the notebook runs."""
    lines: list[str] = []
    origins: list[Origin] = []
    broken: list[str] = []
    for number, written in code.items():
        try:
            lines += _cell(written)
        except Unreadable as error:
            broken.append(f"cell {number}, {error}")
        else:
            origins += [Origin(number, line, text) for line, text in enumerate(written, 1)]
    return Source(path, "\n".join(lines), origins, broken)
