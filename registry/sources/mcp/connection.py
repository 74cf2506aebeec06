"""A connection to an MCP server in one era: its handshake, its requests and its end.

The *greeting* is the result of `initialize` in the legacy era, and of `server/discover` in the
modern one.
"""

import asyncio
from collections.abc import Awaitable, Mapping
from contextlib import suppress
from itertools import count, filterfalse
from typing import Any, Protocol

from mcp_types import UNSUPPORTED_PROTOCOL_VERSION

from registry import protocol
from registry.lib import jsontext
from registry.lib.background import BackgroundTasks
from registry.lib.jsontext import JsonObject
from registry.lib.large_json import reading
from registry.lib.pacing import Pace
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
from registry.sources.base import (
    IDENTITY_HEADER,
    IDENTITY_MEMBER,
    Item,
    Peer,
    SourceObserver,
    TaskClient,
    Watch,
)
from registry.sources.mcp.adapter import TransportAdapter
from registry.sources.mcp.exchanges import Exchange, Exchanges
from registry.sources.mcp.sse import SseAdapter
from registry.sources.mcp.stdio import StdioAdapter
from registry.sources.mcp.streamable_http import StreamableHttpAdapter
from registry.sources.spec import BundleSpec

_ADAPTERS: dict[str, type[TransportAdapter]] = {
    "streamable-http": StreamableHttpAdapter,
    "sse": SseAdapter,
    "stdio": StdioAdapter,
}
# The time limit for sending a notification or an answer, which the server need only accept.
POST_SECONDS = 5
# On closing, a cancellation that is being sent should still arrive.
FLUSH_SECONDS = 0.5
# The members that the gateway relays without looking into them. A large one stays packed.
_ONLY_RELAYED = frozenset(
    {
        "result.structuredContent",
        "result.content.text",
        "result.content.data",
        "result.content.resource.text",
        "result.content.resource.blob",
        "result.contents.text",
        "result.contents.blob",
        "result.messages.content.text",
        "result.messages.content.data",
        "result.messages.content.resource.text",
        "result.messages.content.resource.blob",
    }
)


class TrafficObserver(Protocol):
    """Sees all that passes on a connection, for the console's transcript."""

    def on_sent(self, message: JsonObject) -> None: ...

    def on_http_response(self, request_id: RequestId | None, response: Response) -> None: ...

    def on_received(self, message: Any) -> None: ...


class Connection:
    """A session, a process or a stream. `lost` is set when it can take no more requests."""

    def __init__(
        self,
        spec: BundleSpec,
        outbound: Outbound,
        observer: SourceObserver,
        *,
        transport: str,
        era: Era,
        peer: Peer,
        redactor: Redactor,
        is_shared: bool = False,
    ) -> None:
        self.era = era
        self.transport = transport
        self.adapter = _ADAPTERS[transport](spec, outbound, self)
        self.is_shared = is_shared
        self.greeting: JsonObject = {}
        self.lost = asyncio.Event()
        self.failure: UpstreamFailure | None = None
        # The legacy era's subscriptions. A modern one is a request of its own.
        self.watches: list[Watch] = []
        # These tasks end with the connection.
        self.background = BackgroundTasks()
        self.traffic_observers: list[TrafficObserver] = []
        self._observer = observer
        self._peer = peer
        self._redactor = redactor
        self._is_greeting = True
        self._ids = count(1)
        self._posts = BackgroundTasks()
        self._exchanges = Exchanges(
            is_shared=is_shared, session=peer.session, post=self.post, on_change=self._on_change
        )

    @property
    def capabilities(self) -> JsonObject:
        return as_object(self.greeting.get("capabilities"))

    @property
    def server_info(self) -> JsonObject:
        """The server's name and version, as it states them."""
        modern_info = as_object(self.greeting.get("_meta")).get(protocol.SERVER_INFO_KEY)
        return as_object(self.greeting.get("serverInfo") or modern_info)

    async def open(self, seconds: float, *, greet: bool = True) -> None:
        """Start the transport and shake hands, within that time.

        The modern era needs no handshake, so `greet` says whether to ask what the server offers.
        """
        try:
            async with asyncio.timeout(seconds):
                await self.adapter.start()
                if self.era == "legacy":
                    await self._initialize()
                elif greet:
                    await self._discover()
        except TimeoutError:
            cause = f"it timed out, with no answer to the handshake within {seconds:g} s"
            raise Unreachable(cause + self.adapter.diagnosis()) from None
        except OutcomeUnknown as failure:
            raise Unreachable(failure.cause, retry_after=failure.retry_after) from None
        except UpstreamFailure as failure:
            # Only the handshake was sent, and not the call that waits for it.
            failure.was_sent = False
            raise
        self._is_greeting = False

    async def request(
        self, method: str, params: JsonObject, peer: Peer, item: Item | None = None
    ) -> JsonObject:
        """Make a request for a client. Raises RpcError or an UpstreamFailure."""
        if self.lost.is_set():
            raise ConnectionLost("the connection had closed")
        # A request that was typed into the console may have taken the next ID.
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
        # Only the portal says who is calling.
        meta.pop(IDENTITY_MEMBER, None)
        if identity := peer.identity():
            if self.transport == "stdio":
                meta[IDENTITY_MEMBER] = identity
            else:
                headers[IDENTITY_HEADER] = identity
        if meta or params.get("_meta"):
            params = params | {"_meta": meta}
        message = protocol.request(request_id, method, params)
        return await self.exchange(message, headers, exchange)

    async def exchange(
        self, message: JsonObject, headers: Mapping[str, str], exchange: Exchange
    ) -> JsonObject:
        """Send a request as it is, and return its result."""
        request_id = message["id"]
        self._exchanges.begin(request_id, exchange)
        try:
            await self.send(message, headers)
            outcome = await exchange.outcome
        except asyncio.CancelledError:
            self._cancel(request_id, exchange)
            raise
        except ConnectionLost:
            self.lost.set()
            # Over HTTP+SSE, an answer can overtake the refusal of its own POST.
            if not exchange.is_answered:
                raise
            outcome = exchange.outcome.result()
        finally:
            self._exchanges.end(request_id)
        if isinstance(outcome, Exception):
            raise outcome
        return outcome

    def send(self, message: JsonObject, headers: Mapping[str, str]) -> Awaitable[None]:
        for observer in self.traffic_observers:
            observer.on_sent(message)
        return self.adapter.send(message, headers)

    def end_task(self, client: TaskClient) -> None:
        """Stop routing the messages of that client's task, if its call has started one."""
        self._exchanges.end_task(client)

    def is_waiting_for(self, request_id: RequestId) -> bool:
        return request_id in self._exchanges

    def has_outcome(self, request_id: RequestId) -> bool:
        return self._exchanges.has_outcome(request_id)

    def post(self, message: JsonObject) -> None:
        """Send a message that gets no response, without waiting."""
        if not self.failure:
            self._posts.start(self._post(message))

    def post_request(self, method: str, params: JsonObject) -> None:
        """Send a legacy request whose result is of no interest."""
        self.post(protocol.request(next(self._ids), method, params))

    async def close(self) -> None:
        self.on_lost(OutcomeUnknown("the portal closed the connection"))
        try:
            await self.background.cancel()
            await self._exchanges.close()
            with suppress(TimeoutError):
                await asyncio.wait_for(self._posts.finish(), FLUSH_SECONDS)
            await self._posts.cancel()
        finally:
            await self.adapter.close()

    def on_message(self, message: Any, during: RequestId | None = None) -> None:
        self.route(self._redact(message), during)

    async def read_frame(self, frame: bytes) -> Any:
        if len(frame) <= reading.SMALL_BYTES:
            return self._redact(jsontext.parse(frame))
        message = await reading.unpack_top_level(await reading.read_packed(frame))
        if isinstance(message, list):
            return [await self._open_large(part) async for part in Pace().over(message)]
        return await self._open_large(message)

    def route(self, message: Any, during: RequestId | None = None) -> None:
        for observer in self.traffic_observers:
            observer.on_received(message)
        for part in _parts_of(message):
            self._exchanges.route(part, during)

    def on_lost(self, failure: UpstreamFailure) -> None:
        self.failure = self.failure or failure
        self.lost.set()
        self._exchanges.fail(failure)

    def warn(self, message: str) -> None:
        self._observer.warn(message)

    def on_http_response(self, request_id: RequestId | None, response: Response) -> None:
        for observer in self.traffic_observers:
            observer.on_http_response(request_id, response)

    @property
    def _redacted_members(self) -> tuple[str, ...]:
        # The greeting is not redacted: it reaches no caller, and a "secret" may equal its revision.
        return ("params", "error") if self._is_greeting else ("params", "result", "error")

    def _redact(self, message: Any) -> Any:
        for part in _parts_of(message):
            for member in self._redacted_members:
                if member in part:
                    part[member] = self._redactor.reply(part[member])
        return message

    async def _open_large(self, packed: Any) -> JsonObject:
        """Redact one message, and unpack all of it that the gateway may look at."""
        message = as_object(await reading.unpack_top_level(packed))
        for member, value in message.items():
            if member in self._redacted_members:
                message[member] = await self._redactor.large_reply(value)
        return as_object(await reading.unpack(message, keep=_ONLY_RELAYED))

    async def _initialize(self) -> None:
        params = protocol.initialize_params(protocol.LATEST_LEGACY, self._peer.capabilities)
        self.greeting = await self.request("initialize", params, self._peer.session or Peer())
        revision = self.greeting.get("protocolVersion")
        if revision not in protocol.LEGACY_REVISIONS:
            shown = self._redactor.text(str(revision))[:40]
            raise InvalidReply(f"it offers the unknown revision {shown!r}", "version")
        self.adapter.set_revision(str(revision))
        await self.adapter.send(protocol.notification("notifications/initialized"), {})

    async def _discover(self) -> None:
        try:
            self.greeting = await self.request("server/discover", {}, self._peer)
        except RpcError as error:
            # A client should try again with a revision that the refusal names. Ours may be one, as
            # when a server's replicas are being upgraded.
            named = protocol.as_list(as_object(error.error.get("data")).get("supported"))
            if error.code != UNSUPPORTED_PROTOCOL_VERSION or protocol.MODERN not in named:
                raise
            self.greeting = await self.request("server/discover", {}, self._peer)
        revisions = self.greeting.get("supportedVersions")
        if not isinstance(revisions, list) or protocol.MODERN not in revisions:
            cause = f"it does not support the protocol revision {protocol.MODERN}"
            raise InvalidReply(cause, "version")

    async def _post(self, message: JsonObject) -> None:
        with suppress(UpstreamFailure, TimeoutError):
            await asyncio.wait_for(self.send(message, {}), POST_SECONDS)

    def _cancel(self, request_id: RequestId, exchange: Exchange) -> None:
        """Tell the server that a request was given up, unless it knows already."""
        is_cancelled_by_closing = self.era == "modern" and self.adapter.has_reply_streams
        has_ended = exchange.outcome.done() and not exchange.outcome.cancelled()
        if exchange.method != "initialize" and not is_cancelled_by_closing and not has_ended:
            self.post(protocol.notification("notifications/cancelled", {"requestId": request_id}))

    def _on_change(self, method: str, params: JsonObject) -> None:
        """Pass on that a list has changed, or that a resource was updated."""
        uri = params.get("uri")
        if method.endswith("/list_changed"):
            self._observer.lists_changed()
        elif isinstance(uri, str):
            watches = [watch for watch in self.watches if watch.uri == uri]
            if not watches:
                # An update may be for a part of what was subscribed to.
                watches = [watch for watch in self.watches if uri.startswith(watch.uri)]
            for watch in watches:
                watch.on_update(params)


def _parts_of(message: Any) -> list[JsonObject]:
    """List the messages of a batch, or the one message. Whatever is no object is left out."""
    if isinstance(message, dict):
        return [message]
    return [part for part in protocol.as_list(message) if isinstance(part, dict)]


def _envelope(peer: Peer) -> JsonObject:
    envelope = protocol.envelope(peer.capabilities)
    if peer.log_level:
        envelope[protocol.LOG_LEVEL_KEY] = peer.log_level
    return envelope


def describe_error(error: RpcError) -> str:
    return f"error {error.code}: {str(error)[:500]}"
