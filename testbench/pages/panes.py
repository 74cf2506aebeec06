"""The pane around each panel: the tabs, the connection bar, and the links to the other panels."""

from collections.abc import Mapping
from dataclasses import dataclass
from functools import partial
from typing import Any
from urllib.parse import urlencode

from django.http import HttpResponse, HttpResponseRedirect
from django.utils.html import format_html_join

from registry.catalog.catalogs import Target
from registry.credentials.connecting import AUTHORIZED_IN_SESSION, latest_trace
from testbench.models import SavedConnection, Tab
from testbench.pages.navigation import bench_url
from testbench.pages.visits import Visit
from testbench.runtime.connections import LiveConnection

# By the name of each panel's URL and template.
PANEL_TITLES = {
    "tools": "Tools",
    "resources": "Resources",
    "prompts": "Prompts",
    "router": "Semantic Router",
    "code": "Code",
    "console": "Console",
    "logs": "Logs",
    "playground": "Playground",
    "checks": "Checks",
    "fuzz": "Fuzz",
    "suites": "Suites",
    "history": "History",
    "variables": "Variables",
}
# These start from everything, not from the server that happens to be chosen.
_PANELS_OF_ALL_SERVERS = ("history", "suites")
# A viewer can do nothing in these, and so gets no link to them.
_PANELS_OF_TESTERS = ("code", "console", "playground", "checks", "fuzz", "variables")


@dataclass(frozen=True)
class TabState:
    """A tab together with its connection, if it has one."""

    tab: Tab
    connection: LiveConnection | None

    @property
    def state(self) -> str:
        return self.connection.state if self.connection else "closed"

    @property
    def version(self) -> str:
        return str(self.connection.version if self.connection else 0)

    @property
    def title(self) -> str:
        """The name under which it was saved, or the server's own, or else its address."""
        identity = self.connection.identity if self.connection and self.state == "connected" else {}
        return self.tab.name or identity.get("name") or str(self.tab)


def tab_states(visit: Visit) -> list[TabState]:
    return [
        TabState(tab, visit.bench.connections.find(visit.caller, tab.server_id))
        for tab in visit.tabs
    ]


def render_panel(
    visit: Visit, panel: str, context: Mapping[str, Any] | None = None, *, is_found: bool = True
) -> HttpResponse:
    """Render a panel within its pane. Unless `is_found`, a whole page has the status 404."""
    if "tab" in visit.server_query and visit.tab is None:
        return HttpResponseRedirect(bench_url(panel))
    pane_context = {
        **_connection_bar_context(visit),
        "panel": panel,
        "panel_title": PANEL_TITLES[panel],
        "panel_url": _panel_url(visit, panel),
        "panels": [
            (key, title, _panel_url(visit, key))
            for key, title in PANEL_TITLES.items()
            if key == panel or not _is_closed(visit, key)
        ],
        "is_closed": _is_closed(visit, panel),
        "panels_of_all_servers": _PANELS_OF_ALL_SERVERS,
        "chosen_server": urlencode(visit.server_query, errors="backslashreplace"),
        "tab_states": tab_states(visit),
        "saved_connections": visit.team_rows(SavedConnection),
        # A template calls it only if the panel has a picker.
        "server_options": partial(_server_options, visit, panel),
    }
    response = visit.render(f"panels/{panel}", {**pane_context, **(context or {})})
    if not is_found and not visit.is_partial:
        response.status_code = 404
    return response


def _is_closed(visit: Visit, panel: str) -> bool:
    return panel in _PANELS_OF_TESTERS and not visit.teams


def _panel_url(visit: Visit, panel: str) -> str:
    if panel in _PANELS_OF_ALL_SERVERS:
        return bench_url(panel, tab=visit.tab.pk if visit.tab else None)
    return bench_url(panel, visit.server_query)


def _connection_bar_context(visit: Visit) -> dict[str, Any]:
    if visit.tab is None:
        return {}
    transports = [
        (value, label)
        for value, label in Tab.Transport.choices
        if value != Tab.Transport.STDIO or visit.access.may_run_commands()
    ]
    auths = [(value, label) for value, label in Tab.Auth.choices if value != Tab.Auth.PER_USER_KEY]
    server_id = visit.tab.server_id
    is_back_from_oauth = visit.request.session.get(AUTHORIZED_IN_SESSION) == server_id
    if is_back_from_oauth:
        del visit.request.session[AUTHORIZED_IN_SESSION]
    return {
        "tab_state": TabState(visit.tab, visit.connection),
        "settings": visit.tab.masked,
        "transports": transports,
        "auths": auths,
        "eras": Tab.Era.choices,
        "may_register": visit.access.has_role(visit.tab.team_id, "maintainer"),
        # Back from an OAuth sign-in, the page connects without another click.
        "is_back_from_oauth": is_back_from_oauth,
        "oauth_trace": latest_trace(visit.request, server_id) if visit.tab.uses_oauth else None,
    }


def _server_options(visit: Visit, panel: str) -> dict[str, str]:
    """Write the picker's options, by group. For hundreds, a template would be the slowest part."""
    everything = visit.catalog_at(Target())
    bundle_ids = sorted(everything.reachable) if everything else []
    route_keys = [
        key
        for key, route in sorted(visit.access.directory.routes.items())
        if route.is_anonymous or visit.access.is_granted(route)
    ]
    url = bench_url(panel)

    def options(kind: str, names: list[str]) -> str:
        chosen = visit.server_query.get(kind)
        # An ID has no character that a URL must escape.
        rows = [
            (f"{url}?{kind}={name}", "selected" if name == chosen else "", name) for name in names
        ]
        return format_html_join("", '<option value="{}" {}>{}</option>', rows)

    return {"Servers": options("server", bundle_ids), "Routes": options("route", route_keys)}
