"""The command that a shell did not find."""

from envdoctor.sources.paste.notes import Sheet

# A capital or a bracket means that someone pasted a log into the shell.
COMMAND = r"(?P<value>[a-z.][\w./\\+-]{0,60})"
TRANSLATED = "未找到命令|コマンドが見つかりません|команда не найдена|commande introuvable|\\w{6,8} nicht gefunden"
NOT_FOUND = (
    rf"command not found: {COMMAND}",  # zsh
    rf"(?<![^\s]){COMMAND}(?:: ?| : |\uff1a)(?:command not found|{TRANSLATED})",  # bash
    rf"sh: (?:line )?\d+: {COMMAND}: not found",
    rf"Command '{COMMAND}' not found",  # Ubuntu
    rf"'{COMMAND}' is not recognized as",  # cmd and PowerShell
    rf"ObjectNotFound: \({COMMAND}:String\)",  # PowerShell, in every language
    # cmd in another language, perhaps read in the wrong encoding.
    rf"""(?m)^['"]{COMMAND}['"] (?:[^\x00-\x7f]|no se reconoce|n.est pas reconnu|n.o . reconhecido)""",
)


def read(sheet: Sheet) -> None:
    for pattern in NOT_FOUND:
        sheet.take("paste.missing_command", pattern)
