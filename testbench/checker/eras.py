"""Finding out which eras and revisions a server speaks."""

import asyncio
import time
from contextlib import suppress

from registry import protocol
from testbench.checker.messages import UNKNOWN_REVISION
from testbench.raw.channels import StreamableChannel
from testbench.raw.client import Client, Reply
from testbench.raw.faults import Fault
from testbench.raw.servers import Dialler, refused_handshake
from testbench.raw.wires import SESSION_HEADER

# A server of one era may ignore the other's greeting. It is not waited for much longer.
SECOND_ERA_SECONDS = 1
REPEAT_SECONDS = 0.5


async def open_eras(dialler: Dialler) -> list[Client]:
    """The newest first. Both start at once, since a process sticks to its first era."""
    started = time.monotonic()
    modern, legacy = asyncio.create_task(dialler.modern()), asyncio.create_task(_legacy(dialler))
    try:
        done, pending = await asyncio.wait((modern, legacy), return_when=asyncio.FIRST_COMPLETED)
        if pending:
            has_opened = any(task.exception() is None for task in done)
            patience = SECOND_ERA_SECONDS + (time.monotonic() - started) / 4
            await asyncio.wait(pending, timeout=patience if has_opened else None)
    finally:
        for task in (modern, legacy):
            task.cancel()
        outcomes = await asyncio.gather(modern, legacy, return_exceptions=True)
    for outcome in outcomes:
        if isinstance(outcome, Exception) and not isinstance(outcome, Fault):
            raise outcome
    if opened := [outcome for outcome in outcomes if isinstance(outcome, Client)]:
        return opened
    newer, older = (outcome for outcome in outcomes if isinstance(outcome, Fault))
    if older.rule == "process-exit" and newer.rule != "process-exit":
        # It may hold a lock or a port, and so bear only one of its processes at a time.
        await dialler.close()
        return [await _legacy(dialler)]
    raise Fault(older.rule, f"{older} {newer}") if older.rule == "handshake" else older


async def _legacy(dialler: Dialler) -> Client:
    client, reply = await dialler.legacy()
    if reply.is_error:
        raise refused_handshake(reply)
    return client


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
    hello = protocol.hello(revision, {})
    if not isinstance(client.channel, StreamableChannel):
        return await client.ask("initialize", hello, seconds=REPEAT_SECONDS + client.latency)
    channel = StreamableChannel(client.channel.wire)
    dialler.clients.append(fresh := Client(channel, client.seconds, {}, client.trace))
    reply = await fresh.ask("initialize", hello)
    if reply.head and reply.head.session_id and reply.head.session_id.isprintable():
        channel.session = {SESSION_HEADER: reply.head.session_id}
    return reply
