"""Hearing of changes from an MCP server, in either era's way."""

import asyncio
from collections.abc import Callable
from contextlib import suppress

from mcp_types import METHOD_NOT_FOUND

from registry import protocol
from registry.lib.jsontext import JsonObject
from registry.protocol import RpcError, as_object
from registry.protocol.failures import UpstreamFailure
from registry.sources.base import Observer, Peer, Watch
from registry.sources.mcp.connection import Connection

ACKNOWLEDGED = "notifications/subscriptions/acknowledged"
EVERY_LIST = dict.fromkeys(("toolsListChanged", "promptsListChanged", "resourcesListChanged"), True)
# The first call may be the one that changes a list, so it waits a little for the listener.
LISTEN_WAIT_SECONDS = 0.5
MAX_RETRY_SECONDS = 30


async def watch_resource(connection: Connection, watch: Watch) -> None:
    """Returns when the connection, or the server's subscription, has ended."""
    if connection.era == "modern":
        await _watch_modern(connection, watch)
        return
    params = {"uri": watch.uri}
    connection.watches.append(watch)
    try:
        await connection.request("resources/subscribe", params, Peer())
        watch.on_ready()
        await connection.lost.wait()
    finally:
        connection.watches.remove(watch)
        if all(other.uri != watch.uri for other in connection.watches):
            connection.post_request("resources/unsubscribe", params)


async def _watch_modern(connection: Connection, watch: Watch) -> None:
    is_refused = False

    def hear(method: str, params: JsonObject) -> None:
        nonlocal is_refused
        if method == "notifications/resources/updated":
            watch.on_update(_without_subscription(params))
        elif method == ACKNOWLEDGED:
            is_refused = not as_object(params.get("notifications")).get("resourceSubscriptions")
            listening.cancel() if is_refused else watch.on_ready()

    wanted = {"resourceSubscriptions": [watch.uri]}
    listening = asyncio.create_task(_listen(connection, wanted, hear))
    try:
        await asyncio.wait([listening])
    finally:
        listening.cancel()
    if is_refused:
        raise RpcError(METHOD_NOT_FOUND, "The server does not offer resource subscriptions")
    listening.result()


async def follow_lists(connection: Connection, observer: Observer) -> None:
    """A legacy server announces changed lists unasked. A modern one must be listened to."""
    acknowledged = asyncio.Event()

    def hear(method: str, params: JsonObject) -> None:
        # A second acknowledgement follows a gap, in which the server may have been replaced.
        if method.endswith("/list_changed") or (method == ACKNOWLEDGED and acknowledged.is_set()):
            observer.lists_changed()
        acknowledged.set()

    async def keep_listening() -> None:
        pause = 1
        with suppress(RpcError):
            while True:
                with suppress(UpstreamFailure):
                    await _listen(connection, EVERY_LIST, hear)
                await asyncio.sleep(pause)
                pause = min(2 * pause, MAX_RETRY_SECONDS)
        acknowledged.set()

    connection.background.start(keep_listening())
    with suppress(TimeoutError):
        await asyncio.wait_for(acknowledged.wait(), LISTEN_WAIT_SECONDS)


async def _listen(
    connection: Connection, wanted: JsonObject, hear: Callable[[str, JsonObject], None]
) -> None:
    await connection.request("subscriptions/listen", {"notifications": wanted}, Peer(notify=hear))


def _without_subscription(params: JsonObject) -> JsonObject:
    meta = {
        k: v for k, v in as_object(params.get("_meta")).items() if k != protocol.SUBSCRIPTION_KEY
    }
    return {k: v for k, v in params.items() if k != "_meta"} | ({"_meta": meta} if meta else {})
