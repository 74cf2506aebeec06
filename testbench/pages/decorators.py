"""The decorator of every Test Bench view: it checks who is asking, and shows refusals."""

from collections.abc import Callable
from functools import wraps
from typing import Concatenate, ParamSpec

from django.contrib.auth.models import User
from django.contrib.auth.views import redirect_to_login
from django.http import HttpRequest, HttpResponse, HttpResponseNotAllowed
from django.shortcuts import redirect
from django.utils.cache import add_never_cache_headers
from django_htmx.http import HttpResponseClientRefresh, reswap, retarget, trigger_client_event
from django_htmx.middleware import HtmxDetails

from registry.access.authentication import caller_of_user
from registry.access.callers import Role
from registry.access.decisions import Decision
from testbench.pages.visits import Visit
from testbench.refusals import Forbidden, Refused, Stale
from testbench.runtime.replica_affinity import forward_to_assigned_replica

P = ParamSpec("P")
VisitView = Callable[Concatenate[Visit, P], HttpResponse]
DjangoView = Callable[Concatenate[HttpRequest, P], HttpResponse]


def bench_view(method: str, role: Role | None = None) -> Callable[[VisitView[P]], DjangoView[P]]:
    """Make a Django view of a function that takes a Visit, and that may raise Refused.

    The user needs the role in at least one team. By default a GET takes a viewer, and a POST a
    tester.
    """
    required_role: Role = role or ("viewer" if method == "GET" else "tester")
    allowed_methods = ("GET", "HEAD") if method == "GET" else (method,)

    def decorate(view: VisitView[P]) -> DjangoView[P]:
        @wraps(view)
        def serve(request: HttpRequest, /, *args: P.args, **kwargs: P.kwargs) -> HttpResponse:
            caller = caller_of_user(request.user)
            if caller is None or not isinstance(request.user, User):
                return _ask_to_sign_in(request)
            if request.method not in allowed_methods:
                return HttpResponseNotAllowed([method])
            if forwarded := forward_to_assigned_replica(request):
                return forwarded
            visit = Visit(request, request.user, caller)
            if not visit.access.has_role_in_any_team():
                return HttpResponseClientRefresh() if visit.is_partial else redirect("home")
            try:
                require_allowed(visit.access.has_role_in_any_team(required_role))
                response = view(visit, *args, **kwargs)
            except Refused as refusal:
                response = refusal_response(visit, refusal)
            add_never_cache_headers(response)
            return response

        return serve

    return decorate


def require_allowed(decision: Decision) -> None:
    """Within a bench view, refuse with the decision's reason unless it allows."""
    if not decision:
        raise Forbidden(decision.reason)


def _ask_to_sign_in(request: HttpRequest) -> HttpResponse:
    if HtmxDetails(request):
        # The whole page then leads to the sign-in and back, and its drafts are still there.
        return HttpResponseClientRefresh()
    return redirect_to_login(request.get_full_path())


def refusal_response(
    visit: Visit, refusal: Refused, template: str = "refusal", **context: object
) -> HttpResponse:
    """Show the refusal below the form that was sent."""
    response = visit.render(template, {"message": refusal, **context})
    retarget(response, "next .verdict")
    reswap(response, "innerHTML")
    if isinstance(refusal, Stale):
        trigger_client_event(response, "bench:stale", {"stamp": refusal.stamp})
    # The page's own GETs take any status but 200 for a portal that is down.
    if visit.request.method == "POST" or not visit.is_partial:
        response.status_code = refusal.status
    return response
