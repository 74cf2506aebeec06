"""One account at one upstream. The SDK's OAuth client runs every flow."""

import asyncio
from abc import ABC, abstractmethod
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from functools import cached_property

import httpx2
from django.conf import settings
from django.db import Error
from mcp.client import oauth

from registry.credentials.store import Store
from registry.directory.live import live
from registry.outbound.http import Http, read_body
from registry.protocol import IDENTITY
from registry.protocol.failures import NotAuthorized, Unreachable, UpstreamFailure
from registry.sources.spec import AuthSpec, BundleSpec


def account_at(spec: BundleSpec, user_id: int | None, http: Http) -> "Account":
    """With no user, it is the one that all share, or the one that lists the tools."""
    if spec.auth is None:
        raise ValueError("This bundle has only a fixed key.")
    kind = KeyAccount if spec.auth.kind == "per-user-key" else OAuthAccount
    return kind(spec, spec.auth, user_id, http)


class Account(ABC):
    """Keeps its secret in memory, so that a warm call makes no query."""

    def __init__(self, spec: BundleSpec, auth: AuthSpec, user_id: int | None, http: Http) -> None:
        self._spec, self._auth, self._http = spec, auth, http
        self._is_for_sync = auth.is_personal and user_id is None
        user_id = (user_id or auth.lister_id) if auth.is_personal else None
        self._holder = f"user:{user_id}" if auth.is_personal else "everyone"
        kind, number, *_ = auth.account.split(":")
        owners = {f"{kind}_id": int(number) if number.isdigit() else None, "user_id": user_id}
        self._store = Store(**{column: pk for column, pk in owners.items() if pk})
        self._secret = ""
        self._generation: int | None = None
        self._fetching = asyncio.Lock()

    @abstractmethod
    async def is_connected(self) -> bool: ...

    @abstractmethod
    async def disconnect(self) -> None: ...

    @abstractmethod
    async def _fetch(self, rejected: str | None = None, challenge: str = "") -> str:
        """Empty if somebody has to connect first."""

    @abstractmethod
    def _header(self, secret: str) -> dict[str, str]: ...

    @property
    def _is_fresh(self) -> bool:
        # Connecting and disconnecting raise the generation.
        return bool(self._secret) and self._generation == live.generation

    async def headers(self) -> Mapping[str, str]:
        if not self._is_fresh:
            async with self._fetching:
                if not self._is_fresh:
                    await self._load()
        if self._secret:
            return self._header(self._secret)
        # The lists may be public, or open to the bundle's own key.
        if self._is_for_sync:
            return {}
        raise self._unconnected()

    async def renewed(self, sent: Mapping[str, str], challenge: str) -> Mapping[str, str]:
        async with self._fetching:
            if self._secret and sent == self._header(self._secret):
                await self._load(self._secret, challenge)
        if not self._secret or sent == self._header(self._secret):
            raise self._unconnected(was_refused=bool(sent))
        return self._header(self._secret)

    async def _load(self, rejected: str | None = None, challenge: str = "") -> None:
        generation = live.generation
        self._secret, self._generation = await self._fetch(rejected, challenge), generation
        self._spec.redactor.note_token(self._secret)

    def _unconnected(self, *, was_refused: bool = False) -> NotAuthorized:
        is_own = self._auth.is_personal and not self._is_for_sync
        whose = "your account" if is_own else "the account of an admin or a maintainer"
        cause = f"it no longer accepts {whose}" if was_refused else f"it needs {whose}"
        # No full stop may follow the link.
        return NotAuthorized(f"{cause}; open {self._auth.link} to connect")


class KeyAccount(Account):
    @property
    def _key(self) -> oauth.StoreKey:
        return oauth.StoreKey(kind="api_key", id=f"{self._auth.account} {self._holder}")

    async def is_connected(self) -> bool:
        return bool(await self._fetch())

    async def disconnect(self) -> None:
        await self.set_key(None)

    async def set_key(self, key: str | None) -> None:
        if (stored := await self._store.get(self._key)) != key:
            await self._store.compare_and_set(self._key, stored, key, None)

    async def _fetch(self, rejected: str | None = None, challenge: str = "") -> str:
        try:
            return await self._store.get(self._key) or ""
        except Error:
            raise NotAuthorized("your key cannot be read while the database is down") from None

    def _header(self, secret: str) -> dict[str, str]:
        return self._spec.key_header(secret)


class _GuardedTransport(httpx2.AsyncBaseTransport):
    """An upstream names the URLs of these requests, so they pass the address guard too."""

    def __init__(self, http: Http) -> None:
        self._http = http

    async def handle_async_request(self, request: httpx2.Request) -> httpx2.Response:
        headers = {k: v for k, v in request.headers.items() if k not in ("host", "content-length")}
        body = await request.aread() or None
        try:
            async with self._http.request(request.method, str(request.url), headers, body) as reply:
                content = b"" if "stream" in reply.content_type else await read_body(reply)
        except UpstreamFailure as failure:
            raise httpx2.ConnectError(str(failure)) from None
        return httpx2.Response(reply.status, headers=list(reply.raw_headers), content=content)


class OAuthAccount(Account):
    _tokens: oauth.Tokens | None = None

    @property
    def _url(self) -> str:
        return self._spec.base_url or self._spec.url

    @cached_property
    def _app(self) -> oauth.OAuthApp:
        auth, client = self._auth, None
        if auth.client_id:
            client = oauth.RegisteredClient(
                issuer=auth.issuer,
                client_id=auth.client_id,
                client_secret=auth.client_secret or None,
            )
        is_unattended = auth.kind == "client-credentials"
        server = oauth.ServerSettings(
            client=client,
            issuer=auth.issuer or None,
            grant=oauth.client_credentials if is_unattended else None,
            scopes=auth.scopes.split() if auth.scopes or is_unattended else None,
        )
        return oauth.OAuthApp(
            IDENTITY["name"],
            store=self._store,
            redirect_uri=f"{settings.PUBLIC_URL}/connect/callback/{{issuer_hash}}",
            server_settings={self._url: server},
            http_client_factory=lambda: httpx2.AsyncClient(
                transport=_GuardedTransport(self._http), trust_env=False
            ),
        )

    @property
    def _user(self) -> oauth.UserAuth:
        # The secret is part of it, so that knowing a client's ID does not yield its cached token.
        account = f"{self._auth.account} {oauth.issuer_hash(self._auth.client_secret)}"
        is_unattended = self._auth.kind == "client-credentials"
        return self._app.auth(
            self._url,
            user_id=self._holder,
            account=account if is_unattended else self._auth.account,
        )

    @property
    def _is_fresh(self) -> bool:
        return super()._is_fresh and self._tokens is not None and not self._tokens.expires_soon

    async def is_connected(self) -> bool:
        with self._explained():
            return (await self._user.status()).state == "authorized"

    async def disconnect(self) -> None:
        with self._explained():
            await self._user.delete_tokens()

    async def start(self, session_id: str) -> oauth.AuthorizationRequest:
        with self._explained():
            return await self._user.start_authorization(session_id=session_id)

    async def finish(self, callback_url: str, session_id: str) -> None:
        with self._explained():
            await self._user.finish_authorization(callback_url, session_id=session_id)

    async def _fetch(self, rejected: str | None = None, challenge: str = "") -> str:
        refusal = httpx2.Response(
            401, headers={b"www-authenticate": challenge.encode(errors="replace")}
        )
        asked = oauth.Challenge.from_response(refusal, self._url) if rejected else None
        with self._explained():
            try:
                token = await self._user.get_access_token(rejected_token=rejected, challenge=asked)
            except oauth.AuthorizationRequiredError:
                if self._auth.kind != "client-credentials":
                    return ""
                token = (await self._user.refresh()).access_token
            self._tokens = await self._user.get_tokens()
            return token

    def _header(self, secret: str) -> dict[str, str]:
        return {"authorization": f"Bearer {secret}"}

    @contextmanager
    def _explained(self) -> Iterator[None]:
        try:
            yield
        except oauth.PreRegistrationRequiredError as error:
            raise NotAuthorized(
                f"{error.issuer} does not register clients by itself; register one there with the "
                f"redirect URI {error.redirect_uri} and enter its issuer and client ID here"
            ) from None
        except oauth.OAuthUnavailableError as error:
            cause = f" ({error.__cause__})" if error.reason == "network_error" else ""
            raise Unreachable(f"OAuth is unavailable: {error}{cause}", "authentication") from None
        except (oauth.OAuthError, ValueError) as error:
            # The SDK goes on with advice for programmers.
            raise NotAuthorized(f"OAuth failed: {str(error).partition('. ')[0]}") from None
