"""Keeping a bundle's secrets out of the files that its API sends."""

import gzip
import io
import zipfile
import zlib
from collections.abc import Iterator
from contextlib import suppress

from registry.lib import limits
from registry.secrets.redaction import REDACTED, Redactor

# One search holds the interpreter's lock, so it covers no more than this.
STEP_BYTES = 256 * 1024
# A small archive can unpack to any size, so the search ends here.
MAX_UNPACKED_BYTES = 4 * limits.UPSTREAM_BYTES
MAX_ARCHIVE_MEMBERS = 10_000

# RuntimeError is for an encrypted member.
_UNREADABLE = (OSError, EOFError, ValueError, RuntimeError, zipfile.BadZipFile, zlib.error)


def redacted(data: bytes, redactor: Redactor) -> bytes:
    """Overwrite each secret with as many bytes, so that the offsets in the file stay right."""
    changed: bytearray | None = None
    for secret in _encoded_secrets(redactor):
        mask = REDACTED.encode().ljust(len(secret), b"*")[: len(secret)]
        for start in range(0, len(data), STEP_BYTES):
            end = start + STEP_BYTES + len(secret) - 1
            found = data.find(secret, start, end)
            while found >= 0:
                changed = changed or bytearray(data)
                changed[found : found + len(secret)] = mask
                found = data.find(secret, found + len(secret), end)
    return data if changed is None else bytes(changed)


def archive_has_secret(data: bytes, redactor: Redactor) -> bool:
    """Search what a gzip or zip file unpacks to, as far as it can be read."""
    secrets = _encoded_secrets(redactor)
    if not secrets:
        return False
    overlap = max(map(len, secrets))
    window = b""
    size = 0
    for part in _unpacked_parts(data):
        window = window[-overlap:] + part
        if any(secret in window for secret in secrets):
            return True
        size += len(part)
        if size > MAX_UNPACKED_BYTES:
            break
    return False


def _encoded_secrets(redactor: Redactor) -> list[bytes]:
    return [
        spelling.encode(encoding, errors="replace")
        for spelling in redactor.spellings_in_replies
        for encoding in ("utf-8", "utf-16-le", "utf-16-be")
    ]


def _unpacked_parts(data: bytes) -> Iterator[bytes]:
    with suppress(*_UNREADABLE):
        if not data.startswith(b"PK"):
            with gzip.GzipFile(fileobj=io.BytesIO(data)) as file:
                while part := file.read1(STEP_BYTES):
                    yield part
            return
        with zipfile.ZipFile(io.BytesIO(data)) as archive:
            for member in archive.infolist()[:MAX_ARCHIVE_MEMBERS]:
                # zipfile unpacks the other methods with no bound on the size of one step.
                if member.compress_type not in (zipfile.ZIP_STORED, zipfile.ZIP_DEFLATED):
                    continue
                with suppress(*_UNREADABLE), archive.open(member) as content:
                    while part := content.read(STEP_BYTES):
                        yield part
