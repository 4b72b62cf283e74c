"""Names in Windows' paths and in scripts that put no space between words."""

import pytest

from envdoctor.model.facts import Machine
from envdoctor.redact.names import Names


@pytest.mark.parametrize(
    ("user", "text", "expected"),
    [
        ("张三", r"D:\张三的项目\env", r"D:\<user>的项目\env"),
        ("alice", "/data/alice的环境/malice", "/data/<user>的环境/malice"),
        ("alice", "/mnt/c/Users/John Smith/env and more", "/mnt/c/Users/<other>/env and more"),
        ("alice", "C:/Users/John Smith/env", "C:/Users/<other>/env"),
        ("alice", r"c:\users\johnsm~1\appdata", r"c:\users\<other>\appdata"),
        ("alice", r"C:\Users\alice\OneDrive - Contoso Ltd\env", r"C:\Users\<user>\OneDrive - <other>\env"),
        ("alice", "/Library/CloudStorage/OneDrive-Contoso/env", "/Library/CloudStorage/OneDrive-<other>/env"),
        ("alice", r"C:\Users\Public\OneDrive\env", r"C:\Users\Public\OneDrive\env"),
    ],
)
def test_names(user, text, expected):
    assert Names(Machine(user=user)).remove(text) == expected
