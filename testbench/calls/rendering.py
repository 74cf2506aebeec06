"""A result as blocks to show. Whatever a server sent stays text, an image or a sound."""

import base64
import json
import re
from contextlib import suppress
from dataclasses import dataclass, field, replace
from functools import partial
from typing import Any, Literal

from registry.lib import jsontext
from registry.lib.jsontext import JsonObject
from registry.protocol import as_object
from testbench.calls.calling import GET, READ

Kind = Literal["text", "json", "json text", "image", "audio", "link", "binary"]

MAX_BLOCKS = 200

_PLAYABLE = re.compile(r"(image|audio)/[\w.+-]+", re.ASCII)
_TEXTUAL = re.compile(r"text/.*|.*[/+](json|xml|yaml|javascript)")


@dataclass(frozen=True)
class Block:
    kind: Kind
    # Text, a JSON value, or base64.
    content: Any = ""
    label: str = ""
    uri: str = ""
    mime_type: str = ""
    size: int | None = None

    @property
    def data_url(self) -> str:
        """Only an img or an audio element gets the server's type, and neither runs anything."""
        media_type = _bare(self.mime_type) if self.kind != "binary" else "application/octet-stream"
        return f"data:{media_type};base64,{self.content}"

    @property
    def file_name(self) -> str:
        return re.sub(r"[^\w.-]", "_", self.uri.rstrip("/").rpartition("/")[2])[-100:] or "download"


@dataclass(frozen=True)
class Part:
    """A prompt's message, or all of any other result."""

    blocks: list[Block]
    role: str = ""


@dataclass(frozen=True)
class Rendering:
    parts: list[Part] = field(default_factory=list)
    description: str = ""
    left_out: int = 0


def render_result(method: str, result: Any) -> Rendering:
    member = {GET: "messages", READ: "contents"}.get(method, "content")
    entries = as_object(result).get(member, [])
    if not isinstance(result, dict) or not isinstance(entries, list):
        return Rendering(
            [Part([_text(result) if isinstance(result, str) else Block("json", result)])]
        )
    shown, left_out = entries[:MAX_BLOCKS], max(0, len(entries) - MAX_BLOCKS)
    if method == GET:
        return Rendering(list(map(_message, shown)), _string(result, "description"), left_out)
    blocks = list(map(_resource if method == READ else _content, shown))
    if "structuredContent" in result:
        structured = Block("json", result["structuredContent"], "structuredContent")
        stated = jsontext.canonical(structured.content)
        # Most servers send the same JSON twice.
        others = [b for b in blocks if b.kind != "json" or jsontext.canonical(b.content) != stated]
        both = "text and " * (len(others) < len(blocks))
        blocks = [*others, replace(structured, label=both + structured.label)]
    return Rendering([Part(blocks)] if blocks else [], left_out=left_out)


def _message(message: Any) -> Part:
    content = as_object(message).get("content", message)
    entries = content[:MAX_BLOCKS] if isinstance(content, list) else [content]
    return Part(list(map(_content, entries)), _string(as_object(message), "role") or "no role")


def _content(entry: Any) -> Block:
    match entry:
        case {"type": "text", "text": str(text)}:
            return _text(text)
        case {"type": "image" | "audio", "data": str(data)}:
            return _binary(data, _string(entry, "mimeType"))
        case {"type": "resource_link", "uri": str(uri)}:
            label = _string(entry, "title") or _string(entry, "name")
            about = _string(entry, "description")
            return Block("link", about, label, uri, _string(entry, "mimeType"))
        case {"type": "resource", "resource": resource}:
            return _resource(resource)
    return Block("json", entry, "not a known kind of content")


def _resource(entry: Any) -> Block:
    mime_type = _string(as_object(entry), "mimeType")
    match entry:
        case {"text": str(text)}:
            size = len(text.encode(errors="replace"))
            block = replace(_text(text), mime_type=mime_type, size=size)
        case {"blob": str(data)}:
            block = _binary(data, mime_type)
        case _:
            return Block("json", entry, "neither text nor a blob")
    return replace(block, uri=_string(entry, "uri"))


def _text(text: str) -> Block:
    if text.lstrip().startswith(("{", "[")):
        with suppress(jsontext.InvalidJson):
            value = jsontext.parse(text)
            return Block("json", value) if _is_faithful(text, value) else Block("json text", text)
    return Block("text", text)


def _is_faithful(text: str, value: Any) -> bool:
    """Indenting it anew would lose a repeated key, or the digits of 1.10."""
    literally = partial(json.loads, parse_float=str, parse_int=str, object_pairs_hook=tuple)
    return bool(literally(text) == literally(json.dumps(value)))


def _binary(data: str, mime_type: str) -> Block:
    data = "".join(data.split())
    try:
        raw = base64.b64decode(data, validate=True)
    except ValueError:
        return Block("text", data[:1000], "not valid base64", mime_type=mime_type)
    if playable := _PLAYABLE.fullmatch(_bare(mime_type)):
        block = Block("image" if playable[1] == "image" else "audio", data)
    else:
        block = Block("binary", data)
        if _TEXTUAL.fullmatch(_bare(mime_type)):
            with suppress(UnicodeDecodeError):
                block = replace(_text(raw.decode()), label="sent as a blob")
    return replace(block, mime_type=mime_type, size=len(raw))


def _bare(mime_type: str) -> str:
    return mime_type.partition(";")[0].strip().lower()


def _string(holder: JsonObject, member: str) -> str:
    return value if isinstance(value := holder.get(member), str) else ""
