"""Reading environment variables: their lists, and the secrets and files that they name."""

import re
from collections.abc import Mapping
from pathlib import Path

from registry.lib.documents import InvalidDocument, decode_text


class StartError(Exception):
    """Something that the person who starts the portal can put right. Shown as one line."""


def entries_in(text: str) -> list[str]:
    """Split a setting's list at its commas and spaces."""
    return re.findall(r"[^,\s]+", text)


def read_secret(env: Mapping[str, str], name: str) -> str:
    """Read the variable NAME, or else the file that NAME_FILE names."""
    value, path = env.get(name, "").strip(), env.get(f"{name}_FILE", "")
    if not path:
        return value
    if value:
        raise StartError(f"{name} and {name}_FILE are both set. Keep one.")
    raw = read_file(f"{name}_FILE", path)
    try:
        value = decode_text(raw)
    except InvalidDocument:
        raise StartError(f"{name}_FILE: {path} is not a text file.") from None
    if not value.strip():
        raise StartError(f"{name}_FILE: {path} is empty.")
    return value.strip()


def read_file(name: str, path: str) -> bytes:
    try:
        return Path(path).read_bytes()
    except OSError as error:
        raise StartError(f"{name}: cannot read {path} ({error.strerror}).") from None
