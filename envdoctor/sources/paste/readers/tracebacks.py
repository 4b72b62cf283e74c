"""Who failed: the first cause among a text's errors, and the package that its frames or its library belong to."""

import re

from envdoctor.knowledge import providers
from envdoctor.model.facts.pasted import Raised
from envdoctor.sources.paste import asides, owners
from envdoctor.sources.paste.notes import Sheet
from envdoctor.sources.paste.readers import modules, requests

# The start of an exception's last line, as in "torch.OutOfMemoryError: CUDA", but not of the code that raises it.
EXCEPTION = (
    r"(?<![\w.'\"])(?<!raise\s)(?<!except\s)(?:\w+\.){0,8}(?:[A-Z]\w*)?(?:Error|Exception|Failed|Timeout): (?=\S)"
)
# What a launcher or another rank says once the first has failed.
CONSEQUENCE = re.compile(
    r"\S*(?:ChildFailedError|ProcessRaisedException|ProcessExitedException|CalledProcessError|SignalException"
    r"|EngineDeadError|RayTaskError|ActorDiedError|BrokenPipeError|EOFError|ConnectionResetError)"
    r"|.{0,300}?(?:[Cc]onnection (?:closed|reset) by peer|Engine (?:core|process) (?:initialization )?failed"
    r"|retrieving ncclUniqueId|remote process exited|WorkerProc initialization failed)"
)
# Without an exception, most telling first. Any of these means that not all is well.
TROUBLE = (
    r"Segmentation fault|core dumped|Fatal Python error|Illegal instruction|Bus error|SIG(?:SEGV|ABRT|KILL)",
    r"(?m)^Killed$",
    r"\b(?:ERROR|FATAL|CRITICAL)\b|(?i:\b(?:error|fatal|panic)(?: \w{1,6}| response from daemon)?:)",
    r"\b[A-Z]\w{2,40}(?:Error|Exception)\b|Traceback \(most recent",
    r"(?i)\b(?:failed|fails|crash(?:es|ed)|hangs|cannot|unable to|not found|not supported on)\b",
    r"(?i)out of memory|illegal memory",
)
# A frame as Python prints it, or else as IPython, rich and pytest do: "x.py:12" or "x.py in main".
FRAME = re.compile(r"""File "([^"\n]{1,400})", line \d|(?<!\S)([^\s"]{1,400}\.pyx?)(?::\d+(?:,? in |: in |\n)| in )""")
# The line that IPython points at, which may be all that is left of a frame: "---> 20 from torch_sparse import".
IMPORT = r"-> \d{1,5} (?:from|import) (\w{1,60})"
TRACEBACK = re.compile(r"Traceback \(most recent")
# These files of torch only pass a call on, to another package's code or library.
PASSES_ON = re.compile(r"torch[/\\]+(?:_ops|_classes|autograd[/\\]+function|utils[/\\]+cpp_extension)\.py")
LIBRARY = r"""(?P<path>(?<![^\s'"(])[^\s'"(]{1,400}?\.(?:so|pyd|dll|dylib))(?![A-Za-z])[\d.]{0,12}"""
# The ways in which a loader names the library that it could not load.
UNLOADABLE = (
    rf"not found \(required by {LIBRARY}",
    rf"{LIBRARY}: undefined symbol",
    rf"dlopen\({LIBRARY}",
    rf"Could not load this library: {LIBRARY}",
    rf"(?:Could not find module '|Failed to load (?:shared )?library '?){LIBRARY}",
    rf"{LIBRARY}: cannot open",
    rf"could not be located in the dynamic link library {LIBRARY}",
    r'''Error loading "(?P<path>[^"\n]{1,400}\.dll)"''',
)
# Errors that name no file. They belong to the package whose frame comes last before them.
NAMELESS = r"cannot open shared object|DLL load failed|no kernel image is avail|PTX was compiled with"
COMPILED_MODULE = r"DLL load failed while importing (?P<value>\w{1,60})"
# A program that catches the error often names the package: "Can't import SageAttention: DLL load failed".
FAILED_IMPORT = r"(?:t|to) (?:import|load) (?P<value>\w{1,60}): (?:DLL load failed|lib\S{1,60} cannot open)"
# Or the message is about the package itself.
SUBJECT = r"while importing '(?P<value>[\w-]{1,60})'\. Disabling|(?P<own>\w{1,60}) is not compiled with GPU"
PLUG_IN = re.compile(r"[/\\](?:custom_nodes|extensions)[/\\]+([\w.-]{1,80})[/\\]")
# transformers keeps the code that comes with a model in this folder.
MODEL_CODE = "transformers_modules"
MISSING_LIBRARY = r"(?P<value>lib[\w.+-]{1,60}\.so(?:\.\d{1,3}){0,3}): cannot open"
REACH = 240
LONGEST_TRACEBACK = 20_000  # characters
LONGEST_GAP = 1500  # between a traceback's last frame and its error


def _frames(sheet: Sheet, error: re.Match[str]) -> list[str]:
    """Returns the files in the traceback that ends in an error, the innermost last, without Python's own."""
    before = sheet.text.text[max(0, error.start() - LONGEST_TRACEBACK) : error.start()]
    traceback = TRACEBACK.split(before)[-1]
    frames = list(FRAME.finditer(traceback))
    if not frames or len(traceback) - frames[-1].end() > LONGEST_GAP:
        return []
    paths = [frame[1] or frame[2] for frame in frames]
    return [path for path in paths if not owners.is_pythons_own(path)]


def _first_cause(sheet: Sheet) -> re.Match[str] | None:
    exceptions = list(asides.meant(sheet.text, EXCEPTION))
    for exception in exceptions:
        if not CONSEQUENCE.match(sheet.text.text, exception.start()) and not asides.is_survived(sheet.text, exception):
            return exception
    return exceptions[0] if exceptions else None


def _raised(sheet: Sheet, error: re.Match[str], frames: list[str]) -> Raised:
    holders = [owners.of_file(path, sheet.known) for path in frames]
    innermost_first = dict.fromkeys(filter(None, reversed(holders)))
    origin = sheet.text.origin(error, REACH)
    return Raised(origin, list(innermost_first)[::-1], in_program=holders[-1:] == [None])


def _error(sheet: Sheet) -> re.Match[str] | None:
    """Notes the first cause, or else any sign of trouble."""
    if exception := _first_cause(sheet):
        sheet.add(exception, "paste.error", _raised(sheet, exception, _frames(sheet, exception)))
        if not asides.is_survived(sheet.text, exception):
            sheet.add(exception, "paste.fatal", True)
        return exception
    for pattern in TROUBLE:
        if trouble := asides.first(sheet.text, pattern):
            sheet.add(trouble, "paste.error", _raised(sheet, trouble, []))
            requests.note(sheet, trouble)
            return None
    return None


def _blame_the_library(sheet: Sheet) -> None:
    for pattern in UNLOADABLE:
        if match := asides.failure(sheet, pattern):
            sheet.add(match, "paste.failing_package", owners.of_file(match["path"], sheet.known))
    for pattern in (COMPILED_MODULE, FAILED_IMPORT):
        if match := asides.failure(sheet, pattern):
            package = owners.of_module(match["value"], sheet.known)
            if package not in sheet.known:
                package = owners.of_module(match["value"].lower(), sheet.known)
            sheet.add(match, "paste.failing_package", package if package in sheet.known else None)
    if match := sheet.first(SUBJECT):
        package = owners.of_module((match["value"] or match["own"]).lower().replace("-", "_"), sheet.known)
        is_well_known = package in sheet.known or providers.of_package(package)
        sheet.add(match, "paste.failing_package", package if is_well_known else None)


def _blame_the_frames(sheet: Sheet, error: re.Match[str]) -> None:
    frames = _frames(sheet, error)
    callers = [path for path in frames if not PASSES_ON.search(path)]
    if callers:
        sheet.add(error, "paste.failing_package", owners.of_file(callers[-1], sheet.known))
    imports = re.findall(IMPORT, sheet.text.text[max(0, error.start() - LONGEST_GAP) : error.start()])
    if imports and not callers:
        package = owners.of_module(imports[-1], sheet.known)
        sheet.add(error, "paste.failing_package", package if package in sheet.known else None)
    if frames and PASSES_ON.search(frames[-1]):
        sheet.add(error, "paste.in_custom_operator", True)


def _whose_code(sheet: Sheet, error: re.Match[str]) -> None:
    """Notes code in the traceback that is released apart from the program that runs it."""
    for path in reversed(_frames(sheet, error)):
        if (plug_in := PLUG_IN.search(path)) and not owners.INSTALLED.search(path):
            sheet.add(error, "paste.plug_in", plug_in[1])
        if MODEL_CODE in path:
            sheet.add(error, "paste.in_model_code", True)
    before = sheet.text.text[max(0, error.start() - LONGEST_GAP) : error.start()]
    if "in <module>" in before.rpartition('File "')[2]:
        sheet.add(error, "paste.raised_on_import", True)


def read(sheet: Sheet) -> None:
    exception = _error(sheet)
    if exception:
        requests.note(sheet, exception)
        _whose_code(sheet, exception)
    _blame_the_library(sheet)
    if error := asides.failure(sheet, NAMELESS) or exception:
        _blame_the_frames(sheet, error)
    if match := asides.failure(sheet, MISSING_LIBRARY):
        sheet.add(match, "paste.missing_library", match["value"])
    if match := modules.missing(sheet):
        modules.note(sheet, match, _frames(sheet, match))
