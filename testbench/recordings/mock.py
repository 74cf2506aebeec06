"""The mock: an MCP server, built with the SDK, that gives a recording's answers and no others."""

from collections.abc import Awaitable, Callable
from typing import Any

import mcp_types
from mcp.server.context import ServerRequestContext
from mcp.server.lowlevel import Server
from mcp.shared.exceptions import MCPError
from mcp_types import INVALID_PARAMS

from gateway.endpoint.revisions import fit_result
from registry import protocol
from registry.lib import jsontext
from registry.lib.jsontext import JsonObject
from registry.protocol import apps, as_list, as_object, tasks
from testbench.recordings.files import Recording

NEAREST_SHOWN = 3
MAX_SHOWN_LENGTH = 1000

_Handler = Callable[[ServerRequestContext[Any], Any], Awaitable[JsonObject]]
_PARAMS_OF_CALLS = {
    "tools/call": mcp_types.CallToolRequestParams,
    "prompts/get": mcp_types.GetPromptRequestParams,
    "resources/read": mcp_types.ReadResourceRequestParams,
}


class Mock:
    def __init__(self, recording: Recording, log: Callable[[str], None]) -> None:
        self._recording = recording
        self._log = log
        # Clients assume that what is listed works, and only a tool can answer "not recorded".
        # So resources and argument-less prompts are listed only if they have a recorded result.
        self.lists = {
            "tools": list(map(self._as_served, recording.listed("tools"))),
            "prompts": list(filter(self._can_get, recording.listed("prompts"))),
            "resources": [each for each in recording.listed("resources") if self._has(each["uri"])],
            "resourceTemplates": recording.listed("resourceTemplates"),
        }

    def server(self) -> Server[Any]:
        document = self._recording.document
        server: Server[Any] = Server(
            document.get("name") or "mock",
            version=protocol.IDENTITY["version"],
            instructions=document.get("instructions") or None,
        )
        for method in protocol.LISTS:
            handler = self._lister(method)
            server.add_request_handler(method, mcp_types.PaginatedRequestParams, handler)
        for method, params_type in _PARAMS_OF_CALLS.items():
            server.add_request_handler(method, params_type, self._answerer(method))
        return server

    def _has(self, uri: str) -> bool:
        return "result" in (self._recording.find("resources/read", uri) or {})

    def _can_get(self, prompt: JsonObject) -> bool:
        arguments = map(as_object, as_list(prompt.get("arguments")))
        recorded = self._recording.find("prompts/get", prompt["name"]) or {}
        return "result" in recorded or any(each.get("required") for each in arguments)

    def _as_served(self, tool: JsonObject) -> JsonObject:
        """Drop a tool's support of tasks, and its app unless the app's page was recorded."""
        if tasks.support_of(tool):
            tool = {name: value for name, value in tool.items() if name != "execution"}
        page = apps.page_uri(tool)
        return tool if page is None or self._has(page) else apps.without_page(tool)

    def _lister(self, method: str) -> _Handler:
        async def list_entries(context: ServerRequestContext[Any], params: Any) -> JsonObject:
            if params.cursor is not None:
                raise MCPError(INVALID_PARAMS, "The list has only one page.")
            member = protocol.LISTS[method]
            return _fitted(method, {member: self.lists[member]}, context)

        return list_entries

    def _answerer(self, method: str) -> _Handler:
        async def answer(context: ServerRequestContext[Any], params: Any) -> JsonObject:
            is_read = method == "resources/read"
            name = str(params.uri if is_read else params.name)
            arguments = {} if is_read else params.arguments or {}
            call = self._recording.find(method, name, arguments)
            self._log(f"{method} {name}: {'answered' if call else 'not recorded'}")
            if call is None:
                return _fitted(method, self._miss(method, name, arguments, context), context)
            if error := call.get("error"):
                raise MCPError(error["code"], error["message"], error.get("data"))
            defaults: JsonObject = {"content": []} if method == "tools/call" else {}
            return _fitted(method, defaults | call["result"], context)

        return answer

    def _miss(
        self, method: str, name: str, arguments: JsonObject, context: ServerRequestContext[Any]
    ) -> JsonObject:
        """Answer an unrecorded call: with a tool error, or else by raising a JSON-RPC error."""
        if method == "resources/read":
            is_modern = context.protocol_version == protocol.MODERN
            code = protocol.not_found_code("modern" if is_modern else "legacy")
            raise MCPError(code, f"The recording has no read of {name[:500]}.", {"uri": name})
        member = "tools" if method == "tools/call" else "prompts"
        if all(each["name"] != name for each in self._recording.listed(member)):
            raise MCPError(INVALID_PARAMS, f"Unknown {member.removesuffix('s')}: {name[:200]}")
        nearest = self._recording.nearest(method, name, arguments, NEAREST_SHOWN)
        message = f"The recording has no call of {name}."
        if nearest:
            lines = (jsontext.to_text(each)[:MAX_SHOWN_LENGTH] for each in nearest)
            start = f"The recording has no call of {name} with these arguments. The nearest are:"
            message = "\n".join([start, *lines])
        if member == "prompts":
            raise MCPError(INVALID_PARAMS, message)
        return protocol.tool_error(message)


def _fitted(method: str, result: JsonObject, context: ServerRequestContext[Any]) -> JsonObject:
    """Fit a result to the client's revision. A large one is fitted only as it is encoded."""
    fitted = fit_result(method, result, context.protocol_version)
    return dict(jsontext.parse(jsontext.encode(fitted)))
