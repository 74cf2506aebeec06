"""Streamable HTTP: a POST for each message, answered by JSON or by an event stream.

Each client puts its own headers together, since the checker and the console must be able to send
wrong ones. A JSON response is read directly, and needs nothing from here.
"""

import asyncio
from collections.abc import AsyncIterator, Mapping
from contextlib import suppress

from registry.protocol import SESSION_HEADER, VERSION_HEADER
from registry.protocol.failures import UpstreamFailure
from registry.transports.endpoints import EVENT_STREAM, JSON, EndpointResponse, HttpEndpoint
from registry.transports.framing import Event, StreamPosition, read_events

POST_HEADERS = {"content-type": JSON, "accept": f"{JSON}, {EVENT_STREAM}"}


class HttpSession:
    """What a legacy handshake has agreed on, as the headers that later requests carry."""

    def __init__(self) -> None:
        self.headers: dict[str, str] = {}

    @property
    def id(self) -> str | None:
        """The session's ID. None if the server keeps no session."""
        return self.headers.get(SESSION_HEADER)

    def set_id(self, session_id: str) -> None:
        """Take the ID that the server gave, unless it is empty or cannot be sent back."""
        if session_id and session_id.isprintable():
            self.headers[SESSION_HEADER] = session_id

    def forget_id(self) -> None:
        del self.headers[SESSION_HEADER]

    def set_revision(self, revision: str) -> None:
        self.headers[VERSION_HEADER] = revision


def read_stream(
    response: EndpointResponse, position: StreamPosition | None = None
) -> AsyncIterator[Event]:
    """Read a response as an event stream, keeping `position` where it could be resumed."""
    return read_events(response.content.iter_any(), position)


async def end_session(
    endpoint: HttpEndpoint, headers: Mapping[str, str], seconds: float
) -> EndpointResponse | None:
    """Send the DELETE that ends a session. Returns None if it fails, or takes too long."""
    response = None
    with suppress(UpstreamFailure, TimeoutError):
        async with asyncio.timeout(seconds), endpoint.request("DELETE", headers) as response:
            pass
    return response
