"""The source for an MCP server: it chooses the era and the connection for each request."""

import asyncio
from collections.abc import AsyncIterator, Awaitable
from contextlib import asynccontextmanager, suppress
from functools import partial

from registry import protocol
from registry.lib import jsontext
from registry.lib.jsontext import JsonObject
from registry.outbound import Outbound
from registry.protocol import Era, RpcError, retry_after, tasks
from registry.protocol.failures import ConnectionLost, Unreachable, UpstreamFailure
from registry.sources.base import Discovery, Item, Peer, Source, SourceObserver, Watch
from registry.sources.mcp import watching
from registry.sources.mcp.bridging import across_eras
from registry.sources.mcp.connection import Connection, describe_error
from registry.sources.mcp.discovery import Discoverer
from registry.sources.mcp.exclusive import exclusively
from registry.sources.mcp.pool import Pool, PooledConnection, PoolKey
from registry.sources.mcp.task_calls import TaskCall
from registry.sources.spec import BundleSpec

MAX_SESSIONS = 512
# The owner of a connection that all callers share.
EVERYONE = "*"
# How long a server may take to show a sign of life, once a call to it was given up.
MIN_PATIENCE_SECONDS = 2


class McpSource(Source):
    def __init__(self, spec: BundleSpec, outbound: Outbound, observer: SourceObserver) -> None:
        super().__init__(spec, outbound, observer)
        self._transport = _transport_of(spec)
        if spec.command:
            size = spec.max_processes
            when_full = f"all of its processes are busy, and maxProcesses is {size}"
        else:
            size = MAX_SESSIONS
            when_full = f"all of its connections are in use, and the limit is {size}"
        self._pool = Pool(size, self._open, self._report_eviction, when_full)

    async def discover(self, etag: str = "") -> Discovery:
        return await Discoverer(self.spec, self.outbound).discover()

    async def check(self, etag: str = "") -> None:
        if not self.spec.detected_eras:
            await self.discover()
            return
        connection = self._new_connection(self.spec.detected_eras[-1], Peer(), is_shared=True)
        try:
            await self._greet(connection, greet=True)
        finally:
            await connection.close()

    async def request(
        self, method: str, params: JsonObject, peer: Peer, item: Item | None = None
    ) -> JsonObject:
        era = _era_for(self.spec, peer.era)
        is_tool_call = method == "tools/call"
        if is_tool_call and item and (peer.task or item.task_support == "required"):
            eras = list(filter(self._can_speak, self.observer.task_eras(item)))
            if eras:
                era = era if era in eras else eras[0]
                return await self._request_in(era, method, params, peer, item, as_task=True)
        try:
            return await self._request_in(era, method, params, peer, item, as_task=False)
        except RpcError as error:
            needs_task = is_tool_call and tasks.requires_extension(error.error)
            if not (needs_task and self._can_speak("modern")):
                raise
        # In the modern form, only this refusal tells that a tool requires a task.
        return await self._request_in("modern", method, params, peer, item, as_task=True)

    async def resume_task(self, resumption: str, peer: Peer) -> JsonObject:
        stated_era, _, task_id = resumption.partition(":")
        era: Era = "modern" if stated_era == "modern" else "legacy"
        peer = self._as_seen_upstream(peer, era)
        async with self._use(peer, era) as pooled:
            return await TaskCall(pooled.connection, {}, peer, self.spec.timeout).follow(task_id)

    async def watch(self, watch: Watch, peer: Peer) -> None:
        era = _era_for(self.spec, peer.era)
        async with self._use(self._as_seen_upstream(peer, era), era) as pooled:
            await watching.watch_resource(pooled.connection, watch)

    async def follow_announcements(self) -> None:
        if self.spec.command:
            # A process is not started for this. Those that run announce their own changes.
            await super().follow_announcements()
        portal = Peer(owner="portal", revision=protocol.MODERN)
        async with self._use(portal, _era_for(self.spec, portal.era)) as pooled:
            await pooled.connection.lost.wait()

    def pass_on_notification(self, owner: str, method: str, params: JsonObject) -> None:
        for pooled in self._pool.owned_by(owner):
            if pooled.connection.era == "legacy" and pooled.opened.done():
                pooled.connection.post(protocol.notification(method, params))

    def release(self, owner: str) -> None:
        for pooled in self._pool.owned_by(owner):
            self._pool.retire(pooled)

    def connections(self) -> JsonObject:
        return {"open": len(self._pool), "busy": self._pool.busy, "limit": self._pool.size}

    async def close(self) -> None:
        await self._pool.close()

    def _can_speak(self, era: Era) -> bool:
        return _era_for(self.spec, era) == era

    def _request_in(
        self,
        era: Era,
        method: str,
        params: JsonObject,
        peer: Peer,
        item: Item | None,
        *,
        as_task: bool,
    ) -> Awaitable[JsonObject]:
        peer = self._as_seen_upstream(peer, era)

        async def send_once(params: JsonObject) -> JsonObject:
            pooled = await self._acquire(peer, era)
            try:
                if as_task:
                    # The connection stays in use, and so open, for as long as the task runs.
                    call = TaskCall(pooled.connection, params, peer, self.spec.timeout)
                    return await call.make(partial(self._send, pooled, method, item))
                return await self._send(pooled, method, item, params, peer)
            finally:
                self._pool.release(pooled)

        async def send(params: JsonObject) -> JsonObject:
            try:
                return await send_once(params)
            except ConnectionLost:
                # The upstream provably did not run it, so it is safe to send again.
                return await send_once(params)

        return across_eras(send, method, params, peer, era)

    async def _send(
        self,
        pooled: PooledConnection,
        method: str,
        item: Item | None,
        params: JsonObject,
        peer: Peer,
    ) -> JsonObject:
        connection = pooled.connection
        try:
            if connection.era == "legacy":
                await self._set_log_level(pooled, peer)
                if _needs_exclusive_use(connection, method, peer):
                    async with exclusively(pooled.call_lock, peer) as locked_peer:
                        return await connection.request(method, params, locked_peer, item)
            return await connection.request(method, params, peer, item)
        except asyncio.CancelledError:
            if not connection.adapter.has_reply_streams and not connection.lost.is_set():
                connection.background.start(self._retire_if_stuck(pooled))
            raise

    def _report_eviction(self) -> None:
        if self.spec.command:
            what = "process"
            limit = f"maxProcesses is {self._pool.size}"
        else:
            what = "session"
            limit = f"the limit is {self._pool.size} sessions"
        self.observer.warn(
            f"A caller's idle {what} was closed to make room for another, since {limit}. "
            f"That caller's next call gets a new {what}, without the old one's state."
        )

    async def _set_log_level(self, pooled: PooledConnection, peer: Peer) -> None:
        connection = pooled.connection
        if (
            "logging" in connection.capabilities
            and peer.log_level not in (None, pooled.log_level)
            and not connection.is_shared
        ):
            pooled.log_level = peer.log_level
            with suppress(RpcError):
                await connection.request("logging/setLevel", {"level": peer.log_level}, Peer())

    async def _retire_if_stuck(self, pooled: PooledConnection) -> None:
        """Close a process that no longer answers, or it would fail its caller's later calls too."""
        probe = "ping" if pooled.connection.era == "legacy" else "server/discover"
        try:
            async with asyncio.timeout(max(self.spec.timeout, MIN_PATIENCE_SECONDS)):
                with suppress(RpcError, UpstreamFailure):
                    await pooled.connection.request(probe, {}, Peer())
        except TimeoutError:
            self._pool.retire(pooled)

    def _as_seen_upstream(self, peer: Peer, era: Era) -> Peer:
        """Adjust the capabilities and the log level that the upstream is told of."""
        if self.spec.isolation == "shared":
            # Any of its callers may show apps, and none can be asked anything.
            shared = protocol.SHOWS_APPS if self.observer.has_apps() else {}
            peer = peer._replace(capabilities=shared)
        if peer.era == "legacy" and peer.log_level is None and era == "modern":
            # A legacy client gets log messages unless it says otherwise. A modern one opts in.
            peer = peer._replace(log_level=protocol.LOG_LEVELS[0])
        return peer

    @asynccontextmanager
    async def _use(self, peer: Peer, era: Era) -> AsyncIterator[PooledConnection]:
        pooled = await self._acquire(peer, era)
        try:
            yield pooled
        finally:
            self._pool.release(pooled)

    def _acquire(self, peer: Peer, era: Era) -> Awaitable[PooledConnection]:
        if not keeps_state_for_caller(self.spec, era):
            key = PoolKey(EVERYONE, era)
        else:
            # A legacy connection declares capabilities once; a modern request brings its own.
            declared = jsontext.canonical(peer.capabilities) if era == "legacy" else ""
            key = PoolKey(peer.owner, era, declared)
        return self._pool.acquire(
            key, lambda: self._new_connection(era, peer, is_shared=key.owner == EVERYONE)
        )

    def _new_connection(self, era: Era, peer: Peer, *, is_shared: bool) -> Connection:
        return Connection(
            self.spec,
            self.outbound,
            self.observer,
            transport=self._transport,
            era=era,
            peer=Peer(capabilities=peer.capabilities, session=None if is_shared else peer.session),
            redactor=self.spec.redactor,
            is_shared=is_shared,
        )

    async def _open(self, connection: Connection) -> None:
        # Without a greeting, a process that never starts would look like a call that has failed.
        await self._greet(connection, greet=self._transport != "streamable-http")
        if connection.era == "legacy":
            await connection.adapter.listen()
        elif self.observer.expects_announcements():
            await watching.follow_lists(connection, self.observer)

    async def _greet(self, connection: Connection, *, greet: bool) -> None:
        try:
            await connection.open(self.spec.timeout, greet=greet)
        except RpcError as error:
            cause = f"it refused the handshake with {describe_error(error)}"
            seconds = retry_after.seconds_in_error(error.error)
            raise Unreachable(cause, retry_after=seconds) from None


def _needs_exclusive_use(connection: Connection, method: str, peer: Peer) -> bool:
    """Whether a question from the server could be mistaken for another call's.

    Within one client session that does not matter, since the same client is asked either way.
    """
    return (
        not connection.adapter.has_reply_streams
        and method in protocol.CALLS
        and peer.session is None
        and not peer.capabilities.keys().isdisjoint(protocol.QUESTIONS.values())
    )


def keeps_state_for_caller(spec: BundleSpec, callers_era: Era) -> bool:
    """Whether each caller gets a session or a process of its own."""
    if spec.kind != "mcp" or spec.isolation == "shared":
        return False
    return _era_for(spec, callers_era) == "legacy" or _transport_of(spec) != "streamable-http"


def _era_for(spec: BundleSpec, callers_era: Era) -> Era:
    """Choose the era to speak to the upstream: the caller's own, if the upstream has it."""
    if spec.era != "auto":
        return "modern" if spec.era == "modern" else "legacy"
    eras = spec.detected_eras
    if eras and spec.isolation == "shared" and _transport_of(spec) != "streamable-http":
        # A process or stream speaks one era, and "shared" promises a single one.
        return eras[-1]
    if not eras or callers_era in eras:
        return callers_era
    return eras[0]


def _transport_of(spec: BundleSpec) -> str:
    if spec.command:
        return "stdio"
    if spec.transport != "auto":
        return spec.transport
    return "sse" if spec.detected_transport == "sse" else "streamable-http"
