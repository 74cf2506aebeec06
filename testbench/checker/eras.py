"""Finding out which eras and revisions a server speaks."""

import asyncio
import time
from contextlib import suppress

from mcp_types import INVALID_PARAMS, METHOD_NOT_FOUND

from registry import protocol
from testbench.checker.grading import PROBE_SECONDS
from testbench.checker.messages import UNKNOWN_REVISION
from testbench.raw_client.channels import StreamableChannel
from testbench.raw_client.client import Client, Reply
from testbench.raw_client.faults import Fault
from testbench.raw_client.servers import Dialler, refused_handshake
from testbench.raw_client.wires import SESSION_HEADER

# A server of one era may ignore the other's greeting. It is not waited for much longer.
SECOND_ERA_SECONDS = 1
REPEAT_SECONDS = 0.5


Opened = Client | Fault


class Eras:
    def __init__(self, dialler: Dialler) -> None:
        self._dialler = dialler
        # By the era: what was opened, or why nothing was.
        self._modern: Opened = Fault("timeout", "")
        self._legacy: Opened = Fault("timeout", "")

    async def open(self) -> list[Client]:
        """The newest first."""
        await (self._open_in_turn() if self._dialler.server.wire else self._open_together())
        newer, older = self._modern, self._legacy
        if opened := [each for each in (newer, older) if isinstance(each, Client)]:
            return opened
        if _has_exited(older) and not _has_exited(newer) and (client := await self._alone(False)):
            return [client]
        assert isinstance(older, Fault)
        raise Fault(older.rule, f"{older} {newer}") if older.rule == "handshake" else older

    async def open_the_lost_one(self) -> Client | None:
        """A server that holds a lock or a port bears one process at a time. This ends the other."""
        newer, older = self._modern, self._legacy
        if self._dialler.server.wire is None and isinstance(newer, Client) and _is_mute(older):
            return await self._alone(False)
        if self._dialler.server.wire is None and isinstance(older, Client) and _is_mute(newer):
            # Most such servers have no modern era, and a second start would only cost time.
            with suppress(Fault):
                params = {"_meta": protocol.envelope({})}
                reply = await older.ask("server/discover", params, seconds=REPEAT_SECONDS)
                if reply.code not in (METHOD_NOT_FOUND, INVALID_PARAMS):
                    return await self._alone(True)
        return None

    async def _open_in_turn(self) -> None:
        self._legacy = await self._attempt(is_modern=False)
        if isinstance(self._legacy, Client):
            with suppress(TimeoutError):
                seconds = PROBE_SECONDS + 3 * self._legacy.latency
                self._modern = await asyncio.wait_for(self._attempt(is_modern=True), seconds)
        elif self._legacy.rule not in ("timeout", "unreachable"):
            self._modern = await self._attempt(is_modern=True)

    async def _open_together(self) -> None:
        """A process sticks to its first era, and two starts in a row would take too long."""
        started = time.monotonic()
        tasks = [asyncio.create_task(self._attempt(is_modern=each)) for each in (True, False)]
        try:
            done, pending = await asyncio.wait(tasks, return_when=asyncio.FIRST_COMPLETED)
            if pending:
                has_opened = any(isinstance(task.result(), Client) for task in done)
                patience = SECOND_ERA_SECONDS + (time.monotonic() - started) / 4
                await asyncio.wait(pending, timeout=patience if has_opened else None)
        finally:
            for task in tasks:
                task.cancel()
            await asyncio.wait(tasks)
        self._modern, self._legacy = (
            Fault("timeout", "") if task.cancelled() else task.result() for task in tasks
        )

    async def _alone(self, is_modern: bool) -> Client | None:
        await self._dialler.close()
        opened = await self._attempt(is_modern=is_modern)
        return opened if isinstance(opened, Client) else None

    async def _attempt(self, *, is_modern: bool) -> Opened:
        try:
            if is_modern:
                return await self._dialler.modern()
            client, reply = await self._dialler.legacy()
            return refused_handshake(reply) if reply.is_error else client
        except Fault as fault:
            return fault


def _has_exited(opened: Opened) -> bool:
    return isinstance(opened, Fault) and opened.rule == "process-exit"


def _is_mute(opened: Opened) -> bool:
    return isinstance(opened, Fault) and opened.rule in ("process-exit", "timeout")


async def legacy_revisions(dialler: Dialler, client: Client) -> tuple[set[str], list[Fault]]:
    """By further handshakes. On a connection that refuses a second one, the rest stay unknown."""
    found, faults = {client.revision}, []
    earlier = [each for each in protocol.LEGACY_REVISIONS if each < client.revision]
    with suppress(Fault):
        for revision in (UNKNOWN_REVISION, *earlier):
            offered = (await _offer(dialler, client, revision)).result.get("protocolVersion")
            if offered == UNKNOWN_REVISION:
                detail = f"It agreed to the revision {UNKNOWN_REVISION}, which does not exist."
                faults.append(Fault("version-negotiation", detail))
            elif offered in protocol.LEGACY_REVISIONS:
                found.add(str(offered))
    return found, faults


async def _offer(dialler: Dialler, client: Client, revision: str) -> Reply:
    hello = protocol.initialize_params(revision, {})
    if not isinstance(client.channel, StreamableChannel):
        return await client.ask("initialize", hello, seconds=REPEAT_SECONDS + client.latency)
    channel = StreamableChannel(client.channel.wire)
    dialler.clients.append(fresh := Client(channel, client.seconds, {}, client.trace))
    reply = await fresh.ask("initialize", hello)
    if reply.head and reply.head.session_id and reply.head.session_id.isprintable():
        channel.session = {SESSION_HEADER: reply.head.session_id}
    return reply
