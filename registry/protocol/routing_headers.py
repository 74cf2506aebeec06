"""The headers in which a modern request repeats parts of its body.

The SDK's rules are imported on first use: they load its types, which most commands do not need.
"""

from functools import cache
from typing import Any

from registry import protocol
from registry.lib.jsontext import JsonObject
from registry.protocol import INVALID_PARAMS, RpcError, as_object

MirroredParameters = dict[tuple[str, ...], str]


@cache
def _rules() -> Any:
    from registry.protocol.inbound import inbound

    return inbound


def mirrored_parameters(schema: JsonObject) -> MirroredParameters:
    inbound = _rules()
    return {} if inbound.find_invalid_x_mcp_header(schema) else inbound.x_mcp_header_map(schema)


def routing_headers(
    method: str, params: JsonObject, mirrored: MirroredParameters
) -> dict[str, str]:
    headers = {"mcp-protocol-version": protocol.MODERN, "mcp-method": method}
    if "name" not in params and "uri" not in params:
        return headers
    inbound = _rules()
    try:
        if member := inbound.NAME_BEARING_METHODS.get(method):
            headers["mcp-name"] = inbound.encode_header_value(params[member])
        if mirrored:
            headers |= inbound.mcp_param_headers(mirrored, as_object(params.get("arguments")))
        return headers
    except UnicodeEncodeError:
        raise RpcError(INVALID_PARAMS, "A value that goes in a header is not valid text") from None
