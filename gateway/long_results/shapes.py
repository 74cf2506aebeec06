"""The shape of a JSON value in a few words, from which an agent can write a JSONPath."""

from itertools import islice
from typing import Any

from registry.lib import jsontext

MAX_LEVELS = 4
MAX_MEMBERS = 20
_TYPE_NAMES = {str: "str", bool: "bool", int: "int", float: "float", type(None): "null"}


def shape_of(value: Any, characters: int) -> str:
    """Such as `{rows: [900 x {id: int}]}`, with as many levels as fit."""
    for levels in range(MAX_LEVELS, 0, -1):
        if len(shape := _shape(value, levels)) <= characters:
            return shape
    return shape[: characters - 1] + "…"


def _shape(value: Any, levels: int) -> str:
    if isinstance(value, list):
        if not (value and levels):
            return f"[{len(value)} items]"
        # A list's first item stands for all.
        return f"[{len(value)} x {_shape(value[0], levels - 1)}]"
    if not isinstance(value, dict):
        return _TYPE_NAMES[type(value)]
    if not levels:
        return "{…}"
    members = [
        f"{_name(name)}: {_shape(member, levels - 1)}"
        for name, member in islice(value.items(), MAX_MEMBERS)
    ]
    if len(value) > MAX_MEMBERS:
        members.append(f"and {len(value) - MAX_MEMBERS} more")
    return f"{{{', '.join(members)}}}"


def _name(name: str) -> str:
    return name[:60] if name.isidentifier() else jsontext.to_text(name[:60])
