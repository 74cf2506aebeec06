"""An OpenAPI document that a user has uploaded: reading it, describing it, and packing it."""

import base64
import hashlib
import zlib
from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any, Self

from registry.lib import addresses, jsontext, limits
from registry.lib.documents import InvalidDocument, read_document
from registry.lib.jsontext import JsonObject, storable
from registry.protocol import as_object
from registry.sources.openapi.servers import Server
from registry.sources.openapi.source import as_openapi

TOO_LARGE = f"larger than the limit of {limits.DOCUMENT_BYTES // limits.MIB} MiB"
MAX_TITLE_CHARACTERS = 200


@dataclass(frozen=True, repr=False)
class Upload:
    """A document that has been checked. `read()` and `of()` raise InvalidDocument."""

    # As compact JSON, so that its hash does not depend on how the file was saved.
    json: bytes
    # What the bundle's own row keeps of it, and the API shows.
    description: JsonObject

    @classmethod
    def read(cls, source: bytes | str) -> Self:
        """Read JSON or YAML. Large YAML takes seconds, so hold no lock meanwhile."""
        if len(source) > limits.DOCUMENT_BYTES:
            raise InvalidDocument(TOO_LARGE)
        if not source.strip():
            raise InvalidDocument("empty")
        if source.lstrip()[:1] in ("<", b"<"):
            raise InvalidDocument("HTML or XML, and not the JSON or YAML of an OpenAPI document")
        return cls.of(read_document(source))

    @classmethod
    def of(cls, value: Any) -> Self:
        document = as_object(value)
        converted = as_openapi(document)
        if not as_object(converted.get("paths")):
            raise InvalidDocument("an OpenAPI document with no paths")
        encoded = jsontext.encode(document)
        if len(encoded) > limits.DOCUMENT_BYTES:
            raise InvalidDocument(f"{TOO_LARGE}, as JSON")
        info = as_object(document.get("info"))
        description = {
            "title": storable(str(info.get("title") or ""))[:MAX_TITLE_CHARACTERS],
            "version": storable(str(info.get("version") or ""))[:MAX_TITLE_CHARACTERS],
            "origin": _first_origin(converted),
            "bytes": len(encoded),
            "sha256": hashlib.sha256(encoded).hexdigest(),
        }
        return cls(encoded, description)

    def packed(self) -> str:
        """Compress it, for the database and for a form's hidden field."""
        return base64.urlsafe_b64encode(zlib.compress(self.json)).decode()


def unpack(packed: str) -> bytes:
    """Give the JSON of what `Upload.packed()` made. Raises InvalidDocument."""
    try:
        compressed = base64.urlsafe_b64decode(packed)
        return zlib.decompressobj().decompress(compressed, limits.DOCUMENT_BYTES + 1)
    except (ValueError, zlib.error):
        raise InvalidDocument("damaged") from None


def _first_origin(document: JsonObject) -> str | None:
    for server in _servers_in(document):
        if not server.unset_variable and not addresses.url_problem(server.url):
            return addresses.origin(server.url)
    return None


def _servers_in(document: JsonObject) -> Iterator[Server]:
    yield Server(document.get("servers"))
    for item in map(as_object, document["paths"].values()):
        for owner in (item, *map(as_object, item.values())):
            if "servers" in owner:
                yield Server(owner["servers"])
