"""Connecting an account at a bundle's upstream: one's own, or the one that all share."""

from contextlib import suppress
from dataclasses import replace

from django.contrib import messages
from django.db import transaction
from django.http import HttpRequest, HttpResponse, HttpResponseRedirect
from django.shortcuts import redirect
from django.urls import reverse

from portal.pages.base import (
    allow_external_redirect,
    author,
    for_users,
    known_bundle,
    page,
    require_allowed,
)
from registry.access.decisions import Access, Decision
from registry.credentials import connecting
from registry.credentials.explanations import GET_REFRESH_TOKEN
from registry.credentials.trace.storage import KEY_PREFIX as TRACE_PREFIX
from registry.lib import addresses
from registry.lib.threads import run_async
from registry.models import AuditEvent, Bundle, PortalState, SyncJob, UpstreamCredential
from registry.models.audit_trail import Topic
from registry.models.validation import header_value_fault
from registry.protocol.failures import HttpRefusal, UpstreamFailure, as_sentence
from registry.secrets.masks import origins_of
from registry.sources.spec import BundleSpec
from registry.sync.temporary_source import temporary_source

# With these, each user connects an account of their own.
PERSONAL_AUTHS = (Bundle.Auth.PER_USER, Bundle.Auth.PER_USER_KEY)
MAX_KEY_LENGTH = 8000
# The user waits for this.
KEY_CHECK_SECONDS = 10


def may_connect(access: Access, bundle: Bundle) -> Decision:
    """A bundle's maintainers may connect. With personal accounts, so may anyone who may call it."""
    may_manage = access.has_role(bundle.team_id, "maintainer")
    if may_manage or bundle.auth in (Bundle.Auth.SHARED, Bundle.Auth.CLIENT_CREDENTIALS):
        return may_manage
    return access.may_use(bundle.bundle_id)


@for_users
def connect(request: HttpRequest, access: Access, bundle_id: str) -> HttpResponse:
    bundle = known_bundle(access, bundle_id)
    decision = may_connect(access, bundle)
    if not bundle.needs_connecting:
        if bundle.uses_oauth and decision:
            return _client_credentials_page(request, bundle)
        return page(request, "connect", {"bundle": bundle})
    if not _may_only_disconnect(request, bundle):
        require_allowed(decision)
    context = {"bundle": bundle, "origins": sorted(origins_of(bundle)), "may_connect": decision}
    try:
        if request.method == "POST":
            return _apply_form(request, access, bundle)
        context["state"] = connecting.state_of(request.user.pk, bundle.spec())
        if bundle.uses_oauth:
            context["wanted_scopes"] = connecting.wanted_scopes(request, bundle.spec())
            context["final_expiry"] = connecting.final_expiry(request, bundle.spec())
            context["refresh_advice"] = GET_REFRESH_TOKEN
    except connecting.TracedFailure:
        return redirect("connect", bundle.bundle_id)
    except UpstreamFailure as failure:
        context["error"] = bundle.spec().redactor.text(as_sentence(failure))
    if bundle.uses_oauth:
        context["trace"] = connecting.latest_trace(request, bundle.bundle_id)
    return allow_external_redirect(request, page(request, "connect", context))


def _client_credentials_page(request: HttpRequest, bundle: Bundle) -> HttpResponse:
    """Let a maintainer try the bundle's client credentials, and see how that went."""
    if request.method != "POST":
        trace = connecting.latest_trace(request, bundle.bundle_id)
        return page(request, "connect", {"bundle": bundle, "may_try": True, "trace": trace})
    spec = bundle.spec()
    if spec.fault:
        messages.error(request, f"Nothing was tried: {spec.fault}.")
        return redirect("connect", bundle.bundle_id)
    author(request, "in the browser").changed(bundle, "Tried the client credentials", Topic.KEY)
    # The page shows a failure with its trace.
    with suppress(connecting.TracedFailure):
        connecting.try_client_credentials(request, spec)
        messages.success(request, "The authorization server issued a token.")
    return redirect("connect", bundle.bundle_id)


def _may_only_disconnect(request: HttpRequest, bundle: Bundle) -> bool:
    """Someone who has become a viewer can still take their own account back."""
    is_connecting = request.method == "POST" and "disconnect" not in request.POST
    own = UpstreamCredential.objects.filter(bundle=bundle, user=request.user.pk)
    return not is_connecting and own.exclude(key__startswith=TRACE_PREFIX).exists()


def _apply_form(request: HttpRequest, access: Access, bundle: Bundle) -> HttpResponse:
    spec = bundle.spec()
    this_page = reverse("connect", args=[bundle.bundle_id])
    if "disconnect" in request.POST:
        connecting.change(request, spec, lambda account: account.disconnect())
        author(request, "in the browser").changed(bundle, "Disconnected an account", Topic.KEY)
        if bundle.auth != Bundle.Auth.SHARED and bundle.lister_id == request.user.pk:
            _find_another_lister(request, bundle)
        return redirect(this_page if may_connect(access, bundle) else "account")
    spec.require_secrets()
    if bundle.uses_oauth:
        return HttpResponseRedirect(connecting.start(request, spec, this_page))
    _connect_with_key(request, access, bundle)
    return redirect(this_page)


def _find_another_lister(request: HttpRequest, bundle: Bundle) -> None:
    """Have syncs use the account of another admin or maintainer, the latest to connect."""
    credentials = UpstreamCredential.objects.filter(bundle=bundle, user__in=bundle.managers())
    spec = bundle.spec()
    for user_id in dict.fromkeys(credentials.order_by("-pk").values_list("user", flat=True)):
        if connecting.state_of(user_id, spec) == "connected":
            bundle.set_state(lister_id=user_id)
            return
    bundle.set_state(lister_id=None)
    messages.warning(
        request,
        "The portal used your account to read this bundle's list of tools. That may now fail until "
        "an admin or a maintainer connects their account. Other users' calls are not affected.",
    )


def _connect_with_key(request: HttpRequest, access: Access, bundle: Bundle) -> None:
    key = request.POST.get("key", "").strip()
    if not 1 <= len(key) <= MAX_KEY_LENGTH:
        messages.error(request, f"Enter a key of at most {MAX_KEY_LENGTH:,} characters.")
        return
    if fault := header_value_fault(key):
        messages.error(request, f"The key {fault}.")
        return
    # A document may be closed to a key that its API takes, so only an MCP server is asked.
    if bundle.kind == Bundle.Kind.MCP and bundle.enabled:
        try:
            run_async(_greet(replace(bundle.spec(), auth=None, api_key=key)))
        except UpstreamFailure as failure:
            if isinstance(failure, HttpRefusal) and failure.status in (401, 403):
                refusal = f"The server refused this key with HTTP {failure.status}."
                messages.error(request, f"{refusal} It was not stored.")
                return
            messages.warning(request, "The key is stored, but the server could not check it.")
    connecting.change(request, bundle.spec(), lambda account: account.set_key(key))
    _record_connection(request, access, bundle)


async def _greet(spec: BundleSpec) -> None:
    async with temporary_source(spec, KEY_CHECK_SECONDS) as source:
        await source.check()


@transaction.atomic
def _record_connection(request: HttpRequest, access: Access, bundle: Bundle) -> None:
    """Write the audit event. If a maintainer has connected, sync with their account."""
    PortalState.lock()
    author(request, "in the browser").changed(bundle, "Connected an account", Topic.KEY)
    if access.has_role(bundle.team_id, "maintainer"):
        bundle.set_state(lister=request.user)
        SyncJob.objects.request(bundle, "connect")


@for_users
def callback(request: HttpRequest, access: Access, issuer_hash: str) -> HttpResponse:
    """Finish an OAuth sign-in at an upstream, for a bundle or for a Test Bench connection."""
    try:
        started = connecting.take_pending(request)
        # Only the ID of a Test Bench connection has a colon.
        is_bench = ":" in started.spec.bundle_id
        bundle = None if is_bench else known_bundle(access, started.spec.bundle_id)
        require_allowed(may_connect(access, bundle) if bundle else access.may_connect())
        connecting.finish(request, started)
    except UpstreamFailure as failure:
        trace = failure.trace if isinstance(failure, connecting.TracedFailure) else None
        response = page(request, "connect_failed", {"cause": as_sentence(failure), "trace": trace})
        response.status_code = 400
        return response
    if bundle:
        _record_connection(request, access, bundle)
    else:
        kind = started.spec.auth.kind if started.spec.auth else None
        subject = f"server {addresses.masked(started.spec.url)}"
        detail = f"Connected an account from the Test Bench ({kind})."
        AuditEvent.objects.note(Topic.KEY, access.caller.name, subject, detail)
        request.session[connecting.AUTHORIZED_IN_SESSION] = started.spec.bundle_id
    return HttpResponseRedirect(started.next_url)
