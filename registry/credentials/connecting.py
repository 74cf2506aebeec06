"""Connecting an account from a page: to the authorization server, and back."""

import json
from collections.abc import Awaitable, Callable
from dataclasses import asdict, dataclass
from typing import Any, TypeVar

from django.conf import settings
from django.http import HttpRequest

from registry.credentials.accounts import account_at
from registry.lib.threads import run_async
from registry.models import PortalState
from registry.outbound.http import Http
from registry.protocol.failures import NotAuthorized
from registry.secrets.encryption import decrypt, encrypt
from registry.sources.spec import AuthSpec, BundleSpec

T = TypeVar("T")

_IN_SESSION = "authorizations"
# Set until a page has taken note that an authorization has succeeded.
AUTHORIZED_IN_SESSION = "authorized"
MAX_PENDING = 5


@dataclass(frozen=True)
class Pending:
    """What the browser's return needs to know."""

    spec: BundleSpec
    next_url: str


def with_account(request: HttpRequest, spec: BundleSpec, act: Callable[[Any], Awaitable[T]]) -> T:
    """For a request thread. Raises an UpstreamFailure."""

    user_id = request.user.pk

    async def run() -> T:
        http = Http(settings.ADDRESS_POLICY)
        try:
            return await act(account_at(spec, user_id, http))
        finally:
            await http.close()

    return run_async(run())


def is_connected(request: HttpRequest, spec: BundleSpec) -> bool:
    return bool(with_account(request, spec, lambda account: account.is_connected()))


def change(request: HttpRequest, spec: BundleSpec, act: Callable[[Any], Awaitable[object]]) -> None:
    """Every process then drops the secrets that it holds in memory."""
    with_account(request, spec, act)
    PortalState.note_change()


def start(request: HttpRequest, spec: BundleSpec, next_url: str) -> str:
    """The URL to send the browser to."""
    session_id = request.session.session_key
    started = with_account(request, spec, lambda account: account.start(session_id))
    about = {name: getattr(spec, name) for name in ("bundle_id", "kind", "url", "base_url")}
    sealed = encrypt(json.dumps([about, spec.auth and asdict(spec.auth), next_url]))
    others = list(request.session.get(_IN_SESSION, {}).items())[1 - MAX_PENDING :]
    request.session[_IN_SESSION] = dict([*others, (started.state, sealed)])
    return str(started.url)


def pending(request: HttpRequest) -> Pending:
    """It works once, and only in the browser session that started it."""
    waiting = dict(request.session.get(_IN_SESSION, {}))
    if (sealed := waiting.pop(request.GET.get("state", ""), None)) is None:
        raise NotAuthorized("its state is not that of an authorization that this browser started")
    request.session[_IN_SESSION] = waiting
    about, auth, next_url = json.loads(decrypt(sealed))
    return Pending(BundleSpec(**about, auth=AuthSpec(**auth)), next_url)


def finish(request: HttpRequest, started: Pending) -> None:
    url, session_id = request.build_absolute_uri(), request.session.session_key
    change(request, started.spec, lambda account: account.finish(url, session_id))
