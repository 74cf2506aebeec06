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
    reader_version: int = 1

    @classmethod
    def of(cls, body: bytes, etag: str, reader_version: int = 1) -> Self:
        digest = hashlib.sha256(body).hexdigest()
        return cls(etag if etag.isprintable() else "", digest, reader_version)

    @classmethod
    def from_text(cls, text: str, reader_version: int = 1) -> Self:
        """Read what `as_text()` wrote, or the bare ETag that release 1 stored.

        A version that another release or `reader_version` stored is dropped, so that the document
        is read again. That includes its ETag, or the server would not send the document.
        """
        if not text.startswith(_HASH_MARK):
            return cls(etag=text if reader_version == 1 else "")
        stamp, _, etag = text.removeprefix(_HASH_MARK).partition(" ")
        digest, _, reader = stamp.partition("/")
        return cls(etag, digest, reader_version) if reader == _reader(reader_version) else cls()

    def as_text(self) -> str:
        return f"{_HASH_MARK}{self.digest}/{_reader(self.reader_version)} {self.etag}"


def _reader(reader_version: int) -> str:
    # Another release of the portal may read the same document differently.
    return f"{IDENTITY['version']}/{reader_version}"
