"""An entry: one bundle or route that a file asks for, in the API's terms, whatever the format."""

import re
import shlex
from dataclasses import dataclass, field
from typing import Any, Literal

from registry.catalog.names import is_legal
from registry.lib.jsontext import JsonObject, to_text


class BadEntry(Exception):
    """One entry cannot be imported. The file's other entries still are."""


@dataclass
class ToolFilter:
    """The tools that a client lets its agent use, as globs for a route's `allow` and `deny`."""

    allow: list[str] | None = None
    deny: list[str] | None = None
    # The members of the client's file that it comes from.
    sources: list[str] = field(default_factory=list)


@dataclass
class Entry:
    kind: Literal["bundle", "route"]
    name: str
    members: JsonObject = field(default_factory=dict)
    # The portal's own export is complete, so a member that it leaves out is reset.
    is_from_export: bool = False
    warnings: list[str] = field(default_factory=list)
    # The names of the file's members that have no equivalent here.
    left_out: list[str] = field(default_factory=list)
    tool_filter: ToolFilter = field(default_factory=ToolFilter)
    error: str = ""


def bundle_id_for(name: str) -> str:
    """Make a legal bundle ID from a server's name, such as "io.github.acme/weather"."""
    if is_legal(name):
        return name
    last_part = name.rstrip("/").rpartition("/")[2]
    slug = re.sub(r"[^A-Za-z0-9_]+", "-", last_part).strip("-_")
    if not slug[:1].isalpha():
        slug = f"server-{slug}"
    return slug[:60].rstrip("-")


def as_text(value: Any, what: str) -> str:
    """Turn a scalar into text, since people write a port or a flag without quotes."""
    if isinstance(value, dict | list) or value is None:
        raise BadEntry(f"{what} must be text.")
    return value if isinstance(value, str) else to_text(value)


def split_command(line: str) -> list[str]:
    """Split a command line into words, as a shell would."""
    try:
        return shlex.split(line)
    except ValueError as error:
        raise BadEntry(f"Its command cannot be split: {error}.") from None
