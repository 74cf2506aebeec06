"""Reading the JSON-RPC messages that clients send."""

import logging
from collections.abc import Awaitable, Mapping
from typing import Any, NamedTuple

from mcp_types import INTERNAL_ERROR, INVALID_PARAMS, INVALID_REQUEST, PARSE_ERROR

from registry import protocol
from registry.lib import jsontext, tracing
from registry.lib.jsontext import JsonObject
from registry.lib.large_json import reading
from registry.protocol import RequestId, RpcError, tasks

logger = logging.getLogger(__name__)

_FOR_THE_GATEWAY = protocol.ENVELOPE_KEYS | {tasks.RELATED_KEY}


class Rejection(Exception):
    """A JSON-RPC error that goes out with an HTTP error status."""

    def __init__(
        self, error: RpcError, request_id: RequestId | None = None, status: int = 400
    ) -> None:
        self.reply = protocol.response(request_id, error)
        self.status = status


class Message(NamedTuple):
    """A request, a notification (no id), or a response (no method)."""

    raw: JsonObject
    id: RequestId | None
    method: str | None
    params: JsonObject
    meta: JsonObject

    @property
    def is_request(self) -> bool:
        return self.id is not None and self.method is not None

    @property
    def answer(self) -> JsonObject | RpcError:
        """What a response says."""
        error = self.raw.get("error")
        return RpcError.relayed(error) if protocol.is_error(error) else self.raw["result"]

    def with_trace_from(self, headers: Mapping[str, str]) -> "Message":
        """Add the HTTP request's trace context, unless the message has its own."""
        if not self.is_request or tracing.PARENT in self.meta:
            return self
        meta = self.meta | tracing.context_in(headers)
        return self._replace(params=self.params | {"_meta": meta}, meta=meta)

    def relayed_params(self) -> JsonObject:
        """The params, without what concerns only the client's hop to the gateway."""
        params = self.params.copy()
        meta = self.meta
        params.pop("_meta", None)
        # The source decides whether the upstream is asked for a task.
        params.pop("task", None)
        if not _FOR_THE_GATEWAY.issuperset(meta):
            params["_meta"] = {k: v for k, v in meta.items() if k not in _FOR_THE_GATEWAY}
        return params


def id_to_answer(messages: list[Message]) -> RequestId | None:
    """The ID for an error that refuses the whole body. Only a single request has one."""
    return messages[0].id if len(messages) == 1 and messages[0].is_request else None


async def read_json(body: bytes) -> Any:
    """Parse a request's body. Other callers go on while a large one is read."""
    try:
        return await reading.parse(body)
    except jsontext.InvalidJson as error:
        raise Rejection(RpcError(PARSE_ERROR, f"The body is {error}")) from None


def read_message(raw: Any) -> Message:
    if not isinstance(raw, dict):
        raise Rejection(RpcError(INVALID_REQUEST, "A JSON-RPC message must be an object"))
    message_id = raw["id"] if protocol.is_id(raw.get("id")) else None
    if error := _shape_error(raw):
        raise Rejection(RpcError(INVALID_REQUEST, error), message_id)
    params = raw.get("params") or {}
    if (meta := params.get("_meta")) is not None and not isinstance(meta, dict):
        raise Rejection(RpcError(INVALID_PARAMS, "params._meta must be an object"), message_id)
    return Message(raw, message_id, raw.get("method"), params, meta or {})


def _shape_error(raw: JsonObject) -> str | None:
    if raw.get("jsonrpc") != "2.0":
        return 'jsonrpc must be "2.0"'
    if "method" not in raw:
        is_response = isinstance(raw.get("result"), dict) or protocol.is_error(raw.get("error"))
        return None if is_response and "id" in raw else "The message has no method, result or error"
    if not isinstance(raw["method"], str):
        return "method must be a string"
    if "id" in raw and not protocol.is_id(raw["id"]):
        return "id must be a string or an integer"
    if not isinstance(raw.get("params"), protocol.OBJECT_OR_NULL):
        return "params must be an object"
    return None


async def outcome_of(work: Awaitable[JsonObject]) -> JsonObject | RpcError:
    """Await the work's result or error. Even a bug in the gateway gets a proper answer."""
    try:
        return await work
    except RpcError as error:
        return error
    except Exception:
        logger.exception("An MCP request failed unexpectedly")
        return RpcError(
            INTERNAL_ERROR, "The gateway hit an internal error; its log has the details"
        )
