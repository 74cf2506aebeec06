"""Finding out which kind of bundle a URL or a command is, and what it offers. Nothing is stored."""

import asyncio
from contextlib import suppress
from dataclasses import dataclass, replace

from yarl import URL

from registry.credentials import portal_outbound
from registry.lib.documents import InvalidDocument, read_document
from registry.lib.jsontext import JsonObject
from registry.outbound.api_keys import BASIC, ApiKey
from registry.outbound.bodies import read_body
from registry.outbound.http import Http
from registry.protocol import as_object
from registry.protocol.failures import HttpRefusal, OutcomeUnknown, UpstreamFailure
from registry.sources.base import Discovery
from registry.sources.spec import ACCEPT_JSON_FIRST, BundleSpec, default_key_header
from registry.sync.temporary_source import temporary_source
from registry.transports.endpoints import EVENT_STREAM

# An MCP server may leave a GET unanswered, and is then still asked in its own protocol.
DOCUMENT_SECONDS = 10
# For reading all of a server's lists, while a person waits.
DISCOVERY_SECONDS = 120


@dataclass(frozen=True)
class Detection:
    # The given spec, with the kind and whatever else it took to read the lists.
    spec: BundleSpec
    discovery: Discovery
    # What the server or its document calls itself, or "".
    name: str


class WantsCredential(Exception):
    """The server needs a key or a sign-in before it shows what it offers."""

    def __init__(self, refusal: UpstreamFailure, *, offers_oauth: bool) -> None:
        self.refusal = refusal
        self.offers_oauth = offers_oauth


@dataclass(frozen=True)
class _Reply:
    """What a GET of the URL gave."""

    document: JsonObject
    # The header in which the API key was sent.
    key_header: str = ""
    status: int = 0
    challenge: str = ""

    @property
    def is_denied(self) -> bool:
        return self.status in (401, 403)

    @property
    def describes_api(self) -> bool:
        # Swagger 1 has "swaggerVersion". It is recognised so that the error can name it.
        return not self.document.keys().isdisjoint(("openapi", "swagger", "swaggerVersion"))


async def detect(spec: BundleSpec) -> Detection:
    """Find the kind, whatever `spec.kind` says. Raises WantsCredential or an UpstreamFailure."""
    if spec.command:
        return await _read_mcp(spec)
    async with portal_outbound().http as http:
        reply = await _get(http, replace(spec, kind="mcp"))
        if reply.is_denied and spec.api_key and not spec.api_key_header:
            reply = await _get(http, replace(spec, kind="manifest"))
            if reply.is_denied:
                # Only an OpenAPI bundle can send its key in this way.
                basic = await _get(http, replace(spec, kind="openapi"), ApiKey(BASIC, spec.api_key))
                reply = basic if basic.describes_api else reply
    try:
        return await _read_url(spec, reply)
    except UpstreamFailure as failure:
        if failure.step != "authentication" and not reply.is_denied:
            raise
        refusal = failure if failure.step == "authentication" else HttpRefusal(reply.status)
        offers_oauth = "resource_metadata" in reply.challenge or await _has_oauth_metadata(spec)
        raise WantsCredential(refusal, offers_oauth=offers_oauth) from None


async def _read_url(spec: BundleSpec, reply: _Reply) -> Detection:
    document = reply.document
    if reply.describes_api:
        title = as_object(document.get("info")).get("title")
        return await _read_document(replace(spec, kind="openapi"), reply, title)
    manifest = replace(spec, kind="manifest")
    if isinstance(bundle_id := document.get("bundleId"), str):
        return await _read_document(replace(manifest, bundle_id=bundle_id), reply, bundle_id)
    try:
        return await _read_mcp(spec)
    except UpstreamFailure:
        # Some MCP servers list their tools on a GET too, so MCP was tried first.
        if not isinstance(document.get("tools"), list):
            raise
    return await _read_document(manifest, reply, "")


async def _read_mcp(spec: BundleSpec) -> Detection:
    spec = replace(spec, kind="mcp")
    discovery = await _discover(spec)
    return Detection(spec, discovery, discovery.server_name)


async def _read_document(spec: BundleSpec, reply: _Reply, name: object) -> Detection:
    try:
        discovery = await _discover(spec)
    except HttpRefusal:
        if not spec.api_key or spec.api_key_header:
            raise
        # The key was accepted in another header than this kind's usual one.
        spec = replace(spec, api_key_header=reply.key_header)
        discovery = await _discover(spec)
    return Detection(spec, discovery, spec.redactor.text(name) if isinstance(name, str) else "")


async def _discover(spec: BundleSpec) -> Discovery:
    async with temporary_source(spec, DISCOVERY_SECONDS) as source:
        return await source.discover()


async def _get(http: Http, spec: BundleSpec, key: ApiKey | None = None) -> _Reply:
    own_headers = spec.headers_without_key if key else spec.request_headers
    headers = {"accept": ACCEPT_JSON_FIRST, **own_headers}
    try:
        async with (
            asyncio.timeout(min(DOCUMENT_SECONDS, spec.timeout)),
            http.request("GET", spec.url, headers, key=key) as response,
        ):
            # An event stream has no end.
            has_document = response.ok and response.content_type != EVENT_STREAM
            body = await read_body(response) if has_document else b""
    except (TimeoutError, OutcomeUnknown):
        return _Reply({})
    try:
        document = as_object(await asyncio.to_thread(read_document, body))
    except InvalidDocument:
        document = {}
    key_header = spec.api_key_header or default_key_header(spec.kind)
    challenge = response.headers.get("WWW-Authenticate", "")
    return _Reply(document, key_header, response.status, challenge)


async def _has_oauth_metadata(spec: BundleSpec) -> bool:
    """A server may publish its metadata without naming it in its challenge."""
    url = URL(spec.url)
    well_known = "/.well-known/oauth-protected-resource"
    async with portal_outbound().http as http:
        for path in (well_known + url.path.rstrip("/"), well_known):
            with suppress(UpstreamFailure):
                reply = await _get(http, BundleSpec("", "mcp", str(url.origin().with_path(path))))
                if "authorization_servers" in reply.document:
                    return True
    return False
