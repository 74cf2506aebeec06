"""The tasks of one process: starting them, finding them by their IDs, and taking over others'."""

import asyncio
import secrets
import time
import uuid
from collections.abc import Awaitable, Callable
from contextlib import suppress
from dataclasses import replace
from datetime import UTC, datetime
from functools import partial

from mcp_types import INVALID_PARAMS

from gateway.callpath import meta_tools
from gateway.callpath.path import CallPath
from gateway.callpath.records import CallRecord
from gateway.callpath.rights import CallForbidden
from gateway.endpoint.tasks.ended import EndedTasks
from gateway.endpoint.tasks.hosted import HostedTask, Work
from gateway.endpoint.tasks.tickets import Ticket, Tickets
from gateway.long_results.cutting import result_for_agent
from gateway.replicas.forwarding import Replicas
from registry.catalog.catalogs import Catalog
from registry.lib.background import BackgroundTasks
from registry.lib.jsontext import JsonObject
from registry.protocol import RpcError, tool_error
from registry.protocol.failures import TaskLostAtRestart
from registry.sources.base import Peer

MAX_RUNNING_PER_CALLER = 100
# A request waits this long for the status of a task that is taken over. Then it is "working".
RESUME_SECONDS = 5

# Takes a call's ID, and returns its record's outcome and ticket. Raises RpcError if the record
# cannot be read.
FindTask = Callable[[str], Awaitable[tuple[str, str | None] | None]]
# After these outcomes, asking the upstream again gives the same answer.
_REPEATABLE = ("ok", "tool_error", "error")
_LOST_BEFORE_OR_AFTER_APPROVAL = (
    "The task was lost when the portal restarted. If it was still waiting for approval, the tool "
    "has not run: make the same call again, and its request will still count. "
    "Otherwise the outcome is unknown."
)


class TaskNotFound(RpcError):
    """The caller must not be able to tell whether it is unknown, expired or another's."""

    def __init__(self) -> None:
        super().__init__(INVALID_PARAMS, "Task not found: its ID is unknown, or it has expired")


def may_be_task(catalog: Catalog, tool_name: object) -> bool:
    if not catalog.tools.has_tasks or not isinstance(tool_name, str):
        return False
    if meta_tools.is_meta_tool_call(catalog, tool_name):
        return tool_name == meta_tools.EXECUTE
    return any(tool.may_be_task for tool in catalog.tools.matches(tool_name))


class Tasks:
    def __init__(
        self, path: CallPath, tickets: Tickets, replicas: Replicas, find_task: FindTask | None
    ) -> None:
        self._path = path
        self._tickets = tickets
        self._replicas = replicas
        self._find_task = find_task
        self._process = secrets.token_hex(4)
        # By caller, with the calls that have yet to become tasks.
        self._running: dict[str, set[HostedTask]] = {}
        # Those of them that have an ID, by caller and call.
        self._announced: dict[tuple[str, str], HostedTask] = {}
        # Where each of those was started, and which have yet to be checked against a change.
        self._catalogs: dict[HostedTask, Catalog] = {}
        self._unreviewed: set[HostedTask] = set()
        self.ended = EndedTasks()
        self._background = BackgroundTasks()

    def __len__(self) -> int:
        return len(self._announced)

    def has_room_for(self, catalog: Catalog) -> bool:
        return len(self._running.get(catalog.caller.id, ())) < MAX_RUNNING_PER_CALLER

    async def start(
        self, catalog: Catalog, task: HostedTask, work: Work, seconds: float | None = None
    ) -> None:
        """Run the call until it has ended or has become a task, or else for that long."""
        self._run(catalog.caller.id, task, work)
        try:
            with suppress(TimeoutError):
                await asyncio.wait_for(task.is_ready.wait(), seconds)
        except asyncio.CancelledError:
            task.cancel()
            raise

    def announce(self, catalog: Catalog, task: HostedTask) -> None:
        """Give the task its ID. From now on it runs without its request."""
        task.client.is_polling = True
        ticket = self._ticket_of(task)
        task.id = self._tickets.seal(ticket, catalog)
        self._keep(catalog, ticket.call_id, task)
        if not task.has_ended:
            # After an approval, only the record can tell another process of the upstream's task.
            task.on_upstream_task = partial(self._store_record, catalog, task)
            task.on_upstream_task()

    async def find(self, catalog: Catalog, task_id: object, peer: Peer) -> HostedTask:
        """Raises TaskNotFound, also if the caller may no longer use the task's tool."""
        if not isinstance(task_id, str):
            raise RpcError(INVALID_PARAMS, "params.taskId must be a string")
        try:
            catalog = await self._path.rights.renew(catalog)
        except CallForbidden:
            raise TaskNotFound from None
        ticket = self._tickets.open(task_id, catalog)
        if ticket is None:
            raise TaskNotFound
        task = self._find_here(catalog, ticket)
        if task is None and ticket.process != self._process:
            task = await self._take_over(catalog, ticket, task_id, peer)
        if task is None or not self.is_open_to(catalog, task) or task.expires_at <= time.time():
            raise TaskNotFound
        return task

    def is_open_to(self, catalog: Catalog, task: HostedTask) -> bool:
        record = task.client.record
        return not record or bool(
            self._path.rights.usable_tool(catalog, record.bundle.id, record.name)
        )

    def other_replica_of(self, catalog: Catalog, task_id: object) -> str:
        """The replica that started the task. Empty if the task is here, or the ID is invalid."""
        ticket = self._tickets.open(task_id, catalog)
        if ticket is None or ticket.process == self._process or self._find_here(catalog, ticket):
            return ""
        return ticket.replica

    def review(self) -> None:
        """Cancel the tasks that their callers can no longer read, to spare their upstreams."""
        if self._catalogs and not self._unreviewed:
            self._background.start(self._review())
        self._unreviewed.update(self._catalogs)

    async def close(self) -> None:
        for task in [task for own in self._running.values() for task in own]:
            task.hand_over()
        await self._background.finish()

    async def _review(self) -> None:
        while self._unreviewed:
            task = self._unreviewed.pop()
            if catalog := self._catalogs.get(task):
                try:
                    is_open = self.is_open_to(await self._path.rights.renew(catalog), task)
                except CallForbidden:
                    is_open = False
                if not is_open:
                    task.cancel()
                await asyncio.sleep(0)

    def _find_here(self, catalog: Catalog, ticket: Ticket) -> HostedTask | None:
        caller_id = catalog.caller.id
        running = self._announced.get((caller_id, ticket.call_id))
        return running or self.ended.find(caller_id, ticket.call_id)

    def _run(self, caller_id: str, task: HostedTask, work: Work) -> None:
        def note_end(work: object) -> None:
            self._running[caller_id].remove(task)
            if not self._running[caller_id]:
                del self._running[caller_id]

        self._running.setdefault(caller_id, set()).add(task)
        task.start(self._background, work)
        task.work.add_done_callback(note_end)

    def _keep(self, catalog: Catalog, call_id: str, task: HostedTask) -> None:
        caller_id = catalog.caller.id

        def note_end(work: object) -> None:
            del self._announced[caller_id, call_id]
            del self._catalogs[task]
            self.ended.add(caller_id, call_id, task)

        self._announced[caller_id, call_id] = task
        self._catalogs[task] = catalog
        task.work.add_done_callback(note_end)

    def _ticket_of(self, task: HostedTask) -> Ticket:
        record = task.client.record
        return Ticket(
            call_id=(record.id if record else uuid.uuid4()).hex,
            process=self._process,
            replica=self._replicas.own_name,
            started_at=task.started_at,
            kept_until=task.kept_until,
            bundle_id=record.bundle.id if record else "",
            tool_name=record.name if record else "",
            resumption=task.client.resumption,
        )

    def _store_record(self, catalog: Catalog, task: HostedTask) -> None:
        if record := task.client.record:
            record.task_ticket = self._tickets.seal(self._ticket_of(task), catalog)
            self._path.record(replace(record, is_unfinished=True))

    async def _take_over(
        self, catalog: Catalog, ticket: Ticket, task_id: str, peer: Peer
    ) -> HostedTask | None:
        """Go on with the task of a process that has ended. One that was lost with it fails."""
        tool = self._path.rights.usable_tool(catalog, ticket.bundle_id, ticket.tool_name)
        if tool is None:
            return None
        resumption = await self._resumption_of(catalog, ticket)
        if resumption is None:
            return None
        # Another request may have been quicker.
        task = self._find_here(catalog, ticket)
        if task is None:
            record = CallRecord(
                caller=catalog.caller,
                route_key=catalog.target.route_key,
                bundle=tool.bundle,
                method="tools/call",
                name=tool.item.name,
                exposed_name=tool.name,
                arguments={},
                id=uuid.UUID(ticket.call_id),
                started_at=datetime.fromtimestamp(ticket.started_at, UTC),
                duration_ms=(time.time() - ticket.started_at) * 1000,
                resumption=resumption,
            )

            async def resume(peer: Peer) -> JsonObject:
                await self._path.resume_task(catalog, record, tool, peer)
                # A script may have made other calls before one of them waited.
                may_have_waited = tool.may_need_approval and not tool.is_script
                if may_have_waited and isinstance(record.failure, TaskLostAtRestart):
                    return tool_error(_LOST_BEFORE_OR_AFTER_APPROVAL)
                return await result_for_agent(self._path, catalog, record)

            task = HostedTask(peer, ticket.started_at, ticket.kept_until - ticket.started_at)
            task.id = task_id
            task.client.is_polling = True
            task.client.record = record
            self._run(catalog.caller.id, task, resume)
            self._keep(catalog, ticket.call_id, task)
        with suppress(TimeoutError):
            await asyncio.wait_for(task.is_ready.wait(), RESUME_SECONDS)
        return task

    async def _resumption_of(self, catalog: Catalog, ticket: Ticket) -> str | None:
        """Find out how to resume a task. Returns "" if it was lost with its process.

        Returns None if it has ended already, and resuming it would report another outcome.
        """
        try:
            recorded = await self._find_task(ticket.call_id) if self._find_task else None
        except RpcError:
            if ticket.resumption:
                return ticket.resumption
            raise
        outcome, sealed = recorded or ("working", None)
        resumption = (self._tickets.open(sealed, catalog) or ticket).resumption
        same_endings = _REPEATABLE if resumption else ("failed",)
        return resumption if outcome in ("working", *same_endings) else None
