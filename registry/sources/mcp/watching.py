"""Subscribing to an MCP server's changes of resources and lists, in either era."""

import asyncio
from collections.abc import Callable
from contextlib import suppress

from mcp_types import METHOD_NOT_FOUND

from registry import protocol
from registry.lib.jsontext import JsonObject
from registry.protocol import RpcError, as_object
from registry.protocol.failures import UpstreamFailure
from registry.sources.base import Peer, SourceObserver, Watch
from registry.sources.mcp.connection import Connection

ACKNOWLEDGED = "notifications/subscriptions/acknowledged"
EVERY_LIST = {"toolsListChanged": True, "promptsListChanged": True, "resourcesListChanged": True}
# The first call may be the one that changes a list, so it waits a little for the listener.
LISTEN_WAIT_SECONDS = 0.5
# The pause before listening again doubles up to this, to spare a server that is down.
MAX_RETRY_SECONDS = 30


async def watch_resource(connection: Connection, watch: Watch) -> None:
    """Subscribe to a resource. Returns when the connection or the subscription has ended."""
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

    def on_notification(method: str, params: JsonObject) -> None:
        nonlocal is_refused
        if method == "notifications/resources/updated":
            watch.on_update(_without_subscription(params))
        elif method == ACKNOWLEDGED:
            is_refused = not as_object(params.get("notifications")).get("resourceSubscriptions")
            if is_refused:
                listening.cancel()
            else:
                watch.on_ready()

    wanted = {"resourceSubscriptions": [watch.uri]}
    listening = asyncio.create_task(_listen(connection, wanted, on_notification))
    try:
        await asyncio.wait([listening])
    finally:
        listening.cancel()
    if is_refused:
        raise RpcError(METHOD_NOT_FOUND, "The server does not offer resource subscriptions")
    listening.result()


async def follow_lists(connection: Connection, observer: SourceObserver) -> None:
    """Start to listen for a modern server's changed lists. A legacy one announces them unasked."""
    acknowledged = asyncio.Event()

    def on_notification(method: str, params: JsonObject) -> None:
        # A second acknowledgement follows a gap, in which the server may have been replaced.
        if method.endswith("/list_changed") or (method == ACKNOWLEDGED and acknowledged.is_set()):
            observer.lists_changed()
        acknowledged.set()

    async def keep_listening() -> None:
        pause = 1
        with suppress(RpcError):
            while True:
                with suppress(UpstreamFailure):
                    await _listen(connection, EVERY_LIST, on_notification)
                await asyncio.sleep(pause)
                pause = min(2 * pause, MAX_RETRY_SECONDS)
        acknowledged.set()

    connection.background.start(keep_listening())
    with suppress(TimeoutError):
        await asyncio.wait_for(acknowledged.wait(), LISTEN_WAIT_SECONDS)


async def _listen(
    connection: Connection, wanted: JsonObject, on_notification: Callable[[str, JsonObject], None]
) -> None:
    await connection.request(
        "subscriptions/listen", {"notifications": wanted}, Peer(notify=on_notification)
    )


def _without_subscription(params: JsonObject) -> JsonObject:
    """Remove the upstream's subscription ID, which means nothing to the client."""
    params = dict(params)
    meta = dict(as_object(params.pop("_meta", None)))
    meta.pop(protocol.SUBSCRIPTION_KEY, None)
    if meta:
        params["_meta"] = meta
    return params
