"""The MCP endpoint's entry: it finds each request's caller, transport, era and replica."""

from contextlib import suppress

from cryptography.fernet import MultiFernet
from mcp_types import INVALID_REQUEST
from starlette.types import Receive, Scope, Send

from gateway.callpath.path import CallPath
from gateway.endpoint.authentication import AuthContext, Authenticator, Directories
from gateway.endpoint.connected_clients import SHUTTING_DOWN, ConnectedClients
from gateway.endpoint.http import EVENT_STREAM, JSON, ClientGone, HttpExchange, HttpProblem
from gateway.endpoint.legacy.era import LegacyEra
from gateway.endpoint.legacy.sessions import Sessions
from gateway.endpoint.legacy.sse import SESSION_PARAMETER, LegacySse
from gateway.endpoint.legacy.streamable_http import LegacyHttp
from gateway.endpoint.messages import Message, Rejection, read_json, read_message
from gateway.endpoint.modern.era import ModernEra, is_modern
from gateway.endpoint.modern.request_state import RequestStates
from gateway.endpoint.tasks.store import FindTask, Tasks
from gateway.endpoint.tasks.tickets import Tickets, task_id_in
from gateway.replicas.affinity import Claim, ReplicaAffinity, needs_affinity
from gateway.replicas.forwarding import (
    FORWARDED,
    MISDIRECTED,
    ReplicaGone,
    Replicas,
    without_session,
)
from registry.access.callers import Caller
from registry.access.rate_limits import RateLimited, count_request_on_loop
from registry.catalog.catalogs import Catalog, Target
from registry.catalog.targets import MODES
from registry.directory.published import Directory
from registry.events.live_log import log
from registry.lib import jsontext, tracing
from registry.lib.background import BackgroundTasks, every
from registry.lib.jsontext import JsonObject
from registry.protocol import SESSION_HEADER, Era, RpcError, tasks

# How often running calls are checked for an expired key, and parked calls for their age.
TIDY_SECONDS = 1
# An expired task cannot be read, so this only frees its memory.
SWEEP_SECONDS = 60
# While draining, how soon a stream is ended after its last call.
DRAIN_SECONDS = 0.1
PREFIXES = ("/mcp/", "/sse/")
MAX_BATCH_SIZE = 100
# A client must be able to connect, and to stay connected, whatever its rate. Nor should it
# lose a task by polling as often as it is told to.
_NOT_COUNTED = ("initialize", "server/discover", "ping", tasks.GET)


def is_mcp_path(path: str) -> bool:
    return f"{path}/".startswith(PREFIXES)


def _target_of(http: HttpExchange) -> Target:
    meta = http.query.get("meta", "").lower()
    if meta not in ("", "true", "false"):
        raise HttpProblem(400, "The query parameter meta must be true or false.")
    mode = http.query.get("mode", "").lower()
    if mode and mode not in MODES:
        raise HttpProblem(400, "The query parameter mode must be full, meta or code.")
    mode_of_meta = {"true": "meta", "false": "full"}.get(meta)
    if mode and mode_of_meta and mode != mode_of_meta:
        raise HttpProblem(400, "The query parameters mode and meta disagree. Give only mode.")
    target = Target.at(http.path, mode or mode_of_meta)
    if target is None:
        raise HttpProblem(404, "There is no MCP endpoint at this URL.")
    return target


async def _count_towards_rate_limit(caller: Caller, messages: list[Message]) -> None:
    if not caller.rate_limit:
        return
    for message in messages:
        if message.is_request and message.method not in _NOT_COUNTED:
            await count_request_on_loop(caller)


class McpEndpoint:
    def __init__(
        self,
        directories: Directories,
        path: CallPath,
        cipher: MultiFernet,
        *,
        offers_oauth: bool = False,
        claim_replica: Claim | None = None,
        find_task: FindTask | None = None,
    ) -> None:
        self._authenticator = Authenticator(directories, offers_oauth=offers_oauth)
        self.catalogs = self._authenticator.catalogs
        self._generation: int | None = None
        self._rights = path.rights
        self.clients = ConnectedClients(self._authenticator, path.upstreams)
        self.replicas = Replicas(cipher)
        self._affinity = ReplicaAffinity(self.replicas, claim_replica) if claim_replica else None
        self._is_draining = False
        self._sandbox = path.sandbox
        self._tasks = Tasks(path, Tickets(cipher), self.replicas, find_task)
        self._legacy = LegacyEra(path, Sessions(self.clients, self.replicas), self._tasks)
        self._streamable = LegacyHttp(self._legacy)
        self._sse = LegacySse(self._legacy)
        request_states = RequestStates(cipher, self.replicas)
        self._modern = ModernEra(path, self.clients, request_states, self._tasks)
        self._background = BackgroundTasks()

    def start(self) -> None:
        self._background.start(every(TIDY_SECONDS, self._tidy_up))
        self._background.start(every(SWEEP_SECONDS, self._tasks.ended.drop_expired))

    def status(self) -> JsonObject:
        return {
            "activeSessions": len(self._legacy.sessions),
            "listenStreams": len(self._modern.listeners),
            "parkedCalls": len(self._modern.parked_calls),
            "runningTasks": len(self._tasks),
        }

    def review(self, directory: Directory) -> None:
        """Follow a new directory: announce changed lists, and end what has lost its rights."""
        self._rights.review()
        may_change_listings = directory.generation != self._generation
        self._generation = directory.generation
        self._tasks.review()
        self.clients.follow_change(
            directory.changed_callers, may_change_listings=may_change_listings
        )

    def drain(self) -> None:
        """End the streams that would stay open for ever. Calls in flight go on."""
        self._is_draining = True
        self._sandbox.drain()
        self._end_quiet_streams()
        self._background.start(every(DRAIN_SECONDS, self._end_quiet_streams))

    async def close(self) -> None:
        await self._background.cancel()
        self._modern.parked_calls.cancel(older_than=0)
        await self.clients.close()
        await self._legacy.work.cancel()
        await self._tasks.close()
        await self.replicas.close()

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        http = HttpExchange(scope, receive, send)
        try:
            await self._serve(http)
        except HttpProblem as problem:
            await http.refuse(problem)
        except RateLimited as limited:
            await http.refuse(
                HttpProblem(429, str(limited), {"retry-after": str(limited.retry_after)})
            )
        except Rejection as rejection:
            await http.respond(rejection.status, jsontext.encode(rejection.reply))
        except ClientGone:
            pass

    async def _serve(self, http: HttpExchange) -> None:
        auth, catalog = await self._authenticator.admit(http, _target_of(http))
        is_sse = http.path.startswith("/sse")
        session_id = (
            http.query.get(SESSION_PARAMETER) if is_sse else http.headers.get(SESSION_HEADER)
        )
        if session_id and await self._try_forwarding(http, session_id.partition(".")[0]):
            return
        match http.method, is_sse:
            case "POST", False:
                await self._post(http, auth, catalog)
            case "POST", True:
                session_id = self._sse.session_id_of(http)
                catalog, messages, _ = await self._read(http, auth, catalog)
                session = self._sse.session_of(session_id, auth, catalog, messages)
                await _count_towards_rate_limit(catalog.caller, messages)
                await self._sse.post(http, session, catalog, messages)
            case "GET", True:
                await self._sse.get(http, auth, catalog)
            case "GET", False:
                await self._streamable.get(http, auth, catalog)
            case "DELETE", False:
                await self._streamable.delete(http, auth, catalog)
            case _:
                raise HttpProblem(405, "Send MCP messages by POST.", {"allow": "GET, POST"})

    async def _try_forwarding(
        self, http: HttpExchange, replica: str, *, is_endless: bool = False
    ) -> bool:
        """Forward the request if it belongs to another replica, and return whether it did.

        If that replica is gone, this one goes on, and answers that it knows no such session or
        call.
        """
        if self.replicas.is_elsewhere(replica, http.scope):
            with suppress(ReplicaGone):
                await self.replicas.forward(replica, http, is_endless=is_endless)
                return True
        return False

    async def _post(self, http: HttpExchange, auth: AuthContext, catalog: Catalog) -> None:
        if not http.accepts(JSON) and not http.accepts(EVENT_STREAM):
            raise HttpProblem(406, f"The Accept header must allow {JSON} or {EVENT_STREAM}.")
        catalog, messages, is_batch = await self._read(http, auth, catalog)
        era: Era = "legacy" if is_batch or not is_modern(http, messages[0]) else "modern"
        if self.replicas.own_name and await self._forward_if_stateful(http, catalog, messages, era):
            return
        await _count_towards_rate_limit(catalog.caller, messages)
        if era == "legacy":
            await self._streamable.post(http, auth, catalog, messages, is_batch=is_batch)
        else:
            await self._modern.serve(http, auth, catalog, messages[0])

    async def _forward_if_stateful(
        self, http: HttpExchange, catalog: Catalog, messages: list[Message], era: Era
    ) -> bool:
        """Forward it to the replica with its parked call, its task or its upstream state."""
        if era == "modern" and (holder := self._modern.replica_of(catalog, messages[0])):
            return await self._try_forwarding(http, holder)
        has_session = era == "legacy" and SESSION_HEADER in http.headers
        is_endless = messages[0].method == "subscriptions/listen"
        is_stateful = not has_session and any(
            needs_affinity(catalog, message, era) for message in messages
        )
        task_id = None if is_stateful else task_id_in(messages[0])
        if task_id and (holder := self._tasks.other_replica_of(catalog, task_id)):
            # A task outlasts its session, and may be asked for in one on another replica.
            to_holder = without_session(http) if has_session else http
            if await self._try_forwarding(to_holder, holder, is_endless=is_endless):
                return True
            # Its replica has ended, and only one of the others should take it over.
            is_stateful = not has_session
        if self._affinity is None or not is_stateful:
            return False
        if FORWARDED in http.scope:
            if self._is_draining:
                raise HttpProblem(MISDIRECTED, "This replica is shutting down.")
            return False
        replica = await self._affinity.replica_of(catalog.caller.id)
        while self.replicas.is_elsewhere(replica, http.scope):
            if await self._try_forwarding(http, replica, is_endless=is_endless):
                return True
            replica = await self._affinity.replica_of(catalog.caller.id, ended=replica)
        return False

    async def _read(
        self, http: HttpExchange, auth: AuthContext, catalog: Catalog
    ) -> tuple[Catalog, list[Message], bool]:
        """Return the current catalog, the body's messages, and whether they are a batch."""
        if http.headers.get("content-type", JSON).partition(";")[0].strip().lower() != JSON:
            raise HttpProblem(415, f"Send the message with Content-Type: {JSON}.")
        body = await read_json(await http.read_body())
        if isinstance(body, list) and not 0 < len(body) <= MAX_BATCH_SIZE:
            raise Rejection(
                RpcError(INVALID_REQUEST, f"A batch must have 1 to {MAX_BATCH_SIZE} messages")
            )
        messages = list(map(read_message, body if isinstance(body, list) else [body]))
        if tracing.PARENT in http.headers:
            messages = [message.with_trace_from(http.headers) for message in messages]
        if not catalog.is_current:
            catalog = await self._authenticator.catalog_for(auth)
        return catalog, messages, isinstance(body, list)

    def _tidy_up(self) -> None:
        self._modern.parked_calls.cancel()
        self._rights.review()
        # Until they are flushed, its entries keep their calls' bodies in memory.
        log.flush()

    def _end_quiet_streams(self) -> None:
        for client in list(self.clients.all):
            if not client.is_busy:
                client.end(SHUTTING_DOWN)
        self.replicas.end_streams()
