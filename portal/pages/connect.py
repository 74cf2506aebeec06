"""Connecting an account at a bundle's upstream: one's own, or the one that all share."""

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
from registry.lib import addresses
from registry.models import AuditEvent, Bundle, PortalState, SyncJob
from registry.models.audit_trail import Topic
from registry.models.validation import header_value_fault
from registry.protocol.failures import UpstreamFailure, as_sentence
from registry.secrets.masks import origins_of

MAX_KEY_LENGTH = 8000


def _may_connect(access: Access, bundle: Bundle) -> Decision:
    if bundle.auth == Bundle.Auth.SHARED:
        return access.has_role(bundle.team_id, "maintainer")
    return access.may_test()


@for_users
def connect(request: HttpRequest, access: Access, bundle_id: str) -> HttpResponse:
    bundle = known_bundle(access, bundle_id)
    if not bundle.needs_connecting:
        return page(request, "connect", {"bundle": bundle})
    require_allowed(_may_connect(access, bundle))
    context: dict[str, object] = {"bundle": bundle, "origins": sorted(origins_of(bundle))}
    try:
        if request.method == "POST":
            return _apply_form(request, access, bundle)
        context["is_connected"] = connecting.is_connected(request, bundle.spec())
    except UpstreamFailure as failure:
        context["error"] = bundle.spec().redactor.text(as_sentence(failure))
    return allow_external_redirect(request, page(request, "connect", context))


def _apply_form(request: HttpRequest, access: Access, bundle: Bundle) -> HttpResponse:
    spec = bundle.spec()
    this_page = reverse("connect", args=[bundle.bundle_id])
    if "disconnect" in request.POST:
        connecting.change(request, spec, lambda account: account.disconnect())
        author(request, "in the browser").changed(bundle, "Disconnected an account", Topic.KEY)
    elif bundle.uses_oauth:
        return HttpResponseRedirect(connecting.start(request, spec, this_page))
    else:
        _connect_with_key(request, access, bundle)
    return redirect(this_page)


def _connect_with_key(request: HttpRequest, access: Access, bundle: Bundle) -> None:
    key = request.POST.get("key", "").strip()
    if not 1 <= len(key) <= MAX_KEY_LENGTH:
        messages.error(request, f"A key has 1 to {MAX_KEY_LENGTH:,} characters.")
    elif fault := header_value_fault(key):
        messages.error(request, f"The key {fault}.")
    else:
        connecting.change(request, bundle.spec(), lambda account: account.set_key(key))
        _record_connection(request, access, bundle)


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
        require_allowed(_may_connect(access, bundle) if bundle else access.may_connect())
        connecting.finish(request, started)
    except UpstreamFailure as failure:
        response = page(request, "connect_failed", {"cause": as_sentence(failure)})
        response.status_code = 400
        return response
    if bundle:
        _record_connection(request, access, bundle)
    else:
        kind = started.spec.auth.kind if started.spec.auth else None
        subject = f"server {addresses.masked(started.spec.url)}"
        detail = f"Connected an account from the Test Bench ({kind})."
        AuditEvent.objects.note(Topic.KEY, access.caller.name, subject, detail)
        request.session[connecting.AUTHORIZED_IN_SESSION] = True
    return HttpResponseRedirect(started.next_url)
