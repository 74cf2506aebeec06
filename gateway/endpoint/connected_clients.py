"""Clients that stay connected, by a session or a stream.

They are notified of changed lists, and disconnected when their caller loses its rights.
"""

from abc import ABC, abstractmethod

from gateway.callpath.subscriptions import Subscriptions
from gateway.callpath.upstreams import Upstreams
from gateway.endpoint.authentication import AuthContext, Authenticator
from gateway.endpoint.http import HttpProblem
from registry.catalog.catalogs import Catalog
from registry.lib.jsontext import JsonObject


class ConnectedClient(ABC):
    def __init__(self, auth: AuthContext, catalog: Catalog, upstreams: Upstreams) -> None:
        self.auth = auth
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

    def update_catalog(self, catalog: Catalog) -> None:
        """Notify the client of each list that differs in the new catalog."""
        previous, self.catalog = self.catalog, catalog
        if previous is catalog:
            return
        self.subscriptions.update_catalog(catalog)
        for name, digest in catalog.digests.items():
            if digest != previous.digests[name]:
                self.announce(f"notifications/{name}/list_changed", {})

    def _resource_updated(self, params: JsonObject) -> None:
        self.announce("notifications/resources/updated", params)


class ConnectedClients:
    def __init__(self, authenticator: Authenticator, upstreams: Upstreams) -> None:
        self._authenticator = authenticator
        self.upstreams = upstreams
        self.all: set[ConnectedClient] = set()

    def review(self) -> None:
        for client in list(self.all):
            try:
                client.update_catalog(self._authenticator.catalog_for(client.auth))
            except HttpProblem:
                client.end()
        catalogs = {client.catalog for client in self.all if client.is_listening}
        self.upstreams.follow_announcements_of(
            bundle for catalog in catalogs for bundle in catalog.reachable.values()
        )
