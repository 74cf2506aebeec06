"""The one reader of users' files. It takes them as people and their editors save them."""

import json
import re
import tomllib
from collections import Counter
from collections.abc import Sequence
from typing import Any

import rapidjson

from registry.lib import jsontext, yamltext
from registry.lib.jsontext import JsonObject

# After its language, a fence may have attributes such as title="mcp.json".
_OPENING_FENCE = re.compile(r"\s*(?P<fence>```+|~~~+)[ \t]*\w*(?:[ \t]+\w+=[^\n]*)?")
_FENCE_LINE = re.compile(r"^(?:```+|~~~+)(?P<info>[^\n]*)", re.MULTILINE)
_SEVERAL_BLOCKS = "Markdown with several blocks of code. Give only one of them"
# Web pages and word processors put these into what is copied from them.
_LOOKALIKES = {"\u00a0": "a no-break space", "\u201c\u201d": "a curly quote"}
# After any comments, a table's header or an assignment.
_TOML_START = re.compile(r"""(?>\s|#[^\n]*)*+(\[\[?[ \t]*[A-Za-z_][^\n,]*\]|[\w."'-]+[ \t]*=)""")
# YAML may start with a bracket too, but then seldom with a quote or another bracket.
_JSON_START = re.compile(r'\s*(/[/*]|[{\[]\s*(["{}\[\]/]|\Z))')
# A quoted name, after any comments.
_FRAGMENT_START = re.compile(r'(?>\s|//[^\n]*|/\*.*?\*/)*"', re.DOTALL)
_STRING_OR_COMMENT = re.compile(r'("(?:[^"\\]|\\.)*+")|//[^\n]*|/\*.*?\*/', re.DOTALL)
_WITH_COMMENTS = rapidjson.PM_COMMENTS | rapidjson.PM_TRAILING_COMMAS
_RAPIDJSON_ERROR = re.compile(r"Parse error at offset (\d+): (.*)")


class InvalidDocument(ValueError):
    """The message completes "The file is …"."""


def decode_text(raw: bytes) -> str:
    """Decode UTF-8, UTF-16 or UTF-32, with or without a byte-order mark."""
    encoding = json.detect_encoding(raw)
    try:
        return raw.decode(encoding)
    except UnicodeDecodeError as error:
        line = raw[: error.start].count(b"\n") + 1
        place = f"at byte {error.start}, line {line}"
        raise InvalidDocument(f"not valid {encoding.upper()} ({place})") from None


def is_json(text: str) -> bool:
    return _JSON_START.match(text) is not None


def plain_text(source: bytes | str) -> str:
    """Give a file's text with Unix line ends. A Markdown fence around it is taken off."""
    text = decode_text(source) if isinstance(source, bytes) else source
    text = text.lstrip("\ufeff").replace("\r\n", "\n").replace("\r", "\n")
    opening = _OPENING_FENCE.match(text)
    if opening is None:
        return text
    # Its line breaks stay, so that an error names the right line.
    line_breaks = "\n" * opening[0].count("\n")
    rest = text[opening.end() :].rstrip()
    closing = re.search(rf"^{opening['fence']}+[ \t]*$", rest, re.MULTILINE)
    if closing is None:
        return line_breaks + rest.removesuffix(opening["fence"])
    if _FENCE_LINE.search(rest, closing.end()):
        raise InvalidDocument(_SEVERAL_BLOCKS)
    return line_breaks + rest[: closing.start()]


def read_document(
    source: bytes | str,
    *,
    allow_yaml: bool = True,
    allow_toml: bool = False,
    allow_fragment: bool = False,
    unique_keys: bool = False,
) -> Any:
    """Read JSON, YAML or TOML as plain JSON values.

    The JSON may have comments and trailing commas, and each may stand in a Markdown fence.
    Without `allow_yaml`, whatever is not JSON gets JSON's error.
    `allow_fragment` also takes JSON members that were copied without the braces around them.
    `unique_keys` refuses a repeated key in JSON, as YAML always does.
    """

    def parse(text: str) -> Any:
        if allow_toml and _TOML_START.match(text):
            return _read_toml(text)
        if allow_fragment and _FRAGMENT_START.match(text):
            return _read_json(text, unique_keys=unique_keys, is_fragment=True)
        if allow_yaml and not is_json(text):
            try:
                return yamltext.load(text)
            except yamltext.InvalidYaml:
                # What starts with a bracket was most likely meant as JSON, so it gets JSON's error.
                if not text.lstrip().startswith(("{", "[")):
                    raise
        return _read_json(text, unique_keys=unique_keys, is_fragment=False)

    text = plain_text(source)
    try:
        return parse(text)
    except (jsontext.InvalidJson, yamltext.InvalidYaml, InvalidDocument) as error:
        if (block := _block_of_markdown(text)) is None:
            raise InvalidDocument(_with_hint(str(error), text)) from None
    try:
        return parse(block)
    except (jsontext.InvalidJson, yamltext.InvalidYaml) as error:
        raise InvalidDocument(str(error)) from None


def lines_in(source: bytes | str, paths: Sequence[Sequence[str | int]]) -> list[int | None]:
    """Find where some values are in a JSON or YAML file that read_document() has taken."""
    text = plain_text(source)
    if is_json(text):
        # Without its comments and tabs it is YAML too.
        text = _STRING_OR_COMMENT.sub(lambda found: found[1] or "\n" * found[0].count("\n"), text)
        text = text.replace("\t", " ")
    try:
        return [*yamltext.lines_of(text, paths)]
    except yamltext.InvalidYaml:
        return [None] * len(paths)


def _with_hint(message: str, text: str) -> str:
    """Add a hint if a character near the error only looks like a space or a quote."""
    place = re.search(r"line (\d{1,9})", message)
    number = int(place[1]) if place else 0
    # YAML often notices a fault only in the next line.
    near = "".join(text.split("\n")[max(number - 2, 0) : number])
    for characters, name in _LOOKALIKES.items():
        if any(character in near for character in characters):
            return f"{message}. There is {name} near that place, which may be the cause"
    return message


def _block_of_markdown(text: str) -> str | None:
    """Find the block of code in a text that has words before it. Its lines keep their numbers."""
    fences = list(_FENCE_LINE.finditer(text))
    if len(fences) < 2:
        return None
    if len(fences) > 2 or fences[1]["info"].strip():
        raise InvalidDocument(_SEVERAL_BLOCKS)
    opening, closing = fences
    return "\n" * text.count("\n", 0, opening.end()) + text[opening.end() : closing.start()]


def _read_toml(text: str) -> Any:
    try:
        # By way of JSON, so that a date becomes text, and the limits on depth and numbers apply.
        plain = json.dumps(tomllib.loads(text), default=str)
    except RecursionError:
        raise InvalidDocument(jsontext.TOO_DEEP) from None
    except ValueError as error:
        raise InvalidDocument(f"not valid TOML: {error}") from None
    return jsontext.parse(plain)


def _read_json(text: str, *, unique_keys: bool, is_fragment: bool) -> Any:
    # What was copied out of a larger file often ends in a comma, or in half a fence.
    trimmed = text.rstrip(",` \t\r\n")
    if trimmed.endswith(("}", "]")):
        text = trimmed
    before, after = ("{", "\n}") if is_fragment else ("", "")
    whole = before + text + after
    try:
        value = jsontext.parse(whole)
    except jsontext.JsonSyntaxError:
        # Only now, since rapidjson refuses the lone surrogates that plain JSON may hold.
        kind = _UniqueKeysDecoder if unique_keys else rapidjson.Decoder
        decoder = kind(parse_mode=_WITH_COMMENTS, number_mode=rapidjson.NM_NONE)
        try:
            value = decoder(whole)
        except (ValueError, RecursionError) as error:
            raise _explained(error, text, shift=len(before)) from None
        # This applies the limits on depth and numbers.
        return jsontext.parse(json.dumps(value))
    return json.loads(whole, object_pairs_hook=_unique_members) if unique_keys else value


class _UniqueKeysDecoder(rapidjson.Decoder):
    def start_object(self) -> list[tuple[str, Any]]:
        return []

    def end_object(self, pairs: list[tuple[str, Any]]) -> JsonObject:
        return _unique_members(pairs)


def _unique_members(pairs: list[tuple[str, Any]]) -> JsonObject:
    for key, times in Counter(key for key, _ in pairs).items():
        if times > 1:
            name = jsontext.to_text(key)
            raise InvalidDocument(f"ambiguous: the key {name} is there {times} times in one object")
    return dict(pairs)


def _explained(error: Exception, text: str, *, shift: int) -> InvalidDocument:
    """Turn rapidjson's offset in bytes into a line and a column of the user's text."""
    if isinstance(error, InvalidDocument):
        return error
    if isinstance(error, RecursionError):
        return InvalidDocument(jsontext.TOO_DEEP)
    if (found := _RAPIDJSON_ERROR.match(str(error))) is None:
        return InvalidDocument(f"not valid JSON: {error}")
    offset = int(found[1]) - shift
    lines = text.encode()[:offset].decode(errors="ignore").split("\n")
    place = f"line {len(lines)}, column {len(lines[-1]) + 1}"
    return InvalidDocument(f"not valid JSON: {found[2].removesuffix('.')} at {place}")
