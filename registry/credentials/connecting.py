"""Connecting an account from a page: to the authorization server, and back."""

import json
from collections.abc import Awaitable, Callable
from dataclasses import asdict, dataclass
from typing import Any, TypeVar

from django.conf import settings
from django.http import HttpRequest

from registry.credentials.accounts import AccountState, account_at
from registry.lib.threads import run_async
from registry.models import DirectoryChange
from registry.outbound.http import Http
from registry.protocol.failures import NotAuthorized
from registry.secrets.encryption import decrypt, encrypt
from registry.sources.spec import AuthSpec, BundleSpec

T = TypeVar("T")

_PENDING_IN_SESSION = "authorizations"
# The session has this key from a successful authorization until a page has acted on it.
AUTHORIZED_IN_SESSION = "authorized"
MAX_PENDING = 5


@dataclass(frozen=True)
class PendingAuthorization:
    """An authorization for which the browser has been sent away."""

    spec: BundleSpec
    next_url: str


def _with_account(user_id: int | None, spec: BundleSpec, act: Callable[[Any], Awaitable[T]]) -> T:
    """Run `act` on the user's account, from a request's thread. Raises an UpstreamFailure."""

    async def run() -> T:
        async with Http(settings.ADDRESS_POLICY) as http:
            return await act(account_at(spec, user_id, http))

    return run_async(run())


def state_of(user_id: int | None, spec: BundleSpec) -> AccountState:
    state: AccountState = _with_account(user_id, spec, lambda account: account.state())
    return state


def is_connected(request: HttpRequest, spec: BundleSpec) -> bool:
    return state_of(request.user.pk, spec) == "connected"


def change(request: HttpRequest, spec: BundleSpec, act: Callable[[Any], Awaitable[object]]) -> None:
    """Change the user's account, and make every process drop the secrets that it has cached."""
    _with_account(request.user.pk, spec, act)
    DirectoryChange.objects.note(DirectoryChange.Kind.CACHES)


def start(request: HttpRequest, spec: BundleSpec, next_url: str) -> str:
    """Start an authorization. Returns the URL to send the browser to."""
    session_id = request.session.session_key
    started = _with_account(request.user.pk, spec, lambda account: account.start(session_id))
    bundle = {name: getattr(spec, name) for name in ("bundle_id", "kind", "url", "base_url")}
    auth = asdict(spec.auth) if spec.auth else None
    sealed = encrypt(json.dumps([bundle, auth, next_url]))
    waiting = [*request.session.get(_PENDING_IN_SESSION, {}).items(), (started.state, sealed)]
    request.session[_PENDING_IN_SESSION] = dict(waiting[-MAX_PENDING:])
    return str(started.url)


def take_pending(request: HttpRequest) -> PendingAuthorization:
    """Take the authorization that a callback is for out of the session that started it."""
    waiting = dict(request.session.get(_PENDING_IN_SESSION, {}))
    sealed = waiting.pop(request.GET.get("state", ""), None)
    if sealed is None:
        raise NotAuthorized("its state is not that of an authorization that this browser started")
    request.session[_PENDING_IN_SESSION] = waiting
    bundle, auth, next_url = json.loads(decrypt(sealed))
    return PendingAuthorization(BundleSpec(**bundle, auth=AuthSpec(**auth)), next_url)


def finish(request: HttpRequest, started: PendingAuthorization) -> None:
    """Exchange the code in a callback for tokens, and store them."""
    url = request.build_absolute_uri()
    session_id = request.session.session_key
    change(request, started.spec, lambda account: account.finish(url, session_id))
