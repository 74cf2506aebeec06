"""One conversation with an MCP server, in one era."""

import asyncio
from collections.abc import Awaitable, Mapping
from contextlib import suppress
from itertools import count, filterfalse
from typing import Any, Protocol

from mcp_types.version import HANDSHAKE_PROTOCOL_VERSIONS

from registry import protocol
from registry.lib.background import BackgroundTasks
from registry.lib.jsontext import JsonObject
from registry.outbound import Outbound
from registry.outbound.http import Response
from registry.protocol import Era, RequestId, RpcError, as_object
from registry.protocol.failures import (
    ConnectionLost,
    InvalidReply,
    OutcomeUnknown,
    Unreachable,
    UpstreamFailure,
)
from registry.protocol.routing_headers import routing_headers
from registry.secrets.redaction import Redactor
from registry.sources.base import Item, Observer, Peer, Watch
from registry.sources.mcp.exchanges import Exchange, Exchanges
from registry.sources.mcp.sse import SseTransport
from registry.sources.mcp.stdio import StdioTransport
from registry.sources.mcp.streamable import StreamableTransport
from registry.sources.mcp.transport import Transport
from registry.sources.spec import BundleSpec

TRANSPORTS: dict[str, type[Transport]] = {
    "streamable-http": StreamableTransport,
    "sse": SseTransport,
    "stdio": StdioTransport,
}
# For a notification or an answer, which the server has only to accept.
POST_SECONDS = 5


class Tap(Protocol):
    """Sees what passes on a connection."""

    def sent(self, message: JsonObject) -> None: ...

    def answered(self, request_id: RequestId | None, response: Response) -> None: ...

    def received(self, message: Any) -> None: ...


class Connection:
    def __init__(
        self,
        spec: BundleSpec,
        outbound: Outbound,
        observer: Observer,
        *,
        transport: str,
        era: Era,
        peer: Peer,
        redactor: Redactor,
        is_shared: bool = False,
    ) -> None:
        self.era = era
        self.transport = TRANSPORTS[transport](spec, outbound, self)
        self.is_shared = is_shared
        # The result of initialize or server/discover.
        self.greeting: JsonObject = {}
        self.lost = asyncio.Event()
        self.failure: UpstreamFailure | None = None
        # The legacy era's subscriptions. A modern one is a request of its own.
        self.watches: list[Watch] = []
        # Ends with the connection.
        self.background = BackgroundTasks()
        self.taps: list[Tap] = []
        self._observer = observer
        self._peer = peer
        self._redactor = redactor
        self._is_greeting = True
        self._ids = count(1)
        self._posts = BackgroundTasks()
        self._exchanges = Exchanges(
            is_shared=is_shared, session=peer.session, post=self.post, announce=self._announce
        )

    @property
    def capabilities(self) -> JsonObject:
        return as_object(self.greeting.get("capabilities"))

    async def open(self, seconds: float, *, greet: bool = True) -> None:
        """The modern era needs no greeting. One is sent only to learn what the server offers."""
        try:
            async with asyncio.timeout(seconds):
                await self.transport.start()
                if self.era == "legacy":
                    await self._initialize()
                elif greet:
                    await self._discover()
        except TimeoutError:
            cause = f"it timed out, with no answer to the handshake within {seconds:g} s"
            raise Unreachable(cause + self.transport.diagnosis()) from None
        except OutcomeUnknown as failure:
            raise Unreachable(failure.cause) from None
        self._is_greeting = False

    async def request(
        self, method: str, params: JsonObject, peer: Peer, item: Item | None = None
    ) -> JsonObject:
        if self.lost.is_set():
            raise ConnectionLost("the connection had closed")
        # A request that was sent as it is may have taken the next ID.
        request_id = next(filterfalse(self.is_waiting_for, self._ids))
        meta = dict(as_object(params.get("_meta")))
        exchange = Exchange(method, peer, meta.get("progressToken"))
        if exchange.progress_token is not None:
            # Two callers may well choose the same token.
            meta["progressToken"] = request_id
        headers = {}
        if self.era == "modern":
            meta |= _envelope(peer)
            headers = routing_headers(method, params, item.mirrored_parameters if item else {})
        message = protocol.request(request_id, method, params | ({"_meta": meta} if meta else {}))
        return await self.exchange(message, headers, exchange)

    async def exchange(
        self, message: JsonObject, headers: Mapping[str, str], exchange: Exchange
    ) -> JsonObject:
        """Sends a request as it is, and returns its result."""
        self._exchanges.begin(request_id := message["id"], exchange)
        try:
            await self.send(message, headers)
            outcome = await exchange.outcome
        except asyncio.CancelledError:
            self._cancel(request_id, exchange)
            raise
        except ConnectionLost:
            self.lost.set()
            raise
        finally:
            self._exchanges.end(request_id)
        if isinstance(outcome, Exception):
            raise outcome
        return outcome

    def send(self, message: JsonObject, headers: Mapping[str, str]) -> Awaitable[None]:
        for tap in self.taps:
            tap.sent(message)
        return self.transport.send(message, headers)

    def is_waiting_for(self, request_id: RequestId) -> bool:
        return request_id in self._exchanges

    def post(self, message: JsonObject) -> None:
        """Send a message that gets no response, without waiting."""
        if not self.failure:
            self._posts.start(self._post(message))

    def post_request(self, method: str, params: JsonObject) -> None:
        """Send a legacy request whose result is of no interest."""
        self.post(protocol.request(next(self._ids), method, params))

    async def close(self) -> None:
        self.lose(OutcomeUnknown("the portal closed the connection"))
        try:
            await self.background.cancel()
            await self._exchanges.close()
            # A cancellation that is on its way should still arrive.
            with suppress(TimeoutError):
                await asyncio.wait_for(self._posts.finish(), 0.5)
            await self._posts.cancel()
        finally:
            await self.transport.close()

    def deliver(self, message: Any, during: RequestId | None = None) -> None:
        for tap in self.taps:
            tap.received(message)
        # The greeting reaches no caller, and a "secret" may equal its revision.
        members = ("params", "error") if self._is_greeting else ("params", "result", "error")
        for part in message if isinstance(message, list) else [message]:
            if isinstance(part, dict):
                for member in members:
                    if member in part:
                        part[member] = self._redactor.reply(part[member])
                self._exchanges.route(part, during)

    def lose(self, failure: UpstreamFailure) -> None:
        self.failure = self.failure or failure
        self.lost.set()
        self._exchanges.fail(failure)

    def warn(self, message: str) -> None:
        self._observer.warn(message)

    def note_status(self, request_id: RequestId | None, response: Response) -> None:
        for tap in self.taps:
            tap.answered(request_id, response)

    async def _initialize(self) -> None:
        params = protocol.initialize_params(protocol.LATEST_LEGACY, self._peer.capabilities)
        self.greeting = await self.request("initialize", params, self._peer.session or Peer())
        revision = self.greeting.get("protocolVersion")
        if revision not in HANDSHAKE_PROTOCOL_VERSIONS:
            raise InvalidReply(
                f"it offers the unknown revision {self._redactor.text(str(revision))[:40]!r}",
                "version",
            )
        self.transport.session_opened(str(revision))
        await self.transport.send(protocol.notification("notifications/initialized"), {})

    async def _discover(self) -> None:
        self.greeting = await self.request("server/discover", {}, self._peer)
        revisions = self.greeting.get("supportedVersions")
        if not isinstance(revisions, list) or protocol.MODERN not in revisions:
            cause = f"it does not support the protocol revision {protocol.MODERN}"
            raise InvalidReply(cause, "version")

    async def _post(self, message: JsonObject) -> None:
        with suppress(UpstreamFailure, TimeoutError):
            await asyncio.wait_for(self.send(message, {}), POST_SECONDS)

    def _cancel(self, request_id: RequestId, exchange: Exchange) -> None:
        closing_the_stream_says_so = self.era == "modern" and self.transport.has_reply_streams
        is_answered = exchange.outcome.done() and not exchange.outcome.cancelled()
        if exchange.method != "initialize" and not closing_the_stream_says_so and not is_answered:
            self.post(protocol.notification("notifications/cancelled", {"requestId": request_id}))

    def _announce(self, method: str, params: JsonObject) -> None:
        if method.endswith("/list_changed"):
            self._observer.lists_changed()
        elif isinstance(uri := params.get("uri"), str):
            # An update may be for a part of what was subscribed to.
            exact = [watch for watch in self.watches if watch.uri == uri]
            for watch in exact or [watch for watch in self.watches if uri.startswith(watch.uri)]:
                watch.on_update(params)


def _envelope(peer: Peer) -> JsonObject:
    keys = protocol.envelope(peer.capabilities)
    return keys | ({protocol.LOG_LEVEL_KEY: peer.log_level} if peer.log_level else {})


def describe(error: RpcError) -> str:
    return f"error {error.code}: {str(error)[:500]}"
