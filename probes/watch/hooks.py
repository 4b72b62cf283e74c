"""Attaches callbacks to other people's Python functions, so that no error of ours reaches the program."""

from __future__ import annotations

import functools
import os
import sys
from types import CodeType, FunctionType, ModuleType, TracebackType
from typing import Any, Callable, Iterator

HERE = os.path.dirname(__file__) + os.sep
MOST_FAULTS = 5

Before = Callable[[Any, Any], Any]
After = Callable[[Any, Any], None]

# What an `after` callback gets in place of a result when the call has raised.
RAISED = object()

faults: list[str] = []


def compiling() -> bool:
    """Tells whether torch.compile is tracing this code.

    It is replaced by torch's own function, which the compiler reads as True. It then traces straight through a wrapper.
    """
    return False


def safely(callback: Callable[..., Any], *arguments: Any) -> Any:
    """Calls a function of the watcher. If that fails, the fault is noted for the report and the result is None."""
    try:
        return callback(*arguments)
    except Exception as error:
        # A signal handler of the program's runs wherever the main thread is, and what it raises is not ours to keep.
        if _came_from_a_signal_handler(error):
            raise
        _note_fault(error)
    return None


def entries(error: BaseException) -> Iterator[TracebackType]:
    """Yields the entries of an error's traceback, from the outermost call inwards."""
    entry = error.__traceback__
    while entry:
        yield entry
        entry = entry.tb_next


def _is_ours(entry: TracebackType) -> bool:
    return entry.tb_frame.f_code.co_filename.startswith(HERE)


def _came_from_a_signal_handler(error: Exception) -> bool:
    signal = sys.modules["_signal"]
    codes = set()
    for number in range(1, signal.NSIG):
        handler = signal.getsignal(number)
        function = getattr(handler, "func", handler)  # it may be a functools.partial
        codes.add(getattr(function, "__code__", None))
    return any(entry.tb_frame.f_code in codes for entry in entries(error))


def _note_fault(error: Exception) -> None:
    own = [entry for entry in entries(error) if _is_ours(entry)]
    fault = f"{type(error).__name__} in {own[-1].tb_frame.f_code.co_name}"
    if fault not in faults and len(faults) < MOST_FAULTS:
        faults.append(fault)


def hide(error: BaseException) -> None:
    """Takes the watcher's frames out of the traceback of an error that is passing through them."""
    _drop_own_frames(error)
    # Before Python 3.11, raising the error again puts our frame back, so it has to go when the error is printed.
    # Libraries look whether there is an excepthook, which is why it is not set until now.
    printed = not isinstance(error, StopIteration)
    if sys.version_info[:2] < (3, 11) and printed and sys.excepthook is sys.__excepthook__:
        sys.excepthook = _print_without_own_frames


def _drop_own_frames(error: BaseException) -> None:
    kept = [entry for entry in entries(error) if not _is_ours(entry)]
    inner = None
    for entry in reversed(kept):
        entry.tb_next = inner
        inner = entry
    error.__traceback__ = inner


def _print_without_own_frames(kind: Any, error: BaseException, _: Any) -> None:
    seen = set()
    link: BaseException | None = error
    while link is not None and id(link) not in seen:
        seen.add(id(link))
        _drop_own_frames(link)
        link = link.__cause__ or link.__context__
    sys.__excepthook__(kind, error, error.__traceback__)


def call_between(before: Before | None, after: After | None, function: Any, arguments: Any, keywords: Any) -> Any:
    """Calls a function of the program between two callbacks.

    `before` gets the arguments and the keywords. Unless it returns None, `after` gets what it returned and the result,
    which may be RAISED. Without `before`, `after` gets the arguments and the result.
    """
    token = safely(before, arguments, keywords) if before else arguments
    if token is None or after is None:
        return function(*arguments, **keywords)
    result = RAISED
    try:
        result = function(*arguments, **keywords)
    finally:
        safely(after, token, result)
    return result


def wrap(owner: Any, name: str, before: Before | None = None, after: After | None = None) -> None:
    """Puts the callbacks of `call_between` around a function of a module or a class.

    A function that is missing or is written in C is left alone.
    """
    original = getattr(owner, name, None)
    if not isinstance(getattr(original, "__func__", original), FunctionType):
        return
    function: Any = original

    @functools.wraps(function)
    def wrapper(*args: Any, **kwargs: Any) -> Any:
        if compiling():
            return function(*args, **kwargs)
        try:
            return call_between(before, after, function, args, kwargs)
        except BaseException as error:
            hide(error)
            raise

    setattr(owner, name, wrapper)
    if isinstance(owner, ModuleType):
        _replace_aliases(owner.__name__.partition(".")[0], name, function, wrapper)


def _replace_aliases(package: str, name: str, original: Any, wrapper: Any) -> None:
    """Makes every module of a package export the same function. pickle and `is` both depend on that."""
    for module_name, namespace in namespaces():
        if module_name.partition(".")[0] == package and namespace.get(name) is original:
            namespace[name] = wrapper


def namespaces() -> Iterator[tuple[str, dict[str, Any]]]:
    """Yields the name and the globals of every imported module."""
    for name, module in list(sys.modules.items()):
        if issubclass(type(module), ModuleType):
            yield name, object.__getattribute__(module, "__dict__")  # vars() would make a lazy module load


def own_code() -> Iterator[CodeType]:
    """Yields the code of all the watcher's functions, for torch.compile to be told to leave alone."""
    members: list[Any] = []
    for name, namespace in namespaces():
        if name.startswith(f"{__package__}."):
            members += namespace.values()
    while members:
        member = members.pop()
        if isinstance(member, type) and member.__module__.startswith(f"{__package__}."):
            members += vars(member).values()
        elif isinstance(member, property):
            members.append(member.fget)
        elif isinstance(member, FunctionType):
            members.append(member.__code__)
        elif isinstance(member, CodeType) and member.co_filename.startswith(HERE):
            yield member
            members += member.co_consts
