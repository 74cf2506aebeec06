"""Reading secrets and files that environment variables name."""

from collections.abc import Mapping
from pathlib import Path


class StartError(Exception):
    """Something that the person who starts the portal can put right. Shown as one line."""


def read_secret(env: Mapping[str, str], name: str) -> str:
    """From NAME, or from the file that NAME_FILE names."""
    value, path = env.get(name, "").strip(), env.get(f"{name}_FILE", "")
    if not path:
        return value
    if value:
        raise StartError(f"{name} and {name}_FILE are both set. Keep one.")
    raw = read_file(f"{name}_FILE", path)
    try:
        value = raw.decode("utf-16" if raw[:2] in (b"\xff\xfe", b"\xfe\xff") else "utf-8-sig")
    except UnicodeDecodeError:
        raise StartError(f"{name}_FILE: {path} is not a text file.") from None
    if not value.strip():
        raise StartError(f"{name}_FILE: {path} is empty.")
    return value.strip()


def read_file(name: str, path: str) -> bytes:
    try:
        return Path(path).read_bytes()
    except OSError as error:
        raise StartError(f"{name}: cannot read {path} ({error.strerror}).") from None
