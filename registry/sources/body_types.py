"""Telling text from binary data in an HTTP body, whose Content-Type may be missing or wrong."""

import codecs
import json
import re

from registry.outbound.http import Response

UNKNOWN_TYPE = "application/octet-stream"
GZIP = "application/gzip"
ZIP = "application/zip"
# Only this much of a body is searched for control characters.
SAMPLE_BYTES = 8 * 1024

_SIGNATURES = {
    b"%PDF-": "application/pdf",
    b"\x1f\x8b\x08": GZIP,
    b"PK\x03\x04": ZIP,
    b"\x89PNG\r\n": "image/png",
    b"\xff\xd8\xff": "image/jpeg",
    b"GIF87a": "image/gif",
    b"GIF89a": "image/gif",
}
_BYTE_ORDER_MARKS = (codecs.BOM_UTF8, codecs.BOM_UTF16_LE, codecs.BOM_UTF16_BE, codecs.BOM_UTF32_BE)
_TEXT_TYPE = re.compile(r"text/.*|.*[/+-](json|ndjson|xml|yaml|javascript|urlencoded)")
# A short body of these types may be valid text by chance.
_BINARY_TYPE = re.compile(r"(video|font)/.*|.*[/+.-](pdf|g?zip|tar|protobuf|msgpack|cbor|wasm)")
# White space is left out, and so is the escape character, which colours logs.
_CONTROL_CHARACTER = re.compile(r"[\x00-\x08\x0e-\x1a\x1c-\x1f]")
_CHARSET_IN_MARKUP = re.compile(
    rb"""<(?:\?xml[^>]*encoding|meta[^>]*charset)\s*=\s*["']?([\w-]+)""", re.IGNORECASE
)


def type_by_signature(body: bytes) -> str | None:
    return next((name for start, name in _SIGNATURES.items() if body.startswith(start)), None)


def is_labelled_text(response: Response) -> bool:
    return bool(response.charset or _TEXT_TYPE.fullmatch(response.content_type))


def is_file(response: Response, body: bytes) -> bool:
    """Whether the body is of a binary format, even if it could be decoded as text."""
    if type_by_signature(body):
        return True
    # Some APIs keep a download's Content-Type when they answer with JSON.
    return bool(_BINARY_TYPE.fullmatch(response.content_type)) and not body.startswith((b"{", b"["))


def file_type(response: Response, body: bytes) -> str:
    """Give the media type of a binary body: the stated one, unless that says text or nothing."""
    stated = response.content_type
    if stated == UNKNOWN_TYPE or _TEXT_TYPE.fullmatch(stated):
        return type_by_signature(body) or UNKNOWN_TYPE
    return stated


def text_encoding(response: Response, body: bytes) -> str | None:
    """Find the encoding in which to read a body. Returns None if its start is not text."""
    encoding = _stated_encoding(response, body)
    sample = body[:SAMPLE_BYTES].decode(encoding, errors="replace")
    if not _CONTROL_CHARACTER.search(sample):
        return encoding
    # A text may have a stray control character. The sample's end may be half a character.
    is_clean = "\x00" not in sample and "\ufffd" not in sample[:-1]
    return encoding if is_clean and is_labelled_text(response) else None


def _stated_encoding(response: Response, body: bytes) -> str:
    if body.startswith(_BYTE_ORDER_MARKS) and is_labelled_text(response):
        return json.detect_encoding(body)
    charset = response.charset
    if not charset and (match := _CHARSET_IN_MARKUP.search(body[:1024])):
        charset = match[1].decode()
    try:
        # This fails for an unknown charset, and for a codec such as idna, which is not one.
        b"\xff".decode(charset or "", errors="replace")
    except (LookupError, ValueError):
        return "utf-8-sig"
    return charset or "utf-8-sig"
