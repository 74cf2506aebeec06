"""Accounts at upstreams: a user's own API key, or OAuth tokens from the SDK's OAuth client."""

import asyncio
from abc import ABC, abstractmethod
from collections.abc import Iterator, Mapping
from contextlib import contextmanager, suppress
from functools import cached_property
from typing import Literal

import httpx2
from django.conf import settings
from django.db import Error as DatabaseError
from mcp.client import oauth

from registry.credentials.store import CredentialStore
from registry.directory.live import live
from registry.directory.published import hash_key
from registry.outbound.http import Http
from registry.outbound.httpx_adapter import httpx_client
from registry.protocol import IDENTITY
from registry.protocol.failures import NotAuthorized, Unreachable
from registry.sources.spec import AuthSpec, BundleSpec

# It is empty if the account is not connected.
AccountState = Literal["", "connected", "refused"]


def account_at(spec: BundleSpec, user_id: int | None, http: Http) -> "Account":
    """Get a user's account at the bundle's upstream.

    With no user, it is the account that everyone shares, or the one that lists the tools.
    """
    if spec.auth is None:
        raise ValueError("This bundle has only a fixed key.")
    if spec.auth.kind == "per-user-key":
        return KeyAccount(spec, spec.auth, user_id, http)
    return OAuthAccount(spec, spec.auth, user_id, http)


def _owners(auth: AuthSpec, user_id: int | None) -> dict[str, int]:
    """Give the foreign keys of an account's credentials, which are deleted with their owners."""
    owners = {}
    kind, number, *_ = auth.account.split(":")
    if number.isdigit() and int(number) != 0:
        owners[f"{kind}_id"] = int(number)
    if user_id:
        owners["user_id"] = user_id
    return owners


class Account(ABC):
    """Authorizes requests. It keeps its secret in memory, so that a warm call makes no query."""

    def __init__(self, spec: BundleSpec, auth: AuthSpec, user_id: int | None, http: Http) -> None:
        self._spec = spec
        self._auth = auth
        self._http = http
        self._is_for_sync = auth.is_personal and user_id is None
        if auth.is_personal:
            user_id = user_id or auth.lister_id
            self._holder = f"user:{user_id}"
        else:
            user_id = None
            self._holder = "everyone"
        self._store = CredentialStore(**_owners(auth, user_id))
        self._secret = ""
        self._generation: int | None = None
        self._fetching = asyncio.Lock()

    @abstractmethod
    async def state(self) -> AccountState: ...

    @abstractmethod
    async def disconnect(self) -> None: ...

    @abstractmethod
    async def _fetch(self, rejected: str | None = None, challenge: str = "") -> str:
        """Get the secret, other than a rejected one. Returns "" if nobody has connected yet."""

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
        raise self._not_connected()

    async def renewed(self, sent: Mapping[str, str], challenge: str) -> Mapping[str, str]:
        async with self._fetching:
            if self._secret and sent == self._header(self._secret):
                await self._load(self._secret, challenge)
        if not self._secret or sent == self._header(self._secret):
            if self._secret:
                await self._note_refused()
            raise self._not_connected(was_refused=bool(sent))
        return self._header(self._secret)

    async def note_accepted(self) -> None:  # noqa: B027
        """Only a key needs this. The OAuth client keeps track of its own tokens."""

    async def _note_refused(self) -> None:  # noqa: B027
        """As for note_accepted()."""

    async def _load(self, rejected: str | None = None, challenge: str = "") -> None:
        # Read first, so that a change during the fetch leaves the secret stale.
        generation = live.generation
        self._secret = await self._fetch(rejected, challenge)
        self._generation = generation
        self._spec.redactor.add_token(self._secret)

    def _not_connected(self, *, was_refused: bool = False) -> NotAuthorized:
        is_own = self._auth.is_personal and not self._is_for_sync
        whose = "your account" if is_own else "the account of an admin or a maintainer"
        cause = f"it no longer accepts {whose}" if was_refused else f"it needs {whose}"
        # No full stop may follow the link.
        return NotAuthorized(f"{cause}; open {self._auth.link} to connect")


class KeyAccount(Account):
    """An API key that a user has entered. The hash of one that was refused is stored beside it."""

    _is_refused = False

    @property
    def _key(self) -> oauth.StoreKey:
        return oauth.StoreKey(kind="api_key", id=f"{self._auth.account} {self._holder}")

    @property
    def _refusal_key(self) -> oauth.StoreKey:
        return oauth.StoreKey(kind="api_key", id=f"{self._auth.account} {self._holder} refused")

    async def state(self) -> AccountState:
        if not await self._fetch():
            return ""
        return "refused" if self._is_refused else "connected"

    async def disconnect(self) -> None:
        await self.set_key(None)

    async def set_key(self, key: str | None) -> None:
        await self._put(self._key, key)
        await self._put(self._refusal_key, None)

    async def note_accepted(self) -> None:
        if self._is_refused:
            await self._set_refused(is_refused=False)

    async def _note_refused(self) -> None:
        if not self._is_refused:
            await self._set_refused(is_refused=True)

    async def _set_refused(self, *, is_refused: bool) -> None:
        # Only pages read this, so it must not fail a call.
        with suppress(DatabaseError):
            await self._put(self._refusal_key, hash_key(self._secret) if is_refused else None)
            self._is_refused = is_refused

    async def _put(self, key: oauth.StoreKey, value: str | None) -> None:
        stored = await self._store.get(key)
        if stored != value:
            await self._store.compare_and_set(key, stored, value, None)

    async def _fetch(self, rejected: str | None = None, challenge: str = "") -> str:
        try:
            key = await self._store.get(self._key) or ""
            if key:
                self._is_refused = await self._store.get(self._refusal_key) == hash_key(key)
            return key
        except DatabaseError:
            raise NotAuthorized("your key cannot be read while the database is down") from None

    def _header(self, secret: str) -> dict[str, str]:
        return self._spec.key_header(secret)


class OAuthAccount(Account):
    """Tokens from the authorization code flow, or from client credentials."""

    _tokens: oauth.Tokens | None = None

    @property
    def _url(self) -> str:
        return self._spec.base_url or self._spec.url

    @property
    def _is_unattended(self) -> bool:
        return self._auth.kind == "client-credentials"

    @cached_property
    def _app(self) -> oauth.OAuthApp:
        auth = self._auth
        client = None
        if auth.client_id:
            client = oauth.RegisteredClient(
                issuer=auth.issuer,
                client_id=auth.client_id,
                client_secret=auth.client_secret or None,
            )
        server = oauth.ServerSettings(
            client=client,
            issuer=auth.issuer or None,
            grant=oauth.client_credentials if self._is_unattended else None,
            scopes=auth.scopes.split() if auth.scopes or self._is_unattended else None,
        )
        return oauth.OAuthApp(
            IDENTITY["name"],
            store=self._store,
            redirect_uri=f"{settings.PUBLIC_URL}/connect/callback/{{issuer_hash}}",
            server_settings={self._url: server},
            # An upstream names the URLs of these requests, so they pass the address guard too.
            http_client_factory=lambda: httpx_client(self._http),
        )

    @property
    def _user_auth(self) -> oauth.UserAuth:
        account = self._auth.account
        if self._is_unattended:
            # With the secret in it, knowing a client's ID does not yield its cached token.
            account += f" {oauth.issuer_hash(self._auth.client_secret)}"
        return self._app.auth(self._url, user_id=self._holder, account=account)

    @property
    def _is_fresh(self) -> bool:
        return super()._is_fresh and self._tokens is not None and not self._tokens.expires_soon

    async def state(self) -> AccountState:
        with self._translate_errors():
            status = await self._user_auth.status()
        return "connected" if status.state == "authorized" else ""

    async def disconnect(self) -> None:
        with self._translate_errors():
            await self._user_auth.delete_tokens()

    async def start(self, session_id: str) -> oauth.AuthorizationRequest:
        with self._translate_errors():
            return await self._user_auth.start_authorization(session_id=session_id)

    async def finish(self, callback_url: str, session_id: str) -> None:
        with self._translate_errors():
            await self._user_auth.finish_authorization(callback_url, session_id=session_id)

    async def _fetch(self, rejected: str | None = None, challenge: str = "") -> str:
        # The SDK reads a challenge only from a response.
        refusal = httpx2.Response(
            401, headers={b"www-authenticate": challenge.encode(errors="replace")}
        )
        parsed = oauth.Challenge.from_response(refusal, self._url) if rejected else None
        with self._translate_errors():
            try:
                token = await self._user_auth.get_access_token(
                    rejected_token=rejected, challenge=parsed
                )
            except oauth.AuthorizationRequiredError:
                if not self._is_unattended:
                    return ""
                token = (await self._user_auth.refresh()).access_token
            self._tokens = await self._user_auth.get_tokens()
            return token

    def _header(self, secret: str) -> dict[str, str]:
        return {"authorization": f"Bearer {secret}"}

    @contextmanager
    def _translate_errors(self) -> Iterator[None]:
        """Turn the SDK's errors into UpstreamFailures that tell a person what to do."""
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
            # The sentences after the first are advice for programmers.
            raise NotAuthorized(f"OAuth failed: {str(error).partition('. ')[0]}") from None
