"""One HTTP request and its response, over ASGI."""

import io
from collections.abc import Iterator, Mapping
from functools import lru_cache
from urllib.parse import parse_qsl

from starlette.types import Message, Receive, Scope, Send

from registry.lib import jsontext, limits, problem_details
from registry.lib.jsontext import JsonObject
from registry.lib.large_json import writing
from registry.lib.pacing import Pace

JSON = "application/json"
EVENT_STREAM = "text/event-stream"
# The member of the ASGI scope that holds the body of a request to Django.
BODY = "toolwharf.body"
# A large body is written in steps of this size. Each step waits until the client reads.
WRITE_BYTES = 64 * 1024

_EVENT_START = b"event: message\ndata: "
_EVENT_END = b"\n\n"


class HttpProblem(Exception):
    """Ends an exchange with a problem document, before any message is handled."""

    def __init__(self, status: int, detail: str, headers: Mapping[str, str] | None = None) -> None:
        super().__init__(detail)
        self.status = status
        self.headers = headers or {}


class ClientGone(Exception):
    pass


@lru_cache(maxsize=256)
def _header_name(raw: bytes) -> str:
    return raw.decode("latin-1").lower()


@lru_cache(maxsize=256)
def _accepts(accept: str | None, media_type: str, *, by_wildcard: bool) -> bool:
    is_accepted = {}
    for entry in (accept or "*/*").lower().replace(" ", "").split(","):
        media_range, *parameters = entry.split(";")
        weights = [each.removeprefix("q=") for each in parameters if each.startswith("q=")]
        # A weight of zero, however it is written, refuses the type.
        is_accepted[media_range] = not weights or weights[0].strip("0.") != ""
    ranges = [media_type]
    if by_wildcard:
        ranges += [f"{media_type.partition('/')[0]}/*", "*/*"]
    # The most specific range decides.
    for media_range in ranges:
        if media_range in is_accepted:
            return is_accepted[media_range]
    return False


class HttpExchange:
    def __init__(self, scope: Scope, receive: Receive, send: Send) -> None:
        self.scope = scope
        self.method: str = scope.get("method", "GET")
        self.headers = {
            _header_name(name): value.decode("latin-1") for name, value in scope["headers"]
        }
        # Below the portal's public URL.
        self.path: str = scope["path"].removeprefix(scope.get("root_path", ""))
        query = scope.get("query_string")
        self.query = dict(parse_qsl(query.decode("latin-1"))) if query else {}
        self.is_streaming = False
        self._body: bytes | None = None
        self._receive = receive
        self._send = send

    @property
    def header_pairs(self) -> list[tuple[str, str]]:
        return [
            (_header_name(name), value.decode("latin-1")) for name, value in self.scope["headers"]
        ]

    @property
    def repeats_a_header(self) -> bool:
        return len(self.headers) < len(self.scope["headers"])

    def with_scope(self, scope: Scope) -> "HttpExchange":
        """The same exchange, as if it had come with another scope."""
        other = HttpExchange(scope, self._receive, self._send)
        other._body = self._body
        return other

    def accepts(self, media_type: str) -> bool:
        return _accepts(self.headers.get("accept"), media_type, by_wildcard=True)

    def asks_for(self, media_type: str) -> bool:
        """Whether Accept names the type itself, and not through a wildcard."""
        return _accepts(self.headers.get("accept"), media_type, by_wildcard=False)

    async def read_body(self) -> bytes:
        if self._body is not None:
            return self._body
        body = io.BytesIO()
        size = 0
        while True:
            event = await self._receive()
            if event["type"] == "http.disconnect":
                raise ClientGone
            chunk = event.get("body", b"")
            size += len(chunk)
            if size <= limits.REQUEST_BYTES:
                body.write(chunk)
            # A client that is still sending would see a reset in place of the refusal.
            if not event.get("more_body") or size > 8 * limits.REQUEST_BYTES:
                break
        if size > limits.REQUEST_BYTES:
            raise HttpProblem(413, limits.REQUEST_TOO_LARGE)
        self._body = body.getvalue()
        return self._body

    async def wait_for_disconnect(self) -> None:
        while (await self._receive())["type"] != "http.disconnect":
            pass

    async def respond(
        self,
        status: int,
        body: bytes = b"",
        headers: Mapping[str, str] | None = None,
        media_type: str = JSON,
    ) -> None:
        own_headers = {"content-type": media_type} if body else {}
        if status != 204:
            own_headers["content-length"] = str(len(body))
        await self._send(
            _response_start(status, {**own_headers, **headers} if headers else own_headers)
        )
        await self._send({"type": "http.response.body", "body": body})

    async def respond_with_pieces(
        self, status: int, pieces: list[bytes], headers: Mapping[str, str] | None = None
    ) -> None:
        """Respond with JSON that may be large."""
        length = str(sum(map(len, pieces)))
        await self.start(
            status, {"content-type": JSON, "content-length": length, **(headers or {})}
        )
        await self.write_pieces(pieces, is_last=True)

    async def start(self, status: int, headers: Mapping[str, str]) -> None:
        """Send the head of a response, whose body follows by write()."""
        await self._send(_response_start(status, headers))

    async def refuse(self, problem: HttpProblem) -> None:
        body = problem_details.document(problem.status, str(problem))
        await self.respond(problem.status, body, problem.headers, problem_details.MEDIA_TYPE)

    async def start_stream(self, headers: Mapping[str, str] | None = None) -> None:
        self.is_streaming = True
        unbuffered = {"cache-control": "no-cache, no-transform", "x-accel-buffering": "no"}
        await self.start(200, {"content-type": EVENT_STREAM, **unbuffered, **(headers or {})})

    async def write(self, data: bytes, *, is_last: bool = False) -> None:
        await self._send({"type": "http.response.body", "body": data, "more_body": not is_last})

    async def write_pieces(self, pieces: list[bytes], *, is_last: bool = False) -> None:
        pace = Pace()
        batch: list[bytes] = []
        size = 0
        for piece in pieces:
            if size >= WRITE_BYTES:
                await self.write(b"".join(batch))
                await pace.step()
                batch = []
                size = 0
            batch.append(piece)
            size += len(piece)
        await self.write(b"".join(batch), is_last=is_last)


def _response_start(status: int, headers: Mapping[str, str]) -> Message:
    encoded = [(name.encode(), value.encode()) for name, value in headers.items()]
    return {"type": "http.response.start", "status": status, "headers": encoded}


def event(message: JsonObject | list[JsonObject]) -> bytes:
    return _EVENT_START + jsontext.encode_line(message) + _EVENT_END


def event_pieces(message: JsonObject | list[JsonObject]) -> Iterator[bytes]:
    """Like event(), for a message that may be large."""
    yield _EVENT_START
    yield from map(writing.as_ascii, writing.pieces(message))
    yield _EVENT_END
