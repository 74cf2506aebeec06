"""The upstreams that this process has open, one for each bundle in use."""

import asyncio
from collections.abc import Iterable, Iterator, Mapping
from contextlib import contextmanager, suppress
from typing import Self

from gateway.callpath.upstream import Alerts, Opener, Upstream
from registry.directory.published import Directory, PublishedBundle
from registry.lib.background import BackgroundTasks
from registry.lib.jsontext import JsonObject
from registry.outbound import Outbound
from registry.protocol.failures import UpstreamFailure
from registry.sources import open_source

RECONNECT_SECONDS = 10


class Upstreams:
    def __init__(self, opener: Opener, alerts: Alerts | None = None) -> None:
        self._opener = opener
        self._alerts = alerts or Alerts()
        self.open: dict[str, Upstream] = {}
        self._followed_bundles: Mapping[str, PublishedBundle] = {}
        self._retiring: set[Upstream] = set()
        self._closing = BackgroundTasks()
        self._followers: dict[Upstream, asyncio.Task[None]] = {}
        self._following = BackgroundTasks()

    @classmethod
    def through(cls, outbound: Outbound, alerts: Alerts | None = None) -> Self:
        """Upstreams that are opened in the usual way for each kind of bundle."""
        return cls(lambda spec, observer: open_source(spec, outbound, observer), alerts)

    def get(self, bundle: PublishedBundle) -> Upstream:
        upstream = self.open.get(bundle.id)
        if upstream is None or not _has_current_spec(upstream, bundle):
            self._retire(bundle.id)
            upstream = self.open[bundle.id] = Upstream(bundle, self._opener, self._alerts)
        upstream.bundle = bundle
        return upstream

    @contextmanager
    def use(self, bundle: PublishedBundle) -> Iterator[Upstream]:
        """Get the bundle's upstream, and keep it open even if the bundle is edited meanwhile."""
        upstream = self.get(bundle)
        upstream.calls += 1
        try:
            yield upstream
        finally:
            upstream.calls -= 1
            self._close_if_done(upstream)

    def follow(self, directory: Directory) -> None:
        """Close the upstreams whose bundles were edited, disabled or deleted."""
        if directory.bundles is self._followed_bundles:
            return
        self._followed_bundles = directory.bundles
        for bundle_id, upstream in list(self.open.items()):
            bundle = directory.bundles.get(bundle_id)
            if bundle is None or not _has_current_spec(upstream, bundle):
                self._retire(bundle_id)

    def follow_announcements_of(self, bundles: Iterable[PublishedBundle]) -> None:
        """Listen to just these bundles, so that their list changes are heard between calls."""
        wanted = {self.get(bundle) for bundle in bundles if bundle.announces_changes}
        for upstream in self._followers.keys() - wanted:
            self._followers.pop(upstream).cancel()
        for upstream in wanted - self._followers.keys():
            self._followers[upstream] = self._following.start(_follow_announcements(upstream))

    def pass_on_notification(self, owner: str, method: str, params: JsonObject) -> None:
        for upstream in self.open.values():
            upstream.source.pass_on_notification(owner, method, params)

    def release(self, owner: str) -> None:
        for upstream in self.open.values():
            upstream.source.release(owner)

    async def close(self) -> None:
        await self._following.cancel()
        for upstream in [*self.open.values(), *self._retiring]:
            self._closing.start(upstream.source.close())
        self.open.clear()
        self._retiring.clear()
        await self._closing.finish()

    def _retire(self, bundle_id: str) -> None:
        if upstream := self.open.pop(bundle_id, None):
            self._retiring.add(upstream)
            self._close_if_done(upstream)

    def _close_if_done(self, upstream: Upstream) -> None:
        if upstream in self._retiring and not upstream.calls:
            self._retiring.remove(upstream)
            self._closing.start(upstream.source.close())


def _has_current_spec(upstream: Upstream, bundle: PublishedBundle) -> bool:
    return upstream.bundle.spec is bundle.spec or upstream.bundle.spec == bundle.spec


async def _follow_announcements(upstream: Upstream) -> None:
    while True:
        with suppress(UpstreamFailure):
            await upstream.source.follow_announcements()
            # A server that has restarted may well list something else.
            upstream.lists_changed()
        await asyncio.sleep(RECONNECT_SECONDS)
