"""Calling a tool that is a plain HTTP endpoint."""

from base64 import b64encode
from typing import Any

from registry.lib import jsontext
from registry.lib.documents import InvalidDocument, decode_text
from registry.lib.jsontext import JsonObject
from registry.outbound.http import Http, Response, read_body
from registry.protocol import as_object, tool_error
from registry.sources.base import Item
from registry.sources.replies import html_page
from registry.sources.spec import BundleSpec

MAX_ERROR_LENGTH = 4000


# The method, the URL, the headers and the body.
Request = tuple[str, str, dict[str, str], bytes | None]


class UnsendableArguments(Exception):
    pass


class HttpTools:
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
            request = self._request(tool, tool.endpoint, arguments)
        except UnsendableArguments as error:
            return tool_error(f"Invalid arguments for {tool.name}: {error}")
        async with self._http.request(*request) as response:
            body = await read_body(response)
        return dict(self._spec.redactor.reply(self._result(response, body)))

    def _request(self, tool: Item, endpoint: str, arguments: JsonObject) -> Request:
        return "POST", endpoint, self._headers, jsontext.encode(arguments)

    def _result(self, response: Response, body: bytes) -> JsonObject:
        succeeded = 200 <= response.status < 300
        medium = response.content_type.partition("/")[0]
        if succeeded and medium in ("image", "audio"):
            data = b64encode(body).decode()
            return {"content": [{"type": medium, "data": data, "mimeType": response.content_type}]}
        try:
            text = decode_text(body)
            value = jsontext.parse(text)
        except (InvalidDocument, jsontext.InvalidJson):
            value, text = None, _decoded(response, body)
        if not succeeded:
            detail = _rpc_error_message(value) or html_page(response, body) or text
            # Redacted before the cut, which could leave half a secret.
            detail = self._spec.redactor.reply(detail)[:MAX_ERROR_LENGTH]
            prefix = f"The bundle '{self._spec.bundle_id}' answered HTTP {response.status}"
            return tool_error(f"{prefix}: {detail}" if detail else prefix)
        if message := _rpc_error_message(value):
            return tool_error(message)
        content = [{"type": "text", "text": text}] if text else []
        structured = {"structuredContent": value} if isinstance(value, dict) else {}
        return {"content": content, **structured, "isError": False}


def _decoded(response: Response, body: bytes) -> str:
    try:
        return body.decode(response.charset or "utf-8-sig", errors="replace")
    except LookupError:
        return body.decode(errors="replace")


def _rpc_error_message(value: Any) -> str | None:
    """The message, if the body is a JSON-RPC error. Data may have an "error" member too."""
    body = as_object(value)
    error = as_object(body.get("error"))
    is_bare_error = body.keys() <= {"id", "error"} and type(error.get("code")) is int
    if error and ("jsonrpc" in body or is_bare_error):
        return str(error.get("message") or jsontext.to_text(error))
    return None
