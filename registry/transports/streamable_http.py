"""Streamable HTTP: a POST for each message, answered by JSON or by an event stream.

Each client puts its own headers together, since the checker and the console must be able to send
wrong ones. A JSON response is read directly, and needs nothing from here.
"""

import asyncio
from collections.abc import AsyncIterator, Awaitable, Callable, Mapping
from contextlib import AbstractAsyncContextManager, suppress
from typing import TypeVar

from registry.protocol import SESSION_HEADER, VERSION_HEADER
from registry.protocol.failures import InvalidReply, OutcomeUnknown, UpstreamFailure, as_clause
from registry.transports.endpoints import (
    EVENT_STREAM,
    JSON,
    EndpointResponse,
    HttpEndpoint,
    media_type_of,
)
from registry.transports.framing import Event, StreamPosition, read_events

POST_HEADERS = {"content-type": JSON, "accept": f"{JSON}, {EVENT_STREAM}"}
# Resuming a stream is given up after this many failures with no new event between them.
MAX_RESUME_FAILURES = 3
# Each failure adds this to the shortest pause, since a proxy may need a moment to recover.
FAILURE_PAUSE_SECONDS = 0.5

_Response = TypeVar("_Response", bound=EndpointResponse)


class NotResumed(OutcomeUnknown):
    def __init__(self, cause: str) -> None:
        super().__init__(
            f"its reply stream ended before the answer, and could not be resumed: {cause}"
        )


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


def is_event_stream(response: EndpointResponse) -> bool:
    return response.status == 200 and media_type_of(response) == EVENT_STREAM


def is_temporary_refusal(response: EndpointResponse) -> bool:
    """Whether a GET for a stream may work later. 409 means that the old one still seems open."""
    return response.status in (409, 429) or response.status >= 500


async def resume_stream(
    get: Callable[[Mapping[str, str]], AbstractAsyncContextManager[_Response]],
    position: StreamPosition,
    *,
    read: Callable[[_Response], Awaitable[object]],
    is_over: Callable[[], bool],
    on_response: Callable[[_Response], object] = lambda response: None,
) -> None:
    """Fetch the rest of a reply stream with GETs, until `is_over()`. Nothing is posted again.

    `get` sends a GET with further headers. `read` takes each stream, and advances `position`.
    A server may end a stream as often as it likes, so the caller sets the time limit. Raises
    NotResumed or InvalidReply, and never a failure that says that the request did not run.
    """
    failures = 0
    while not is_over():
        await asyncio.sleep(max(position.retry_seconds, failures * FAILURE_PAUSE_SECONDS))
        if is_over():
            return
        last_seen = position.event_id
        try:
            async with get(position.headers) as response:
                on_response(response)
                if is_event_stream(response):
                    await read(response)
                    failures = 0
                    continue
        except InvalidReply:
            raise
        except UpstreamFailure as failure:
            cause = as_clause(failure)
        else:
            cause = f"it answered HTTP {response.status} with no event stream"
            if not is_temporary_refusal(response):
                raise NotResumed(cause)
        failures = failures + 1 if position.event_id == last_seen else 0
        if failures >= MAX_RESUME_FAILURES:
            raise NotResumed(cause)


async def end_session(
    endpoint: HttpEndpoint, headers: Mapping[str, str], seconds: float
) -> EndpointResponse | None:
    """Send the DELETE that ends a session. Returns None if it fails, or takes too long."""
    response = None
    with suppress(UpstreamFailure, TimeoutError):
        async with asyncio.timeout(seconds), endpoint.request("DELETE", headers) as response:
            pass
    return response
