"""One file of a project, of which no more is worked out than is asked for."""

import os
import re
from functools import cached_property

from envdoctor.sources.scan import files, notebooks
from envdoctor.sources.scan.imports import Import, imports_in
from envdoctor.sources.scan.sieve import Sieve
from envdoctor.sources.scan.source import Source, decode

SCRIPT_MARK = re.compile(r"""\nif +__name__ *== *["']__main__|\ndef main\(""")
SEVERAL_BASES = re.compile(r"\nclass \w+\(\s*[\w.]+,\s*[\w.]+\s*[,)]")
# A line at the top level that may start CUDA, choose a device, or change a setting that a check looks at.
ACTS_ON_IMPORT = re.compile(
    r"\n(?![\s#@]|def |class |from |import ).*"
    r"""(cuda\.\w+\(|\.cuda\(|["']cuda|environ.*CUDA|set_start_method|Experiment\(|captured_out|SETTINGS)"""
)


def printable(path: str) -> str:
    """Gives a path as valid text, which a file's name need not be and a report must."""
    return os.fsencode(path).decode("utf-8", "backslashreplace")


class CodeFile:
    """A script, a module or a notebook. Making one raises Unreadable if its bytes are none of these."""

    def __init__(self, path: str, data: bytes) -> None:
        self.shown = printable(path)
        self.path = os.path.abspath(path)
        self.folder = os.path.dirname(self.path)
        self._cells = None
        if files.is_notebook(path):
            self._cells = notebooks.cells(data)
            self.text = "\n".join("\n".join(lines) for lines in self._cells.values())
        else:
            self.text = decode(data)
        self.sieve = Sieve(self.text)

    @cached_property
    def lines(self) -> int:
        unended = self.text[-1:] not in ("", "\n")
        return self.text.count("\n") + int(unended)

    @cached_property
    def imports(self) -> list[Import]:
        return imports_in(self.text)

    @cached_property
    def is_marked_as_script(self) -> bool:
        return self._cells is not None or SCRIPT_MARK.search(self.text) is not None

    @cached_property
    def may_join_mixins(self) -> bool:
        return SEVERAL_BASES.search(self.text) is not None

    @cached_property
    def is_abstract_trainer(self) -> bool:
        return ".backward(" in self.text and ("abstractmethod" in self.text or "NotImplementedError" in self.text)

    @cached_property
    def acts_on_import(self) -> bool:
        return ACTS_ON_IMPORT.search(self.text) is not None

    @cached_property
    def source(self) -> Source:
        if self._cells is None:
            return Source(self.shown, self.text)
        return notebooks.program(self.shown, self._cells)

    def forget_syntax(self) -> None:
        """Frees the syntax tree, which takes some thirty times the memory of the text."""
        vars(self).pop("source", None)
