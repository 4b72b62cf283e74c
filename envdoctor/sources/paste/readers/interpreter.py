"""The Python that ran, from where its packages are. Every fix then names that one, and not the first on PATH."""

import re

from envdoctor.sources.paste.notes import Sheet, Trust

# /home/me/.venv/lib/python3.12/site-packages
UNIX_SITE = (
    r"""(?<![^\s"'(])(?P<site>(?P<prefix>(?:~|\.{0,2})/[\w./@+-]{0,200}?)"""
    r"/lib(?:64)?/(?P<python>python3\.\d{1,2}t?)/(?:site|dist)-packages)"
)
# C:\app\venv\Lib\site-packages, with its backslashes doubled or turned round.
WINDOWS_SITE = r"""\b(?P<site>(?P<prefix>[A-Za-z]:[\\/][^:"'<>|?*\n]{0,200}?)[\\/]{1,2}[Ll]ib[\\/]{1,2}site-packages)"""
# A frame in the standard library of a conda environment, which holds its own Python.
CONDA_LIBRARY = (
    r"""File "(?P<prefix>[^"\n]{1,200}?(?i:conda|forge|mamba)\d?[/\\]envs[/\\][\w.-]{1,60})[/\\][Ll]ib[/\\]"""
)
# ComfyUI-Manager's banner, and the web UI's launcher.
NAMED = (
    r'(?i)(?:Python executable: |\bvenv ")'
    r"""(?P<value>(?:[A-Z]:\\|/)[^:"'<>|?*\n]{1,200}?python[\d.]{0,4}(?:\.exe)?)(?=["\s]|\d{4}-)"""
)
# A command line that starts a venv's Python, as PyCharm prints it.
STARTED = r"""(?im)(?:^|> ?)(?P<value>[A-Z]:\\[^:"'<>|?*\n]{1,200}?\\Scripts\\python\.exe) (?=\S)"""
# ComfyUI's own files in its portable edition, beside which its Python is.
PORTABLE_COMFYUI = r"""\b(?P<value>[A-Z]:\\[^:"'<>|?*\n]{0,200}?ComfyUI_[Ww]indows_portable)\\ComfyUI\\"""
# An installer's own passing environment, and a path that its writer has shortened or masked.
NOT_USABLE = re.compile(r"(?i)pip-build-env|[/\\]builds-v\d|\.\.\.|xxx|/path/to/")
# Packages here serve whichever Python has that version.
SHARED_PREFIX = re.compile(r"^/usr(/local)?$|/\.local$")
# On Windows only a venv keeps python.exe in Scripts. These are folders of conda's, and whole Pythons.
WHOLE_PYTHON = re.compile(
    r"(?i)conda|miniforge|mambaforge|\\\.pixi\\|\\installer_files\\env$|\\(?:python[\w.-]*|py3\d*|runtime|wpy[\w.-]*)$"
)
PORTABLE = re.compile(r"(?i)\\(?:python_embedd?ed|python_standalone|system\\python|runtime)$")
# Without its whole path, a command still works from the application's folder.
PORTABLE_FOLDER = r"\b(?:python_embedd?ed|system\\{1,2}python)(?=\\)"
# uv at a prompt, and not in an error's advice, or else one of its own Pythons.
USES_UV = r"(?m)(?:^|[$#%>] ?)uv (?:pip|run|venv) |[/\\]uv[/\\]python[/\\]"
HOME = re.compile(r"(?:/home/|/Users/|[A-Za-z]:\\Users\\)(?!users\b)[^/\\]{2,64}(?=[/\\])")
PYTHON_TAGS = (
    r"/python3\.(?P<value>\d{1,2})t?/",
    r"[\\/]Python3(?P<value>\d{1,2})(?:-32)?[\\/]",
    r"\bcpython-3(?P<value>\d{1,2})\b",
    r"\.cp3(?P<value>\d{1,2})-win",
    r"-cp3(?P<value>\d{1,2})-cp3\d{1,2}-",
)


def _last_usable(sheet: Sheet, pattern: str) -> re.Match[str] | None:
    usable = [match for match in sheet.all(pattern) if not NOT_USABLE.search(match["prefix"])]
    return usable[-1] if usable else None


def _note_the_home(sheet: Sheet, match: re.Match[str], prefix: str) -> None:
    """Notes whose Python it is. Redaction then writes that home as ~, so a fix still runs for its user."""
    if home := HOME.match(prefix):
        sheet.add(match, "machine.home", home[0])


def _on_unix(sheet: Sheet) -> None:
    if match := _last_usable(sheet, UNIX_SITE):
        is_shared = SHARED_PREFIX.search(match["prefix"])
        sheet.add(match, "python.executable", match["python"] if is_shared else f"{match['prefix']}/bin/python")
        sheet.add(match, "paste.site", match["site"])
        _note_the_home(sheet, match, match["prefix"])


def _on_windows(sheet: Sheet) -> None:
    match = _last_usable(sheet, WINDOWS_SITE)
    if not match:
        return
    prefix = re.sub(r"[\\/]+", r"\\", match["prefix"])
    has_its_own_library = re.search(re.escape(prefix.lower()) + r"\\lib\\(?!site-)", sheet.text.lowered)
    is_whole = has_its_own_library or (WHOLE_PYTHON.search(prefix) and not prefix.endswith("venv"))
    sheet.add(match, "python.executable", prefix + ("\\python.exe" if is_whole else "\\Scripts\\python.exe"))
    sheet.add(match, "paste.site", prefix + "\\Lib\\site-packages")
    _note_the_home(sheet, match, prefix)
    if PORTABLE.search(prefix):
        sheet.add(match, "python.portable", True)


def _in_conda(sheet: Sheet) -> None:
    if not sheet.notes.get("python.executable") and (match := _last_usable(sheet, CONDA_LIBRARY)):
        prefix = match["prefix"]
        sheet.add(match, "python.executable", prefix + ("\\python.exe" if "\\" in prefix else "/bin/python"))
        _note_the_home(sheet, match, prefix)


def _portable(sheet: Sheet) -> None:
    if (match := sheet.first(PORTABLE_COMFYUI)) and not sheet.notes.get("python.executable"):
        sheet.add(match, "python.executable", match["value"] + "\\python_embeded\\python.exe")
        sheet.add(match, "python.portable", True)
        _note_the_home(sheet, match, match["value"])
    if match := sheet.first(PORTABLE_FOLDER):
        sheet.add(match, "python.executable", ".\\" + match[0].replace("\\\\", "\\") + "\\python.exe")
        sheet.add(match, "python.portable", True)
        sheet.add(match, "machine.os", "windows")


def _manager(sheet: Sheet) -> None:
    sheet.mark(r"(?:conda|forge|mamba)3?[/\\]{1,2}(?:envs|[Ll]ib)[/\\]", {"python.kind": "conda"})
    sheet.mark(r"[/\\]\.pixi[/\\]envs[/\\]|\bpixi (?:add|run|install) ", {"python.project.tool": "pixi"})
    sheet.mark(r"pypoetry[/\\](?:Cache\\)?virtualenvs", {"python.project.tool": "poetry"})
    sheet.mark(r"\bpoetry (?:add|run|install)\b", {"python.project.tool": "poetry"})
    sheet.mark(r"\bpdm (?:add|run|install|sync)\b", {"python.project.tool": "pdm"})
    sheet.mark(r"\buv (?:add|sync|lock)\b", {"python.project.tool": "uv"})
    sheet.mark(USES_UV, {"python.made_by_uv": True})


def read(sheet: Sheet) -> None:
    sheet.at(Trust.STATED).take("python.executable", NAMED)
    _on_unix(sheet)
    _on_windows(sheet)
    _in_conda(sheet)
    _portable(sheet)
    if match := sheet.last(STARTED):
        sheet.add(match, "python.executable", match["value"])
        _note_the_home(sheet, match, match["value"])
    for pattern in PYTHON_TAGS:
        sheet.take("python.version", pattern, lambda minor: f"3.{minor}")
    sheet.mark(r"\\Python3\d{1,2}-32\\", {"python.bits": 32})
    _manager(sheet)
