"""One HTTP exchange over ASGI."""

from collections.abc import Mapping
from functools import cached_property
from urllib.parse import parse_qsl

from starlette.types import Receive, Scope, Send

from registry import jsontext, limits, problems
from registry.jsontext import JsonObject

JSON = "application/json"
EVENT_STREAM = "text/event-stream"
# The member of the ASGI scope that holds the body of a request to Django.
BODY = "toolwharf.body"


class Refusal(Exception):
    """Ends an exchange before any message is handled."""

    def __init__(self, status: int, detail: str, headers: Mapping[str, str] | None = None) -> None:
        super().__init__(detail)
        self.status = status
        self.headers = headers or {}


class ClientGone(Exception):
    pass


class HttpExchange:
    def __init__(self, scope: Scope, receive: Receive, send: Send) -> None:
        self.scope = scope
        self.method: str = scope.get("method", "GET")
        self.header_pairs = [
            (name.decode("latin-1").lower(), value.decode("latin-1"))
            for name, value in scope["headers"]
        ]
        self.headers = dict(self.header_pairs)
        self.is_streaming = False
        self._body: bytes | None = None
        self._receive = receive
        self._send = send

    @property
    def path(self) -> str:
        """Below the portal's public URL."""
        return str(self.scope["path"]).removeprefix(self.scope.get("root_path", ""))

    @cached_property
    def query(self) -> dict[str, str]:
        return dict(parse_qsl(self.scope["query_string"].decode("latin-1")))

    @cached_property
    def _accepted(self) -> dict[str, bool]:
        """Each media range of the Accept header, and whether its weight is above 0."""
        accepted = {}
        for entry in (self.headers.get("accept") or "*/*").lower().replace(" ", "").split(","):
            media_range, *parameters = entry.split(";")
            weights = [p.removeprefix("q=") for p in parameters if p.startswith("q=")]
            accepted[media_range] = not weights or bool(weights[0].strip("0."))
        return accepted

    def accepts(self, media_type: str) -> bool:
        ranges = (media_type, f"{media_type.partition('/')[0]}/*", "*/*")
        return next((self._accepted[name] for name in ranges if name in self._accepted), False)

    def asks_for(self, media_type: str) -> bool:
        """By name, not through a wildcard."""
        return self._accepted.get(media_type, False)

    async def read_body(self) -> bytes:
        if self._body is None:
            self._body = await self._receive_body()
        return self._body

    async def _receive_body(self) -> bytes:
        chunks, size = [], 0
        while True:
            event = await self._receive()
            if event["type"] == "http.disconnect":
                raise ClientGone
            size += len(chunk := event.get("body", b""))
            if size <= limits.REQUEST_BYTES:
                chunks.append(chunk)
            # A client that is still sending would see a reset in place of the refusal.
            if not event.get("more_body") or size > 8 * limits.REQUEST_BYTES:
                break
        if size > limits.REQUEST_BYTES:
            raise Refusal(413, limits.REQUEST_TOO_LARGE)
        return b"".join(chunks)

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
        described = {"content-type": media_type} if body else {}
        sized = {} if status == 204 else {"content-length": str(len(body))}
        await self._start(status, {**described, **sized, **(headers or {})})
        await self._send({"type": "http.response.body", "body": body})

    async def refuse(self, refusal: Refusal) -> None:
        body = problems.document(refusal.status, str(refusal))
        await self.respond(refusal.status, body, refusal.headers, problems.MEDIA_TYPE)

    async def start_stream(self, headers: Mapping[str, str] | None = None) -> None:
        self.is_streaming = True
        unbuffered = {"cache-control": "no-cache, no-transform", "x-accel-buffering": "no"}
        await self._start(200, {"content-type": EVENT_STREAM, **unbuffered, **(headers or {})})

    async def write(self, data: bytes, *, is_last: bool = False) -> None:
        await self._send({"type": "http.response.body", "body": data, "more_body": not is_last})

    async def _start(self, status: int, headers: Mapping[str, str]) -> None:
        encoded = [(name.encode(), value.encode()) for name, value in headers.items()]
        await self._send({"type": "http.response.start", "status": status, "headers": encoded})


def event(message: JsonObject | list[JsonObject]) -> bytes:
    return b"event: message\ndata: " + jsontext.encode_line(message) + b"\n\n"
