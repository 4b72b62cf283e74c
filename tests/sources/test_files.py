import gzip
import io
import tarfile
import zipfile
from email.message import EmailMessage

import pytest

from envdoctor import InputError
from envdoctor.sources import files
from tests.sources.paste.samples import causes, explained

OLD_DRIVER = "GPU: NVIDIA GeForce RTX 3060\nDriver Version: 537.13\nPyTorch version: 2.9.1+cu130\n"


def zipped(member):
    buffer = io.BytesIO()
    with zipfile.ZipFile(buffer, "w") as archive:
        archive.writestr(member, OLD_DRIVER)
    return buffer.getvalue()


def mail(body, subtype="plain", attachment=None):
    message = EmailMessage()
    message["Subject"] = "help"
    message.set_content(body, subtype, cte="base64")
    if attachment:
        message.add_attachment(attachment, "application", "octet-stream", filename="env.txt")
        message.add_attachment(b"\x89PNG", "image", "png", filename="logo.png")
    return message.as_bytes()


@pytest.mark.parametrize(
    ("data", "message"),
    [
        (zipped("env.txt"), "an archive: unpack it"),
        (gzip.compress(b"x"), "an archive"),
        (tarfile.TarInfo("env.txt").tobuf(), "an archive"),
        (zipped("[Content_Types].xml"), "an office document: copy the text"),
        (b"{\\rtf1 GPU", "a word processor's document"),
        (b"%PDF-1.7", "a PDF"),
        (mail("<p>hi</p>", "html"), "a mail with no plain text"),
        (bytes(range(1, 256)), "binary"),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_what_cannot_be_read_is_refused_by_name(data, message):
    with pytest.raises(InputError, match=f"x is {message}"):
        files.decode(data, "x")


@pytest.mark.parametrize(
    "data",
    [
        mail(OLD_DRIVER),
        mail("See the file.", attachment=OLD_DRIVER.encode("utf-16")),
        OLD_DRIVER.replace(" ", "\u00a0").encode() + b"caf\xe9\n",
        OLD_DRIVER.replace(" ", "\u00a0").encode("cp1252"),
    ],
    ids=["mail", "attachment", "one stray byte", "cp1252"],
)
def test_it_gives_the_same_diagnosis(data):
    assert causes(explained(files.decode(data, "x"))) == ["driver-too-old"]


def test_text_that_is_not_utf_8_is_named_as_a_reason():
    result = explained(files.decode("驱动版本是多少".encode("gbk"), "x"))
    assert result.verdict == "unknown" and "not UTF-8" in result.next_step.title
