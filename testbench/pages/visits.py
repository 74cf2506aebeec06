"""Who is at the bench, and at which server."""

from collections.abc import Callable, Mapping
from functools import cached_property, wraps
from typing import Any, Concatenate, ParamSpec

from django.contrib.auth.models import User
from django.contrib.auth.views import redirect_to_login
from django.http import HttpRequest, HttpResponse, HttpResponseNotAllowed
from django.shortcuts import redirect
from django.template.loader import render_to_string
from django.utils.cache import add_never_cache_headers

from gateway.callpath.path import CallPath
from registry.access.authentication import caller_of_user
from registry.access.callers import Caller, Role
from registry.access.decisions import Access
from registry.catalog.catalogs import Catalog, Target
from registry.directory.live import live
from registry.lib.jsontext import storable
from registry.models import AuditEvent, Team
from testbench.models import Environment, Tab
from testbench.refusals import Forbidden, Missing, Refused
from testbench.runtime.connections import LiveConnection
from testbench.runtime.replica_affinity import answer_from_assigned_replica
from testbench.runtime.service import bench_of
from testbench.variables import Variables

P = ParamSpec("P")

ENVIRONMENT_IN_SESSION = "bench environment"


def row_number(text: str | None) -> int:
    """0, which no row has, for anything else."""
    return int(text) if text and text.isascii() and text.isdigit() and len(text) < 18 else 0


class Visit:
    """The query names the place: a tab, a route, a server, or else all registered servers."""

    def __init__(self, request: HttpRequest, user: User, caller: Caller) -> None:
        self.request = request
        self.user = user
        self.access = Access(caller, live.current)
        self.caller = caller.with_secrets(self.variables.secrets)
        self.bench = bench_of(request)
        self.query = request.GET
        self.form = request.POST
        named = [kind for kind in ("tab", "route", "server") if self.query.get(kind)]
        self.place = {kind: self.query[kind] for kind in named[:1]}

    @property
    def is_partial(self) -> bool:
        return "HX-Request" in self.request.headers

    @cached_property
    def tabs(self) -> list[Tab]:
        return list(self.owned(Tab).filter(user=self.user))

    def owned(self, model: Any) -> Any:
        """The rows of the teams in which the user may test."""
        return model.objects.open_to(self.access, "tester").select_related("team")

    @cached_property
    def teams(self) -> list[Team | None]:
        """Those to which the user may give something. None is the admins."""
        teams = Team.objects.filter(pk__in=self.access.team_ids("tester"))
        return [*([None] if self.caller.is_admin else []), *teams]

    def posted_team(self) -> Team | None:
        """Without a choice, the first."""
        chosen = self.form.get("team")
        for team in self.teams:
            if not chosen or chosen == str(team.pk if team else "admins"):
                return team
        raise Missing("There is no such team.")

    @cached_property
    def tab(self) -> Tab | None:
        return next((tab for tab in self.tabs if str(tab.pk) == self.place.get("tab")), None)

    @cached_property
    def connection(self) -> LiveConnection | None:
        return self.bench.connections.find(self.caller, self.tab.server_id) if self.tab else None

    @property
    def target(self) -> Target:
        if "route" in self.place:
            return Target("route", self.place["route"])
        return Target("bundle", self.place["server"]) if "server" in self.place else Target()

    @cached_property
    def catalog(self) -> Catalog | None:
        if "tab" in self.place:
            return self.connection.catalog_for(self.caller) if self.connection else None
        return self.catalog_at(self.target)

    @property
    def path(self) -> CallPath:
        return self.connection.path if self.connection else self.bench.gateway.path

    @cached_property
    def environments(self) -> list[Environment]:
        return list(self.owned(Environment))

    @property
    def environment(self) -> Environment | None:
        chosen = self.request.session.get(ENVIRONMENT_IN_SESSION)
        return next((each for each in self.environments if each.pk == chosen), None)

    @property
    def variables(self) -> Variables:
        return self.environment.variables if self.environment else Variables()

    def catalog_at(self, target: Target) -> Catalog | None:
        return self.bench.catalogs.get(self.access.directory, self.caller, target)

    def needed_catalog(self) -> Catalog:
        if self.catalog is None:
            if self.tab:
                raise Refused("This tab is not connected.")
            raise Missing("That server or route is not there.")
        return self.catalog

    def audit(self, row: Any, what: str) -> None:
        AuditEvent.objects.note_change(self.caller.name, row, what)

    def render(self, template: str, context: Mapping[str, Any] | None = None) -> HttpResponse:
        context = {"visit": self, "place": self.place, **(context or {})}
        page = render_to_string(f"testbench/{template}.html", context, self.request)
        return HttpResponse(storable(page))


def bench_view(
    method: str, role: Role | None = None
) -> Callable[
    [Callable[Concatenate[Visit, P], HttpResponse]],
    Callable[Concatenate[HttpRequest, P], HttpResponse],
]:
    """For a team's members: viewers may GET, and testers POST, unless a role is named.

    A refusal is shown where the answer would have gone.
    """
    needed: Role = role or ("viewer" if method == "GET" else "tester")

    def decorate(
        view: Callable[Concatenate[Visit, P], HttpResponse],
    ) -> Callable[Concatenate[HttpRequest, P], HttpResponse]:
        @wraps(view)
        def serve(request: HttpRequest, /, *args: P.args, **kwargs: P.kwargs) -> HttpResponse:
            user, caller = request.user, caller_of_user(request.user)
            if caller is None or not isinstance(user, User):
                return _sign_in(request)
            if request.method != method and (request.method, method) != ("HEAD", "GET"):
                return HttpResponseNotAllowed([method])
            if elsewhere := answer_from_assigned_replica(request):
                return elsewhere
            visit = Visit(request, user, caller)
            if not visit.access.has_role_in_any_team():
                return _sign_in(request) if visit.is_partial else redirect("home")
            try:
                if not (decision := visit.access.has_role_in_any_team(needed)):
                    raise Forbidden(decision.reason)
                response = view(visit, *args, **kwargs)
            except Refused as refusal:
                response = visit.render("refusal", {"message": refusal})
                response["HX-Retarget"], response["HX-Reswap"] = "next .verdict", "innerHTML"
                # The page's own GETs take any other status for a portal that is down.
                if method == "POST" or not visit.is_partial:
                    response.status_code = refusal.status
            add_never_cache_headers(response)
            return response

        return serve

    return decorate


def _sign_in(request: HttpRequest) -> HttpResponse:
    if "HX-Request" in request.headers:
        # The whole page then leads to the sign-in and back, and its drafts are still there.
        return HttpResponse(headers={"HX-Refresh": "true"})
    return redirect_to_login(request.get_full_path())
