"""Describing a server under test, and opening clients to it in either era."""

import asyncio
import time
from collections.abc import Callable, Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass, field

from registry import protocol
from registry.lib.jsontext import JsonObject
from registry.outbound.sandbox.settings import Sandbox
from registry.outbound.stdio_policy import StdioPolicy
from registry.transports.endpoints import HttpEndpoint, RemoteEndpoint
from testbench.raw_client.channels import Channel, SseChannel, StdioChannel, StreamableHttpChannel
from testbench.raw_client.client import RawClient, RpcReply, Trace, quoted
from testbench.raw_client.containers import ContainerChannel
from testbench.raw_client.violations import Violation

# The pause between attempts to reach a server that is still starting.
RETRY_SECONDS = 0.2

# The diagnoses after which another transport or era is worth a try.
_WRONG_PROTOCOL_RULES = ("endpoint", "no-response")


@dataclass(frozen=True, repr=False)
class ServerSpec:
    """How to reach a server: by an HTTP endpoint, a command, or a Docker image."""

    endpoint: HttpEndpoint | None = None
    command: Sequence[str] = ()
    image: str = ""
    env: Mapping[str, str] = field(default_factory=dict)
    # The names in `env` that a container gets.
    passed_on: Sequence[str] = ()
    cwd: str = ""
    sandbox: Sandbox | None = None
    stdio: StdioPolicy = field(default_factory=lambda: StdioPolicy("admins"))
    # The time-out of a request.
    seconds: float = 30
    # How much longer the server may take to start.
    start_seconds: float = 0
    trace: Trace = lambda label, text: None
    # The seconds that a gateway has spent so far on starting its upstreams.
    time_starting: Callable[[], float] = lambda: 0


class Connector:
    """Opens clients to one server, and closes them all."""

    def __init__(self, server: ServerSpec, capabilities: JsonObject) -> None:
        self.server = server
        self.clients: list[RawClient] = []
        self._capabilities = capabilities
        self._start_deadline = time.monotonic() + server.start_seconds

    async def close(self) -> None:
        clients = self.clients
        self.clients = []
        if self.server.endpoint is None:
            await asyncio.gather(*(client.close() for client in clients))
        else:
            # One by one, since an HTTP server may take only one connection at a time.
            for client in clients:
                await client.close()

    async def open_legacy(self, params: JsonObject | None = None) -> tuple[RawClient, RpcReply]:
        """Send initialize by whichever transport takes it, with `params` over the defaults.

        The reply may be an error. If it is not, the handshake is completed.
        """
        defaults = protocol.initialize_params(protocol.LATEST_LEGACY, self._capabilities)
        params = defaults | (params or {})
        try:
            client, reply = await self._greet("initialize", params, revision="")
        except Violation as violation:
            if violation.rule not in _WRONG_PROTOCOL_RULES:
                raise
            client, reply = await self._greet_over_sse(params, violation)
        if not reply.is_error:
            await _complete_handshake(client, reply)
        return client, reply

    async def open_modern(self) -> RawClient:
        """Open a client with server/discover. Raises Violation."""
        client, reply = await self._greet("server/discover", {}, protocol.MODERN)
        try:
            return _accept_discovery(client, reply)
        except Violation:
            # Its process may hold a lock that another is waiting for.
            await client.close()
            raise

    async def open_any(self) -> RawClient:
        """Open a client in the legacy era, or else in the modern one. Raises Violation."""
        try:
            client, reply = await self.open_legacy()
        except Violation as violation:
            if violation.rule not in _WRONG_PROTOCOL_RULES or self.server.endpoint is None:
                raise
            with suppress(Violation):
                return await self.open_modern()
            raise
        if not reply.is_error:
            return client
        # The same connection is used, to spare a second start of the process.
        client.revision = protocol.MODERN
        with suppress(Violation):
            return _accept_discovery(client, await client.ask("server/discover"))
        raise refused_handshake(reply)

    async def _greet(
        self, method: str, params: JsonObject, revision: str
    ) -> tuple[RawClient, RpcReply]:
        """Send the first request on a new client, retrying while the server is starting."""
        while True:
            client = self._add_client(self._new_channel())
            client.revision = revision
            time_left = max(0, self._start_deadline - time.monotonic())
            seconds = self.server.seconds
            if self.server.endpoint is None:
                # A process is not retried, so its first request gets the time to start.
                seconds += round(time_left)
            try:
                await client.start(self.server.seconds)
                return client, await client.ask(method, params, seconds=seconds)
            except Violation as violation:
                is_starting = violation.rule == "unreachable" or violation.http_status >= 500
                if not is_starting or time_left == 0:
                    raise
            self.clients.remove(client)
            await asyncio.sleep(RETRY_SECONDS)

    async def _greet_over_sse(
        self, params: JsonObject, first: Violation
    ) -> tuple[RawClient, RpcReply]:
        """Try HTTP+SSE, after Streamable HTTP has failed with `first`."""
        if not isinstance(self.server.endpoint, RemoteEndpoint):
            raise first
        client = self._add_client(SseChannel(self.server.endpoint))
        try:
            await client.start(self.server.seconds)
        except Violation as second:
            rule = "credentials" if second.rule == "credentials" else first.rule
            raise Violation(rule, f"{first} {second}") from None
        return client, await client.ask("initialize", params)

    def _new_channel(self) -> Channel:
        server = self.server
        if server.endpoint:
            return StreamableHttpChannel(server.endpoint)
        if server.image:
            return ContainerChannel(
                server.image, server.command, server.env, server.passed_on, server.stdio
            )
        return StdioChannel(server.command, server.env, server.stdio, server.cwd, server.sandbox)

    def _add_client(self, channel: Channel) -> RawClient:
        client = RawClient(channel, self.server.seconds, self._capabilities, self.server.trace)
        self.clients.append(client)
        return client


def refused_handshake(reply: RpcReply) -> Violation:
    return Violation("handshake", f"It answered initialize with {reply.summary}.")


async def _complete_handshake(client: RawClient, reply: RpcReply) -> None:
    """Accept the session and the revision that the reply to initialize offers."""
    client.greeting = reply.result
    if isinstance(client.channel, StreamableHttpChannel) and reply.http:
        client.channel.session.set_id(reply.http.session_id)
    revision = reply.result.get("protocolVersion")
    if revision not in protocol.LEGACY_REVISIONS:
        raise Violation(
            "version", f"It offers the revision {quoted(revision)}, which has no handshake."
        )
    client.revision = str(revision)
    if isinstance(client.channel, StreamableHttpChannel):
        client.channel.session.set_revision(client.revision)
    http = await client.notify("notifications/initialized")
    if http and http.status >= 400:
        client.record(
            "http-notification", f"It refused notifications/initialized: HTTP {http.status}."
        )


def _accept_discovery(client: RawClient, reply: RpcReply) -> RawClient:
    """Check the reply to server/discover, and keep it as the client's greeting."""
    revisions = reply.result.get("supportedVersions")
    if reply.is_error:
        raise Violation("handshake", f"It answered server/discover with {reply.summary}.")
    if not isinstance(revisions, list) or protocol.MODERN not in revisions:
        raise Violation("version", f"server/discover gives the revisions {quoted(revisions)}.")
    client.greeting = reply.result
    return client
