"""The bench's open connections to servers that are not registered."""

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
from registry.sources.mcp.held import HeldSource
from registry.sources.mcp.stdio import STDERR_CLAUSE
from registry.sources.spec import BundleSpec
from testbench.refusals import Refused

State = Literal["connecting", "connected", "failed", "closed"]

MAX_OPEN = 10
# A browser may let a page in the background run only once a minute.
ABANDONED_SECONDS = 180
# A server that keeps announcing changes is not listed more often than this.
RELIST_SECONDS = 1


@dataclass(frozen=True)
class Failure:
    step: str
    message: str
    stderr: str = ""

    @property
    def headline(self) -> str:
        endings = {"lost": "The connection was lost", "abandoned": "The connection was closed"}
        return endings.get(self.step, f"Failed at the step {self.step}")


class LiveConnection:
    def __init__(self, caller: Caller, source: HeldSource, path: CallPath) -> None:
        self.caller = caller
        self.source = source
        self.path = path
        self.secrets = caller.secrets | source.spec.redactor.secrets
        self.state: State = "connecting"
        self.failure: Failure | None = None
        self.problems: list[Problem] = []
        # Differs after every change, even from that of an earlier connection of the tab.
        self.version = time.time_ns()
        self.seen_at = time.monotonic()
        self._directory = Directory()
        self._catalogs = Catalogs()
        self._redactor = Redactor(self.secrets)

    @property
    def is_open(self) -> bool:
        return self.state in ("connecting", "connected")

    def catalog_for(self, caller: Caller) -> Catalog | None:
        """The caller as it is now, since its rights and its secrets may have changed."""
        target = Target("bundle", self.source.spec.bundle_id)
        holder = replace(caller, scopes=(*caller.scopes, *target.scopes))
        return self._catalogs.get(self._directory, holder.with_secrets(self.secrets), target)

    @property
    def identity(self) -> dict[str, str]:
        stated = self._redactor.known(self.source.identity)
        return {key: value[:200] for key, value in stated.items() if isinstance(value, str)}

    async def hold(self) -> None:
        """Until it is cancelled, or the server is lost."""
        step = ""
        try:
            await self.source.open()
            step = "listing"
            await self._read_lists()
            self._become("connected")
            self._log("INFO", f"connected with revision {self.source.revision}")
            step = "lost"
            await self._follow()
        except UpstreamFailure as failure:
            message = self._redactor.text(str(failure).partition(STDERR_CLAUSE)[0])
            stderr = self._redactor.text(self.source.stderr).strip()
            self.end(Failure(step or failure.step, f"{message[:1].upper()}{message[1:]}.", stderr))
        finally:
            self.end()
            await self.source.close()

    def end(self, failure: Failure | None = None) -> None:
        if self.is_open:
            self.failure, self._directory = failure, Directory()
            self._become("failed" if failure else "closed")
            if failure:
                self._log("WARN", f"ended ({failure.step}): {failure.message}")
            else:
                self._log("INFO", "was closed")

    async def _follow(self) -> None:
        relisting = BackgroundTasks()
        relisting.start(self._follow_lists())
        try:
            await self.source.connection.lost.wait()
        finally:
            await relisting.cancel()
        raise self.source.connection.failure or UpstreamFailure("it no longer knows the session")

    async def _follow_lists(self) -> None:
        while await self.source.lists_changed.wait():
            try:
                await self._read_lists()
            except UpstreamFailure as failure:
                message = self._redactor.text(f"Its changed lists could not be read: {failure}.")
                self.problems = [Problem("warning", message)]
                self._become(self.state)
            await asyncio.sleep(RELIST_SECONDS)

    async def _read_lists(self) -> None:
        found = await self.source.discover()
        known = self._directory.bundles.get(self.source.spec.bundle_id)
        if (contents := found.contents) and not (known and known.contents == contents):
            tools, prompts = _items(contents.tools), _items(contents.prompts)
            bundle = PublishedBundle(self.source.spec, contents, tools, prompts)
            self._directory = Directory(bundles={bundle.id: bundle})
            self.problems = [
                Problem(problem.severity, self._redactor.text(problem.message), problem.tool)
                for problem in found.problems
            ]
            self._become(self.state)

    def _become(self, state: State) -> None:
        self.state = state
        self.version += 1

    def _log(self, level: Level, news: str) -> None:
        name = self.source.spec.bundle_id.replace(":", " ")
        message = f"{self.caller.label}: bench {name} {news}".removesuffix(".") + "."
        log.write(level, "connection", message, caller_id=self.caller.id, redactor=self._redactor)


def _items(definitions: list[JsonObject]) -> tuple[Item, ...]:
    return tuple(Item(each["name"], each["name"], each) for each in definitions)


class Connections:
    """By the ID that their calls are recorded under. Any thread may find one."""

    def __init__(self, outbound: Outbound, path_over: Callable[[Upstreams], CallPath]) -> None:
        self._outbound = outbound
        self._path_over = path_over
        self._all: dict[str, LiveConnection] = {}
        self._holding: dict[LiveConnection, asyncio.Task[None]] = {}
        self._background = BackgroundTasks()

    def find(self, caller: Caller, server_id: str) -> LiveConnection | None:
        """Being looked for is what keeps a connection from counting as abandoned."""
        connection = self._all.get(server_id)
        if connection is None or connection.caller.id != caller.id:
            return None
        connection.seen_at = time.monotonic()
        return connection

    async def open(self, caller: Caller, spec: BundleSpec) -> None:
        while spec.bundle_id in self._all:
            await self.close(spec.bundle_id)
        own = [each for each in self._all.values() if each.caller.id == caller.id and each.is_open]
        if len(own) >= MAX_OPEN:
            raise Refused(f"You have {MAX_OPEN} connections open, which is the limit.")
        source = HeldSource(spec, self._outbound.on_behalf(spec, caller.user_id))
        path = self._path_over(Upstreams(lambda spec, observer: source))
        connection = self._all[spec.bundle_id] = LiveConnection(caller, source, path)
        self._holding[connection] = task = self._background.start(connection.hold())
        task.add_done_callback(lambda task: self._holding.pop(connection))

    async def close(self, server_id: str) -> None:
        """Returns when the process, if there is one, has ended."""
        if connection := self._all.pop(server_id, None):
            await self._end(connection)

    async def close_abandoned(self, after_seconds: float = ABANDONED_SECONDS) -> None:
        for server_id, connection in list(self._all.items()):
            unseen = time.monotonic() - connection.seen_at
            if connection.is_open and unseen >= after_seconds:
                cause = f"No page of the bench had been open for {after_seconds:g} s."
                await self._end(connection, Failure("abandoned", cause))
            elif unseen >= 24 * 3600 and self._all.get(server_id) is connection:
                del self._all[server_id]

    async def close_unless(self, is_allowed: Callable[[Caller], bool]) -> None:
        for connection in list(self._all.values()):
            if connection.is_open and not is_allowed(connection.caller):
                await self._end(connection, Failure("abandoned", "Your roles have changed."))

    async def close_all(self) -> None:
        await asyncio.gather(*map(self._end, list(self._holding)))

    async def _end(self, connection: LiveConnection, failure: Failure | None = None) -> None:
        if task := self._holding.get(connection):
            # One that has already ended is busy closing, which must not be interrupted.
            if connection.is_open:
                connection.end(failure)
                task.cancel()
            await asyncio.wait([task])
