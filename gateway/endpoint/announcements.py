"""Listening to the bundles whose list changes some connected client wants to hear of."""

from collections import Counter
from collections.abc import Callable
from typing import TypeVar

from gateway.callpath.upstreams import Upstreams
from registry.catalog.listings import Listing
from registry.directory.published import Directory

Key = TypeVar("Key")


class Announcements:
    def __init__(self, upstreams: Upstreams, current_directory: Callable[[], Directory]) -> None:
        self._upstreams = upstreams
        self._current_directory = current_directory
        self._listing_of: dict[object, Listing] = {}
        self._clients_per_listing = Counter[Listing]()
        self._listings_per_bundle = Counter[str]()

    def set_listing(self, client: object, listing: Listing | None) -> None:
        """Say to which listing's changes the client listens now, if any."""
        earlier = self._listing_of.pop(client, None)
        bundle_count = len(self._listings_per_bundle)
        if listing:
            self._listing_of[client] = listing
            self._clients_per_listing[listing] += 1
            if self._clients_per_listing[listing] == 1:
                self._listings_per_bundle.update(listing.announcing_ids)
        has_gained = len(self._listings_per_bundle) > bundle_count
        if earlier and _count_down(self._clients_per_listing, earlier):
            for bundle_id in earlier.announcing_ids:
                _count_down(self._listings_per_bundle, bundle_id)
        if has_gained or len(self._listings_per_bundle) < bundle_count:
            self.follow()

    def follow(self) -> None:
        """Listen to the wanted bundles as they are configured now."""
        bundles = self._current_directory().bundles
        wanted = (bundles[name] for name in self._listings_per_bundle if name in bundles)
        self._upstreams.follow_announcements_of(wanted)


def _count_down(counts: Counter[Key], key: Key) -> bool:
    """Returns whether that was the last one, which removes the key."""
    counts[key] -= 1
    if counts[key] > 0:
        return False
    del counts[key]
    return True
