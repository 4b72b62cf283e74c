"""The conditions that a program writes, and which of them choose between a GPU and the CPU."""

import ast
import re
from abc import abstractmethod
from collections.abc import Sequence
from typing import NamedTuple

from envdoctor.sources.scan.interpreter.branches import Action
from envdoctor.sources.scan.interpreter.containers import Containers
from envdoctor.sources.scan.model.events import Fallback, Uncalled
from envdoctor.sources.scan.model.things import ForkResult
from envdoctor.sources.scan.model.values import Ref, Value, is_option, truth
from envdoctor.sources.scan.source import Source
from envdoctor.sources.scan.syntax import lines_spanned

NAMES_GPU = re.compile(r"""['"]cuda\b|\.cuda\(|\.cuda\.\w+Tensor""")
NAMES_CPU = re.compile(r"""['"]cpu['"]""")
# A choice of device takes a few lines. A longer statement that names one does something else.
LONGEST_CHOICE = 10

# The ways that each condition went on a machine with a GPU. None stands for either way. The functions that raised
# there are keys too.
Decisions = dict[ast.AST, set[bool | None]]


class Side(NamedTuple):
    """One side of a condition: what follows it, and its code."""

    action: Action
    code: Sequence[ast.AST] = ()

    def mentions(self, pattern: re.Pattern[str]) -> bool:
        short = [node for node in self.code if lines_spanned(node) <= LONGEST_CHOICE]
        return any(pattern.search(ast.unparse(node)) for node in short)


class Conditions(Containers):
    """The layer that follows the conditions of `if` statements and of their like."""

    def __init__(self, source: Source, with_gpu: bool, decided_with_gpu: Decisions) -> None:
        super().__init__(source, with_gpu)
        self.decided_with_gpu = decided_with_gpu

    @abstractmethod
    def evaluate(self, node: ast.expr) -> Value: ...

    def branch(self, test: ast.expr, then: Side, otherwise: Side) -> Value:
        """Evaluates a condition, and follows the sides that it can lead to."""
        if isinstance(test, ast.UnaryOp) and isinstance(test.op, ast.Not):
            return self.branch(test.operand, otherwise, then)
        value = self.evaluate(test)
        self.read(test, [value])
        if value == Ref("torch.cuda.is_available"):
            self.emit(Uncalled(self.site(test)))
        if isinstance(value, ForkResult) and isinstance(test, ast.Compare) and isinstance(test.ops[0], ast.Eq):
            then, otherwise = otherwise, then  # `pid == 0` holds in the child

        known = truth(value)
        if self.with_gpu:
            self.decided_with_gpu.setdefault(test, set()).add(known)
        elif known:
            self._note_fallback(test, value, taken=then, skipped=otherwise)
        elif known is False:
            self._note_fallback(test, value, taken=otherwise, skipped=then)
        return self.fork(value, then.action, otherwise.action)

    def _note_fallback(self, test: ast.expr, value: Value, taken: Side, skipped: Side) -> None:
        """Notes a choice of device that goes the other way without a GPU, or to the CPU by default."""
        with_gpu = self.decided_with_gpu.get(test)
        if with_gpu and truth(value) not in with_gpu:
            avoids_gpu = skipped.mentions(NAMES_GPU) and not taken.mentions(NAMES_GPU)
            if avoids_gpu or taken.mentions(NAMES_CPU):
                self.emit(Fallback(self.site(test)))
        elif is_option(value) and taken.mentions(NAMES_CPU) and skipped.mentions(NAMES_GPU):
            self.emit(Fallback(self.site(test), by_option=True))
