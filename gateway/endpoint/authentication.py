"""Finding the caller of a request to an MCP URL, and that caller's catalog."""

from typing import NamedTuple, Protocol
from urllib.parse import quote

from gateway.endpoint.http import HttpExchange, HttpProblem
from registry.access.callers import ANONYMOUS, KEY_NEEDED, KEY_REFUSED, Caller, presented_key
from registry.catalog.catalogs import Catalog, Catalogs, Target
from registry.directory.published import Directory, hash_key
from registry.events.live_log import log_accepted_key
from registry.events.refusals import log_refused_key

# A member of the ASGI scope, which no request from the network can have.
USER = "toolwharf.user"
RESOURCE_METADATA = "/.well-known/oauth-protected-resource"


class Directories(Protocol):
    @property
    def current(self) -> Directory: ...

    async def fresh(self) -> Directory:
        """Reload the directory, since `current` may lag behind the database by a moment."""


class AuthContext(NamedTuple):
    """What a request presented. It is kept, to decide again for as long as a stream is open."""

    key_hash: str | None
    target: Target
    # A signed-in user, whose request was made inside the portal.
    user: Caller | None = None
    # For an OAuth token, its authorization. That outlasts a refresh, so open streams do too.
    authorization_id: str = ""


class Authenticator:
    def __init__(self, directories: Directories, *, offers_oauth: bool) -> None:
        self._directories = directories
        self._offers_oauth = offers_oauth
        self.catalogs = Catalogs(lambda: directories.current)

    async def admit(self, http: HttpExchange, target: Target) -> tuple[AuthContext, Catalog]:
        key = presented_key(http.headers)
        auth = AuthContext(None if key is None else hash_key(key), target, http.scope.get(USER))
        try:
            auth, catalog = await self._admit(auth)
        except HttpProblem:
            # The key or the route may be only moments old.
            await self._directories.fresh()
            try:
                auth, catalog = await self._admit(auth)
            except HttpProblem as problem:
                if problem.status != 401:
                    raise
                if key is not None:
                    log_refused_key(target.path, str(problem))
                raise self._with_oauth_metadata(problem, http) from None
        if key is not None:
            log_accepted_key(catalog.caller)
        return auth, catalog

    async def catalog_for(self, auth: AuthContext) -> Catalog:
        target = auth.target
        while True:
            directory = self._directories.current
            catalog = await self.catalogs.fetch(_caller(directory, auth), target)
            if catalog is None:
                raise HttpProblem(
                    404, f"There is no {target.kind} {target.name!r} for this caller."
                )
            # While its listing was built, the caller may have changed.
            now = self._directories.current
            if now is directory or _caller(now, auth) == catalog.caller:
                return catalog

    def catalog_or_none(self, auth: AuthContext) -> Catalog | None:
        """As catalog_for(), for a thread."""
        try:
            return self.catalogs.get(_caller(self._directories.current, auth), auth.target)
        except HttpProblem:
            return None

    def expiry_of(self, auth: AuthContext) -> float | None:
        """When what the request presented stops working by itself, if ever."""
        directory = self._directories.current
        if auth.authorization_id:
            entry = directory.callers.get(auth.authorization_id)
        else:
            entry = directory.keys.get(auth.key_hash or "")
        return entry[1] if entry else None

    async def _admit(self, auth: AuthContext) -> tuple[AuthContext, Catalog]:
        if caller := self._directories.current.caller_for_token(auth.key_hash or ""):
            if caller.audience != auth.target.path:
                raise _invalid_token("The token was issued for another MCP URL.")
            auth = auth._replace(authorization_id=caller.id)
        return auth, await self.catalog_for(auth)

    def _with_oauth_metadata(self, problem: HttpProblem, http: HttpExchange) -> HttpProblem:
        if not self._offers_oauth or USER in http.scope:
            return problem
        scope = http.scope
        challenge = problem.headers["www-authenticate"]
        portal = f"{scope['scheme']}://{http.headers['host']}{scope.get('root_path', '')}"
        pointer = f'resource_metadata="{portal}{RESOURCE_METADATA}{quote(http.path)}"'
        separator = ", " if " " in challenge else " "
        return HttpProblem(401, str(problem), {"www-authenticate": challenge + separator + pointer})


def _invalid_token(detail: str) -> HttpProblem:
    return HttpProblem(401, detail, {"www-authenticate": 'Bearer error="invalid_token"'})


def _caller(directory: Directory, auth: AuthContext) -> Caller:
    if auth.key_hash is not None:
        if auth.authorization_id:
            caller = directory.caller_named(auth.authorization_id)
        else:
            caller = directory.caller_for(auth.key_hash)
        if caller is None:
            raise _invalid_token(KEY_REFUSED)
        return caller.with_secrets(auth.user.secrets) if auth.user else caller
    if auth.user:
        return auth.user
    route = directory.routes.get(auth.target.route_key)
    if route and route.is_anonymous:
        return ANONYMOUS
    raise HttpProblem(401, KEY_NEEDED, {"www-authenticate": "Bearer"})
