"""Calling a tool that is a plain HTTP endpoint."""

import asyncio
from typing import NamedTuple

from yarl import URL

from registry.lib import jsontext
from registry.lib.jsontext import JsonObject
from registry.lib.large_json import writing
from registry.outbound import redirects
from registry.outbound.api_keys import ApiKey
from registry.outbound.bodies import read_body, read_start
from registry.outbound.http import Http, Response
from registry.protocol import retry_after, tool_error
from registry.protocol.failures import NotAuthorized
from registry.sources.api_errors import MAX_ERROR_BYTES, api_message
from registry.sources.base import IDENTITY_HEADER, Item, Peer, TwoSpellings, UnsentResult
from registry.sources.http_results import ResultBuilder, has_succeeded
from registry.sources.reply_headers import add_headers
from registry.sources.spec import ACCEPT_JSON_FIRST, BundleSpec


class ToolRequest(NamedTuple):
    method: str
    # To keep its percent-encoding exactly, give `URL(text, encoded=True)`.
    url: str | URL
    headers: dict[str, str]
    body: bytes | None
    # For a key that is not among the headers.
    key: ApiKey | None = None


class UnsendableArguments(Exception):
    """The arguments fit the tool's schema, but cannot be put in its HTTP request."""


class HttpTools:
    """Calls a bundle's tools by POSTing their arguments as JSON."""

    # A REST API tells of success by its status alone, so an empty reply is put into words,
    # and a reply that only resembles a JSON-RPC error is data.
    is_rest_api = False

    def __init__(self, spec: BundleSpec, http: Http) -> None:
        self._spec = spec
        self._http = http
        self._results = ResultBuilder(spec, is_rest_api=self.is_rest_api)
        self._headers = {
            "accept": ACCEPT_JSON_FIRST,
            **spec.request_headers,
            "content-type": "application/json",
        }

    async def call(self, tool: Item, arguments: JsonObject, peer: Peer) -> JsonObject:
        try:
            arguments = tool.in_listed_spelling(arguments)
        except TwoSpellings as error:
            return _not_sent(f"Invalid arguments for {tool.name}: {error}")
        # Checking large arguments takes long, and would hold up the event loop.
        if writing.may_be_large(arguments):
            violations = await asyncio.to_thread(tool.argument_check.violations, arguments)
        else:
            violations = tool.argument_check.violations(arguments)
        if violations:
            return _not_sent(f"Invalid arguments for {tool.name}: {'; '.join(violations)}")
        if tool.endpoint is None:
            return _not_sent(f"The bundle '{self._spec.bundle_id}' has no endpoint for this tool.")
        try:
            request = self._build_request(tool, tool.endpoint, arguments)
        except UnsendableArguments as error:
            return _not_sent(f"Invalid arguments for {tool.name}: {error}")
        try:
            return await self._send(self._with_identity(request, peer))
        except NotAuthorized as failure:
            raise await self._with_api_message(failure) from None

    def _build_request(self, tool: Item, endpoint: str, arguments: JsonObject) -> ToolRequest:
        return ToolRequest("POST", endpoint, self._headers, jsontext.encode(arguments))

    def _with_identity(self, request: ToolRequest, peer: Peer) -> ToolRequest:
        """Set the identity header. A caller's own value, given as a parameter, is dropped."""
        headers = dict(request.headers)
        headers.pop(IDENTITY_HEADER, None)
        if identity := peer.identity() or self._headers.get(IDENTITY_HEADER):
            headers[IDENTITY_HEADER] = identity
        return request._replace(headers=headers)

    async def _send(self, request: ToolRequest) -> JsonObject:
        async with self._http.request(*request) as response:
            if has_succeeded(response):
                body = await read_body(response)
            else:
                body = await read_start(response, MAX_ERROR_BYTES)
        follows_post = request.method == "POST" and response.method == "GET"
        result = await self._results.build(response, body, follows_post=follows_post)
        read_from = _place_of(response, request) if follows_post else ""
        return add_headers(result, response, self._spec.redactor, read_from=read_from)

    async def _with_api_message(self, failure: NotAuthorized) -> NotAuthorized:
        """Put the API's own words before the portal's advice on a refused account."""
        if failure.refusal is None:
            return failure
        response, body = failure.refusal
        message = await api_message(response, body, self._spec.redactor)
        seconds = retry_after.seconds_in(response.headers)
        if not message and seconds is None:
            return failure
        cause = f"it answered HTTP {response.status}"
        if message:
            cause += f": {message}"
        cause += f"{retry_after.clause(seconds)}; {failure}"
        return type(failure)(cause, retry_after=seconds)


def _not_sent(text: str) -> UnsentResult:
    return UnsentResult(tool_error(text))


def _place_of(response: Response, request: ToolRequest) -> str:
    """Name where a response came from, without the API's own address, which agents do not see."""
    if redirects.is_same_origin(response.url, URL(request.url)):
        return response.url.raw_path_qs
    return str(response.url)
