"""The sources that this process has open, one for each bundle in use."""

from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass

from registry.background import Background
from registry.directory import Directory, PublishedBundle
from registry.outbound import Outbound
from registry.sources import open_source
from registry.sources.base import Source


@dataclass(eq=False)
class Upstream:
    source: Source
    calls: int = 0
    is_retired: bool = False


class Upstreams:
    def __init__(self, outbound: Outbound) -> None:
        self._outbound = outbound
        self._open: dict[str, Upstream] = {}
        self._retiring: list[Upstream] = []
        self._closing = Background()

    @contextmanager
    def use(self, bundle: PublishedBundle) -> Iterator[Upstream]:
        upstream = self._open.get(bundle.id)
        if upstream is None or not _serves(upstream, bundle):
            self._retire(bundle.id)
            upstream = self._open[bundle.id] = Upstream(open_source(bundle.spec, self._outbound))
        upstream.calls += 1
        try:
            yield upstream
        finally:
            upstream.calls -= 1
            self._close_if_done(upstream)

    def follow(self, directory: Directory) -> None:
        """Let go of bundles that were edited, disabled or deleted. Calls in flight may end."""
        for bundle_id, upstream in list(self._open.items()):
            bundle = directory.bundles.get(bundle_id)
            if bundle is None or not _serves(upstream, bundle):
                self._retire(bundle_id)

    def release(self, owner: str) -> None:
        for upstream in self._open.values():
            upstream.source.release(owner)

    async def close(self) -> None:
        for upstream in [*self._open.values(), *self._retiring]:
            self._closing.start(upstream.source.close())
        self._open.clear()
        self._retiring.clear()
        await self._closing.finish()

    def _retire(self, bundle_id: str) -> None:
        if upstream := self._open.pop(bundle_id, None):
            upstream.is_retired = True
            self._retiring.append(upstream)
            self._close_if_done(upstream)

    def _close_if_done(self, upstream: Upstream) -> None:
        if upstream.is_retired and not upstream.calls and upstream in self._retiring:
            self._retiring.remove(upstream)
            self._closing.start(upstream.source.close())


def _serves(upstream: Upstream, bundle: PublishedBundle) -> bool:
    return upstream.source.spec is bundle.spec or upstream.source.spec == bundle.spec
