"""Reading the body of a response, within the size limit for upstreams."""

import io
from collections.abc import AsyncIterable
from contextlib import suppress
from typing import Protocol

import aiohttp

from registry.lib import limits
from registry.protocol.failures import ReplyTooLarge


class BodyReader(Protocol):
    """The part of aiohttp's StreamReader with which a body is read."""

    def at_eof(self) -> bool: ...

    async def readany(self) -> bytes: ...

    def iter_any(self) -> AsyncIterable[bytes]: ...


async def read_body(response: aiohttp.ClientResponse) -> bytes:
    """Read a whole body. Raises ReplyTooLarge, without reading if Content-Length shows it."""
    # These responses state the length of a body that they do not have.
    has_body = response.method != "HEAD" and response.status != 304
    if has_body and (response.content_length or 0) > limits.UPSTREAM_BYTES:
        raise ReplyTooLarge
    return await read_to_end(response.content)


async def read_start(response: aiohttp.ClientResponse, size: int) -> bytes:
    """Read at most `size` bytes of an error's body. If it breaks off, the status still stands."""
    body = bytearray()
    with suppress(aiohttp.ClientError):
        while len(body) < size and not response.content.at_eof():
            body += await response.content.readany()
    return bytes(body[:size])


async def read_to_end(content: BodyReader) -> bytes:
    """Read what is left of a body. Raises ReplyTooLarge when it passes the size limit."""
    # It grows in place, and gives its bytes without a copy.
    body = io.BytesIO()
    while not content.at_eof():
        body.write(await content.readany())
        if body.tell() > limits.UPSTREAM_BYTES:
            raise ReplyTooLarge
    return body.getvalue()
