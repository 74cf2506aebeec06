"""The source of a bundle whose secret file cannot be used. It fails, and sends nothing."""

from typing import NoReturn

from registry.lib.jsontext import JsonObject
from registry.protocol.failures import Unreachable
from registry.sources.base import Discovery, Item, Peer, Source, Watch


class UnusableSource(Source):
    async def discover(self, etag: str = "") -> Discovery:
        self._fail()

    async def check(self, etag: str = "") -> None:
        self._fail()

    async def request(
        self, method: str, params: JsonObject, peer: Peer, item: Item | None = None
    ) -> JsonObject:
        self._fail()

    async def resume_task(self, resumption: str, peer: Peer) -> JsonObject:
        self._fail()

    async def watch(self, watch: Watch, peer: Peer) -> None:
        self._fail()

    def _fail(self) -> NoReturn:
        raise Unreachable(self.spec.fault, "authentication")
