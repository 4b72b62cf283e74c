"""Keys, tokens and passwords. This module travels in the bundle, so it must run on Python 3.7.

Call `remove` on a text before cutting it: half a secret, or one without its label, cannot be recognised.
"""

import re
from functools import lru_cache

STAND_IN = "<secret>"
# The last word of a label that announces a secret: --password, HF_TOKEN, "apiKey", --wandb-key.
WORD = r"(?:token|secret|pass(?:w(?:or)?d|phrase)|credentials?|signature|cookie|(?:api|access|secret|private)key)"
LABEL = rf"(?:{WORD}|[_-](?:key|pass|pwd|pw|auth|pat|dsn))"
QUOTED = r"""(?:\\?"[^"\n]+"|\\?'[^'\n]+')"""
BARE = r"""[^\s&'"]+"""
# These are no secrets: what is redacted already, a small number, a constant, or the next option.
HARMLESS = r"""(?!\\?['"]?(?:<secret>|(?:\d{1,5}|None|True|False|null)\b(?![^\s,)'"&])|--?[a-z]))"""

# In each, the group `secret` is replaced.
PATTERNS = [
    r"://(?P<secret>[^/\s]+)@",
    rf"""(?i){LABEL}\\?['"]?\]? ?[=:] ?{HARMLESS}(?P<secret>{QUOTED}|['"]?{BARE})""",
    # An option and its value, also in a list of arguments or of a function's: ['--key', 'x'], ("HF_TOKEN", "x").
    rf"""(?i)(?<![\w-])--?(?:[\w-]*{LABEL}|key|pass|pwd|auth)(?:=| +){HARMLESS}(?P<secret>{QUOTED}|['"]?{BARE})""",
    rf"""(?i){LABEL}\\?['"], ?{HARMLESS}(?P<secret>{QUOTED})""",
    rf"""(?i)\b(?:key|auth|pwd) ?= ?{HARMLESS}(?P<secret>\\?['"][^'"\n]{{8,}}['"]?)""",
    r"(?i)[?&](?:key|sig|code)=(?P<secret>[^\s&'\"]{8,})",
    rf"""\blogin\({HARMLESS}(?P<secret>{QUOTED})""",
    r"\b(?:wandb|hf auth|huggingface-cli) login +(?:--\S+ +)*(?P<secret>[\w-]{16,})",
    r"(?<![\w-])(?:-u|--user) +[\w.@-]+:(?P<secret>[^\s'\"]*[^\s'\"\d][^\s'\"]*)",
    r"(?i)\b(?:bearer|authorization: (?:basic|token)) (?P<secret>[\w.~+/=-]{8,})",
    # Those whose shape gives them away.
    r"\b(?P<secret>hf_[A-Za-z0-9]{16,}|gh[pousr]_\w{16,}|(?:github_pat|wandb_v1|[sr]k_live)_\w+|AIza[\w-]{30,})",
    r"\b(?P<secret>(?:sk|glpat|xox[abp]|pypi|nvapi)-[\w-]{20,})",
    r"\b(?P<secret>(?:AKIA|ASIA)[A-Z0-9]{16}\b|eyJ[\w-]+\.[\w-]+\.[\w-]+)",
    r"(?<![\w/\\.+@-])(?P<secret>[0-9a-f]{32,})(?![\w/\\]|\.\w)",
    r"-----BEGIN [A-Z ]*PRIVATE KEY-----(?P<secret>[\s\S]+)",
]


def _replacement(match: "re.Match[str]") -> str:
    """Keeps the label, and the quotation marks around the secret."""
    before = match.string[match.start() : match.start("secret")]
    after = match.string[match.end("secret") : match.end()]
    quote = next((mark for mark in ("'", '"', "\\'", '\\"') if match["secret"].startswith(mark)), "")
    closing = quote if match["secret"][len(quote) :].endswith(quote) else ""
    return before + quote + STAND_IN + closing + after


@lru_cache(maxsize=4096)  # the tickets of a cluster repeat the same paths
def remove(text: str) -> str:
    """Returns the text with a stand-in for each secret."""
    for pattern in PATTERNS:
        text = re.sub(pattern, _replacement, text)
    return text
