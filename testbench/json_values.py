"""Reading JSON values that come from a server or a user, and so may have any type."""

from collections.abc import Iterator
from typing import Any

from registry.lib import jsontext
from registry.lib.jsontext import JsonObject, JsonPath
from registry.protocol import as_list, as_object


def as_string(value: Any) -> str:
    """Return the value if it is a string, or else an empty string."""
    return value if isinstance(value, str) else ""


def as_objects(value: Any) -> list[JsonObject]:
    """Return a list's items, with an empty object in place of each that is no object."""
    return [as_object(item) for item in as_list(value)]


def as_plain_text(value: Any) -> str:
    """Return a string as it is, without quotes, and any other value as JSON."""
    return value if isinstance(value, str) else jsontext.to_text(value)


def leaves(value: Any, path: JsonPath = ()) -> Iterator[tuple[JsonPath, Any]]:
    """Yield each value that is neither an object nor a list, with its path."""
    if isinstance(value, dict):
        for key, member in value.items():
            yield from leaves(member, (*path, key))
    elif isinstance(value, list):
        for index, item in enumerate(value):
            yield from leaves(item, (*path, index))
    else:
        yield path, value


def dotted_path(path: JsonPath) -> str:
    return ".".join(str(key) for key in path)
