"""The frame around each panel: the tabs, the connection bar, and the list of panels."""

import json
from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any

from django.http import HttpResponse, HttpResponseRedirect

from registry.catalog.catalogs import Target
from registry.credentials.connecting import AUTHORIZED_IN_SESSION
from testbench.models import SavedConnection, Tab
from testbench.pages.visits import Visit
from testbench.runtime.connections import LiveConnection
from testbench.templatetags.bench import bench_url

PANELS = {
    "tools": "Tools",
    "resources": "Resources",
    "prompts": "Prompts",
    "router": "Semantic Router",
    "console": "Console",
    "logs": "Logs",
    "playground": "Playground",
    "checks": "Checks",
    "suites": "Suites",
    "history": "History",
    "variables": "Variables",
}


@dataclass(frozen=True)
class TabState:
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
        stated = self.connection.identity if self.connection and self.state == "connected" else {}
        return self.tab.name or stated.get("name") or str(self.tab)


def tab_states(visit: Visit) -> list[TabState]:
    find = visit.bench.connections.find
    return [TabState(tab, find(visit.caller, tab.server_id)) for tab in visit.tabs]


def bar_context(visit: Visit) -> dict[str, Any]:
    if visit.tab is None:
        return {}
    return {
        "here": TabState(visit.tab, visit.connection),
        "settings": visit.tab.masked,
        "transports": [
            choice
            for choice in Tab.Transport.choices
            if choice[0] != "stdio" or visit.access.may_run_commands()
        ],
        "auths": [choice for choice in Tab.Auth.choices if choice[0] != Tab.Auth.PER_USER_KEY],
        "may_register": visit.access.has_role(visit.tab.team_id, "maintainer"),
        "is_authorized": visit.request.session.pop(AUTHORIZED_IN_SESSION, None),
        "eras": Tab.Era.choices,
    }


def render_panel(
    visit: Visit, panel: str, context: Mapping[str, Any] | None = None, *, is_found: bool = True
) -> HttpResponse:
    if "tab" in visit.place and visit.tab is None:
        return HttpResponseRedirect(bench_url(panel))
    in_tab = {"tab": visit.tab.pk} if visit.tab else {}
    # These two start from everything, not from the server that happens to be chosen.
    places = dict.fromkeys(PANELS, visit.place) | {"history": in_tab, "suites": in_tab}
    frame = {
        # First, since a connection may change meanwhile, and its version must not be ahead.
        **bar_context(visit),
        "panel": panel,
        "panel_title": PANELS[panel],
        "panels": [(key, title, bench_url(key, places[key])) for key, title in PANELS.items()],
        "tab_states": tab_states(visit),
        "saved": visit.owned(SavedConnection),
        "choices": _choices(visit),
        "resumes": bench_url(panel, places[panel]),
    }
    response = visit.render(f"panels/{panel}", {**frame, **(context or {})})
    if not is_found and not visit.is_partial:
        response.status_code = 404
    return response


def _choices(visit: Visit) -> dict[str, list[dict[str, str]]]:
    everything = visit.catalog_at(Target())
    routes = visit.access.directory.routes
    return {
        "Servers": [
            {"server": name} for name in sorted(everything.reachable if everything else ())
        ],
        "Routes": [
            {"route": key}
            for key, route in sorted(routes.items())
            if route.is_anonymous or visit.access.is_granted(route)
        ],
    }


def go_to(url: str = "", news: str = "") -> HttpResponse:
    """Has the pane that asked load the URL, or itself again."""
    event = {"bench:go": {"url": url, "news": news}}
    return HttpResponse(status=204, headers={"HX-Trigger": json.dumps(event)})
