"""A binary HTTP body as a content block: an image, audio, or a resource with a blob."""

import asyncio
import hashlib
import mimetypes
import re
from base64 import b64encode
from email.message import Message
from urllib.parse import quote

from registry.catalog.uris import REPLY_SCHEME
from registry.lib.jsontext import JsonObject
from registry.lib.large_json.reading import SMALL_BYTES
from registry.outbound.http import Response
from registry.secrets import file_redaction
from registry.secrets.redaction import Redactor
from registry.sources import body_types
from registry.sources.large_results import packed_base64

MAX_NAME_LENGTH = 100
MASKED_NOTE = "A secret of the bundle was overwritten in this file, which may have damaged it."


class SecretInArchive(Exception):
    """The body is an archive from which a secret cannot be taken without packing it anew."""


def is_media(response: Response) -> bool:
    return response.content_type.startswith(("image/", "audio/"))


async def file_blocks(response: Response, body: bytes, redactor: Redactor) -> list[JsonObject]:
    """Make the body's redacted block, and a note if that changed it. Raises SecretInArchive."""
    is_archive = body_types.type_by_signature(body) in (body_types.GZIP, body_types.ZIP)
    if is_archive and await asyncio.to_thread(file_redaction.archive_has_secret, body, redactor):
        raise SecretInArchive
    if len(body) > SMALL_BYTES:
        content, digest = await asyncio.to_thread(_masked_with_digest, body, redactor)
    else:
        content, digest = _masked_with_digest(body, redactor)
    data = await packed_base64(content) if len(body) > SMALL_BYTES else b64encode(content).decode()
    block: JsonObject
    if is_media(response):
        kind = response.content_type.partition("/")[0]
        block = {"type": kind, "data": data, "mimeType": redactor.reply(response.content_type)}
    else:
        media_type = redactor.reply(body_types.file_type(response, body))
        name = _stated_name(response, redactor) or _default_name(media_type)
        # Not the request's URL, which may hold a key, and which the agent cannot read.
        uri = f"{REPLY_SCHEME}{digest}/{quote(name, safe='', errors='replace')}"
        block = {"type": "resource", "resource": {"uri": uri, "mimeType": media_type, "blob": data}}
    return [block] if content is body else [block, {"type": "text", "text": MASKED_NOTE}]


def _masked_with_digest(body: bytes, redactor: Redactor) -> tuple[bytes, str]:
    content = file_redaction.redacted(body, redactor)
    return content, hashlib.sha256(content).hexdigest()[:16]


def _stated_name(response: Response, redactor: Redactor) -> str:
    """Read the file's name from Content-Disposition, without any folders."""
    header = Message()
    header["Content-Disposition"] = response.headers.get("Content-Disposition", "")
    try:
        name: str = redactor.reply(header.get_filename(""))
    except (ValueError, TypeError):
        return ""
    return re.split(r"[/\\]", name)[-1].strip(". ")[-MAX_NAME_LENGTH:]


def _default_name(media_type: str) -> str:
    extension = ".gz" if media_type == body_types.GZIP else mimetypes.guess_extension(media_type)
    return f"reply{extension or '.bin'}"
