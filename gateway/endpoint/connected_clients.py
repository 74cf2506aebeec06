"""Clients that stay connected, by a session or a stream.

They are notified of changed lists, and disconnected when their caller loses its rights. A client
is looked at only when its caller or its listing changes, or its key expires.
"""

import asyncio
import logging
import time
from abc import ABC, abstractmethod
from collections.abc import Collection, Iterable
from typing import NamedTuple, TypeVar

from gateway.callpath.rights import RIGHT_LOST
from gateway.callpath.subscriptions import Subscriptions
from gateway.callpath.upstreams import Upstreams
from gateway.endpoint.announcements import Announcements
from gateway.endpoint.authentication import AuthContext, Authenticator
from registry.catalog.catalogs import Catalog
from registry.catalog.listings import Listing
from registry.lib.background import BackgroundTasks
from registry.lib.jsontext import JsonObject

logger = logging.getLogger(__name__)

Key = TypeVar("Key")
# The names of the lists that differ, by the old listing, the new listing and their target.
_Comparisons = dict[object, list[str]]

SHUTTING_DOWN = "The portal is shutting down."
# After reviewing this many, other requests get the event loop, and the lock of the catalogs.
CLIENTS_AT_A_TIME = 25
# Keys expire by the wall clock, which may jump. So an expiry is checked at least this often.
MAX_TIMER_SECONDS = 3600
# After a review that failed. A lost right should still end its streams within 2 s.
RETRY_SECONDS = 1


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
    def end(self, reason: str) -> None:
        """End it. The reason is a sentence, for the requests that this cuts short."""

    def _resource_updated(self, params: JsonObject) -> None:
        self.announce("notifications/resources/updated", params)


class _Finding(NamedTuple):
    client: ConnectedClient
    # What the client had presented when it was looked at.
    auth: AuthContext
    # None if it has lost the right to its URL.
    catalog: Catalog | None
    changed_lists: list[str]


class ConnectedClients:
    def __init__(self, authenticator: Authenticator, upstreams: Upstreams) -> None:
        self._authenticator = authenticator
        self.upstreams = upstreams
        self.all: set[ConnectedClient] = set()
        self._by_caller: dict[str, set[ConnectedClient]] = {}
        self._by_listing: dict[Listing, set[ConnectedClient]] = {}
        self._expiry_timers: dict[ConnectedClient, asyncio.TimerHandle] = {}
        self._announcements = Announcements(upstreams, authenticator.catalogs.current_directory)
        self._due: set[ConnectedClient] = set()
        self._are_listings_due = False
        self._reviewing: asyncio.Task[None] | None = None
        self._background = BackgroundTasks()

    def add(self, client: ConnectedClient) -> None:
        self.all.add(client)
        self._by_caller.setdefault(client.catalog.caller.id, set()).add(client)
        self._by_listing.setdefault(client.catalog.listing, set()).add(client)
        self._watch_expiry(client)
        if not client.catalog.is_current:
            self.review([client])

    def discard(self, client: ConnectedClient) -> None:
        self.all.discard(client)
        _remove(self._by_caller, client.catalog.caller.id, client)
        _remove(self._by_listing, client.catalog.listing, client)
        if timer := self._expiry_timers.pop(client, None):
            timer.cancel()
        self.note_listening(client)

    def note_listening(self, client: ConnectedClient) -> None:
        """Call this when the client has started to listen for changed lists, or has stopped."""
        is_listening = client in self.all and client.is_listening
        self._announcements.set_listing(client, client.catalog.listing if is_listening else None)

    def follow_change(
        self, caller_ids: Collection[str] | None, *, may_change_listings: bool
    ) -> None:
        """Review the clients of these callers (None means all), and of any changed listing."""
        if may_change_listings:
            self._are_listings_due = True
        if caller_ids is None:
            self.review(self.all)
        else:
            self.review(client for each in caller_ids for client in self._by_caller.get(each, ()))

    def review(self, clients: Iterable[ConnectedClient]) -> None:
        self._due.update(clients)
        is_running = self._reviewing is not None and not self._reviewing.done()
        if (self._due or self._are_listings_due) and not is_running:
            self._reviewing = self._background.start(self._review_due())

    async def close(self) -> None:
        await self._background.cancel()
        for client in list(self.all):
            client.end(SHUTTING_DOWN)

    async def _review_due(self) -> None:
        while self._due or self._are_listings_due:
            try:
                await self._review_once()
            except Exception:
                logger.exception("The review of connected clients failed, and will run again")
                await asyncio.sleep(RETRY_SECONDS)
                self.follow_change(None, may_change_listings=True)

    async def _review_once(self) -> None:
        if self._are_listings_due:
            self._are_listings_due = False
            for listing in await asyncio.to_thread(self._outdated, list(self._by_listing)):
                self._due.update(self._by_listing.get(listing, ()))
            self._announcements.follow()
        due, self._due = list(self._due), set()
        compared: _Comparisons = {}
        for start in range(0, len(due), CLIENTS_AT_A_TIME):
            some = due[start : start + CLIENTS_AT_A_TIME]
            for finding in await asyncio.to_thread(self._look_at, some, compared):
                self._act_on(finding)

    def _outdated(self, listings: list[Listing]) -> list[Listing]:
        self._authenticator.catalogs.mark_outdated()
        return [listing for listing in listings if listing.is_outdated]

    def _look_at(self, clients: list[ConnectedClient], compared: _Comparisons) -> list[_Finding]:
        """Build the clients' new catalogs. Two listings are compared once, whoever has them."""
        findings = []
        for client in clients:
            auth = client.auth
            earlier = client.catalog
            catalog = self._authenticator.catalog_or_none(auth)
            changed_lists: list[str] = []
            if catalog:
                pair = (earlier.listing, catalog.listing, auth.target)
                if pair not in compared:
                    compared[pair] = catalog.changed_lists(earlier)
                changed_lists = compared[pair]
            findings.append(_Finding(client, auth, catalog, changed_lists))
        return findings

    def _act_on(self, finding: _Finding) -> None:
        client, auth, catalog, changed_lists = finding
        if client not in self.all:
            return
        if client.auth != auth:
            self._due.add(client)
            return
        if catalog is None:
            client.end(RIGHT_LOST)
            return
        _remove(self._by_listing, client.catalog.listing, client)
        self._by_listing.setdefault(catalog.listing, set()).add(client)
        client.catalog = catalog
        client.subscriptions.update_catalog(catalog)
        self.note_listening(client)
        self._watch_expiry(client)
        for name in changed_lists:
            client.announce(f"notifications/{name}/list_changed", {})

    def _watch_expiry(self, client: ConnectedClient) -> None:
        if timer := self._expiry_timers.pop(client, None):
            timer.cancel()
        expires_at = self._authenticator.expiry_of(client.auth)
        if expires_at is not None:
            seconds = min(max(expires_at - time.time(), 0), MAX_TIMER_SECONDS)
            loop = asyncio.get_running_loop()
            self._expiry_timers[client] = loop.call_later(seconds, self.review, [client])


def _remove(groups: dict[Key, set[ConnectedClient]], key: Key, client: ConnectedClient) -> None:
    if key in groups:
        groups[key].discard(client)
        if not groups[key]:
            del groups[key]
