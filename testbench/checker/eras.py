"""Finding out which eras and revisions a server speaks."""

import asyncio
import time
from contextlib import suppress

from mcp_types import INVALID_PARAMS, METHOD_NOT_FOUND

from registry import protocol
from registry.protocol import Era
from testbench.checker.grading import PROBE_SECONDS
from testbench.checker.messages import UNKNOWN_REVISION
from testbench.raw_client.channels import StreamableHttpChannel
from testbench.raw_client.client import RawClient, RpcReply
from testbench.raw_client.servers import Connector, refused_handshake
from testbench.raw_client.violations import Violation

# How much longer to wait for a second era, since a server of one may ignore the other's greeting.
SECOND_ERA_SECONDS = 1
# For a second greeting on an open connection, which a server may also ignore.
REPEAT_SECONDS = 0.5

# A client, or why none could be opened.
Opened = RawClient | Violation


class EraDetector:
    """Opens a client in each era that a server has."""

    def __init__(self, connector: Connector) -> None:
        self._connector = connector
        self._is_process = connector.server.endpoint is None
        self._modern: Opened = _unanswered()
        self._legacy: Opened = _unanswered()

    async def open(self) -> list[RawClient]:
        """Open the clients, the modern one first. Raises Violation if neither era works."""
        if self._is_process:
            await self._open_together()
        else:
            await self._open_one_by_one()
        modern = self._modern
        legacy = self._legacy
        if clients := [each for each in (modern, legacy) if isinstance(each, RawClient)]:
            return clients
        if _has_exited(legacy) and not _has_exited(modern):
            # The other process may have held a lock or a port that this one needed.
            client = await self._open_alone("legacy")
            if client:
                return [client]
        assert isinstance(legacy, Violation)
        if legacy.rule == "handshake":
            raise Violation(legacy.rule, f"{legacy} {modern}")
        raise legacy

    async def open_blocked_era(self) -> RawClient | None:
        """Close the open clients, and retry an era that their process may have blocked.

        A server that holds a lock or a port can run only one process at a time.
        Returns None if there is no such era.
        """
        if not self._is_process:
            return None
        if isinstance(self._modern, RawClient) and _gave_no_answer(self._legacy):
            return await self._open_alone("legacy")
        if isinstance(self._legacy, RawClient) and _gave_no_answer(self._modern):
            # Most such servers have no modern era, and a second start would only cost time.
            with suppress(Violation):
                params = {"_meta": protocol.envelope({})}
                reply = await self._legacy.ask("server/discover", params, seconds=REPEAT_SECONDS)
                if reply.code not in (METHOD_NOT_FOUND, INVALID_PARAMS):
                    return await self._open_alone("modern")
        return None

    async def _open_one_by_one(self) -> None:
        self._legacy = await self._try_era("legacy")
        if isinstance(self._legacy, RawClient):
            with suppress(TimeoutError):
                seconds = PROBE_SECONDS + 3 * self._legacy.latency
                self._modern = await asyncio.wait_for(self._try_era("modern"), seconds)
        elif self._legacy.rule not in ("timeout", "unreachable"):
            self._modern = await self._try_era("modern")

    async def _open_together(self) -> None:
        """Start a process for each era at once.

        A process sticks to its first era, and two starts in a row would take too long.
        """
        started = time.monotonic()
        modern = asyncio.create_task(self._try_era("modern"))
        legacy = asyncio.create_task(self._try_era("legacy"))
        tasks = [modern, legacy]
        try:
            done, pending = await asyncio.wait(tasks, return_when=asyncio.FIRST_COMPLETED)
            if pending:
                has_opened = any(isinstance(task.result(), RawClient) for task in done)
                seconds = SECOND_ERA_SECONDS + (time.monotonic() - started) / 4
                await asyncio.wait(pending, timeout=seconds if has_opened else None)
        finally:
            for task in tasks:
                task.cancel()
            await asyncio.wait(tasks)
        self._modern = _unanswered() if modern.cancelled() else modern.result()
        self._legacy = _unanswered() if legacy.cancelled() else legacy.result()

    async def _open_alone(self, era: Era) -> RawClient | None:
        await self._connector.close()
        opened = await self._try_era(era)
        return opened if isinstance(opened, RawClient) else None

    async def _try_era(self, era: Era) -> Opened:
        try:
            if era == "modern":
                return await self._connector.open_modern()
            client, reply = await self._connector.open_legacy()
            return refused_handshake(reply) if reply.is_error else client
        except Violation as violation:
            return violation


def _unanswered() -> Violation:
    """Stand in for an attempt that was not made, or not waited for."""
    return Violation("timeout", "")


def _has_exited(opened: Opened) -> bool:
    return isinstance(opened, Violation) and opened.rule == "process-exit"


def _gave_no_answer(opened: Opened) -> bool:
    return isinstance(opened, Violation) and opened.rule in ("process-exit", "timeout")


async def legacy_revisions(
    connector: Connector, client: RawClient
) -> tuple[set[str], list[Violation]]:
    """Find the legacy revisions that a server speaks, by offering each in a further handshake.

    If the server does not answer a second handshake, the rest stay unknown.
    """
    found = {client.revision}
    violations = []
    earlier = [each for each in protocol.LEGACY_REVISIONS if each < client.revision]
    with suppress(Violation):
        for revision in (UNKNOWN_REVISION, *earlier):
            reply = await _offer(connector, client, revision)
            offered = reply.result.get("protocolVersion")
            if offered == UNKNOWN_REVISION:
                detail = f"It agreed to the revision {UNKNOWN_REVISION}, which does not exist."
                violations.append(Violation("version-negotiation", detail))
            elif offered in protocol.LEGACY_REVISIONS:
                found.add(str(offered))
    return found, violations


async def _offer(connector: Connector, client: RawClient, revision: str) -> RpcReply:
    """Send initialize again: in a new session on Streamable HTTP, or else on this connection."""
    params = protocol.initialize_params(revision, {})
    if not isinstance(client.channel, StreamableHttpChannel):
        return await client.ask("initialize", params, seconds=REPEAT_SECONDS + client.latency)
    channel = StreamableHttpChannel(client.channel.endpoint)
    fresh = RawClient(channel, client.seconds, {}, client.trace)
    connector.clients.append(fresh)
    reply = await fresh.ask("initialize", params)
    if reply.http:
        # So that closing the client ends this session too.
        channel.session.set_id(reply.http.session_id)
    return reply
