"""The panels Tools, Resources and Prompts: a list, and the form of what is chosen in it."""

from typing import Any

from django.http import HttpResponse, HttpResponseRedirect

from registry.lib.jsontext import storable
from testbench.calls.calling import READ
from testbench.calls.primitives import METHODS, Subject, subjects_of
from testbench.forms.editor import Editor
from testbench.forms.values import untouched
from testbench.history import recorded_calls
from testbench.pages.panes import render_panel
from testbench.pages.visits import Visit, bench_view, row_number
from testbench.templatetags.bench import bench_url
from testbench.variables import escaped

PAGE = 200


@bench_view("GET")
def start(visit: Visit) -> HttpResponse:
    return HttpResponseRedirect(bench_url("tools", visit.query.dict()))


@bench_view("GET")
def browse(visit: Visit, panel: str) -> HttpResponse:
    subject = chosen_subject(visit, panel)
    context = {"subject": subject, "name": visit.query.get("name", ""), **_listing(visit, panel)}
    if subject:
        context |= {"address": address_of(visit, panel), **_editing(visit, subject)}
    is_found = visit.tab is not None or bool(visit.catalog and (subject or not context["name"]))
    return render_panel(visit, panel, context, is_found=is_found)


@bench_view("GET")
def entries(visit: Visit) -> HttpResponse:
    panel = visit.query.get("panel", "")
    panel = panel if panel in METHODS else "tools"
    return visit.render("primitives/entries", {"panel": panel, **_listing(visit, panel)})


def address_of(visit: Visit, panel: str) -> dict[str, str]:
    """The query by which a form's requests name what it is for."""
    named = {name: visit.query.get(name, "") for name in ("name", "from")}
    return {**visit.place, "panel": panel, **named}


def chosen_subject(visit: Visit, panel: str) -> Subject | None:
    if visit.catalog is None or panel not in METHODS:
        return None
    method, name = METHODS[panel], visit.query.get("name", "")
    # A name with a lone surrogate cannot be in a URL, but its spelling can.
    named = (
        each for each in listed_subjects(visit, panel) if name in (each.name, storable(each.name))
    )
    return next(named, Subject(READ, name) if method == READ else None)


def listed_subjects(visit: Visit, panel: str) -> list[Subject]:
    system = [] if visit.place else visit.path.system_resources
    return list(subjects_of(visit.catalog, METHODS[panel], system)) if visit.catalog else []


def _listing(visit: Visit, panel: str) -> dict[str, Any]:
    everything = listed_subjects(visit, panel)
    found = everything
    if words := visit.query.get("filter", "").casefold().split():
        found = [subject for subject in everything if subject.matches(words)]
        found.sort(key=lambda subject: not all(w in subject.name.casefold() for w in words))
    start = row_number(visit.query.get("start"))
    return {
        "total": len(everything),
        "entries": found[start : start + PAGE],
        "next_start": start + PAGE,
        "remaining": max(0, len(found) - start - PAGE),
        "filter": visit.query.get("filter", ""),
    }


def _editing(visit: Visit, subject: Subject) -> dict[str, Any]:
    value, notice = untouched(subject.shape), ""
    is_rerun = bool(visit.query.get("from"))
    if subject.has_own_uri:
        value = {"uri": escaped(subject.name)}
    elif is_rerun:
        call = recorded_calls.find_call(visit.bench, visit.access, visit.query["from"])
        if call and isinstance(recorded := recorded_calls.body_of(call.arguments), dict):
            value = escaped(recorded)
        else:
            notice = "The arguments of that call are not there to copy. Type them again."
    return {"editor": Editor(subject.shape, value, is_rerun=is_rerun), "notice": notice}
