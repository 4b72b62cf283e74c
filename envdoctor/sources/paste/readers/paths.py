"""What paths and prompts give away about the system."""

from envdoctor.sources.paste.notes import Sheet, Trust

MACOS = r"(?<![:\w])/Users/[^\s/]{1,40}/|/opt/homebrew/|\.dylib\b|macosx_\d|-darwin\.so"
WINDOWS = (
    r"(?i)\\(?:site-packages|Scripts)\b|\b[C-Z]:\\{1,2}\w|WinError|\.dll\b|win[_-]amd64|DLL load failed"
    r"|Microsoft Visual C\+\+ 14"
)
LINUX = r"/(?:site|dist)-packages/|\.so\b|/usr/l|/home/|linux_x86_64"
POWERSHELL_PROMPT = r"\bPS [A-Z]:\\"
CMD_PROMPT = r"(?m)^(?:\([^)\n]{1,80}\) ?)?[A-Z]:\\[^\n>]{0,200}>"
# Other paths to a libcuda may be only places that something searched, and a fix must not move those.
STRAY_LIBCUDA = r"(?P<value>/[\w./-]{1,200}/(?:compat|stubs)/(?:lib[\w.]{0,8}/)?libcuda\.so)(?![\w.]{0,12}: cannot)"


def read(sheet: Sheet) -> None:
    sheet.mark(MACOS, {"machine.os": "macos"})
    sheet.mark(WINDOWS, {"machine.os": "windows"})
    sheet.mark(LINUX, {"machine.os": "linux"})
    sheet.mark(r"aarch64", {"machine.arch": "aarch64"})
    sheet.mark(POWERSHELL_PROMPT, {"options.shell": "powershell"})
    sheet.mark(CMD_PROMPT, {"options.shell": "cmd"})
    sheet.at(Trust.STATED).take("driver.libcuda.path", STRAY_LIBCUDA)
