"""A visit: one request to a Test Bench page, with its user and the server that it is about."""

from collections.abc import Mapping
from functools import cached_property
from typing import Any

from django.contrib.auth.models import User
from django.http import HttpRequest, HttpResponse
from django.template.loader import render_to_string
from django_htmx.middleware import HtmxDetails

from gateway.callpath.path import CallPath
from registry.access.callers import Caller
from registry.access.decisions import Access
from registry.catalog.catalogs import Catalog, Target
from registry.directory.live import live
from registry.lib.jsontext import storable
from registry.models import AuditEvent, Team
from testbench.models import Environment, Tab
from testbench.refusals import NotFound, Refused
from testbench.runtime.connections import LiveConnection
from testbench.runtime.service import bench_of
from testbench.variables import Variables

ENVIRONMENT_IN_SESSION = "bench environment"


class Visit:
    def __init__(self, request: HttpRequest, user: User, caller: Caller) -> None:
        self.request = request
        self.user = user
        self.access = Access(caller, live.current)
        self.caller = caller.with_secrets(self.variables.secrets)
        self.bench = bench_of(request)
        self.query = request.GET
        self.form = request.POST
        # The version that the tab's connection had when this visit first looked at it.
        self.connection_version = "0"

    @property
    def is_partial(self) -> bool:
        """Whether a script asks for a part of a page, rather than the browser for a whole one."""
        return bool(HtmxDetails(self.request))

    @property
    def has_unsaved_edits(self) -> bool:
        """Whether a form has a draft in the panel that sent this htmx request."""
        return "Bench-Unsaved" in self.request.headers

    @cached_property
    def server_query(self) -> dict[str, str]:
        """The part of the query that names a tab, a route or a server. Links carry it on.

        It is empty for all registered servers.
        """
        for name in ("tab", "route", "server"):
            if value := self.query.get(name):
                return {name: value}
        return {}

    @cached_property
    def teams(self) -> list[Team | None]:
        """The teams for which the user may save something. None stands for the admins."""
        teams = Team.objects.filter(pk__in=self.access.team_ids("tester"))
        return [None, *teams] if self.caller.is_admin else list(teams)

    def posted_team(self) -> Team | None:
        """Return the team that the form names, or else the first of `teams`."""
        chosen = self.form.get("team")
        for team in self.teams:
            form_value = str(team.pk) if team else "admins"
            if not chosen or chosen == form_value:
                return team
        raise NotFound("There is no such team.")

    def team_rows(self, model: Any) -> Any:
        """Return a model's rows that belong to the teams in which the user is a tester."""
        return model.objects.open_to(self.access, "tester").select_related("team")

    @cached_property
    def tabs(self) -> list[Tab]:
        return list(self.team_rows(Tab).filter(user=self.user))

    @cached_property
    def tab(self) -> Tab | None:
        """The tab that the query names, if it is one of the user's."""
        tab_id = self.server_query.get("tab")
        return next((tab for tab in self.tabs if str(tab.pk) == tab_id), None)

    @cached_property
    def connection(self) -> LiveConnection | None:
        if self.tab is None:
            return None
        connection = self.bench.connections.find(self.caller, self.tab.server_id)
        if connection:
            # Read now, since the connection may change while the page is drawn. A page with the old
            # state and the new version would never be redrawn.
            self.connection_version = str(connection.version)
        return connection

    @property
    def call_path(self) -> CallPath:
        return self.connection.path if self.connection else self.bench.gateway.path

    @property
    def target(self) -> Target:
        if "route" in self.server_query:
            return Target("route", self.server_query["route"])
        if "server" in self.server_query:
            return Target("bundle", self.server_query["server"])
        return Target()

    @cached_property
    def catalog(self) -> Catalog | None:
        """None if the tab is not connected, or the user has no such route or server."""
        if "tab" in self.server_query:
            return self.connection.catalog_for(self.caller) if self.connection else None
        return self.catalog_at(self.target)

    def catalog_at(self, target: Target) -> Catalog | None:
        return self.bench.catalogs.get(self.caller, target)

    def require_catalog(self) -> Catalog:
        if self.catalog is not None:
            return self.catalog
        if self.tab:
            raise Refused("This tab is not connected.")
        raise NotFound("There is no such server or route, or you may not use it.")

    @cached_property
    def environments(self) -> list[Environment]:
        return list(self.team_rows(Environment))

    def find_environment(self, environment_id: str | None) -> Environment | None:
        return next((each for each in self.environments if str(each.pk) == environment_id), None)

    @property
    def environment(self) -> Environment | None:
        """The environment that the user has chosen for variables."""
        return self.find_environment(str(self.request.session.get(ENVIRONMENT_IN_SESSION)))

    @property
    def variables(self) -> Variables:
        return self.environment.variables if self.environment else Variables()

    def audit(self, row: Any, change: str) -> None:
        """Write to the audit trail that the user has changed the row."""
        AuditEvent.objects.note_change(self.caller.name, row, change)

    def render(self, template: str, context: Mapping[str, Any] | None = None) -> HttpResponse:
        """Render templates/testbench/<template>.html."""
        context = {"visit": self, "server_query": self.server_query, **(context or {})}
        page = render_to_string(f"testbench/{template}.html", context, self.request)
        # A server's text may hold a lone surrogate, which UTF-8 cannot encode.
        return HttpResponse(storable(page))
