"""The values that a form starts from, and what a field can hold that JSON cannot."""

from collections.abc import Iterator
from contextlib import suppress
from dataclasses import dataclass
from enum import Enum
from typing import Any

from registry.lib import jsontext
from registry.lib.jsontext import JsonPath
from testbench.forms.shapes import Shape


class Absence(Enum):
    ABSENT = "absent"


ABSENT = Absence.ABSENT


@dataclass(frozen=True)
class Unreadable:
    """Text in a JSON editor that is not JSON."""

    text: str
    fault: str


def read_json(text: str) -> Any:
    try:
        return jsontext.parse(text)
    except jsontext.InvalidJson as error:
        return Unreadable(text, f"This is {error}.")


def read_number(text: str) -> Any:
    """Anything else stays text, which the schema then flags, and which may be a variable."""
    with suppress(jsontext.InvalidJson):
        if type(number := jsontext.parse(text)) in (int, float):
            return number
    return text


def leaves(value: Any, path: JsonPath = ()) -> Iterator[tuple[JsonPath, Any]]:
    if isinstance(value, dict | list):
        for key, inner in value.items() if isinstance(value, dict) else enumerate(value):
            yield from leaves(inner, (*path, key))
    else:
        yield path, value


def skeleton(shape: Shape) -> Any:
    """A value with every member, for the raw editor to start from."""
    if "default" in shape.schema:
        return shape.schema["default"]
    match shape.kind:
        case "object":
            return {name: skeleton(member) for name, member in shape.members.items()}
        case "variants":
            return skeleton(shape.inner[0])
        case "choice":
            return shape.choices[0][0] if shape.choices else None
        case "json" if shape.is_nullable:
            return None
        case "json" if shape.schema.get("type") == "array":
            return []
        case "json":
            return {} if shape.schema.keys() & {"type", "$ref", "allOf"} else ""
    return {"text": "", "number": 0, "boolean": False, "array": []}[shape.kind]


def untouched(shape: Shape, *, with_defaults: bool = False) -> Any:
    """What a required field holds before anything is typed. An optional one holds nothing."""
    if shape.kind == "object":
        members = {
            name: untouched(member, with_defaults=with_defaults)
            for name, member in shape.members.items()
            if shape.requires(name) or (with_defaults and "default" in member.schema)
        }
        return {name: value for name, value in members.items() if value is not ABSENT}
    if "default" in shape.schema:
        return shape.schema["default"]
    if shape.kind == "variants":
        return untouched(shape.inner[0], with_defaults=with_defaults)
    if shape.kind == "choice" and len(shape.choices) == 1:
        return shape.choices[0][0]
    is_blank = shape.kind in ("number", "choice") or (
        shape.kind == "json" and "type" not in shape.schema
    )
    return ABSENT if is_blank else skeleton(shape)
