"""Connecting an account from a page: to the authorization server, and back.

Each attempt by OAuth leaves a trace for the user who made it.
"""

import json
import secrets
from collections.abc import Awaitable, Callable
from contextlib import suppress
from dataclasses import asdict, dataclass, replace
from datetime import datetime
from typing import Any, TypeVar

from django.conf import settings
from django.http import HttpRequest

from registry.credentials.accounts import AccountState, account_at
from registry.credentials.trace import storage as traces
from registry.credentials.trace.steps import Trace
from registry.credentials.trace.tracer import Tracer
from registry.lib.threads import run_async
from registry.models import DirectoryChange
from registry.outbound.http import Http
from registry.protocol.failures import NotAuthorized, UpstreamFailure
from registry.secrets.encryption import decrypt, encrypt
from registry.sources.spec import AuthSpec, BundleSpec

T = TypeVar("T")

_PENDING_IN_SESSION = "authorizations"
# From a tab's successful authorization until its page has acted on it, this holds its server's ID.
AUTHORIZED_IN_SESSION = "authorized"
MAX_PENDING = 5


@dataclass(frozen=True)
class PendingAuthorization:
    """An authorization for which the browser has been sent away."""

    spec: BundleSpec
    next_url: str


class TracedFailure(NotAuthorized):
    """An attempt to connect has failed. Its trace is stored, and has the cause as a sentence."""

    def __init__(self, trace: Trace) -> None:
        super().__init__(trace.failure.removesuffix("."))
        self.trace = trace


def _with_account(
    user_id: int | None,
    spec: BundleSpec,
    act: Callable[[Any], Awaitable[T]],
    tracer: Tracer | None = None,
) -> T:
    """Run `act` on the user's account, from a request's thread. Raises an UpstreamFailure."""

    async def run() -> T:
        async with tracer.http if tracer else Http(settings.ADDRESS_POLICY) as http:
            return await act(account_at(spec, user_id, http))

    return run_async(run())


def _begin(
    request: HttpRequest, spec: BundleSpec, act: Callable[[Any], Awaitable[T]], tracer: Tracer
) -> T:
    """Run the first part of an attempt. If that fails, store its trace and raise TracedFailure."""
    try:
        return _with_account(request.user.pk, spec, act, tracer)
    except UpstreamFailure as failure:
        tracer.failed(failure)
    _keep(request, spec, tracer)
    raise TracedFailure(tracer.trace)


def _keep(request: HttpRequest, spec: BundleSpec, tracer: Tracer, state: str = "") -> None:
    traces.save(_user_id(request), spec.bundle_id, state or secrets.token_hex(), tracer.trace)


def _user_id(request: HttpRequest) -> int:
    assert request.user.pk is not None
    return int(request.user.pk)


def latest_trace(request: HttpRequest, server_id: str) -> Trace | None:
    """Find the trace of the user's last attempt at a bundle, or in a tab of the Test Bench."""
    return traces.latest(_user_id(request), server_id)


def state_of(user_id: int | None, spec: BundleSpec) -> AccountState:
    state: AccountState = _with_account(user_id, spec, lambda account: account.state())
    return state


def final_expiry(request: HttpRequest, spec: BundleSpec) -> datetime | None:
    end: datetime | None = _with_account(request.user.pk, spec, lambda each: each.final_expiry())
    return end


def wanted_scopes(request: HttpRequest, spec: BundleSpec) -> list[str]:
    """List the scopes that calls have missed, and that the next sign-in will ask for."""
    scopes: list[str] = _with_account(request.user.pk, spec, lambda each: each.wanted_scopes())
    return scopes


def is_connected(request: HttpRequest, spec: BundleSpec) -> bool:
    return state_of(request.user.pk, spec) == "connected"


def change(request: HttpRequest, spec: BundleSpec, act: Callable[[Any], Awaitable[object]]) -> None:
    """Change the user's account, and make every process drop the secrets that it has cached."""
    _with_account(request.user.pk, spec, act)
    DirectoryChange.objects.note(DirectoryChange.Kind.CACHES)


def start(request: HttpRequest, spec: BundleSpec, next_url: str) -> str:
    """Start an authorization. Returns the URL to send the browser to."""
    session_id = request.session.session_key
    tracer = Tracer(spec)
    started = _begin(request, spec, lambda account: account.start(session_id), tracer)
    tracer.sent_browser_to(str(started.url))
    tracer.trace.next_url = next_url
    _keep(request, spec, tracer, started.state)
    bundle = {name: getattr(spec, name) for name in ("bundle_id", "kind", "url", "base_url")}
    auth = asdict(spec.auth) if spec.auth else None
    sealed = encrypt(json.dumps([bundle, auth, next_url]))
    waiting = [*request.session.get(_PENDING_IN_SESSION, {}).items(), (started.state, sealed)]
    request.session[_PENDING_IN_SESSION] = dict(waiting[-MAX_PENDING:])
    return str(started.url)


def take_pending(request: HttpRequest) -> PendingAuthorization:
    """Take the authorization that a callback is for out of the session that started it."""
    waiting = dict(request.session.get(_PENDING_IN_SESSION, {}))
    state = request.GET.get("state", "")
    sealed = waiting.pop(state, None)
    if sealed is None:
        # The page of a failure is being reloaded.
        trace = traces.of_attempt(_user_id(request), state)
        if trace and trace.failure:
            raise TracedFailure(trace)
        raise NotAuthorized(
            "its state is not that of an authorization that this browser started; "
            "start connecting again, and finish in the same browser"
        )
    request.session[_PENDING_IN_SESSION] = waiting
    bundle, auth, next_url = json.loads(decrypt(sealed))
    return PendingAuthorization(BundleSpec(**bundle, auth=AuthSpec(**auth)), next_url)


def finish(request: HttpRequest, started: PendingAuthorization) -> None:
    """Exchange the code in a callback for tokens, and store them."""
    url = request.build_absolute_uri()
    session_id = request.session.session_key
    state = request.GET["state"]
    spec = started.spec
    tracer = Tracer(spec, traces.of_attempt(_user_id(request), state))
    try:
        _with_account(request.user.pk, spec, lambda each: each.finish(url, session_id), tracer)
    except UpstreamFailure as failure:
        tracer.browser_came_back(url, failure)
    else:
        DirectoryChange.objects.note(DirectoryChange.Kind.CACHES)
        tracer.browser_came_back(url, None)
    _keep(request, spec, tracer, state)
    if tracer.trace.failure:
        raise TracedFailure(tracer.trace)


def try_client_credentials(request: HttpRequest, spec: BundleSpec) -> None:
    """Get a token with the client's credentials, and give it back. Raises TracedFailure."""
    assert spec.auth is not None
    # An account of its own has no token and no failure cached, and leaves the calls' token alone.
    account_name = f"{spec.auth.account}:trial-{secrets.token_hex(8)}"
    trial = replace(spec, auth=replace(spec.auth, account=account_name))
    tracer = Tracer(spec)
    try:
        _begin(request, trial, lambda account: account.headers(), tracer)
    finally:
        # What is left of the trial expires by itself.
        with suppress(UpstreamFailure):
            _with_account(request.user.pk, trial, lambda account: account.disconnect())
    tracer.got_token()
    _keep(request, spec, tracer)


def trace_stored_tokens(request: HttpRequest, spec: BundleSpec) -> None:
    """Note that no step was needed, unless the latest trace shows how the tokens were got."""
    latest = latest_trace(request, spec.bundle_id)
    tracer = Tracer(spec)
    if latest is None or latest.stopped_at or latest.url != tracer.trace.url:
        tracer.used_stored_tokens()
        _keep(request, spec, tracer)
