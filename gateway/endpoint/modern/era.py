"""The modern era: each request stands alone, and closing its stream cancels it."""

from contextlib import suppress
from functools import partial

from mcp.shared import inbound
from mcp_types import HEADER_MISMATCH, INVALID_PARAMS, INVALID_REQUEST, PARSE_ERROR
from starlette.datastructures import Headers

from gateway.callpath.path import CallPath
from gateway.endpoint import client_info, methods, streams
from gateway.endpoint.authentication import AuthContext
from gateway.endpoint.connected_clients import ConnectedClients
from gateway.endpoint.http import HttpExchange
from gateway.endpoint.messages import Message, Rejection
from gateway.endpoint.modern import tasks as modern_tasks
from gateway.endpoint.modern.listening import Listeners
from gateway.endpoint.modern.parked_calls import ParkedCalls, RunningCall
from gateway.endpoint.modern.request_state import RequestStates
from gateway.endpoint.revisions import fit_result
from gateway.endpoint.tasks.store import Tasks
from registry import protocol
from registry.catalog.catalogs import Catalog
from registry.events.live_log import log
from registry.lib.jsontext import JsonObject
from registry.protocol import RpcError, tasks
from registry.sources.base import Peer

# These mean 400 only for a malformed message. From a handler they are ordinary answers.
_ORDINARY_ERRORS = (PARSE_ERROR, INVALID_REQUEST, INVALID_PARAMS)


def is_modern(http: HttpExchange, message: Message) -> bool:
    return (
        protocol.VERSION_KEY in message.meta
        or http.headers.get(protocol.VERSION_HEADER) == protocol.MODERN
        or message.method == "server/discover"
    )


class ModernEra:
    def __init__(
        self,
        path: CallPath,
        clients: ConnectedClients,
        request_states: RequestStates,
        task_store: Tasks,
    ) -> None:
        self._path = path
        self._tasks = task_store
        self.listeners = Listeners(clients, task_store)
        self._request_states = request_states
        self.parked_calls = ParkedCalls()

    async def serve(
        self, http: HttpExchange, auth: AuthContext, catalog: Catalog, message: Message
    ) -> None:
        if message.method is None:
            raise Rejection(
                RpcError(
                    INVALID_REQUEST,
                    f"In revision {protocol.MODERN}, a client cannot send a JSON-RPC response",
                )
            )
        if message.id is None:
            await http.respond(202)
            return
        _check_envelope(http, catalog, message)
        _log_connection(catalog, message)
        if message.method == "subscriptions/listen":
            await self.listeners.serve(http, auth, catalog, message)
            return
        outcome: JsonObject | RpcError | None
        try:
            outcome = await self._run_round(
                http, catalog, message, self._call_for(catalog, message)
            )
        except RpcError as error:
            outcome = error
        if outcome is not None:
            await streams.finish(http, protocol.response(message.id, outcome), _status(outcome))

    def replica_of(self, catalog: Catalog, message: Message) -> str:
        """The replica that served the call's last round. Empty in its first round."""
        if (state := message.params.get("requestState")) is not None:
            with suppress(RpcError):
                return str(self._request_states.open(state, catalog, message).get("replica", ""))
        return ""

    def _call_for(self, catalog: Catalog, message: Message) -> RunningCall:
        params = message.relayed_params()
        if (state := params.pop("requestState", None)) is not None:
            sealed = self._request_states.open(state, catalog, message)
            if "parked" in sealed:
                call = self.parked_calls.take(catalog.caller.id, sealed["parked"])
                call.resume(message)
                return call
            params["requestState"] = sealed["upstream"]
        owner = None if catalog.caller.is_anonymous else catalog.caller.id
        return RunningCall(owner, message, partial(self._answer, catalog, message, params))

    async def _run_round(
        self, http: HttpExchange, catalog: Catalog, message: Message, call: RunningCall
    ) -> JsonObject | RpcError | None:
        """Run the call until it ends or asks. If the client leaves, cancel it and return None."""
        is_parked = False
        try:
            may_stream = streams.may_stream(http, "progressToken" in message.meta)
            if not await streams.pump(http, call.outbox, may_stream=may_stream):
                return None
            if call.task.done() and not call.input_requests:
                return call.task.result()
            handle = self.parked_calls.park(catalog.caller.id, call)
            is_parked = True
            state = self._request_states.seal({"parked": handle}, catalog, message)
            asked = {"inputRequests": call.input_requests} if call.input_requests else {}
            return {"resultType": "input_required", **asked, "requestState": state}
        finally:
            if not is_parked:
                call.task.cancel()

    async def _answer(
        self, catalog: Catalog, message: Message, params: JsonObject, peer: Peer
    ) -> JsonObject:
        method = message.method or ""
        if method == "server/discover":
            result = {
                "supportedVersions": [protocol.MODERN],
                **methods.describe_server(self._path, catalog, protocol.MODERN),
                "_meta": {protocol.SERVER_INFO_KEY: protocol.IDENTITY},
            }
        elif method in tasks.METHODS["modern"]:
            result = await modern_tasks.answer(self._tasks, catalog, message, peer)
        elif modern_tasks.may_answer_with_task(self._tasks, catalog, message):
            work = partial(methods.answer, self._path, catalog, method, params)
            result = await modern_tasks.call(self._tasks, catalog, peer, work)
        else:
            result = await methods.answer(self._path, catalog, method, params, peer)
        result = fit_result(method, result, protocol.MODERN)
        if result["resultType"] == "input_required" and "requestState" in result:
            # The upstream sees only the gateway, so it cannot tell one caller from another.
            sealed = {"upstream": result["requestState"]}
            result["requestState"] = self._request_states.seal(sealed, catalog, message)
        return result


def _log_connection(catalog: Catalog, message: Message) -> None:
    name = client_info.client_name(message.meta.get(protocol.CLIENT_INFO_KEY))
    if log.once_a_minute((catalog.caller.id, catalog.target, name)):
        event = f"connected to {catalog.target.path} with revision {protocol.MODERN}"
        client_info.log_connection(catalog, name, event)


def _status(outcome: JsonObject | RpcError) -> int:
    if isinstance(outcome, RpcError) and outcome.code not in _ORDINARY_ERRORS:
        return inbound.ERROR_CODE_HTTP_STATUS.get(outcome.code, 200)
    return 200


def _check_envelope(http: HttpExchange, catalog: Catalog, message: Message) -> None:
    if http.repeats_a_header:
        name = inbound.find_duplicated_routing_header(http.header_pairs)
        if name:
            error = RpcError(HEADER_MISMATCH, f"The header {name} appears more than once")
            raise Rejection(error, message.id)
    verdict = inbound.classify_inbound_request(message.raw, headers=http.headers)
    if isinstance(verdict, inbound.InboundLadderRejection):
        raise _rejection(verdict, message)
    if mismatch := _check_parameter_headers(http, catalog, message):
        raise _rejection(mismatch, message)
    if message.method in tasks.METHODS["modern"]:
        _check_task_header(http, message)
    if not isinstance(message.meta[protocol.CAPABILITIES_KEY], dict):
        error = RpcError(INVALID_PARAMS, f"{protocol.CAPABILITIES_KEY} must be an object")
        raise Rejection(error, message.id)
    if message.meta.get(protocol.LOG_LEVEL_KEY) not in (None, *protocol.LOG_LEVELS):
        error = RpcError(INVALID_PARAMS, f"{protocol.LOG_LEVEL_KEY} is not a log level")
        raise Rejection(error, message.id)


def _check_task_header(http: HttpExchange, message: Message) -> None:
    """The SDK checks Mcp-Name only for the core methods. As with its servers, it may be absent."""
    name = http.headers.get(inbound.MCP_NAME_HEADER)
    if name is not None and inbound.decode_header_value(name) != message.params.get("taskId"):
        error = RpcError(HEADER_MISMATCH, "The header Mcp-Name differs from params.taskId")
        raise Rejection(error, message.id)


def _rejection(verdict: inbound.InboundLadderRejection, message: Message) -> Rejection:
    return Rejection(RpcError(verdict.code, verdict.message, verdict.data), message.id)


def _check_parameter_headers(
    http: HttpExchange, catalog: Catalog, message: Message
) -> inbound.InboundLadderRejection | None:
    name = message.params.get("name")
    arguments = message.params.get("arguments") or {}
    if (
        message.method != "tools/call"
        or not isinstance(name, str)
        or not isinstance(arguments, dict)
    ):
        return None
    match catalog.tools.matches(name):
        case [tool] if tool.item.mirrored_parameters:
            schema = tool.item.definition["inputSchema"]
            return inbound.validate_mcp_param_headers(schema, arguments, Headers(scope=http.scope))
    return None
