"""A source whose requests carry a token, or a user's own key. Each account has its own source."""

import asyncio
from collections import Counter
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import replace

from registry.lib.background import BackgroundTasks
from registry.lib.jsontext import JsonObject
from registry.outbound import Outbound
from registry.protocol.failures import HttpRefusal, NotAuthorized
from registry.sources.base import Discovery, Item, Observer, Peer, Source, Watch
from registry.sources.spec import BundleSpec

# Past this, the account that has been idle the longest loses its connections.
MAX_ACCOUNTS = 500


class AuthorizedSource(Source):
    def __init__(
        self, spec: BundleSpec, outbound: Outbound, observer: Observer, kind: type[Source]
    ) -> None:
        super().__init__(spec, outbound, observer)
        self._kind = kind
        self._is_personal = bool(spec.auth and spec.auth.is_personal)
        # By user, least recently used first.
        self._sources: dict[int | None, Source] = {}
        self._uses: Counter[int | None] = Counter()
        self._closing = BackgroundTasks()

    async def discover(self, etag: str = "") -> Discovery:
        return await self._source(None).discover(etag)

    async def check(self, etag: str = "") -> None:
        await self._source(None).check(etag)

    async def request(
        self, method: str, params: JsonObject, peer: Peer, item: Item | None = None
    ) -> JsonObject:
        with self._for(peer) as source:
            return await source.request(method, params, peer, item)

    async def watch(self, watch: Watch, peer: Peer) -> None:
        with self._for(peer) as source:
            await source.watch(watch, peer)

    async def follow_announcements(self) -> None:
        await (
            asyncio.Event().wait()
            if self._is_personal
            else self._source(None).follow_announcements()
        )

    def tell(self, owner: str, method: str, params: JsonObject) -> None:
        for source in self._sources.values():
            source.tell(owner, method, params)

    def release(self, owner: str) -> None:
        for source in self._sources.values():
            source.release(owner)

    def connections(self) -> JsonObject:
        counts = Counter[str](accounts=len(self._sources))
        for source in self._sources.values():
            counts.update(source.connections() or {})
        return dict(counts)

    async def close(self) -> None:
        while self._sources:
            self._closing.start(self._sources.popitem()[1].close())
        await self._closing.finish()

    @contextmanager
    def _for(self, peer: Peer) -> Iterator[Source]:
        if self._is_personal and peer.user_id is None:
            raise NotAuthorized(
                "it uses each user's own account, and this caller is no user; "
                "use a personal key, or sign in by OAuth"
            )
        user_id = peer.user_id if self._is_personal else None
        self._uses[user_id] += 1
        try:
            yield self._source(user_id)
        except HttpRefusal as refusal:
            if self._is_personal and refusal.status in (401, 403):
                raise NotAuthorized(str(refusal)) from None
            raise
        finally:
            self._uses[user_id] -= 1

    def _source(self, user_id: int | None) -> Source:
        if (source := self._sources.pop(user_id, None)) is None:
            # A copy has a redactor of its own, which learns this account's token.
            spec = replace(self.spec)
            source = self._kind(spec, self.outbound.on_behalf(spec, user_id), self.observer)
            if len(self._sources) >= MAX_ACCOUNTS:
                for idle in [other for other in self._sources if not self._uses[other]][:1]:
                    self._closing.start(self._sources.pop(idle).close())
        self._sources[user_id] = source
        return source
