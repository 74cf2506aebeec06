"""Assigning a caller who has no session to the one replica that holds its upstream state."""

import time
from collections.abc import Awaitable, Callable, Iterator

from gateway.callpath.meta_tools import EXECUTE
from gateway.callpath.subscriptions import MAX_SUBSCRIPTIONS
from gateway.endpoint.messages import Message
from gateway.replicas.forwarding import Replicas
from gateway.scripts.tools import RUN_CODE
from registry.catalog.catalogs import Catalog
from registry.directory.published import PublishedBundle
from registry.protocol import Era, as_object
from registry.sources.mcp.source import keeps_state_for_caller

REMEMBER_SECONDS = 300
MAX_REMEMBERED = 10_000

# Takes a caller's ID, and a replica that has ended. Returns the caller's replica now, or None if
# the database does not answer.
Claim = Callable[[str, str], Awaitable[str | None]]


class ReplicaAffinity:
    def __init__(self, replicas: Replicas, claim: Claim) -> None:
        self._replicas = replicas
        self._claim = claim
        self._known: dict[str, tuple[str, float]] = {}

    async def replica_of(self, caller_id: str, *, ended: str = "") -> str:
        """The caller's replica. `ended` names one that turned out to be gone."""
        replica, until = self._known.get(caller_id, ("", 0))
        if replica == ended or until < time.monotonic():
            best_guess = replica if replica not in ("", ended) else self._replicas.own_name
            replica = await self._claim(caller_id, ended) or best_guess
            if len(self._known) >= MAX_REMEMBERED:
                self._known.clear()
            self._known[caller_id] = replica, time.monotonic() + REMEMBER_SECONDS
        return replica


def needs_affinity(catalog: Catalog, message: Message, era: Era) -> bool:
    return not catalog.caller.is_anonymous and any(
        keeps_state_for_caller(bundle.spec, era) for bundle in _bundles_reached(catalog, message)
    )


def _bundles_reached(catalog: Catalog, message: Message) -> Iterator[PublishedBundle]:
    """Find the bundles that a request may reach.

    That is any bundle for a script, since a saved tool can call tools beyond its own URL.
    """
    method = message.method
    params = message.params
    if method == "completion/complete":
        params = as_object(params.get("ref"))
    elif method == "tools/call" and params.get("name") == EXECUTE:
        params = as_object(params.get("arguments"))
    elif catalog.mode == "code" and method == "tools/call" and params.get("name") == RUN_CODE:
        yield from catalog.directory.bundles.values()
    if isinstance(name := params.get("name"), str):
        names = catalog.tools if method == "tools/call" else catalog.prompts
        for entry in names.matches(name):
            if entry.is_script:
                yield from catalog.directory.bundles.values()
            else:
                yield entry.bundle
    subscribed = as_object(params.get("notifications")).get("resourceSubscriptions")
    uris = subscribed[:MAX_SUBSCRIPTIONS] if isinstance(subscribed, list) else [params.get("uri")]
    for uri in uris:
        if isinstance(uri, str) and (located := catalog.resources.locate(uri)):
            yield located.bundle
