"""The modern era: each request stands alone, and closing its stream cancels it."""

import asyncio

from mcp.shared import inbound
from mcp_types import HEADER_MISMATCH, INVALID_PARAMS, INVALID_REQUEST, PARSE_ERROR
from starlette.datastructures import Headers

from gateway.callpath.path import CallPath
from gateway.endpoint import methods, streams
from gateway.endpoint.http import HttpExchange
from gateway.endpoint.messages import Message, Rejection, settled
from gateway.endpoint.revisions import fit_result
from registry import protocol
from registry.catalog import Catalog
from registry.jsontext import JsonObject
from registry.protocol import RpcError
from registry.sources.base import Peer

# These mean 400 only for a malformed message. From a handler they are ordinary answers.
_ORDINARY_ERRORS = (PARSE_ERROR, INVALID_REQUEST, INVALID_PARAMS)


def is_modern(http: HttpExchange, message: Message) -> bool:
    return (
        protocol.VERSION_KEY in message.meta
        or http.headers.get(inbound.MCP_PROTOCOL_VERSION_HEADER) == protocol.MODERN
        or message.method == "server/discover"
    )


class ModernEra:
    def __init__(self, path: CallPath) -> None:
        self._path = path

    async def serve(self, http: HttpExchange, catalog: Catalog, message: Message) -> None:
        if message.method is None:
            raise Rejection(RpcError(INVALID_REQUEST, "A modern client sends no responses"))
        if message.id is None:
            await http.respond(202)
            return
        _check_envelope(http, catalog, message)
        outbox = streams.Outbox()
        work = asyncio.create_task(settled(self._answer(catalog, message, message.method)))
        work.add_done_callback(outbox.close)
        try:
            may_stream = streams.may_stream(http, "progressToken" in message.meta)
            if await streams.pump(http, outbox, may_stream=may_stream):
                outcome = work.result()
                await streams.finish(http, protocol.response(message.id, outcome), _status(outcome))
        finally:
            work.cancel()

    async def _answer(self, catalog: Catalog, message: Message, method: str) -> JsonObject:
        if method == "server/discover":
            result = {
                "supportedVersions": [protocol.MODERN],
                **methods.greeting(catalog),
                "_meta": {protocol.SERVER_INFO_KEY: protocol.IDENTITY},
            }
        else:
            owner = None if catalog.caller.is_anonymous else catalog.caller.id
            peer = Peer(owner, protocol.MODERN)
            result = await methods.answer(
                self._path, catalog, method, message.relayed_params(), peer
            )
        return fit_result(method, result, protocol.MODERN)


def _status(outcome: JsonObject | RpcError) -> int:
    if isinstance(outcome, RpcError) and outcome.code not in _ORDINARY_ERRORS:
        return inbound.ERROR_CODE_HTTP_STATUS.get(outcome.code, 200)
    return 200


def _check_envelope(http: HttpExchange, catalog: Catalog, message: Message) -> None:
    if name := inbound.find_duplicated_routing_header(http.header_pairs):
        error = RpcError(HEADER_MISMATCH, f"The header {name} appears more than once")
        raise Rejection(error, message.id)
    verdict = inbound.classify_inbound_request(message.raw, headers=http.headers)
    fault = verdict if isinstance(verdict, inbound.InboundLadderRejection) else None
    if fault := fault or _parameter_header_fault(http, catalog, message):
        raise Rejection(RpcError(fault.code, fault.message, fault.data), message.id)
    if not isinstance(message.meta[protocol.CAPABILITIES_KEY], dict):
        error = RpcError(INVALID_PARAMS, f"{protocol.CAPABILITIES_KEY} must be an object")
        raise Rejection(error, message.id)


def _parameter_header_fault(
    http: HttpExchange, catalog: Catalog, message: Message
) -> inbound.InboundLadderRejection | None:
    name, arguments = message.params.get("name"), message.params.get("arguments") or {}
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
