"""The headers in which a modern request repeats parts of its body."""

from mcp.shared import inbound
from mcp_types import INVALID_PARAMS

from registry import protocol
from registry.lib.jsontext import JsonObject
from registry.protocol import RpcError, as_object, tasks

# The path of each argument that also goes in a header, and the end of that header's name.
MirroredParameters = dict[tuple[str, ...], str]

# By method, the member of its params that goes in Mcp-Name.
_NAME_MEMBERS = {**inbound.NAME_BEARING_METHODS, **dict.fromkeys(tasks.METHODS["modern"], "taskId")}


def annotation_fault(schema: JsonObject) -> str | None:
    """Say why an x-mcp-header in a tool's input schema is not valid. Returns None if all are."""
    fault = inbound.find_invalid_x_mcp_header(schema)
    # It quotes the server's own text, which may be of any length.
    return fault[:500] if fault else None


def mirrored_parameters(schema: JsonObject) -> MirroredParameters:
    """Find the arguments that a tool wants in headers. One invalid annotation voids them all."""
    if annotation_fault(schema):
        return {}
    return inbound.x_mcp_header_map(schema)


def routing_headers(
    method: str, params: JsonObject, mirrored: MirroredParameters
) -> dict[str, str]:
    """Build the headers of a modern request. Raises RpcError if a value cannot go in one."""
    headers = {protocol.VERSION_HEADER: protocol.MODERN, inbound.MCP_METHOD_HEADER: method}
    member = _NAME_MEMBERS.get(method)
    if member is None or member not in params:
        return headers
    try:
        headers[inbound.MCP_NAME_HEADER] = inbound.encode_header_value(params[member])
        if mirrored:
            headers |= inbound.mcp_param_headers(mirrored, as_object(params.get("arguments")))
        return headers
    except UnicodeEncodeError:
        raise RpcError(
            INVALID_PARAMS,
            "A name or an argument that is also sent in a header is not valid Unicode",
        ) from None
