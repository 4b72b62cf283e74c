"""Reads a TOML file of the knowledge base, or a site's own, into its type."""

from pathlib import Path
from typing import Annotated, TypeVar

import msgspec

from envdoctor.base import resources
from envdoctor.base.errors import InputError

LARGEST_FILE = 1 << 20
Text = Annotated[str, msgspec.Meta(min_length=1)]
Content = TypeVar("Content")


class Table(msgspec.Struct, frozen=True, forbid_unknown_fields=True):
    """A TOML table, in which a misspelt key is an error."""


def read(path: Path, kind: type[Content]) -> Content:
    """Raises InputError, naming the file and the key, for any mistake."""
    from tomli import TOMLDecodeError, loads  # compiled, and three times as fast as tomllib

    try:
        with path.open("rb") as file:
            data = file.read(LARGEST_FILE + 1)
        if len(data) > LARGEST_FILE:
            raise InputError(f"{path}: too large to be a rule file")
        return msgspec.convert(loads(data.decode("utf-8-sig")), kind)
    except OSError as error:
        raise InputError(f"{path}: cannot read the rule file: {error.strerror}") from None
    except UnicodeDecodeError:
        raise InputError(f"{path}: a rule file must be saved as UTF-8 text") from None
    except (TOMLDecodeError, RecursionError) as error:
        raise InputError(f"{path}: not valid TOML: {error}") from None
    except msgspec.ValidationError as error:
        complaint, _, key = str(error).replace("`", "'").partition(" - at ")
        place = key.strip("'").replace("key' in '", "").lstrip("$.")
        raise InputError(": ".join(filter(None, [str(path), place, complaint]))) from None


def read_builtin(name: str, kind: type[Content]) -> Content:
    """Reads a file of the knowledge base. In a wheel, that is the JSON copy which scripts/build_hook.py made."""
    path = resources.folder("knowledge") / name
    copy = path.with_suffix(".json")
    if copy.exists():
        return msgspec.json.decode(copy.read_bytes(), type=kind)
    return read(path, kind)
