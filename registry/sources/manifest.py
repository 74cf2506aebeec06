"""Bundles of kind `manifest`: an HTTP tool server that lists its tools in one JSON document."""

import asyncio
from collections import Counter
from typing import Any

from mcp_types import METHOD_NOT_FOUND

from registry.lib import jsontext, limits
from registry.lib.documents import InvalidDocument, decode_text
from registry.lib.jsontext import JsonObject
from registry.lib.waiting import working
from registry.outbound import Outbound
from registry.outbound.api_keys import ApiKey
from registry.outbound.bodies import read_body
from registry.outbound.http import Response
from registry.protocol import RpcError, as_object
from registry.protocol.failures import HttpRefusal, InvalidReply
from registry.sources import definitions
from registry.sources.base import Contents, Discovery, Item, Peer, Problem, Source, SourceObserver
from registry.sources.document_versions import DocumentVersion
from registry.sources.http_tools import HttpTools
from registry.sources.replies import error_detail, html_page
from registry.sources.spec import ACCEPT_JSON_FIRST, BundleSpec
from registry.sources.time_limits import time_limit


class ManifestSource(Source):
    """Reads its tools from a document at the bundle's URL, and calls them over HTTP."""

    tools_type = HttpTools
    # Increase this when a change makes other tools or requests of the same document, so that syncs
    # read every document again.
    reader_version = 1

    def __init__(self, spec: BundleSpec, outbound: Outbound, observer: SourceObserver) -> None:
        super().__init__(spec, outbound, observer)
        self._tools = self.tools_type(spec, outbound.http)

    async def discover(self, etag: str = "") -> Discovery:
        known = DocumentVersion.from_text(etag, self.reader_version)
        response, body = await self._fetch(known.etag)
        if response.status == 304:
            return Discovery(None, etag=etag)
        version = DocumentVersion.of(body, response.headers.get("ETag", ""), self.reader_version)
        if version.digest == known.digest:
            return Discovery(None, etag=version.as_text())
        # A large document takes seconds, and the job's lease must be renewed meanwhile.
        with working():
            discovery = await asyncio.to_thread(self._read_document, response, body)
        discovery.etag = version.as_text()
        return discovery

    def _read_document(self, response: Response, body: bytes) -> Discovery:
        try:
            manifest = jsontext.parse(decode_text(body))
        except (InvalidDocument, jsontext.InvalidJson) as error:
            if page := html_page(response, body):
                hint = "check the URL and the API key"
                raise InvalidReply(f"it served {page} in place of the manifest; {hint}") from None
            raise InvalidReply(f"the manifest is {error if body.strip() else 'empty'}") from None
        return _read_manifest(manifest, self.spec)

    async def check(self, etag: str = "") -> None:
        await self._fetch(DocumentVersion.from_text(etag, self.reader_version).etag)

    async def request(
        self, method: str, params: JsonObject, peer: Peer, item: Item | None = None
    ) -> JsonObject:
        if method != "tools/call" or item is None:
            raise RpcError(METHOD_NOT_FOUND, f"The bundle '{self.spec.bundle_id}' has only tools")
        return await self._tools.call(item, params.get("arguments") or {}, peer)

    async def _fetch(self, etag: str) -> tuple[Response, bytes]:
        return await self._fetch_with(None, etag)

    async def _fetch_with(self, key: ApiKey | None, etag: str) -> tuple[Response, bytes]:
        """Fetch the document. `key` says where the key goes, if not in its usual header."""
        own_headers = self.spec.headers_without_key if key else self.spec.request_headers
        headers = {"accept": ACCEPT_JSON_FIRST, **own_headers}
        if etag:
            headers["if-none-match"] = etag
        async with (
            time_limit(self.spec.timeout),
            self.outbound.http.request("GET", self.spec.url, headers, key=key) as response,
        ):
            body = await read_body(response)
        is_unchanged = bool(etag) and response.status == 304
        if not (200 <= response.status < 300 or is_unchanged):
            raise HttpRefusal(response.status, error_detail(response, body, self.spec.redactor))
        return response, body


def _read_manifest(manifest: Any, spec: BundleSpec) -> Discovery:
    """Read a manifest, and list every problem, so that its author can fix them in one go."""
    if not isinstance(manifest, dict):
        raise InvalidReply("the manifest is not a JSON object")
    problems = []
    bundle_id = manifest.get("bundleId")
    if bundle_id != spec.bundle_id:
        found = "missing" if bundle_id is None else jsontext.to_text(bundle_id)[:100]
        message = f'In the manifest, bundleId is {found}; it must be "{spec.bundle_id}".'
        problems.append(Problem("error", message))
    tools = manifest.get("tools")
    if not isinstance(tools, list):
        problems.append(Problem("error", "In the manifest, tools is missing or not a list."))
        return Discovery(Contents(), problems)
    return Discovery(_read_tools(tools, spec, problems), problems)


def _read_tools(tools: list[Any], spec: BundleSpec, problems: list[Problem]) -> Contents:
    if len(tools) > limits.TOOLS_PER_BUNDLE:
        raise InvalidReply(definitions.TOO_MANY_TOOLS)
    contents = Contents(capabilities={"tools": {}})
    names: Counter[str | None] = Counter()
    for position, tool in enumerate(tools, 1):
        name = definitions.identifier("tool", tool)
        names[name] += 1
        faults = definitions.faults("tool", tool) + _manifest_faults(tool, name, spec)
        if name and names[name] == 2:
            faults.append("the name is repeated")
        label = name[: definitions.MAX_NAME_LENGTH] if name else None
        problems += [
            Problem("error", f"Tool {label or position}: {fault}.", label)
            for fault in dict.fromkeys(faults)
        ]
        if name and not faults and definitions.is_enabled(tool):
            _add_tool(contents, name, tool, problems)
    problems += [
        Problem(
            "warning", f"The bundle's endpoints name {name}, which is not in the manifest.", name
        )
        for name in spec.endpoints
        if name not in names
    ]
    contents.tools = definitions.without_secrets(contents.tools, spec.redactor, problems)
    return contents


def _add_tool(contents: Contents, name: str, tool: JsonObject, problems: list[Problem]) -> None:
    definition = definitions.normalized("tool", tool, problems)
    endpoint = definition.pop("endpoint", None)
    if isinstance(endpoint, str):
        contents.endpoints[name] = endpoint
    contents.tools.append(definition)
    if tool["_meta"].get("timeoutMillis") is not None and own_timeout(tool) is None:
        message = "_meta.timeoutMillis is not a number above 0, and is ignored."
        problems.append(Problem("warning", message, name))


def _manifest_faults(tool: Any, name: str | None, spec: BundleSpec) -> list[str]:
    """List a tool's faults against the rules that a manifest adds to MCP's."""
    if not isinstance(tool, dict):
        return []
    faults = []
    for member in ("annotations", "_meta"):
        if member not in tool:
            faults.append(f"{member} is missing")
        elif not isinstance(tool[member], dict):
            faults.append(f"{member} is not an object")
    if not isinstance(as_object(tool.get("_meta")).get("enabled"), bool | None):
        faults.append("_meta.enabled must be true or false")
    if name is None:
        return faults
    if not name.startswith(spec.prefix):
        faults.append(f"the name lacks the prefix {spec.prefix!r}, the bundle's toolNamePrefix")
    own = tool.get("endpoint") if isinstance(tool.get("endpoint"), str) else None
    if definitions.is_enabled(tool) and spec.endpoint_for(name, own) is None:
        if own:
            faults.append(
                "its endpoint is not a URL on the origin of the manifest or of baseUrl; "
                "to use another origin, put the tool's URL in the bundle's endpoints"
            )
        else:
            faults.append(
                "it has no endpoint; give it one in the manifest, or in the bundle's endpoints"
            )
    return faults


def own_timeout(tool: JsonObject) -> float | None:
    """Read the time-out that a tool sets for itself, in seconds. Returns None if it sets none."""
    millis = as_object(tool.get("_meta")).get("timeoutMillis")
    if isinstance(millis, int | float) and not isinstance(millis, bool) and millis > 0:
        return min(millis, limits.MAX_CALL_SECONDS * 1000) / 1000
    return None
