"""What a file asks for, whatever its format: members as the API takes them."""

import re
from dataclasses import dataclass, field
from typing import Any, Literal

from registry.catalog.names import is_legal
from registry.lib.jsontext import JsonObject, to_text


class BadEntry(Exception):
    pass


@dataclass
class Entry:
    kind: Literal["bundle", "route"]
    name: str
    members: JsonObject = field(default_factory=dict)
    # The portal's own export says all, so what it leaves out is reset.
    is_whole: bool = False
    warnings: list[str] = field(default_factory=list)
    error: str = ""


def bundle_id_for(name: str) -> str:
    if is_legal(name):
        return name
    words = re.sub(r"[^A-Za-z0-9_]+", "-", name.rstrip("/").rpartition("/")[2]).strip("-_")
    return (words if words[:1].isalpha() else f"server-{words}")[:60].rstrip("-")


def as_text(value: Any, what: str) -> str:
    """People write a port or a flag without quotes."""
    if isinstance(value, dict | list) or value is None:
        raise BadEntry(f"{what} must be text.")
    return value if isinstance(value, str) else to_text(value)
