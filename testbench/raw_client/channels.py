"""The three transports. They pass frames on unread, and judge nothing but the framing."""

import asyncio
from abc import ABC, abstractmethod
from collections.abc import Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass, replace
from typing import Protocol
from urllib.parse import urljoin

from registry.lib import addresses
from registry.lib.background import BackgroundTasks
from registry.outbound.framing import Lines, read_events
from registry.outbound.process import Child
from registry.outbound.stdio_policy import StdioPolicy
from registry.protocol.failures import ReplyTooLarge, UpstreamFailure
from testbench.raw_client.faults import Fault, fault_of
from testbench.raw_client.wires import (
    EVENT_STREAM,
    GOODBYE_SECONDS,
    JSON,
    POST_HEADERS,
    SESSION_HEADER,
    OutsideWire,
    Reply,
    Wire,
)

STDERR_CHARACTERS = 1500
RESUME_SECONDS = 0.5


class Listener(Protocol):
    @property
    def is_answered(self) -> bool: ...

    def hear(self, frame: bytes) -> None: ...

    def lose(self, fault: Fault) -> None: ...

    def trace(self, label: str, text: str) -> None: ...


@dataclass(frozen=True)
class Head:
    """Of an HTTP reply."""

    status: int
    media_type: str = ""
    session_id: str = ""
    # Unless it was passed on as frames.
    body: bytes = b""


class Channel(ABC):
    name: str
    listener: Listener

    async def start(self) -> None:  # noqa: B027
        pass

    @abstractmethod
    async def send(
        self, body: bytes, headers: Mapping[str, str], *, is_request: bool
    ) -> Head | None: ...

    @abstractmethod
    async def close(self) -> None: ...

    def diagnosis(self) -> str:
        return ""


class StdioChannel(Channel):
    name = "stdio"

    def __init__(self, command: Sequence[str], env: Mapping[str, str], policy: StdioPolicy) -> None:
        self._launch = command, env, policy
        self._child = Child(self._read, self._end, self._read_stderr)
        self._lines = Lines()
        self._background = BackgroundTasks()
        self._has_ended = False
        self._is_mid_line = False

    async def start(self) -> None:
        await self._child.start(*self._launch)

    async def send(self, body: bytes, headers: Mapping[str, str], *, is_request: bool) -> None:
        if not self._child.write(body + b"\n"):
            self._end()

    async def close(self) -> None:
        self._has_ended = True
        await self._background.cancel()
        await self._child.stop()

    def diagnosis(self) -> str:
        stderr = self._child.stderr_tail.decode(errors="replace").strip()
        # From the start of a line, so that no secret is cut in two.
        tail = stderr[-STDERR_CHARACTERS:].split("\n", len(stderr) > STDERR_CHARACTERS)[-1]
        unended = " Its last output has no newline at its end." * self._is_mid_line
        return unended + (f" Its stderr ends with:\n{tail}" if tail else "")

    def _read(self, chunk: bytes) -> None:
        self._is_mid_line = not chunk.endswith(b"\n")
        try:
            for line in filter(bytes.strip, self._lines.feed(chunk)):
                self.listener.hear(line)
        except ReplyTooLarge as failure:
            self.listener.lose(fault_of(failure))

    def _read_stderr(self, chunk: bytes) -> None:
        self.listener.trace("stderr", chunk.decode(errors="replace").rstrip())

    def _end(self) -> None:
        if not self._has_ended:
            self._has_ended = True
            self._background.start(self._report_end())

    async def _report_end(self) -> None:
        await self._child.wait_for_last_words()
        code = self._child.exit_code
        what = "closed its input or output" if code is None else f"exited with code {code}"
        self.listener.lose(Fault("process-exit", f"The process {what}.{self.diagnosis()}"))


class StreamableChannel(Channel):
    name = "Streamable HTTP"

    def __init__(self, wire: Wire) -> None:
        self.wire = wire
        # The session's ID and revision, once they are agreed.
        self.session: dict[str, str] = {}

    def headers(self, own: Mapping[str, str]) -> dict[str, str]:
        """An empty value leaves that header out."""
        merged = {**POST_HEADERS, **self.wire.headers, **self.session, **own}
        return {name: value for name, value in merged.items() if value}

    async def send(self, body: bytes, headers: Mapping[str, str], *, is_request: bool) -> Head:
        async with self.wire.request("POST", self.headers(headers), body) as reply:
            head = self._head(reply)
            if reply.media_type == EVENT_STREAM and reply.status < 300:
                position = await self._read_events(reply) if is_request else None
            elif reply.status < 300 and is_request and reply.media_type != "text/html":
                position = None
                if whole := await reply.read():
                    self.listener.hear(whole)
            else:
                head = replace(head, body=await reply.read())
                self.listener.trace("<-", head.body.decode(errors="replace"))
                return head
        # A server may close a stream that it has given IDs, and expect the client to come back.
        while position and not self.listener.is_answered:
            await asyncio.sleep(position[1])
            resuming = self.headers({"accept": EVENT_STREAM, "last-event-id": position[0]})
            async with self.wire.request("GET", resuming) as reply:
                is_stream = self._head(reply).media_type == EVENT_STREAM
                position = (await self._read_events(reply) or position) if is_stream else None
        return head

    async def bare(self, method: str, headers: Mapping[str, str]) -> Head:
        """A request with no body, of whose reply only the head is read."""
        self.listener.trace("->", method)
        async with self.wire.request(
            method, self.headers({"content-type": "", **headers})
        ) as reply:
            return self._head(reply)

    async def close(self) -> None:
        if SESSION_HEADER in self.session:
            with suppress(UpstreamFailure, TimeoutError):
                await asyncio.wait_for(self.bare("DELETE", {}), GOODBYE_SECONDS)
            self.session = {}

    def _head(self, reply: Reply) -> Head:
        self.listener.trace("<-", f"HTTP {reply.status} {reply.header('content-type')}")
        return Head(reply.status, reply.media_type, reply.header(SESSION_HEADER))

    async def _read_events(self, reply: Reply) -> tuple[str, float] | None:
        """Returns the last event's ID, and how long to wait before resuming from it."""
        last_id, seconds = None, RESUME_SECONDS
        async for event in read_events(reply.chunks):
            last_id = event.id or last_id
            seconds = seconds if event.retry_ms is None else max(event.retry_ms / 1000, 0.05)
            if event.data and event.name == "message":
                self.listener.hear(event.data)
            if self.listener.is_answered:
                break
        return (last_id, seconds) if last_id else None


class SseChannel(Channel):
    name = "HTTP+SSE"

    def __init__(self, wire: OutsideWire) -> None:
        self._wire = wire
        self._background = BackgroundTasks()

    async def start(self) -> None:
        self._endpoint: asyncio.Future[str | Fault] = asyncio.Future()
        self._background.start(self._listen())
        if isinstance(endpoint := await self._endpoint, Fault):
            raise endpoint
        self._posts = replace(self._wire, url=endpoint)

    async def send(self, body: bytes, headers: Mapping[str, str], *, is_request: bool) -> Head:
        own = {**self._wire.headers, "content-type": JSON, **headers}
        async with self._posts.request("POST", own, body) as reply:
            self.listener.trace("<-", f"HTTP {reply.status}")
            return Head(reply.status, reply.media_type, body=await reply.read())

    async def close(self) -> None:
        await self._background.cancel()

    async def _listen(self) -> None:
        fault = Fault("unreachable", "Its event stream ended.")
        try:
            await self._read_stream()
        except UpstreamFailure as failure:
            fault = fault_of(failure)
        except Fault as error:
            fault = error
        if self._endpoint.done():
            self.listener.lose(fault)
        else:
            self._endpoint.set_result(fault)

    async def _read_stream(self) -> None:
        self.listener.trace("->", "GET")
        async with self._wire.request(
            "GET", {**self._wire.headers, "accept": EVENT_STREAM}
        ) as reply:
            answered = f"HTTP {reply.status} {reply.media_type}".strip()
            self.listener.trace("<-", answered)
            if reply.status != 200 or reply.media_type != EVENT_STREAM:
                rule = "credentials" if reply.status in (401, 403) else "endpoint"
                raise Fault(rule, f"A GET for an event stream got {answered}.")
            async for event in read_events(reply.chunks):
                if event.name == "endpoint" and not self._endpoint.done():
                    self._endpoint.set_result(self._own_url(event.data.decode(errors="replace")))
                elif event.name == "message" and event.data:
                    self.listener.hear(event.data)

    def _own_url(self, endpoint: str) -> str:
        """The credentials go with each POST, so it must stay on the same origin."""
        with suppress(ValueError):
            url = urljoin(self._wire.url, endpoint.strip())
            if addresses.origin(url) == addresses.origin(self._wire.url):
                return url
        raise Fault("endpoint", "Its stream names a message endpoint on another origin.")
