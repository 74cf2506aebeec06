"""Encoding a value that may be large as pieces of bytes, each of which is quick to make."""

import io
import json
import re
from collections.abc import Callable, Iterable, Iterator
from itertools import islice
from typing import Any

from registry.lib import jsontext
from registry.lib.jsontext import Deferred
from registry.lib.large_json.packed import PART_BYTES
from registry.lib.pacing import Pace

# may_be_large() looks at no more values than this, so that it is quick for any message.
MAX_SMALL_VALUES = 256
MAX_SMALL_CHARACTERS = 64 * 1024
# This many members of a collection are encoded one by one. Their size sets the size of the batches.
FIRST_MEMBERS = 8

_NOT_ASCII = re.compile(r"[^\x00-\x7f]+")


def may_be_large(value: Any) -> bool:
    """Tell quickly whether a value should be encoded in pieces. If False, it is small."""
    characters = 0
    values = [value]
    # The list grows while it is walked.
    for each in values:
        kind = type(each)
        if kind is str:
            characters += len(each)
        elif kind is dict or kind is list:
            if len(values) + len(each) > MAX_SMALL_VALUES:
                return True
            values += each.values() if kind is dict else each
        elif isinstance(each, Deferred):
            return True
    return characters > MAX_SMALL_CHARACTERS


def pieces(value: Any) -> Iterator[bytes]:
    """Encode as `jsontext.encode` does. No piece ends within a character."""
    if isinstance(value, Deferred):
        yield from value.pieces()
    elif not may_be_large(value):
        yield jsontext.encode(value)
    elif isinstance(value, str):
        yield from _string_pieces(
            value[start : start + PART_BYTES] for start in range(0, len(value), PART_BYTES)
        )
    elif isinstance(value, dict):
        yield b"{"
        yield from _member_pieces(iter(value.items()), is_object=True)
        yield b"}"
    else:
        yield from _array_pieces(value)


def _string_pieces(texts: Iterable[str]) -> Iterator[bytes]:
    yield b'"'
    for text in texts:
        yield jsontext.encode(text)[1:-1]
    yield b'"'


def _member_pieces(members: Iterator[Any], *, is_object: bool) -> Iterator[bytes]:
    """Encode members in batches. The size of each batch tells how many the next may have."""
    written = 0
    batch_length = 1
    while batch := list(islice(members, batch_length)):
        if written:
            yield b","
        size = 0
        for piece in _batch_pieces(batch, is_object=is_object):
            size += len(piece)
            yield piece
        written += len(batch)
        if written >= FIRST_MEMBERS:
            fitting = len(batch) * PART_BYTES // size
            batch_length = max(1, min(fitting, 2 * written))


def _batch_pieces(batch: list[Any], *, is_object: bool) -> Iterator[bytes]:
    if len(batch) > 1 and (whole := jsontext.encode_plain(dict(batch) if is_object else batch)):
        yield whole[1:-1]
        return
    for number, member in enumerate(batch):
        if number:
            yield b","
        if is_object:
            yield jsontext.encode(member[0]) + b":"
        yield from pieces(member[1] if is_object else member)


def _array_pieces(items: Iterable[Any]) -> Iterator[bytes]:
    yield b"["
    yield from _member_pieces(iter(items), is_object=False)
    yield b"]"


class MappedArray(Deferred):
    """An array whose items are changed as they are encoded."""

    def __init__(self, change: Callable[[Any], Any], items: list[Any]) -> None:
        self._change = change
        self._items = items

    def pieces(self) -> Iterator[bytes]:
        return _array_pieces(map(self._change, self._items))


class JsonAsText(Deferred):
    """A string that holds a value's JSON."""

    def __init__(self, value: Any) -> None:
        self._value = value

    def pieces(self) -> Iterator[bytes]:
        return _string_pieces(piece.decode() for piece in pieces(self._value))


def as_ascii(piece: bytes) -> bytes:
    """Escape all but ASCII, as `jsontext.encode_line` does."""
    if piece.isascii():
        return piece
    return _NOT_ASCII.sub(lambda match: json.dumps(match[0])[1:-1], piece.decode()).encode()


def start_of(value: Any, characters: int) -> str:
    """Get at most so many characters of a value's JSON, without encoding the rest."""
    if not may_be_large(value):
        return jsontext.to_text(value)[:characters]
    text = ""
    for piece in pieces(value):
        text += piece.decode()
        if len(text) >= characters:
            break
    return text[:characters]


async def collect(source: Iterable[bytes]) -> list[bytes]:
    """Make all the pieces, with pauses for other tasks."""
    return [piece async for piece in Pace().over(source)]


async def encode(value: Any) -> bytes:
    """Like `jsontext.encode`, for a value that may be large."""
    return await _join(pieces(value)) if may_be_large(value) else jsontext.encode(value)


async def encode_line(value: Any) -> bytes:
    """Like `jsontext.encode_line`, for a value that may be large."""
    if may_be_large(value):
        return await _join(map(as_ascii, pieces(value)))
    return jsontext.encode_line(value)


async def _join(source: Iterable[bytes]) -> bytes:
    whole = io.BytesIO()
    async for piece in Pace().over(source):
        whole.write(piece)
    return whole.getvalue()
