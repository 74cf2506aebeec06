"""The values that a form starts from, and what a field can hold that JSON cannot."""

import re
from contextlib import suppress
from dataclasses import dataclass
from enum import Enum
from typing import Any

from registry.lib import jsontext
from testbench.forms.shapes import Shape

# As people write a number: JSON has no +5, .5, 5. or 05.
_NUMBER = re.compile(r"(?:\+|(-))?(?=\.?\d)0*+(\d*)(?:\.(\d*))?([eE][-+]?\d+)?", re.ASCII)


class Absence(Enum):
    ABSENT = "absent"


# The value of a field that is left out, which is not the same as null.
ABSENT = Absence.ABSENT


@dataclass(frozen=True)
class InvalidJsonText:
    """Text in a JSON editor that is not JSON. It stays in the value, so that it is not lost."""

    text: str
    error: str


def read_json(text: str) -> Any:
    """Read the text of a JSON editor. Returns an InvalidJsonText if it is not JSON."""
    try:
        return jsontext.parse(text)
    except jsontext.InvalidJson as error:
        return InvalidJsonText(text, f"This is {error}.")


def read_number(text: str) -> Any:
    """Read a number field. Other text stays a string, which may be a variable or be flagged."""
    if found := _NUMBER.fullmatch(text.strip()):
        sign, whole, fraction, exponent = found.groups("")
        point = "." if fraction else ""
        with suppress(jsontext.InvalidJson):
            return jsontext.parse(f"{sign}{whole or 0}{point}{fraction}{exponent}")
    return text


def skeleton(shape: Shape) -> Any:
    """Build a value that has every member, for the raw editor to start from."""
    if "default" in shape.schema:
        return shape.schema["default"]
    match shape.kind:
        case "object":
            return {name: skeleton(member) for name, member in shape.members.items()}
        case "variants":
            return skeleton(shape.children[0])
        case "choice":
            return shape.choices[0][0] if shape.choices else None
        case "json":
            return _json_skeleton(shape)
    empty_values = {"text": "", "number": 0, "boolean": False, "array": []}
    return empty_values[shape.kind]


def _json_skeleton(shape: Shape) -> Any:
    if shape.is_nullable:
        return None
    if shape.schema.get("type") == "array":
        return []
    return {} if shape.schema.keys() & {"type", "$ref", "allOf"} else ""


def untouched(shape: Shape, *, with_defaults: bool = False) -> Any:
    """Build what a required field holds before anything is typed.

    Optional members are left out, except those with a default if `with_defaults` is set.
    """
    if shape.kind == "object":
        members = {}
        for name, member in shape.members.items():
            if shape.requires(name) or (with_defaults and "default" in member.schema):
                value = untouched(member, with_defaults=with_defaults)
                if value is not ABSENT:
                    members[name] = value
        return members
    if "default" in shape.schema:
        return shape.schema["default"]
    if shape.kind == "variants":
        return untouched(shape.children[0], with_defaults=with_defaults)
    if shape.kind == "choice":
        return shape.choices[0][0] if len(shape.choices) == 1 else ABSENT
    if shape.kind == "number" or (shape.kind == "json" and "type" not in shape.schema):
        return ABSENT
    return skeleton(shape)
