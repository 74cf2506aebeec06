"""Calling a tool that is a plain HTTP endpoint."""

from base64 import b64encode
from typing import Any, NamedTuple

from registry.lib import jsontext
from registry.lib.documents import InvalidDocument, decode_text
from registry.lib.jsontext import JsonObject
from registry.outbound.http import Http, Response, read_body
from registry.protocol import as_object, tool_error
from registry.sources.base import Item
from registry.sources.replies import html_page
from registry.sources.spec import BundleSpec

MAX_ERROR_LENGTH = 4000


class ToolRequest(NamedTuple):
    method: str
    url: str
    headers: dict[str, str]
    body: bytes | None


class UnsendableArguments(Exception):
    """The arguments fit the tool's schema, but cannot be put in its HTTP request."""


class HttpTools:
    """Calls a bundle's tools by POSTing their arguments as JSON."""

    def __init__(self, spec: BundleSpec, http: Http) -> None:
        self._spec = spec
        self._http = http
        self._headers = {
            "accept": "application/json, */*;q=0.5",
            **spec.request_headers,
            "content-type": "application/json",
        }

    async def call(self, tool: Item, arguments: JsonObject) -> JsonObject:
        if violations := tool.argument_check.violations(arguments):
            return tool_error(f"Invalid arguments for {tool.name}: {'; '.join(violations)}")
        if tool.endpoint is None:
            return tool_error(f"The bundle '{self._spec.bundle_id}' has no endpoint for this tool.")
        try:
            request = self._build_request(tool, tool.endpoint, arguments)
        except UnsendableArguments as error:
            return tool_error(f"Invalid arguments for {tool.name}: {error}")
        async with self._http.request(*request) as response:
            body = await read_body(response)
        return dict(self._spec.redactor.reply(self._build_result(response, body)))

    def _build_request(self, tool: Item, endpoint: str, arguments: JsonObject) -> ToolRequest:
        return ToolRequest("POST", endpoint, self._headers, jsontext.encode(arguments))

    def _build_result(self, response: Response, body: bytes) -> JsonObject:
        """Turn an HTTP response into the result of tools/call."""
        succeeded = 200 <= response.status < 300
        main_type = response.content_type.partition("/")[0]
        if succeeded and main_type in ("image", "audio"):
            data = b64encode(body).decode()
            return {
                "content": [{"type": main_type, "data": data, "mimeType": response.content_type}]
            }
        try:
            text = decode_text(body)
            value = jsontext.parse(text)
        except (InvalidDocument, jsontext.InvalidJson):
            value = None
            text = _decoded(response, body)
        if not succeeded:
            detail = _rpc_error_message(value) or html_page(response, body) or text
            # Redacted before the cut, which could leave half a secret.
            detail = self._spec.redactor.reply(detail)[:MAX_ERROR_LENGTH]
            prefix = f"The bundle '{self._spec.bundle_id}' answered HTTP {response.status}"
            return tool_error(f"{prefix}: {detail}" if detail else prefix)
        if message := _rpc_error_message(value):
            return tool_error(message)
        result: JsonObject = {"content": [{"type": "text", "text": text}] if text else []}
        if isinstance(value, dict):
            result["structuredContent"] = value
        result["isError"] = False
        return result


def _decoded(response: Response, body: bytes) -> str:
    try:
        return body.decode(response.charset or "utf-8-sig", errors="replace")
    except LookupError:
        return body.decode(errors="replace")


def _rpc_error_message(value: Any) -> str | None:
    """Find the message of a body that is a JSON-RPC error. Returns None for any other body.

    An "error" member alone is not enough, since ordinary data may have one.
    """
    body = as_object(value)
    error = as_object(body.get("error"))
    is_bare_error = body.keys() <= {"id", "error"} and type(error.get("code")) is int
    if error and ("jsonrpc" in body or is_bare_error):
        return str(error.get("message") or jsontext.to_text(error))
    return None
