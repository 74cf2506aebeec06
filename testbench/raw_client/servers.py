"""Where a server is, and opening a conversation with it."""

import asyncio
import secrets
import time
from collections.abc import Callable, Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass, field

from registry import protocol
from registry.lib.jsontext import JsonObject
from registry.outbound.stdio_policy import StdioPolicy
from testbench.raw_client.channels import Channel, SseChannel, StdioChannel, StreamableChannel
from testbench.raw_client.client import Client, Reply, Trace, quoted
from testbench.raw_client.faults import Fault
from testbench.raw_client.wires import SESSION_HEADER, VERSION_HEADER, OutsideWire, Wire

RETRY_SECONDS = 0.2
REMOVE_SECONDS = 10


class _ContainerChannel(StdioChannel):
    """Killing the docker command does not end its container, so that is removed by its name."""

    def __init__(self, server: "Server") -> None:
        self._container, self._env = f"toolwharf-{secrets.token_hex(6)}", server.env
        passed = [part for name in server.passed_on for part in ("-e", name)]
        options = ["-i", "--rm", f"--name={self._container}", *passed]
        command = ["docker", "run", *options, server.image, *server.command]
        super().__init__(command, server.env, server.stdio)

    async def close(self) -> None:
        await super().close()
        if self._child.was_killed:
            quiet = asyncio.subprocess.DEVNULL
            remover = await asyncio.create_subprocess_exec(
                *("docker", "rm", "-f", self._container),
                env=self._env,
                stdin=quiet,
                stdout=quiet,
                stderr=quiet,
            )
            try:
                await asyncio.wait_for(remover.wait(), REMOVE_SECONDS)
            except TimeoutError:
                remover.kill()


@dataclass(frozen=True, repr=False)
class Server:
    """A wire to its URL, a command, or an image."""

    wire: Wire | None = None
    command: Sequence[str] = ()
    image: str = ""
    env: Mapping[str, str] = field(default_factory=dict)
    # The names in `env` that a container gets.
    passed_on: Sequence[str] = ()
    stdio: StdioPolicy = field(default_factory=lambda: StdioPolicy("admins"))
    seconds: float = 30
    # How much longer it may take to start.
    start_seconds: float = 0
    trace: Trace = lambda label, text: None
    # The seconds that a gateway has spent so far on starting its upstreams.
    time_starting: Callable[[], float] = lambda: 0


class Dialler:
    """Opens clients to one server, and closes them all."""

    def __init__(self, server: Server, capabilities: JsonObject) -> None:
        self.server = server
        self.clients: list[Client] = []
        self._capabilities = capabilities
        self._started_by = time.monotonic() + server.start_seconds

    async def close(self) -> None:
        clients, self.clients = self.clients, []
        if self.server.wire is None:
            await asyncio.gather(*(client.close() for client in clients))
        # In turn, since an HTTP server may bear only one connection at a time.
        for client in clients if self.server.wire else ():
            await client.close()

    async def legacy(self, params: JsonObject | None = None) -> tuple[Client, Reply]:
        """Sends initialize, by whichever transport takes it. The reply may be an error."""
        params = protocol.initialize_params(protocol.LATEST_LEGACY, self._capabilities) | (
            params or {}
        )
        try:
            client, reply = await self._greet("initialize", params, "")
        except Fault as fault:
            if fault.rule not in ("endpoint", "no-response"):
                raise
            client, reply = await self._greet_over_sse(params, fault)
        if not reply.is_error:
            await shake_hands(client, reply)
        return client, reply

    async def modern(self) -> Client:
        client, reply = await self._greet("server/discover", {}, protocol.MODERN)
        try:
            return _discovered(client, reply)
        except Fault:
            # Its process may hold a lock that another is waiting for.
            await client.close()
            raise

    async def either(self) -> Client:
        """With one process, unless a refused handshake has ended it."""
        try:
            client, reply = await self.legacy()
        except Fault as fault:
            if fault.rule not in ("endpoint", "no-response") or self.server.wire is None:
                raise
            with suppress(Fault):
                return await self.modern()
            raise
        if not reply.is_error:
            return client
        client.revision = protocol.MODERN
        with suppress(Fault):
            return _discovered(client, await client.ask("server/discover"))
        raise refused_handshake(reply)

    async def _greet(self, method: str, params: JsonObject, revision: str) -> tuple[Client, Reply]:
        while True:
            client = self._add(self._channel())
            client.revision = revision
            patience = max(0, self._started_by - time.monotonic())
            try:
                await client.start(self.server.seconds)
                seconds = self.server.seconds + (0 if self.server.wire else round(patience))
                return client, await client.ask(method, params, seconds=seconds)
            except Fault as fault:
                is_starting = fault.rule == "unreachable" or "with HTTP 50" in str(fault)
                if not (is_starting and patience):
                    raise
            self.clients.remove(client)
            await asyncio.sleep(RETRY_SECONDS)

    async def _greet_over_sse(self, params: JsonObject, first: Fault) -> tuple[Client, Reply]:
        if not isinstance(self.server.wire, OutsideWire):
            raise first
        client = self._add(SseChannel(self.server.wire))
        try:
            await client.start(self.server.seconds)
        except Fault as second:
            is_telling = second.rule == "credentials"
            raise Fault(second.rule if is_telling else first.rule, f"{first} {second}") from None
        return client, await client.ask("initialize", params)

    def _channel(self) -> Channel:
        server = self.server
        if server.wire:
            return StreamableChannel(server.wire)
        if server.image:
            return _ContainerChannel(server)
        return StdioChannel(server.command, server.env, server.stdio)

    def _add(self, channel: Channel) -> Client:
        self.clients.append(
            client := Client(channel, self.server.seconds, self._capabilities, self.server.trace)
        )
        return client


def refused_handshake(reply: Reply) -> Fault:
    return Fault("handshake", f"It answered initialize with {reply.summary}.")


async def shake_hands(client: Client, reply: Reply) -> None:
    """Accepts the revision that the server offers."""
    client.greeting, session_id = reply.result, reply.head.session_id if reply.head else ""
    if isinstance(client.channel, StreamableChannel) and session_id.isprintable():
        client.channel.session = {SESSION_HEADER: session_id} if session_id else {}
    if (revision := reply.result.get("protocolVersion")) not in protocol.LEGACY_REVISIONS:
        raise Fault(
            "version", f"It offers the revision {quoted(revision)}, which has no handshake."
        )
    client.revision = str(revision)
    if isinstance(client.channel, StreamableChannel):
        client.channel.session[VERSION_HEADER] = client.revision
    head = await client.notify("notifications/initialized")
    if head and head.status >= 400:
        client.note(
            "http-notification", f"It refused notifications/initialized: HTTP {head.status}."
        )


def _discovered(client: Client, reply: Reply) -> Client:
    revisions = reply.result.get("supportedVersions")
    if reply.is_error:
        raise Fault("handshake", f"It answered server/discover with {reply.summary}.")
    if not isinstance(revisions, list) or protocol.MODERN not in revisions:
        raise Fault("version", f"server/discover gives the revisions {quoted(revisions)}.")
    client.greeting = reply.result
    return client
