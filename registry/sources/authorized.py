"""Bundles whose requests carry an OAuth token, or a user's own key."""

from collections import Counter
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import replace

from registry.lib.background import BackgroundTasks
from registry.lib.jsontext import JsonObject
from registry.outbound import Outbound
from registry.protocol.failures import HttpRefusal, NotAuthorized
from registry.sources.base import Discovery, Item, Peer, Source, SourceObserver, Watch
from registry.sources.spec import BundleSpec

# At the limit, the connections of the account that has been idle longest are closed.
MAX_ACCOUNTS = 500


class AuthorizedSource(Source):
    """Keeps a source for each account, so that no two accounts share a connection."""

    def __init__(
        self,
        spec: BundleSpec,
        outbound: Outbound,
        observer: SourceObserver,
        source_type: type[Source],
    ) -> None:
        super().__init__(spec, outbound, observer)
        self._source_type = source_type
        self._is_personal = bool(spec.auth and spec.auth.is_personal)
        # By user, least recently used first. None stands for the bundle's own account.
        self._sources: dict[int | None, Source] = {}
        self._active_uses: Counter[int | None] = Counter()
        self._closing = BackgroundTasks()

    async def discover(self, etag: str = "") -> Discovery:
        return await self._source(None).discover(etag)

    async def check(self, etag: str = "") -> None:
        await self._source(None).check(etag)

    async def request(
        self, method: str, params: JsonObject, peer: Peer, item: Item | None = None
    ) -> JsonObject:
        with self._use(peer) as source:
            result = await source.request(method, params, peer, item)
            if authorizer := source.outbound.authorizer:
                await authorizer.note_accepted()
            return result

    async def resume_task(self, resumption: str, peer: Peer) -> JsonObject:
        with self._use(peer) as source:
            return await source.resume_task(resumption, peer)

    async def watch(self, watch: Watch, peer: Peer) -> None:
        with self._use(peer) as source:
            await source.watch(watch, peer)

    async def follow_announcements(self) -> None:
        if self._is_personal:
            # Listening would need some user's account, so the base class only waits.
            await super().follow_announcements()
        else:
            await self._source(None).follow_announcements()

    def pass_on_notification(self, owner: str, method: str, params: JsonObject) -> None:
        for source in self._sources.values():
            source.pass_on_notification(owner, method, params)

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
            _, source = self._sources.popitem()
            self._closing.start(source.close())
        await self._closing.finish()

    @contextmanager
    def _use(self, peer: Peer) -> Iterator[Source]:
        """Use the source of the peer's account, which cannot be evicted meanwhile."""
        if self._is_personal and peer.user_id is None:
            raise NotAuthorized(
                "it uses each user's own account, and this caller is not a user; "
                "use a personal key, or sign in by OAuth"
            )
        user_id = peer.user_id if self._is_personal else None
        self._active_uses[user_id] += 1
        try:
            yield self._source(user_id)
        except HttpRefusal as refusal:
            if self._is_personal and refusal.status in (401, 403):
                raise NotAuthorized(str(refusal), retry_after=refusal.retry_after) from None
            raise
        finally:
            self._active_uses[user_id] -= 1
            if not self._active_uses[user_id]:
                del self._active_uses[user_id]

    def _source(self, user_id: int | None) -> Source:
        """Find or make an account's source, and mark it as the most recently used."""
        source = self._sources.pop(user_id, None)
        if source is None:
            # A copy has a redactor of its own, which learns this account's token.
            spec = replace(self.spec)
            source = self._source_type(spec, self.outbound.on_behalf(spec, user_id), self.observer)
            if len(self._sources) >= MAX_ACCOUNTS:
                self._evict_one()
        self._sources[user_id] = source
        return source

    def _evict_one(self) -> None:
        idle = [user_id for user_id in self._sources if user_id not in self._active_uses]
        if not idle:
            return
        source = self._sources.pop(idle[0])
        connections = source.connections()
        if connections and connections["open"]:
            self.observer.warn(
                "An idle user's sessions were closed to make room for another user's, "
                f"since the limit is {MAX_ACCOUNTS} accounts."
            )
        self._closing.start(source.close())
