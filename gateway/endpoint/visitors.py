"""Who is at an MCP URL, and what they find there."""

from dataclasses import dataclass
from typing import Protocol

from gateway.endpoint.http import HttpExchange, Refusal
from registry.activity import log_accepted_key, log_refused_key
from registry.callers import ANONYMOUS, KEY_NEEDED, KEY_REFUSED, Caller, presented_key
from registry.catalog import Catalog, Catalogs, Target
from registry.directory import Directory, hash_key

# A member of the ASGI scope, which no request from the network can have.
USER = "toolwharf.user"


class Directories(Protocol):
    @property
    def current(self) -> Directory: ...

    async def fresh(self) -> Directory:
        """The directory as it is now, not as it was up to a moment ago."""


@dataclass(frozen=True)
class Visitor:
    """What it takes to decide again, for as long as a stream stays open."""

    key_hash: str | None
    target: Target
    # A signed-in user, whose request was made inside the portal.
    user: Caller | None = None


class Door:
    def __init__(self, directories: Directories) -> None:
        self._directories = directories
        self._catalogs = Catalogs()

    async def admit(self, http: HttpExchange, target: Target) -> tuple[Visitor, Catalog]:
        key = presented_key(http.headers)
        visitor = Visitor(None if key is None else hash_key(key), target, http.scope.get(USER))
        try:
            catalog = self.catalog_for(visitor)
        except Refusal:
            # The key or the route may be only moments old.
            directory = await self._directories.fresh()
            if visitor.key_hash and not directory.caller_for(visitor.key_hash):
                log_refused_key(target.path)
            catalog = self.catalog_for(visitor)
        if key is not None:
            log_accepted_key(catalog.caller)
        return visitor, catalog

    def catalog_for(self, visitor: Visitor) -> Catalog:
        directory, target = self._directories.current, visitor.target
        catalog = self._catalogs.get(directory, _caller(directory, visitor), target)
        if catalog is None:
            raise Refusal(404, f"There is no {target.kind} {target.name!r} for this caller.")
        return catalog


def _caller(directory: Directory, visitor: Visitor) -> Caller:
    if visitor.key_hash is not None:
        if caller := directory.caller_for(visitor.key_hash):
            return caller.with_secrets(visitor.user.secrets) if visitor.user else caller
        raise Refusal(401, KEY_REFUSED, {"www-authenticate": 'Bearer error="invalid_token"'})
    if visitor.user:
        return visitor.user
    route = directory.routes.get(visitor.target.route_key)
    if route and route.is_anonymous:
        return ANONYMOUS
    raise Refusal(401, KEY_NEEDED, {"www-authenticate": "Bearer"})
