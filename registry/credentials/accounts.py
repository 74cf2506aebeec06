"""Accounts at upstreams: a user's own API key, or OAuth tokens from the SDK's OAuth client."""

import asyncio
import time
from abc import ABC, abstractmethod
from collections.abc import Mapping
from contextlib import suppress
from datetime import UTC, datetime
from functools import cached_property
from typing import Literal

from django.db import Error as DatabaseError
from mcp.client import oauth

from registry.credentials import client_document
from registry.credentials.explanations import as_upstream_failures, why_ended
from registry.credentials.steps import PortalSteps, server_settings
from registry.credentials.store import CredentialStore, StoredWords
from registry.directory.live import live
from registry.directory.published import hash_key
from registry.outbound.challenges import parse_challenge, scopes_phrase
from registry.outbound.http import Http
from registry.outbound.httpx_adapter import httpx_client
from registry.protocol import IDENTITY
from registry.protocol.failures import MissingScope, NotAuthorized
from registry.sources.spec import AuthSpec, BundleSpec

# It is empty if the account is not connected.
AccountState = Literal["", "connected", "refused"]

# How long missed scopes wait for the next sign-in. A bad one must not spoil sign-ins for good.
WANTED_SCOPES_SECONDS = 24 * 3600
# How long the portal remembers that a server may be unable to read its metadata document.
UNFINISHED_SECONDS = 365 * 24 * 3600
# How long client credentials do not ask again for scopes that they were refused.
REFUSED_STEP_UP_SECONDS = 60
# A server may state a lifetime that no date can hold.
_LAST_TIMESTAMP = datetime(9000, 1, 1, tzinfo=UTC).timestamp()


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
        self._is_own = auth.is_personal and not self._is_for_sync
        if auth.is_personal:
            user_id = user_id or auth.lister_id
            self._holder = f"user:{user_id}"
        else:
            user_id = None
            self._holder = "everyone"
        self._store = CredentialStore(**_owners(auth, user_id))
        self._secret = ""
        # Why the account is no longer connected, if that is known.
        self._why_ended = ""
        self._generation: int | None = None
        self._fetching = asyncio.Lock()

    @abstractmethod
    async def state(self) -> AccountState: ...

    @abstractmethod
    async def disconnect(self) -> None: ...

    @abstractmethod
    async def stepped_up(self, sent: Mapping[str, str], scopes: list[str]) -> Mapping[str, str]: ...

    @abstractmethod
    async def _fetch(self, rejected: str | None = None, challenge: str = "") -> str:
        """Get the secret, other than a rejected one. Returns "" if nobody has connected yet."""

    @abstractmethod
    def _header(self, secret: str) -> dict[str, str]: ...

    @property
    def api_key(self) -> str:
        return ""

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
        """Remember that the upstream took the key. The OAuth client tracks its own tokens."""

    async def _note_refused(self) -> None:  # noqa: B027
        """Remember that the upstream refused the key. An OAuth account needs no such note."""

    async def _load(self, rejected: str | None = None, challenge: str = "") -> None:
        # Read first, so that a change during the fetch leaves the secret stale.
        generation = live.generation
        self._secret = await self._fetch(rejected, challenge)
        self._generation = generation
        self._spec.redactor.add_token(self._secret, self._spec.key_spellings(self.api_key))

    def _not_connected(self, *, was_refused: bool = False) -> NotAuthorized:
        whose = "your account" if self._is_own else "the account of an admin or a maintainer"
        cause = f"it no longer accepts {whose}" if was_refused else f"it needs {whose}"
        if self._why_ended:
            cause += f" ({self._why_ended})"
        # No full stop may follow the link.
        return NotAuthorized(f"{cause}; open {self._auth.link} to connect")


class KeyAccount(Account):
    """An API key that a user has entered. The hash of one that was refused is stored beside it."""

    _is_refused = False

    @property
    def api_key(self) -> str:
        return self._secret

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

    async def stepped_up(self, sent: Mapping[str, str], scopes: list[str]) -> Mapping[str, str]:
        cause = f"it needs {scopes_phrase(scopes)}"
        raise MissingScope(f"{cause}; open {self._auth.link} to enter a key with that permission")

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
    # Until when client credentials do not ask for these scopes again, and why they were refused.
    _refused_step_up: tuple[float, list[str], str] = (0, [], "")

    @property
    def _url(self) -> str:
        return self._spec.base_url or self._spec.url

    @cached_property
    def _wanted_scopes(self) -> StoredWords:
        """What the upstream has missed since the last sign-in, for the next one to ask for."""
        key = oauth.StoreKey(
            kind="wanted_scopes", id=f"{self._auth.account} {self._holder} {self._url}"
        )
        return StoredWords(self._store, key, WANTED_SCOPES_SECONDS)

    @property
    def _unfinished_at(self) -> StoredWords:
        """The issuers at which a sign-in with the portal's metadata document has not come back.

        All users share the list, so that only the first one meets the server's error page.
        """
        key = oauth.StoreKey(kind="unfinished_at", id=f"{self._auth.account} {self._url}")
        return StoredWords(CredentialStore(**_owners(self._auth, None)), key, UNFINISHED_SECONDS)

    @cached_property
    def _app(self) -> oauth.OAuthApp:
        # With the document, all issuers share a redirect URI, and only `iss` tells them apart.
        checks_issuer = not self._auth.options.get("allowIssuerMismatch")
        return oauth.OAuthApp(
            IDENTITY["name"],
            store=self._store,
            redirect_uri=client_document.redirect_uri("{issuer_hash}"),
            client_metadata_url=client_document.document_url() if checks_issuer else None,
            server_settings={self._url: server_settings(self._spec, self._auth)},
            steps=PortalSteps(self._spec, self._auth, self._unfinished_at),
            # An upstream names the URLs of these requests, so they pass the address guard too.
            http_client_factory=lambda: httpx_client(self._http),
        )

    @property
    def _user_auth(self) -> oauth.UserAuth:
        account = self._auth.account
        if self._auth.is_unattended:
            # With the secret in it, knowing a client's ID does not yield its cached token.
            account += f" {oauth.issuer_hash(self._auth.client_secret)}"
        return self._app.auth(self._url, user_id=self._holder, account=account)

    @property
    def _is_fresh(self) -> bool:
        return super()._is_fresh and self._tokens is not None and not self._tokens.expires_soon

    async def state(self) -> AccountState:
        with as_upstream_failures():
            status = await self._user_auth.status()
        return "connected" if status.state == "authorized" else ""

    async def final_expiry(self) -> datetime | None:
        """When the account will end for lack of a refresh token. Returns None if it will not."""
        with as_upstream_failures():
            tokens = await self._user_auth.get_tokens()
        if tokens is None or tokens.refresh_token or tokens.expires_at is None:
            return None
        return datetime.fromtimestamp(min(tokens.expires_at, _LAST_TIMESTAMP), UTC)

    async def wanted_scopes(self) -> list[str]:
        return await self._wanted_scopes.read()

    async def disconnect(self) -> None:
        with as_upstream_failures():
            await self._user_auth.delete_tokens()
        await self._wanted_scopes.clear()

    async def start(self, session_id: str) -> oauth.AuthorizationRequest:
        """Start a sign-in. It asks for the present scopes, and for those that calls have missed."""
        wanted = await self.wanted_scopes()
        with as_upstream_failures():
            return await self._user_auth.start_authorization(
                session_id=session_id, additional_scopes=wanted
            )

    async def finish(self, callback_url: str, session_id: str) -> None:
        with as_upstream_failures():
            try:
                await self._user_auth.finish_authorization(callback_url, session_id=session_id)
            except oauth.AuthorizationFailedError as error:
                if error.error_code == "invalid_scope":
                    # Otherwise every sign-in would fail in the same way.
                    await self._wanted_scopes.clear()
                raise
        await self._wanted_scopes.clear()

    async def stepped_up(self, sent: Mapping[str, str], scopes: list[str]) -> Mapping[str, str]:
        async with self._fetching:
            if self._auth.is_unattended:
                await self._request_scopes(scopes)
            # The token may be a new one, also from a sign-in at another replica a moment ago.
            await self._load()
        if not self._secret or self._tokens is None:
            raise self._not_connected()
        was_requested = set(scopes) <= set(self._tokens.requested_scopes)
        if was_requested and sent != self._header(self._secret):
            return self._header(self._secret)
        cause = f"it needs {scopes_phrase(scopes)}"
        if scopes and was_requested:
            cause += ", which was asked for, but not granted or not accepted"
        elif not scopes:
            cause += ", which may have to be added to oauthScopes"
        if self._auth.is_unattended:
            raise MissingScope(f"{cause}; check what the authorization server allows this client")
        if scopes:
            # If this write fails, the next call that misses the scopes tries it again.
            with suppress(DatabaseError):
                await self._wanted_scopes.add(scopes)
        who = "" if self._is_own else "an admin or a maintainer can "
        aim = "try once more" if was_requested else "grant that"
        raise MissingScope(f"{cause}; {who}open {self._auth.link} and connect again to {aim}")

    async def _request_scopes(self, scopes: list[str]) -> None:
        """Get a client's token with these scopes too, unless its present one was asked for them."""
        until, refused_scopes, cause = self._refused_step_up
        if scopes == refused_scopes and time.monotonic() < until:
            raise MissingScope(cause)
        params = {"error": "insufficient_scope", "scope": " ".join(scopes)}
        challenge = oauth.Challenge(server_url=self._url, params=params)
        try:
            with as_upstream_failures():
                await self._user_auth.get_access_token(challenge=challenge)
        except NotAuthorized as refusal:
            cause = f"it needs {scopes_phrase(scopes)}, which this client cannot get; {refusal}"
            self._refused_step_up = (time.monotonic() + REFUSED_STEP_UP_SECONDS, scopes, cause)
            raise MissingScope(cause) from None

    async def _fetch(self, rejected: str | None = None, challenge: str = "") -> str:
        parsed = parse_challenge(challenge, self._url) if rejected else None
        if parsed and parsed.insufficient_scope:
            # Only stepped_up() adds scopes, within its limits.
            parsed = None
        with as_upstream_failures():
            try:
                token = await self._user_auth.get_access_token(
                    rejected_token=rejected, challenge=parsed
                )
            except oauth.AuthorizationRequiredError as error:
                if not self._auth.is_unattended:
                    self._why_ended = why_ended(error)
                    return ""
                token = (await self._user_auth.refresh()).access_token
            self._tokens = await self._user_auth.get_tokens()
            self._why_ended = ""
            return token

    def _header(self, secret: str) -> dict[str, str]:
        return {"authorization": f"Bearer {secret}"}
