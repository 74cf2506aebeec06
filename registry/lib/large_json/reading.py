"""Reading large JSON, a part at a time, by the same rules as `jsontext.parse`.

The regular expressions here only find where a part may end. The JSON parser judges each part.
"""

import re
from codecs import BOM_UTF8
from collections.abc import Set
from functools import cache
from typing import Any

from registry.lib import jsontext, limits
from registry.lib.jsontext import InvalidJson, JsonSyntaxError
from registry.lib.large_json.packed import PART_BYTES, LargeMember, PackedCollection, PackedText
from registry.lib.pacing import Pace

# A message up to this size is parsed at once.
SMALL_BYTES = 128 * 1024
# A member that is nested deeper is read like a large one: level by level.
_PATTERN_DEPTH = 20

_STRING = rb'"(?>(?:[^"\\]++|\\.)*)"'
# Whole characters of a string. It ends before a quote, or before an escape that is cut short.
_CHARACTERS = re.compile(rb'(?:[^"\\]++|\\[^u]|\\u....)*')
_SPACE = re.compile(rb"[ \t\r\n]*")
_NUMBER_OR_WORD = re.compile(rb"[\w.+-]*")
_ESCAPED_SURROGATE_BYTES = len(rb"\ud83d")


@cache
def _members_pattern(depth: int) -> re.Pattern[bytes]:
    """Match whole members of an array or an object, whose own brackets nest at most so deep."""
    nested = b"(?!)"
    for _ in range(depth):
        nested = rb'[\[{](?>(?:[^"\[\]{}]++|%b|%b)*)[\]}]' % (_STRING, nested)
    member = rb'(?>(?:[^"\[\]{},]++|%b|%b)*)(?=[,\]}])' % (_STRING, nested)
    return re.compile(rb"%b(?:,%b)*" % (member, member))


class _Reader:
    def __init__(self, data: bytes) -> None:
        self._data = data
        self._position = len(BOM_UTF8) if data.startswith(BOM_UTF8) else 0
        self._pace = Pace()

    async def read_document(self) -> Any:
        value = await self._read_value(limits.JSON_DEPTH)
        if self._peek():
            raise self._syntax_error("Extra data")
        return value

    async def _read_value(self, levels_left: int) -> Any:
        first = self._peek()
        if first == b'"':
            return await self._read_string()
        if first in (b"[", b"{"):
            if levels_left == 0:
                raise InvalidJson(jsontext.TOO_DEEP)
            return await self._read_collection(levels_left - 1, is_object=first == b"{")
        return self._parse_up_to(self._end_of(_NUMBER_OR_WORD, len(self._data)))

    async def _read_collection(self, levels_left: int, *, is_object: bool) -> PackedCollection:
        packed = PackedCollection(is_object=is_object)
        opening, closing = packed.brackets
        pattern = _members_pattern(min(levels_left, _PATTERN_DEPTH))
        self._expect(opening)
        while packed.parts or self._peek() != closing:
            await self._pace.step()
            self._peek()
            end = self._end_of(pattern, self._position + PART_BYTES)
            if end > self._position:
                packed.append(self._parse_up_to(end, opening, closing))
            else:
                name = await self._read_name() if is_object else None
                packed.parts.append(LargeMember(name, await self._read_value(levels_left)))
            if self._peek() == closing:
                break
            self._expect(b",")
        self._expect(closing)
        return packed

    async def _read_name(self) -> str:
        name: str = await unpack(await self._read_string())
        self._expect(b":")
        return name

    async def _read_string(self) -> PackedText:
        packed = PackedText()
        self._expect(b'"')
        while not self._data.startswith(b'"', self._position):
            await self._pace.step()
            end = self._end_of(_CHARACTERS, self._character_start(self._position + PART_BYTES))
            if end == self._position:
                raise self._syntax_error("Unterminated string or invalid escape")
            text = self._parse_up_to(end, b'"', b'"')
            if len(text) > 1 and "\ud800" <= text[-1] <= "\udbff":
                # The next part may begin with the other half of this surrogate pair.
                text = text[:-1]
                self._position -= _ESCAPED_SURROGATE_BYTES
            packed.append(text)
        self._position += 1
        return packed

    def _character_start(self, position: int) -> int:
        """Move back to the first byte of a UTF-8 character, which has at most three more."""
        for _ in range(3):
            if b"\x80" <= self._data[position : position + 1] <= b"\xbf":
                position -= 1
        return position

    def _end_of(self, pattern: re.Pattern[bytes], limit: int) -> int:
        match = pattern.match(self._data, self._position, limit)
        return match.end() if match else self._position

    def _parse_up_to(self, end: int, opening: bytes = b"", closing: bytes = b"") -> Any:
        try:
            value = jsontext.parse(opening + self._data[self._position : end] + closing)
        except InvalidJson as error:
            raise type(error)(f"{error}, in the part from byte {self._position}") from None
        self._position = end
        return value

    def _peek(self) -> bytes:
        """Skip white space, and return the next byte. It is empty at the end."""
        self._position = self._end_of(_SPACE, len(self._data))
        return self._data[self._position : self._position + 1]

    def _expect(self, mark: bytes) -> None:
        if self._peek() != mark:
            raise self._syntax_error(f"Expecting {mark.decode()!r}")
        self._position += 1

    def _syntax_error(self, cause: str) -> JsonSyntaxError:
        return JsonSyntaxError(f"not valid JSON: {cause} at byte {self._position}")


async def read_packed(data: bytes) -> Any:
    """Read JSON, and give a string, an array or an object packed. Raises InvalidJson."""
    return await _Reader(data).read_document()


async def parse(data: bytes) -> Any:
    """Like `jsontext.parse`, for a message that may be large."""
    if len(data) <= SMALL_BYTES:
        return jsontext.parse(data)
    return await unpack(await read_packed(data))


async def unpack_top_level(value: Any) -> Any:
    """Turn a packed array or object into a list or a dict, whose large members stay packed."""
    if not isinstance(value, PackedCollection):
        return value
    members: Any = {} if value.is_object else []
    pace = Pace()
    for part in value.parts:
        _add(members, value.decode(part))
        await pace.step()
    return members


async def unpack(value: Any, *, keep: Set[str] = frozenset()) -> Any:
    """Turn whatever is packed in a value into plain JSON values.

    `keep` has the paths of members that may stay packed, such as "content.text". An array adds
    nothing to a path.
    """
    return await _Unpacker(keep).unpack(value, "")


class _Unpacker:
    def __init__(self, keep: Set[str]) -> None:
        self._keep = keep
        self._pace = Pace()

    async def unpack(self, value: Any, path: str) -> Any:
        await self._pace.step()
        if path in self._keep:
            return value
        if isinstance(value, PackedText):
            return "".join([text async for text in self._pace.over(value.texts())])
        if isinstance(value, PackedCollection):
            return await self._unpack_collection(value, path)
        if isinstance(value, list):
            return [await self.unpack(item, path) for item in value]
        if isinstance(value, dict):
            return {
                name: await self.unpack(member, f"{path}.{name}" if path else name)
                for name, member in value.items()
            }
        return value

    async def _unpack_collection(self, packed: PackedCollection, path: str) -> Any:
        members: Any = {} if packed.is_object else []
        async for part in self._pace.over(packed.parts):
            decoded = packed.decode(part)
            if isinstance(part, LargeMember):
                decoded = await self.unpack(decoded, path)
            _add(members, decoded)
        return members


def _add(members: Any, more: Any) -> None:
    if isinstance(members, dict):
        members.update(more)
    else:
        members.extend(more)
