"""The steps around each call. Each one wraps the next, and the innermost asks the upstream."""

from collections.abc import Awaitable, Callable
from dataclasses import dataclass
from typing import Protocol

from gateway.callpath.records import CallRecord
from registry.catalog.catalogs import Catalog
from registry.lib.jsontext import JsonObject
from registry.protocol import RpcError
from registry.sources.base import Item, Peer

Reply = JsonObject | RpcError


@dataclass(slots=True)
class CallRequest:
    """A call on its way to an upstream."""

    catalog: Catalog
    record: CallRecord
    # With the upstream's own name or URI. An interceptor may replace them.
    params: JsonObject
    peer: Peer
    # None for a resource that the bundle does not list.
    item: Item | None


Handler = Callable[[CallRequest], Awaitable[Reply]]


class Interceptor(Protocol):
    async def __call__(self, request: CallRequest, proceed: Handler) -> Reply:
        """Return `await proceed(request)`, a changed reply, or a refusal without proceeding."""
