"""The panels Tools, Resources and Prompts: a list, and the form of what is chosen in it."""

from itertools import islice
from typing import Any

from django.http import HttpResponse, HttpResponseRedirect

from registry.lib.jsontext import storable
from testbench.calls.calling import CALL_TOOL, READ_RESOURCE, names_for
from testbench.calls.primitives import METHOD_OF_PANEL, Primitive, primitives_of
from testbench.forms.editor import Editor
from testbench.forms.values import untouched
from testbench.history.recorded_calls import find_call
from testbench.history.templates import typed_input
from testbench.pages.decorators import bench_view
from testbench.pages.first_syncs import first_syncs
from testbench.pages.inputs import number_or_zero
from testbench.pages.navigation import bench_url
from testbench.pages.panes import render_panel
from testbench.pages.visits import Visit
from testbench.variables import escaped

PAGE_SIZE = 200


@bench_view("GET")
def redirect_to_tools(visit: Visit) -> HttpResponse:
    return HttpResponseRedirect(bench_url("tools", visit.query.dict()))


@bench_view("GET")
def show_panel(visit: Visit, panel: str) -> HttpResponse:
    name = visit.query.get("name", "")
    primitive = chosen_primitive(visit, panel)
    context: dict[str, Any] = {"primitive": primitive, "name": name, **_list_context(visit, panel)}
    if primitive:
        context["form_query"] = form_query(visit, panel)
        context["may_use"] = _may_use(visit, primitive)
        context |= _editor_context(visit, primitive)
    elif visit.catalog and not visit.tab and not context["total"]:
        context["first_syncs"] = first_syncs(visit.catalog)
    is_missing = visit.catalog is None or (name != "" and primitive is None)
    # A tab's page is there even while the tab is not connected.
    return render_panel(visit, panel, context, is_found=visit.tab is not None or not is_missing)


@bench_view("GET")
def list_entries(visit: Visit) -> HttpResponse:
    """Render only the list, for its filter and for its next page."""
    panel = visit.query.get("panel", "")
    if panel not in METHOD_OF_PANEL:
        panel = "tools"
    return visit.render("primitives/entries", {"panel": panel, **_list_context(visit, panel)})


def form_query(visit: Visit, panel: str) -> dict[str, str]:
    """Build the query by which a form's requests name its tool, resource or prompt."""
    return {
        **visit.server_query,
        "panel": panel,
        "name": visit.query.get("name", ""),
        # For Edit and rerun, the recorded call that filled the form.
        "from": visit.query.get("from", ""),
    }


def chosen_primitive(visit: Visit, panel: str) -> Primitive | None:
    """Find the primitive that the query names. Any URI counts as a resource, listed or not."""
    if visit.catalog is None or panel not in METHOD_OF_PANEL:
        return None
    name = visit.query.get("name", "")
    method = METHOD_OF_PANEL[panel]
    if method != READ_RESOURCE:
        if entry := names_for(visit.catalog, method).exposed.get(name):
            return Primitive(method, entry.name, entry.definition)
        if not name:
            return None
    for primitive in listed_primitives(visit, panel):
        # A name with a lone surrogate cannot be in a URL, but its escaped spelling can.
        if name in (primitive.name, storable(primitive.name)):
            return primitive
    return Primitive(READ_RESOURCE, name) if panel == "resources" else None


def listed_primitives(visit: Visit, panel: str) -> list[Primitive]:
    if visit.catalog is None:
        return []
    # The system resources belong to no tab, route or server.
    system_resources = [] if visit.server_query else visit.call_path.system_resources
    return list(primitives_of(visit.catalog, METHOD_OF_PANEL[panel], system_resources))


def _may_use(visit: Visit, primitive: Primitive) -> bool:
    """Whether the user may run it. A tester in one team may be only a viewer in another."""
    if not visit.teams:
        return False
    catalog = visit.require_catalog()
    if primitive.method == READ_RESOURCE:
        resource = catalog.resources.locate(primitive.name)
        # For any other URI, what is typed decides which server is asked.
        return resource is None or bool(catalog.access.may_use(resource.bundle.id))
    entry = names_for(catalog, primitive.method).exposed[primitive.name]
    tool_name = entry.item.name if primitive.method == CALL_TOOL else None
    return bool(catalog.access.may_use(entry.bundle.id, tool_name))


def _list_context(visit: Visit, panel: str) -> dict[str, Any]:
    filter_text = visit.query.get("filter", "")
    words = filter_text.casefold().split()
    start = number_or_zero(visit.query.get("start"))
    end = start + PAGE_SIZE
    method = METHOD_OF_PANEL[panel]
    if visit.catalog is not None and method != READ_RESOURCE and not words:
        # A catalog may have tens of thousands of tools, so only those on the page are built.
        total = found = len(names_for(visit.catalog, method).exposed)
        entries = list(islice(primitives_of(visit.catalog, method), start, end))
    else:
        primitives = listed_primitives(visit, panel)
        matching = _filtered(primitives, words)
        total, found = len(primitives), len(matching)
        entries = matching[start:end]
    return {
        "total": total,
        "entries": entries,
        "next_start": end,
        "remaining": max(0, found - end),
        "filter": filter_text,
    }


def _filtered(primitives: list[Primitive], words: list[str]) -> list[Primitive]:
    """Keep those that match every word. Those that do so by their name alone come first."""
    if not words:
        return primitives
    by_name = []
    by_description = []
    for primitive in primitives:
        if all(word in primitive.name.casefold() for word in words):
            by_name.append(primitive)
        elif primitive.matches(words):
            by_description.append(primitive)
    return by_name + by_description


def _editor_context(visit: Visit, primitive: Primitive) -> dict[str, Any]:
    call_id = visit.query.get("from")
    value = untouched(primitive.shape)
    notice = ""
    call = find_call(visit.bench, visit.access, call_id) if call_id else None
    typed = typed_input(call) if call else None
    if primitive.takes_uri:
        value = {"uri": typed if isinstance(typed, str) else escaped(primitive.name)}
    elif call_id:
        if isinstance(typed, dict):
            value = typed
        else:
            notice = (
                "That call's arguments were not kept, or you may not see them. Type them again."
            )
    return {"editor": Editor(primitive.shape, value, is_rerun=bool(call_id)), "notice": notice}
