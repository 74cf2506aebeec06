"""Large JSON values that are held as encoded parts, and not as Python objects."""

from collections.abc import Iterator
from typing import Any, NamedTuple

from registry.lib import jsontext
from registry.lib.jsontext import Deferred

# Parsing or encoding this much takes less than a millisecond.
PART_BYTES = 8 * 1024


class PackedText(Deferred):
    """A string. Each part is some of its characters, escaped as in JSON."""

    def __init__(self) -> None:
        self.characters = 0
        self._parts: list[bytes] = []

    def append(self, text: str) -> None:
        self.characters += len(text)
        self._parts.append(jsontext.encode(text)[1:-1])

    def texts(self) -> Iterator[str]:
        """Decode the parts, one at a time."""
        for part in self._parts:
            yield jsontext.parse(b'"%b"' % part)

    def pieces(self) -> Iterator[bytes]:
        yield b'"'
        yield from self._parts
        yield b'"'


class LargeMember(NamedTuple):
    """A member that is too large to share a part with others. In an array it has no name."""

    name: str | None
    value: Any


class PackedCollection(Deferred):
    """An array or an object. Each part is a LargeMember, or some whole members as JSON."""

    def __init__(self, *, is_object: bool) -> None:
        self.is_object = is_object
        self.parts: list[bytes | LargeMember] = []

    @property
    def brackets(self) -> tuple[bytes, bytes]:
        return (b"{", b"}") if self.is_object else (b"[", b"]")

    def append(self, members: list[Any] | dict[str, Any]) -> None:
        if members:
            self.parts.append(jsontext.encode(members)[1:-1])

    def decode(self, part: bytes | LargeMember) -> Any:
        """Get a part's members, as a list or a dict. A large member stays packed."""
        if isinstance(part, LargeMember):
            return {part.name: part.value} if self.is_object else [part.value]
        opening, closing = self.brackets
        return jsontext.parse(opening + part + closing)

    def pieces(self) -> Iterator[bytes]:
        opening, closing = self.brackets
        yield opening
        for number, part in enumerate(self.parts):
            if number:
                yield b","
            if isinstance(part, bytes):
                yield part
                continue
            if self.is_object:
                yield jsontext.encode(part.name) + b":"
            if isinstance(part.value, Deferred):
                yield from part.value.pieces()
            else:
                yield jsontext.encode(part.value)
        yield closing


def is_object(value: Any) -> bool:
    """Whether the value is a JSON object, packed or not."""
    return isinstance(value, dict) or (isinstance(value, PackedCollection) and value.is_object)
