"""A small HTTP tool server with a manifest."""

import hashlib
import secrets
from collections.abc import Awaitable, Callable
from dataclasses import dataclass

from starlette.applications import Starlette
from starlette.requests import Request
from starlette.responses import Response
from starlette.routing import Route

from registry.lib import jsontext
from registry.lib.jsontext import JsonObject
from registry.lib.schemas import SchemaCheck

NOTICE = "This is sample data from the Toolwharf demo."
KEY_HEADER = "X-Tool-Server-API-Key"

Handler = Callable[[Request], Awaitable[Response]]


class ToolError(Exception):
    """A sample tool refuses its arguments. The server answers 400 with the message."""


@dataclass(frozen=True)
class SampleTool:
    name: str
    title: str
    description: str
    path: str
    parameters: JsonObject
    required: list[str]
    run: Callable[[JsonObject], JsonObject]
    examples: list[str]
    is_read_only: bool = True

    @property
    def input_schema(self) -> JsonObject:
        return {"type": "object", "properties": self.parameters, "required": self.required}

    @property
    def definition(self) -> JsonObject:
        return {
            "name": self.name,
            "title": self.title,
            "description": self.description,
            "inputSchema": self.input_schema,
            "annotations": {"readOnlyHint": self.is_read_only, "destructiveHint": False},
            "_meta": {"version": "1.0.0", "enabled": True, "exampleQueries": self.examples},
        }


def string_parameter(description: str, **keywords: object) -> JsonObject:
    return {"type": "string", "description": description, **keywords}


def tool_server(
    bundle_id: str, tools: list[SampleTool], api_key: str, *, lists_endpoints: bool
) -> Starlette:
    """Build a server with a manifest and an endpoint for each tool, all behind the API key."""
    if lists_endpoints:
        listed = [tool.definition | {"endpoint": tool.path} for tool in tools]
    else:
        listed = [tool.definition for tool in tools]
    revision = hashlib.sha256(jsontext.encode(listed)).hexdigest()[:12]

    async def manifest(request: Request) -> Response:
        headers = {"ETag": f'"{revision}"'}
        if request.headers.get("If-None-Match") == headers["ETag"]:
            return Response(status_code=304, headers=headers)
        return _reply({"bundleId": bundle_id, "revision": revision, "tools": listed}, 200, headers)

    def require_key(handler: Handler) -> Handler:
        async def check_key(request: Request) -> Response:
            sent = request.headers.get(KEY_HEADER, "")
            if not secrets.compare_digest(sent.encode(), api_key.encode()):
                return _reply({"message": f"The header {KEY_HEADER} is missing or wrong."}, 401)
            return await handler(request)

        return check_key

    calls = [Route(tool.path, require_key(_handler(tool)), methods=["POST"]) for tool in tools]
    return Starlette(routes=[Route("/tool-manifest", require_key(manifest)), *calls])


def _handler(tool: SampleTool) -> Handler:
    check = SchemaCheck(tool.input_schema)

    async def call(request: Request) -> Response:
        try:
            arguments = jsontext.parse(await request.body())
            if violations := check.violations(arguments):
                raise ToolError("; ".join(violations))
            return _reply(tool.run(arguments))
        except (jsontext.InvalidJson, ToolError) as error:
            return _reply({"message": str(error)}, 400)

    return call


def _reply(body: JsonObject, status: int = 200, headers: dict[str, str] | None = None) -> Response:
    return Response(
        jsontext.encode({**body, "notice": NOTICE}), status, headers, "application/json"
    )
