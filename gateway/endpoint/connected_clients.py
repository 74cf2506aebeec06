"""Sessions and open streams, which must hear of changed lists and lose what their key loses."""

from abc import ABC, abstractmethod

from gateway.callpath.subscriptions import Subscriptions
from gateway.callpath.upstreams import Upstreams
from gateway.endpoint.authentication import Door, Visitor
from gateway.endpoint.http import Refusal
from registry.catalog.catalogs import Catalog
from registry.lib.jsontext import JsonObject


class Follower(ABC):
    def __init__(self, visitor: Visitor, catalog: Catalog, upstreams: Upstreams) -> None:
        self.visitor = visitor
        self.catalog = catalog
        self.subscriptions = Subscriptions(upstreams, catalog, self._resource_updated)

    @property
    @abstractmethod
    def is_listening(self) -> bool: ...

    @property
    def is_busy(self) -> bool:
        """Whether ending it would cut a call short."""
        return False

    @abstractmethod
    def announce(self, method: str, params: JsonObject) -> None: ...

    @abstractmethod
    def end(self) -> None: ...

    def follow(self, catalog: Catalog) -> None:
        known, self.catalog = self.catalog, catalog
        if known is not catalog:
            self.subscriptions.follow(catalog)
            for name, digest in catalog.digests.items():
                if digest != known.digests[name]:
                    self.announce(f"notifications/{name}/list_changed", {})

    def _resource_updated(self, params: JsonObject) -> None:
        self.announce("notifications/resources/updated", params)


class Followers:
    def __init__(self, door: Door, upstreams: Upstreams) -> None:
        self._door = door
        self.upstreams = upstreams
        self.all: set[Follower] = set()

    def review(self) -> None:
        for follower in list(self.all):
            try:
                follower.follow(self._door.catalog_for(follower.visitor))
            except Refusal:
                follower.end()
        catalogs = {follower.catalog for follower in self.all if follower.is_listening}
        self.upstreams.stay_in_touch_with(
            bundle for catalog in catalogs for bundle in catalog.reachable.values()
        )
