"""Keeping the edge's directory at the route's newest revision, or else at its last good one."""

import asyncio
import logging
import time
from collections.abc import Callable, Iterator
from itertools import count

from gateway.edge.settings import EdgeSettings
from registry.access.callers import Caller
from registry.directory.published import (
    Directory,
    PublishedBundle,
    PublishedRoute,
    Selection,
    hash_key,
)
from registry.lib import addresses, jsontext, limits
from registry.lib.jsontext import JsonObject
from registry.outbound.bodies import read_body
from registry.outbound.http import Http
from registry.protocol import as_object
from registry.protocol.failures import HttpRefusal, InvalidReply, TimedOut, UpstreamFailure
from registry.sources import definitions
from registry.sources.base import Contents, Item
from registry.sources.manifest import own_timeout
from registry.sources.spec import BundleSpec

logger = logging.getLogger("edge")

# The one route, whatever the portal calls it.
ROUTE = "edge"
ANSWER_SECONDS = 15
RETRY_SECONDS = 2
# The longest that the registry API holds a request back.
MAX_WAIT_SECONDS = 300
_DOCUMENT_MEMBERS = ("exposedName", "endpoint")


class Puller:
    def __init__(self, settings: EdgeSettings, http: Http) -> None:
        self._settings = settings
        self._http = http
        self._etag = ""
        self.revision: int | None = None
        self.current = Directory()

    async def fresh(self) -> Directory:
        return self.current

    async def follow(self, on_change: Callable[[], None]) -> None:
        last_error = ""
        while True:
            started = time.monotonic()
            seconds = min(self._settings.refresh_seconds, RETRY_SECONDS)
            try:
                if await self.pull():
                    on_change()
                    seconds = 0
                if last_error:
                    logger.info("The portal answers again.")
                last_error = ""
            except UpstreamFailure as failure:
                if last_error != str(failure):
                    last_error = str(failure)
                    logger.warning(
                        "Still at revision %s, since the request to the portal failed: %s.",
                        self.revision,
                        failure,
                    )
            # Keep the pause between requests, even if the portal answers without waiting.
            elapsed = time.monotonic() - started
            await asyncio.sleep(max(0, seconds - elapsed))

    async def pull(self) -> bool:
        """Wait for a new revision. Returns whether one came."""
        settings = self._settings
        wait = min(settings.refresh_seconds, MAX_WAIT_SECONDS) if self._etag else 0
        headers = {"authorization": f"Bearer {settings.portal_key}"} if settings.portal_key else {}
        if self._etag:
            headers["if-none-match"] = self._etag
        url = str(settings.document_url.update_query(wait=wait))
        try:
            async with (
                asyncio.timeout(wait + ANSWER_SECONDS),
                self._http.request("GET", url, headers) as response,
            ):
                body = await read_body(response)
        except TimeoutError:
            raise TimedOut(wait + ANSWER_SECONDS) from None
        if response.status not in (200, 304):
            raise HttpRefusal(response.status, credentials="MCP_PORTAL_KEY")
        known = self.revision
        if response.status == 200:
            self._load(body)
            etag = response.headers.get("ETag", "")
            self._etag = etag if etag.isprintable() else ""
        return response.status == 200 and (bool(self._etag) or known != self.revision)

    def _load(self, body: bytes) -> None:
        skipped: list[str] = []
        try:
            document = jsontext.parse(body)
            numbers = count(1)
            served = (self._bundle(each, numbers, skipped) for each in document["bundles"])
            bundles = {bundle.id: bundle for bundle in served if bundle}
            revision = int(document["revision"])
        except (LookupError, TypeError, ValueError, AttributeError):
            raise InvalidReply("its answer is not a route document") from None
        selections = {name: Selection(bundle) for name, bundle in bundles.items()}
        route = PublishedRoute(ROUTE, selections, is_anonymous=not self._settings.own_key)
        caller = Caller("key:edge", "edge", (f"route:{ROUTE}",))
        keys = {hash_key(self._settings.own_key): (caller, None)} if self._settings.own_key else {}
        self.current = Directory(revision, bundles, {ROUTE: route}, keys=keys)
        self.revision = revision
        logger.info("Serving revision %s. Tools: %s.", revision, self.current.tool_count)
        for reason in skipped:
            logger.warning("Skipped %s.", reason)

    def _bundle(
        self, stated: JsonObject, numbers: Iterator[int], skipped: list[str]
    ) -> PublishedBundle | None:
        bundle_id = stated["bundleId"]
        if stated["kind"] != "manifest":
            skipped.append(f"the bundle {bundle_id}, since its kind is {stated['kind']}")
            return None
        tools = []
        for tool in stated["tools"]:
            definition = {k: v for k, v in tool.items() if k not in _DOCUMENT_MEMBERS}
            endpoint = tool["endpoint"] or ""
            if addresses.url_problem(endpoint) or addresses.has_mask(endpoint):
                skipped.append(f"the tool {tool['name']}, since its endpoint is secret or missing")
            elif definitions.faults("tool", definition):
                raise ValueError
            else:
                timeout = own_timeout(as_object(tool))
                tools.append(
                    Item(
                        tool["name"],
                        tool["exposedName"],
                        definition,
                        endpoint,
                        timeout,
                        row_id=next(numbers),
                    )
                )
        key = self._settings.key_for(bundle_id)
        header = stated["apiKeyHeader"]
        seconds = float(stated.get("timeoutSeconds", limits.DEFAULT_CALL_SECONDS))
        spec = BundleSpec(
            bundle_id, "manifest", api_key=key, api_key_header=header, timeout=seconds
        )
        return PublishedBundle(spec, Contents(capabilities={"tools": {}}), tuple(tools))
