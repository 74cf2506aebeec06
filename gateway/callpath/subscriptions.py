"""One client's resource subscriptions. They outlast lost connections and edited bundles."""

import asyncio
from collections.abc import Callable
from contextlib import suppress

from mcp_types import INTERNAL_ERROR, INVALID_PARAMS

from gateway.callpath.links import Links
from gateway.callpath.path import as_caller_of, locate
from gateway.callpath.rights import Rights
from gateway.callpath.sending import failure_error
from gateway.callpath.upstreams import Upstreams
from registry.catalog.catalogs import Catalog
from registry.catalog.resources import Located
from registry.lib.jsontext import JsonObject
from registry.protocol import RpcError
from registry.protocol.failures import TimedOut, UpstreamFailure
from registry.sources.base import Peer, Watch

MAX_SUBSCRIPTIONS = 256
MAX_RETRY_SECONDS = 30
TOO_MANY_SUBSCRIPTIONS = f"A client may have at most {MAX_SUBSCRIPTIONS} subscriptions"


class Subscriptions:
    def __init__(
        self, upstreams: Upstreams, catalog: Catalog, on_update: Callable[[JsonObject], None]
    ) -> None:
        self._upstreams = upstreams
        self._catalog = catalog
        self._on_update = on_update
        self._by_uri: dict[str, _Subscription] = {}

    async def add(self, uri: object, peer: Peer) -> None:
        """Subscribe to a resource. Returns once the upstream has agreed."""
        catalog = await Rights().renew(self._catalog)
        located = locate(catalog, uri, peer)
        Rights().check(catalog, located.bundle.id)
        uri = str(uri)
        if uri not in self._by_uri:
            if len(self._by_uri) >= MAX_SUBSCRIPTIONS:
                raise RpcError(INVALID_PARAMS, TOO_MANY_SUBSCRIPTIONS)
            self._by_uri[uri] = _Subscription(self, uri, peer)
        seconds = located.bundle.spec.timeout
        try:
            refusal = await asyncio.wait_for(asyncio.shield(self._by_uri[uri].outcome), seconds)
        except TimeoutError:
            refusal = TimedOut(seconds)
        if refusal:
            self.remove(uri)
        if isinstance(refusal, UpstreamFailure):
            raise failure_error(located.bundle, refusal)
        if refusal:
            raise refusal

    def remove(self, uri: str) -> None:
        if subscription := self._by_uri.pop(uri, None):
            subscription.task.cancel()

    def update_catalog(self, catalog: Catalog) -> None:
        """Drop the subscriptions that the caller may no longer have."""
        self._catalog = catalog
        for uri in list(self._by_uri):
            located = catalog.resources.locate(uri)
            if located is None or not catalog.access.may_use(located.bundle.id):
                self.remove(uri)

    def pause(self) -> None:
        """Release the upstream connections, while the client is not there to be notified."""
        for subscription in self._by_uri.values():
            subscription.pause()

    def resume(self) -> None:
        for subscription in self._by_uri.values():
            subscription.resume()

    def close(self) -> None:
        for uri in list(self._by_uri):
            self.remove(uri)

    async def watch_once(self, uri: str, peer: Peer, on_ready: Callable[[], None]) -> None:
        catalog = await Rights().renew(self._catalog)
        located = locate(catalog, uri, peer)
        watch = Watch(located.uri, on_ready, lambda params: self._update(uri, located, params))
        peer = as_caller_of(peer, catalog, located.bundle)
        await self._upstreams.get(located.bundle).source.watch(watch, peer)

    def announce(self, uri: str) -> None:
        self._on_update({"uri": uri})

    def _update(self, uri: str, located: Located, params: JsonObject) -> None:
        if params.get("uri") == located.uri:
            self._on_update(params | {"uri": uri})
        else:
            self._on_update(
                Links(self._catalog.resources.naming, located.bundle.id).in_resource(params)
            )


class _Subscription:
    def __init__(self, owner: Subscriptions, uri: str, peer: Peer) -> None:
        self._owner = owner
        self._uri = uri
        self._peer = peer
        self._retry_seconds = 0.25
        # None once the upstream has first agreed, or else why it has not.
        self.outcome: asyncio.Future[RpcError | UpstreamFailure | None] = asyncio.Future()
        self.task = asyncio.create_task(self._subscribe())

    def pause(self) -> None:
        if self.outcome.done():
            self.task.cancel()

    def resume(self) -> None:
        if self.task.done() or self.task.cancelling():
            self._retry_seconds = 0.05
            self.task = asyncio.create_task(self._renew())

    async def _subscribe(self) -> None:
        refusal: RpcError | UpstreamFailure = RpcError(
            INTERNAL_ERROR, "The server ended the subscription without confirming it"
        )
        try:
            await self._owner.watch_once(self._uri, self._peer, self._on_ready)
        except (RpcError, UpstreamFailure) as error:
            refusal = error
        finally:
            if not self.outcome.done():
                self.outcome.set_result(refusal)
        await self._renew()

    async def _renew(self) -> None:
        while self.outcome.result() is None:
            await asyncio.sleep(self._retry_seconds)
            self._retry_seconds = min(2 * self._retry_seconds, MAX_RETRY_SECONDS)
            with suppress(RpcError, UpstreamFailure):
                await self._owner.watch_once(self._uri, self._peer, self._on_ready)

    def _on_ready(self) -> None:
        if self.outcome.done():
            # The resource may have changed while nobody was listening.
            self._retry_seconds = 1
            self._owner.announce(self._uri)
        else:
            self.outcome.set_result(None)
