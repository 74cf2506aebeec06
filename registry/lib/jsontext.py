"""JSON in and out without loss: plain dicts, key order kept, integers exact."""

import json
import math
from abc import ABC, abstractmethod
from codecs import BOM_UTF8
from collections.abc import Iterator
from typing import Any, NoReturn

from pydantic_core import PydanticSerializationError, to_json

from registry.lib import limits

JsonObject = dict[str, Any]
JsonPath = tuple[str | int, ...]


class InvalidJson(ValueError):
    """The message completes "The body is …"."""


class JsonSyntaxError(InvalidJson):
    """Malformed, as opposed to over a limit."""


class Deferred(ABC):
    """Stands for a large value, and writes that value's JSON. See `registry.lib.large_json`."""

    @abstractmethod
    def pieces(self) -> Iterator[bytes]:
        """Give the JSON in UTF-8, in pieces that are each quick to make."""

    def plain(self) -> Any:
        """Build the value itself, all at once. That holds up the event loop."""
        return json.loads(b"".join(self.pieces()))


def _plain(value: Any) -> Any:
    if not isinstance(value, Deferred):
        raise TypeError(f"A {type(value).__name__} is not a JSON value")
    return value.plain()


def _finite(literal: str) -> float:
    number = float(literal)
    if math.isinf(number):
        raise InvalidJson(f"not valid JSON: the number {literal[:40]} is out of range")
    return number


def _refuse_constant(literal: str) -> NoReturn:
    raise InvalidJson(f"not valid JSON: {literal} is not a JSON value")


_decoder = json.JSONDecoder(parse_float=_finite, parse_constant=_refuse_constant)
_unicode_encoder = json.JSONEncoder(ensure_ascii=False, separators=(",", ":"), default=_plain)
_ascii_encoder = json.JSONEncoder(separators=(",", ":"), default=_plain)
TOO_DEEP = f"nested deeper than the limit of {limits.JSON_DEPTH} levels"


def parse(raw: bytes | str) -> Any:
    """Read one protocol message, which must be UTF-8."""
    try:
        text = raw.removeprefix(BOM_UTF8).decode() if isinstance(raw, bytes) else raw
        value = _decode(text)
    except UnicodeDecodeError as error:
        raise InvalidJson(f"not valid UTF-8 (at byte {error.start})") from None
    except json.JSONDecodeError as error:
        place = f"line {error.lineno}, column {error.colno}"
        cause = error.msg.removesuffix(" at")
        raise JsonSyntaxError(f"not valid JSON: {cause} at {place}") from None
    except RecursionError:
        raise InvalidJson(TOO_DEEP) from None
    except InvalidJson:
        raise
    except ValueError:
        raise InvalidJson("not valid JSON: an integer has more than 4,300 digits") from None
    # A text with few brackets cannot be too deep, so nearly no message has to be walked.
    if text.count("{") + text.count("[") > limits.JSON_DEPTH and _is_too_deep(value):
        raise InvalidJson(TOO_DEEP)
    return value


def _decode(text: str) -> Any:
    # Nearly every message is one object with no white space around it, and takes the short way.
    if text.startswith("{") and text.endswith("}"):
        value, end = _decoder.raw_decode(text)
        if end == len(text):
            return value
    return _decoder.decode(text)


def _is_too_deep(value: Any) -> bool:
    level = [value] if isinstance(value, dict | list) else []
    for _ in range(limits.JSON_DEPTH):
        level = [
            child
            for parent in level
            for child in (parent.values() if isinstance(parent, dict) else parent)
            if isinstance(child, dict | list)
        ]
        if not level:
            return False
    return True


def encode(value: Any) -> bytes:
    try:
        return to_json(value)
    except PydanticSerializationError:
        # backslashreplace writes a lone surrogate as the JSON escape that it arrived as.
        return _unicode_encoder.encode(value).encode(errors="backslashreplace")


def encode_plain(value: Any) -> bytes | None:
    """Encode, unless the value holds something deferred or a lone surrogate."""
    try:
        return to_json(value)
    except PydanticSerializationError:
        return None


def to_text(value: Any) -> str:
    return encode(value).decode()


def encode_line(value: Any) -> bytes:
    """Encode as ASCII, since some line readers also break at U+2028 and U+0085."""
    return _ascii_encoder.encode(value).encode()


def to_indented_text(value: Any) -> str:
    return storable(json.dumps(value, ensure_ascii=False, indent=2))


def canonical(value: Any) -> str:
    """A text that is equal for values that differ only in key order. It tells 1 from true."""
    return json.dumps(value, sort_keys=True)


def storable(text: str) -> str:
    """Spell out NUL and lone surrogates, which no database column or page can hold."""
    return text.encode(errors="backslashreplace").decode().replace("\x00", "\\u0000")
