"""Recognising a document that an earlier sync has read: by the server's ETag, or by its hash."""

import hashlib
from dataclasses import dataclass
from typing import Self

from registry.protocol import IDENTITY

_HASH_MARK = "sha256:"


@dataclass(frozen=True)
class DocumentVersion:
    # What the server sent, if anything.
    etag: str = ""
    digest: str = ""

    @classmethod
    def of(cls, body: bytes, etag: str) -> Self:
        # Another release of the portal may read the same document differently.
        digest = hashlib.sha256(IDENTITY["version"].encode())
        digest.update(body)
        return cls(etag if etag.isprintable() else "", digest.hexdigest())

    @classmethod
    def from_text(cls, text: str) -> Self:
        """Read what `as_text()` wrote, or the bare ETag that release 1 stored."""
        if not text.startswith(_HASH_MARK):
            return cls(etag=text)
        digest, _, etag = text.removeprefix(_HASH_MARK).partition(" ")
        return cls(etag, digest)

    def as_text(self) -> str:
        return f"{_HASH_MARK}{self.digest} {self.etag}"
