"""subscriptions/listen: the stream on which a modern client hears of changes."""

import asyncio
import secrets
from collections import Counter
from contextlib import ExitStack, suppress

from mcp_types import INTERNAL_ERROR, INVALID_PARAMS

from gateway.callpath.subscriptions import MAX_SUBSCRIPTIONS, TOO_MANY_SUBSCRIPTIONS
from gateway.callpath.upstreams import Upstreams
from gateway.endpoint import client_info, streams
from gateway.endpoint.authentication import AuthContext
from gateway.endpoint.connected_clients import ConnectedClient, ConnectedClients
from gateway.endpoint.http import EVENT_STREAM, HttpExchange, HttpProblem, event
from gateway.endpoint.messages import Message, Rejection
from gateway.endpoint.modern import tasks as modern_tasks
from gateway.endpoint.outbox import Outbox
from gateway.endpoint.tasks.hosted import HostedTask
from gateway.endpoint.tasks.store import Tasks
from registry import protocol
from registry.catalog.catalogs import Catalog
from registry.lib.jsontext import JsonObject
from registry.protocol import RpcError, as_object, is_list_of_strings, tasks
from registry.sources.base import Peer

MAX_PER_CALLER = 1000

_FLAGS = {
    f"notifications/{name}/list_changed": f"{name}ListChanged"
    for name in ("tools", "prompts", "resources")
}


class Listener(ConnectedClient):
    def __init__(
        self, auth: AuthContext, catalog: Catalog, upstreams: Upstreams, message: Message
    ) -> None:
        super().__init__(auth, catalog, upstreams)
        self.outbox = Outbox()
        self.tag = {protocol.SUBSCRIPTION_KEY: message.id}
        wanted = message.params["notifications"]
        self.agreed: JsonObject = {
            flag: True for flag in _FLAGS.values() if wanted.get(flag) is True
        }

    @property
    def is_listening(self) -> bool:
        return not self.agreed.keys().isdisjoint(_FLAGS.values())

    def announce(self, method: str, params: JsonObject) -> None:
        if method not in _FLAGS or _FLAGS[method] in self.agreed:
            self.outbox.put(self.tagged(method, params))

    def end(self, reason: str) -> None:
        self.outbox.close()

    def tagged(self, method: str, params: JsonObject) -> JsonObject:
        return protocol.notification(
            method, params | {"_meta": as_object(params.get("_meta")) | self.tag}
        )

    async def subscribe(self, uris: list[str], peer: Peer) -> None:
        """Subscribe to the resources. The acknowledgement leaves out those that were refused."""
        refused = set()

        async def add(uri: str) -> None:
            try:
                await self.subscriptions.add(uri, peer)
            except RpcError:
                refused.add(uri)

        await asyncio.gather(*map(add, uris))
        if agreed := [uri for uri in uris if uri not in refused]:
            self.agreed["resourceSubscriptions"] = agreed

    async def watch_tasks(
        self, store: Tasks, task_ids: list[str], peer: Peer, until_end: ExitStack
    ) -> None:
        """The acknowledgement leaves out those that are unknown, or that another replica has."""

        def tell_status(task: HostedTask) -> None:
            if store.is_open_to(self.catalog, task):
                self.announce(tasks.NOTICES["modern"], modern_tasks.in_detail(task))

        for task_id in task_ids:
            if store.other_replica_of(self.catalog, task_id):
                continue
            with suppress(RpcError):
                task = await store.find(self.catalog, task_id, peer)
                self.agreed.setdefault("taskIds", []).append(task_id)
                task.watchers.add(tell_status)
                until_end.callback(task.watchers.discard, tell_status)
                # It may have changed since the client last looked.
                tell_status(task)


class Listeners:
    def __init__(self, clients: ConnectedClients, task_store: Tasks) -> None:
        self._clients = clients
        self._tasks = task_store
        self._counts_by_caller = Counter[str]()

    def __len__(self) -> int:
        return self._counts_by_caller.total()

    async def serve(
        self, http: HttpExchange, auth: AuthContext, catalog: Catalog, message: Message
    ) -> None:
        if not http.accepts(EVENT_STREAM):
            detail = f"subscriptions/listen needs an Accept header that allows {EVENT_STREAM}."
            raise HttpProblem(406, detail)
        uris = _wanted(message, "resourceSubscriptions", "URIs")
        task_ids = _wanted(message, "taskIds", "IDs")
        if task_ids and not modern_tasks.has_tasks(message):
            raise Rejection(tasks.extension_required(), message.id)
        caller = catalog.caller
        if self._counts_by_caller[caller.id] >= MAX_PER_CALLER:
            error = RpcError(
                INTERNAL_ERROR, f"A caller may have at most {MAX_PER_CALLER} listen streams"
            )
            raise Rejection(error, message.id, status=200)
        clients = self._clients
        owner = f"{caller.id}/{secrets.token_hex(8)}" if caller.is_anonymous else caller.id
        capabilities = client_info.relayed_capabilities(message.meta[protocol.CAPABILITIES_KEY])
        listener = Listener(auth, catalog, clients.upstreams, message)
        clients.add(listener)
        self._counts_by_caller[caller.id] += 1
        peer = Peer(owner, protocol.MODERN, capabilities)
        until_end = ExitStack()
        try:
            await listener.subscribe(uris, peer)
            await listener.watch_tasks(self._tasks, task_ids, peer, until_end)
            clients.note_listening(listener)
            acknowledged = "notifications/subscriptions/acknowledged"
            first = event(listener.tagged(acknowledged, {"notifications": listener.agreed}))
            last = protocol.response(message.id, {"resultType": "complete", "_meta": listener.tag})
            await streams.serve_stream(http, listener.outbox, first, last)
        finally:
            until_end.close()
            self._counts_by_caller[caller.id] -= 1
            if not self._counts_by_caller[caller.id]:
                del self._counts_by_caller[caller.id]
            clients.discard(listener)
            listener.subscriptions.close()
            if caller.is_anonymous:
                clients.upstreams.release(owner)


def _wanted(message: Message, member: str, noun: str) -> list[str]:
    """Read one of the lists of what the client wants to hear of."""
    wanted = message.params.get("notifications")
    names = as_object(wanted).get(member) or []
    if not isinstance(wanted, dict):
        complaint = "params.notifications must be an object"
    elif not is_list_of_strings(names):
        complaint = f"{member} must be a list of {noun}"
    elif len(names) > MAX_SUBSCRIPTIONS:
        complaint = TOO_MANY_SUBSCRIPTIONS
    else:
        return list(dict.fromkeys(names))
    raise Rejection(RpcError(INVALID_PARAMS, complaint), message.id, status=200)
