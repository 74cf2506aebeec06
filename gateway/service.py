"""The gateway of a portal process: the MCP endpoint and its call path, joined to the database."""

import asyncio
from contextlib import suppress
from functools import partial

from django.conf import settings
from django.db import Error
from mcp_types import INTERNAL_ERROR

from gateway.bundle_alerts import database_alerts
from gateway.callpath.factory import build_call_path
from gateway.callpath.records import CallRecord
from gateway.callpath.rights import Rights
from gateway.callpath.upstreams import Upstreams
from gateway.endpoint.app import McpEndpoint
from gateway.long_results.store import DatabaseResultStore
from gateway.models import Home
from gateway.policies.database_turns import DatabaseDown, DatabaseTurns
from gateway.policies.steps import policy_steps
from gateway.records.recorder import Recorder
from gateway.records.task_records import stored_task
from gateway.system_resources import system_resources
from gateway.telemetry.metrics import Gauges, Metrics
from gateway.tool_search import DatabaseToolSearch
from registry.access.callers import Caller
from registry.credentials import portal_outbound
from registry.directory.live import LiveDirectory
from registry.directory.published import Directory
from registry.lib.background import BackgroundTasks
from registry.lib.threads import in_thread
from registry.protocol import RpcError
from registry.secrets.encryption import cipher

FLUSH_AT_EXIT_SECONDS = 10
# A call does not wait longer for the database to name its caller's replica.
CLAIM_SECONDS = 2


class Gateway:
    """Belongs to the event loop that starts it."""

    def __init__(self, live: LiveDirectory) -> None:
        self._live = live
        self.metrics = Metrics(self._gauges)
        self.recorder = Recorder(self.metrics.dropped_records.inc)
        self._background = BackgroundTasks()
        self.outbound = portal_outbound()
        self.upstreams = Upstreams.through(self.outbound, database_alerts(self._background))
        self._tool_search = DatabaseToolSearch()
        self._task_records = DatabaseTurns(
            "The database does not answer, so the tasks of an ended process cannot be taken over"
        )
        self._spans = None
        if settings.EXPORTS_TRACES:
            # Imported here, since few portals export traces and the exporter is large.
            from gateway.telemetry.spans import Spans

            self._spans = Spans()
        self.path = build_call_path(
            self.upstreams,
            self._tool_search,
            self._record,
            rights=Rights(self._caller_now),
            policy_steps=policy_steps(self.outbound),
            outer_interceptors=[self._spans] if self._spans else [],
            system_resources=system_resources(self.upstreams, lambda: self.endpoint.status()),
            result_store=DatabaseResultStore(),
        )
        self.endpoint: McpEndpoint = McpEndpoint(
            live,
            self.path,
            cipher("request state"),
            offers_oauth=True,
            claim_replica=self._claim_replica,
            find_task=self._find_task,
        )

    def start(self) -> None:
        loop = asyncio.get_running_loop()

        def on_change(directory: Directory) -> None:
            if not loop.is_closed():
                loop.call_soon_threadsafe(self._follow_directory, directory)

        self._live.listen(on_change)
        self.recorder.start()
        self.endpoint.start()

    async def close(self) -> None:
        await self.endpoint.close()
        await self.path.sandbox.close()
        await self.upstreams.close()
        await self._background.cancel()
        await self._tool_search.close()
        await self.outbound.http.close()
        await asyncio.to_thread(self.recorder.stop, FLUSH_AT_EXIT_SECONDS)
        if self._spans:
            await asyncio.to_thread(self._spans.close)

    async def _claim_replica(self, caller_id: str, ended: str) -> str | None:
        if not self._live.is_database_down:
            own_name = self.endpoint.replicas.own_name
            with suppress(Error, TimeoutError):
                claiming = in_thread(Home.objects.claim, caller_id, own_name, ended)
                return await asyncio.wait_for(claiming, CLAIM_SECONDS)
        return None

    async def _find_task(self, call_id: str) -> tuple[str, str | None] | None:
        try:
            return await self._task_records.run("", partial(stored_task, call_id))
        except DatabaseDown:
            message = "The portal cannot reach its database to find this task. Ask again later."
            raise RpcError(INTERNAL_ERROR, message) from None

    def _record(self, call: CallRecord) -> None:
        self.recorder.add(call)
        self.metrics.count(call)

    def _gauges(self) -> Gauges:
        status = self.endpoint.status()
        failing = [each for each in list(self.upstreams.open.values()) if each.breaker.is_open]
        return {
            "calls_in_flight": (
                "Calls that wait for an upstream.",
                len(self.path.rights.active_calls),
            ),
            "sessions": ("Legacy sessions that this replica holds.", status["activeSessions"]),
            "listen_streams": ("Open subscriptions/listen streams.", status["listenStreams"]),
            "parked_calls": ("Calls that wait for a client's answer.", status["parkedCalls"]),
            "running_tasks": ("Tasks that this replica follows.", status["runningTasks"]),
            "failing_bundles": (
                "Bundles that keep failing, so that calls to them are not sent.",
                len(failing),
            ),
            "records_waiting": ("Call records not yet in the database.", self.recorder.waiting),
            "database_up": ("Whether the database answers.", not self._live.is_database_down),
            "tools": ("Published tools.", self._live.current.tool_count),
        }

    def _follow_directory(self, directory: Directory) -> None:
        self.upstreams.follow(self._live.current)
        self.endpoint.review(directory)

    def _caller_now(self, caller: Caller) -> Caller | None:
        """The caller with its present rights. Returns None if it is revoked or disabled."""
        return caller if caller.is_anonymous else self._live.current.caller_named(caller.id)
