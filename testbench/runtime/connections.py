"""Connections: the bench's open connections to servers that are not registered."""

import asyncio
import time
from collections.abc import Callable
from dataclasses import dataclass, replace
from typing import Literal

from gateway.callpath.path import CallPath
from gateway.callpath.upstreams import Upstreams
from registry.access.callers import Caller
from registry.catalog.catalogs import Catalog, Catalogs, Target
from registry.directory.published import Directory, PublishedBundle
from registry.events.live_log import Level, log
from registry.lib.background import BackgroundTasks
from registry.lib.jsontext import JsonObject
from registry.outbound import Outbound
from registry.protocol.failures import UpstreamFailure
from registry.secrets.redaction import Redactor
from registry.sources.base import Item, Problem
from registry.sources.mcp.stdio import STDERR_CLAUSE
from registry.sources.spec import BundleSpec
from testbench.refusals import Refused
from testbench.runtime.liveness import ProbedSource

ConnectionState = Literal["connecting", "connected", "failed", "closed"]

MAX_OPEN_PER_USER = 10
# A browser may let a page in the background run only once a minute.
ABANDONED_SECONDS = 180
# A connection that has ended is kept this long, so that its tab can still show why.
KEEP_ENDED_SECONDS = 24 * 3600
# A server that keeps announcing changes is not listed more often than this.
RELIST_SECONDS = 1


@dataclass(frozen=True)
class ConnectionFailure:
    # The step of connecting that failed, or else "lost" or "abandoned".
    step: str
    message: str
    stderr: str = ""

    @property
    def headline(self) -> str:
        if self.step == "lost":
            return "The connection was lost"
        if self.step == "abandoned":
            return "The connection was closed"
        return f"Failed at the step {self.step}"


class LiveConnection:
    """One tab's connection. Its server appears as the only bundle of a directory of its own."""

    def __init__(self, caller: Caller, source: ProbedSource, path: CallPath) -> None:
        self.caller = caller
        self.source = source
        self.path = path
        self.secrets = caller.secrets | source.spec.redactor.secrets
        self.state: ConnectionState = "connecting"
        self.failure: ConnectionFailure | None = None
        self.problems: list[Problem] = []
        # Rises with each change. It starts from the time, to differ from the tab's last connection.
        self.version = time.time_ns()
        self.seen_at = time.monotonic()
        self._directory = Directory()
        self._catalogs = Catalogs(lambda: self._directory)
        self._redactor = Redactor(self.secrets)

    @property
    def is_open(self) -> bool:
        return self.state in ("connecting", "connected")

    @property
    def identity(self) -> dict[str, str]:
        """What the server says about itself, such as its name and version."""
        identity = self._redactor.for_pages(self.source.identity)
        return {key: value[:200] for key, value in identity.items() if isinstance(value, str)}

    def catalog_for(self, caller: Caller) -> Catalog | None:
        """Return the server's catalog, or None unless it is connected.

        The caller is passed anew, since its rights and secrets may have changed since connecting.
        """
        target = Target("bundle", self.source.spec.bundle_id)
        with_access = replace(caller, scopes=(*caller.scopes, *target.scopes))
        return self._catalogs.get(with_access.with_secrets(self.secrets), target)

    async def run(self) -> None:
        """Connect, and stay connected until this is cancelled or the server is lost."""
        # While the source opens, a failure names its own step.
        step = ""
        try:
            await self.source.open()
            step = "listing"
            await self._read_lists()
            self._set_state("connected")
            self._log("INFO", f"connected with revision {self.source.revision}")
            step = "lost"
            await self._stay_connected()
        except UpstreamFailure as failure:
            cause = self._redactor.text(str(failure).partition(STDERR_CLAUSE)[0])
            sentence = f"{cause[:1].upper()}{cause[1:]}."
            stderr = self._redactor.text(self.source.stderr).strip()
            self.mark_ended(ConnectionFailure(step or failure.step, sentence, stderr))
        finally:
            self.mark_ended()
            await self.source.close()

    def mark_ended(self, failure: ConnectionFailure | None = None) -> None:
        """Record that the connection has ended, and why. Only the first reason counts."""
        if not self.is_open:
            return
        self.failure = failure
        self._directory = Directory()
        if failure:
            self._set_state("failed")
            self._log("WARN", f"ended ({failure.step}): {failure.message}")
        else:
            self._set_state("closed")
            self._log("INFO", "was closed")

    async def _stay_connected(self) -> None:
        """Keep the lists up to date. Raises UpstreamFailure when the connection is lost."""
        upkeep = BackgroundTasks()
        upkeep.start(self._follow_list_changes())
        if self.source.transport == "streamable-http":
            upkeep.start(self.source.keep_probing())
        try:
            await self.source.connection.lost.wait()
        finally:
            await upkeep.cancel()
        failure = self.source.connection.failure or self.source.absence
        raise failure or UpstreamFailure("it no longer knows the session")

    async def _follow_list_changes(self) -> None:
        while await self.source.lists_changed.wait():
            try:
                await self._read_lists()
            except UpstreamFailure as failure:
                message = self._redactor.text(f"Its changed lists could not be read: {failure}.")
                self.problems = [Problem("warning", message)]
                self.version += 1
            await asyncio.sleep(RELIST_SECONDS)

    async def _read_lists(self) -> None:
        discovery = await self.source.discover()
        contents = discovery.contents
        previous = self._directory.bundles.get(self.source.spec.bundle_id)
        if not contents or (previous and previous.contents == contents):
            return
        bundle = PublishedBundle(
            self.source.spec, contents, _as_items(contents.tools), _as_items(contents.prompts)
        )
        self._directory = Directory(bundles={bundle.id: bundle})
        self.problems = [
            Problem(problem.severity, self._redactor.text(problem.message), problem.tool)
            for problem in discovery.problems
        ]
        self.version += 1

    def _set_state(self, state: ConnectionState) -> None:
        self.state = state
        self.version += 1

    def _log(self, level: Level, event: str) -> None:
        name = self.source.spec.bundle_id.replace(":", " ")
        message = f"{self.caller.label}: bench {name} {event}".removesuffix(".") + "."
        log.write(level, "connection", message, caller_id=self.caller.id, redactor=self._redactor)


def _as_items(definitions: list[JsonObject]) -> tuple[Item, ...]:
    """Expose each definition under its original name."""
    return tuple(Item(each["name"], each["name"], each) for each in definitions)


class Connections:
    """All users' connections. It belongs to the event loop, but any thread may call `find`."""

    def __init__(self, outbound: Outbound, build_path: Callable[[Upstreams], CallPath]) -> None:
        self._outbound = outbound
        self._build_path = build_path
        # By the ID that their calls are recorded under.
        self._by_server_id: dict[str, LiveConnection] = {}
        self._tasks: dict[LiveConnection, asyncio.Task[None]] = {}
        self._background = BackgroundTasks()

    def find(self, caller: Caller, server_id: str) -> LiveConnection | None:
        """Find one of the caller's connections, which also keeps it from counting as abandoned."""
        connection = self._by_server_id.get(server_id)
        if connection is None or connection.caller.id != caller.id:
            return None
        connection.seen_at = time.monotonic()
        return connection

    async def open(self, caller: Caller, spec: BundleSpec) -> None:
        """Start connecting, in place of the tab's earlier connection."""
        # A loop, since another request may open one while this waits for the last to close.
        while spec.bundle_id in self._by_server_id:
            await self.close(spec.bundle_id)
        if len(self._open_connections_of(caller)) >= MAX_OPEN_PER_USER:
            raise Refused(f"You have {MAX_OPEN_PER_USER} connections open, which is the limit.")
        source = ProbedSource(spec, self._outbound.on_behalf(spec, caller.user_id))
        path = self._build_path(Upstreams(lambda spec, observer: source))
        connection = LiveConnection(caller, source, path)
        self._by_server_id[spec.bundle_id] = connection
        task = self._background.start(connection.run())
        self._tasks[connection] = task
        task.add_done_callback(lambda task: self._tasks.pop(connection))

    async def close(self, server_id: str) -> None:
        """Close a connection, and wait until its process, if it has one, has ended."""
        if connection := self._by_server_id.pop(server_id, None):
            await self._end(connection)

    async def close_abandoned(self, after_seconds: float = ABANDONED_SECONDS) -> None:
        """Close the connections that no page has asked about, and forget those long ended."""
        for server_id, connection in list(self._by_server_id.items()):
            unseen_seconds = time.monotonic() - connection.seen_at
            is_current = self._by_server_id.get(server_id) is connection
            if connection.is_open and unseen_seconds >= after_seconds:
                cause = f"No page of the bench had been open for {after_seconds:g} s."
                await self._end(connection, ConnectionFailure("abandoned", cause))
            elif is_current and unseen_seconds >= KEEP_ENDED_SECONDS:
                del self._by_server_id[server_id]

    async def close_unless(self, is_allowed: Callable[[Caller], bool]) -> None:
        for connection in list(self._by_server_id.values()):
            if connection.is_open and not is_allowed(connection.caller):
                failure = ConnectionFailure("abandoned", "Your roles have changed.")
                await self._end(connection, failure)

    async def close_all(self) -> None:
        await asyncio.gather(*[self._end(connection) for connection in self._tasks])

    def _open_connections_of(self, caller: Caller) -> list[LiveConnection]:
        return [
            connection
            for connection in self._by_server_id.values()
            if connection.caller.id == caller.id and connection.is_open
        ]

    async def _end(
        self, connection: LiveConnection, failure: ConnectionFailure | None = None
    ) -> None:
        if task := self._tasks.get(connection):
            # One that has already ended is busy closing, which must not be interrupted.
            if connection.is_open:
                connection.mark_ended(failure)
                task.cancel()
            await asyncio.wait([task])
