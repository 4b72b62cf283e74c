"""What the paths in a traceback give away."""

from envdoctor.sources.paste.notes import Sheet, Trust


def read(sheet: Sheet) -> None:
    sheet.mark(r"/Users/[^\s/]{1,40}/|/opt/homebrew/|\.dylib\b", {"machine.os": "macos"})
    sheet.mark(
        r"(?i)\\(?:site-packages|Scripts)\b|\b[C-H]:\\{1,2}\w|WinError|\.dll\b|win_amd64", {"machine.os": "windows"}
    )
    sheet.mark(r"/(?:site|dist)-packages/|\.so\b|/usr/l|/home/|linux_x86_64", {"machine.os": "linux"})
    sheet.mark(r"aarch64", {"machine.arch": "aarch64"})
    sheet.take("python.version", r"/python(?P<value>3\.\d{1,2})/(?:site|dist)-packages")
    sheet.take("python.version", r"\\Python3(?P<value>\d{1,2})(?:-32)?\\", lambda minor: f"3.{minor}")
    sheet.mark(r"\\Python3\d{1,2}-32\\", {"python.bits": 32})
    sheet.mark(r"conda3?[/\\]envs[/\\]", {"python.kind": "conda"})
    sheet.mark(r"[/\\]\.pixi[/\\]envs[/\\]|\bpixi (?:add|run|install) ", {"python.project.tool": "pixi"})
    sheet.mark(
        r"pypoetry[/\\](?:Cache\\)?virtualenvs|\bpoetry (?:add|run|install)\b", {"python.project.tool": "poetry"}
    )
    sheet.mark(r"\bpdm (?:add|run|install|sync)\b", {"python.project.tool": "pdm"})
    sheet.mark(r"\buv (?:add|sync|lock)\b", {"python.project.tool": "uv"})
    # Other paths to a libcuda may be only places that something searched, and a fix must not move those.
    unusual = r"(?P<value>/[\w./-]{1,200}/(?:compat|stubs)/(?:lib[\w.]{0,8}/)?libcuda\.so)(?![\w.]{0,12}: cannot)"
    sheet.at(Trust.STATED).take("driver.libcuda.path", unusual)
