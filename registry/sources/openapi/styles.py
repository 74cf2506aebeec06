"""Writing a value in one of OpenAPI's styles, for a path, a query, a header, a cookie or a form.

A value that could not be told from another once it is written is refused.
"""

from collections.abc import Callable, Iterator
from typing import Any

from registry.lib import jsontext
from registry.lib.jsontext import JsonObject
from registry.sources.http_tools import UnsendableArguments

# Makes a name or a value safe for its place, such as by percent-encoding.
Escape = Callable[[str], str]

# The last is Swagger 2's collectionFormat tsv.
DELIMITERS = {"spaceDelimited": " ", "pipeDelimited": "|", "tabDelimited": "\t"}
# A float holds every integer up to this.
_EXACT_INTEGERS = 2**53


def as_text(value: Any) -> str:
    """Write a value as it is, or else as JSON. No style defines a list or object within another."""
    # JSON Schema takes 5.0 for an integer, but servers' parsers do not.
    if isinstance(value, float) and value.is_integer() and abs(value) < _EXACT_INTEGERS:
        value = int(value)
    return value if isinstance(value, str) else jsontext.to_text(value)


class Styled:
    """Writes the values of one parameter or form member, by its entry in the recipe."""

    def __init__(self, entry: JsonObject, escape: Escape) -> None:
        self._name: str = entry["name"]
        self._style: str = entry["style"]
        self._explodes: bool = entry["explode"]
        self._escape = escape

    def text(self, value: Any) -> str:
        """Write a value as one text, for a path or a header."""
        if self._style == "matrix":
            pairs = self.pairs(value)
            return "".join(f";{name}={text}" if text else f";{name}" for name, text in pairs)
        if self._style == "label":
            return "." + self._joined(value, "." if self._explodes else ",")
        return self._joined(value, self._delimiter)

    def pairs(self, value: Any) -> list[tuple[str, str]]:
        """Write a value as escaped names and texts, for a query, a cookie or a form."""
        if self._style == "deepObject":
            found = list(self._bracketed(self._name, value))
        elif self._style == "json" or not isinstance(value, dict | list):
            return [(self._escape(self._name), self._joined(value, ""))]
        elif self._explodes and isinstance(value, dict):
            found = [(key, as_text(inner)) for key, inner in value.items() if inner is not None]
        elif self._explodes and isinstance(value, list):
            found = [(self._name, as_text(item)) for item in self._items(value)]
        else:
            return [(self._escape(self._name), self._joined(value, self._delimiter))]
        return [(self._escape(name), self._escape(text)) for name, text in found]

    @property
    def _delimiter(self) -> str:
        return self._escape(DELIMITERS[self._style]) if self._style in DELIMITERS else ","

    def _joined(self, value: Any, delimiter: str) -> str:
        if self._style == "json":
            return self._escape(jsontext.encode_line(value).decode())
        if isinstance(value, list):
            return delimiter.join(self._piece(item, delimiter) for item in self._items(value))
        if not isinstance(value, dict):
            return self._escape(as_text(value))
        between = "=" if self._explodes else delimiter
        return delimiter.join(
            self._piece(key, delimiter, between) + between + self._piece(inner, delimiter)
            for key, inner in value.items()
            if inner is not None
        )

    def _piece(self, value: Any, *delimiters: str) -> str:
        text = self._escape(as_text(value))
        if any(delimiter in text for delimiter in delimiters):
            raise UnsendableArguments(
                f"{self._name} cannot hold {as_text(value)[:100]!r}, which has the character that "
                "separates its parts"
            )
        return text

    def _items(self, items: list[Any]) -> list[Any]:
        if None in items:
            raise UnsendableArguments(f"the list {self._name} cannot hold null")
        return items

    def _bracketed(self, name: str, value: Any) -> Iterator[tuple[str, str]]:
        """Write a deepObject. OpenAPI defines one level; the rest follows PHP, Rails and qs."""
        if isinstance(value, list):
            for index, item in enumerate(self._items(value)):
                yield from self._bracketed(f"{name}[{index}]", item)
        elif isinstance(value, dict):
            for key, inner in value.items():
                if not key or "[" in key or "]" in key:
                    raise UnsendableArguments(
                        f"a member of {self._name} cannot be named {key[:100]!r}, since its name "
                        "is sent in square brackets"
                    )
                yield from self._bracketed(f"{name}[{key}]", inner)
        elif value is not None:
            yield name, as_text(value)


def refuse_shared_names(names_by_owner: dict[str, set[str]]) -> None:
    """Refuse two arguments that would be sent under one name, as exploded objects may be."""
    owners: dict[str, str] = {}
    for owner, names in names_by_owner.items():
        for name in sorted(names):
            if owners.setdefault(name, owner) != owner:
                raise UnsendableArguments(
                    f"{owners[name]} and {owner} would both be sent as {name[:100]}"
                )
