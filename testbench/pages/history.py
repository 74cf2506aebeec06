"""The History panel: listing recorded calls, and opening, comparing, replaying or sharing them."""

from datetime import UTC, datetime, time
from typing import Any
from urllib.parse import urlencode

from django import forms
from django.conf import settings
from django.db.models import Q
from django.http import HttpResponse

from gateway.models import Call
from gateway.records.policy_notes import notes_for
from gateway.records.sharing import share_call
from registry.models import Team
from registry.models.word_search import stretch_start
from registry.protocol import RpcError
from testbench.calls.calling import CALL_TOOL, READ_RESOURCE
from testbench.calls.primitives import METHOD_OF_PANEL, is_destructive_tool
from testbench.calls.rendering import render_result
from testbench.history.comparison import compare, gaps, without_modern_members
from testbench.history.recorded_calls import (
    NEWEST_FIRST,
    find_call,
    has_error_reply,
    is_on_connection,
    list_calls,
    parse_body,
    search_of,
)
from testbench.history.replay import prepare_replay
from testbench.history.templates import StoredTemplate, is_replayable, shown_arguments
from testbench.models.tabs import SERVER_PREFIX
from testbench.pages import save_as_test, save_as_tool
from testbench.pages.decorators import bench_view
from testbench.pages.inputs import number_or_zero
from testbench.pages.navigation import bench_url
from testbench.pages.panes import render_panel
from testbench.pages.runs import call_work, start_run
from testbench.pages.visits import Visit
from testbench.refusals import Forbidden, NotFound, Refused
from testbench.runtime.runs import Run

PAGE_SIZE = 50
# How many calls the list skips at most, to reach a page.
MAX_START = 5000
MAX_GAPS_NAMED = 10
NO_SUCH_CALL = "There is no such call, or it was not shared with you."

_FILTERS = ("q", "outcome", "method", "mine", "policy", "user", "team", "since", "until")
_PANEL_OF_METHOD = {method: panel for panel, method in METHOD_OF_PANEL.items()}


@bench_view("GET")
def show_panel(visit: Visit) -> HttpResponse:
    """Show the list, and beside it one call, its Save as test form, or two calls compared."""
    context = _list_context(visit)
    call_ids = visit.query.getlist("call")[:2]
    match [find_call(visit.bench, visit.access, call_id) for call_id in call_ids]:
        case []:
            pass
        case [Call() as call] if "test" in visit.query:
            context |= {"call": call, "proposal": save_as_test.proposal_context(visit, call)}
        case [Call() as call] if "tool" in visit.query and call.is_script:
            context |= {"call": call, "new_tool": save_as_tool.proposal_context(visit, call)}
        case [Call() as call]:
            context |= _call_context(visit, call)
        case [Call() as first, Call() as second]:
            context |= _comparison_context(first, second)
        case _:
            context["missing"] = NO_SUCH_CALL
    return render_panel(visit, "history", context, is_found="missing" not in context)


@bench_view("POST")
def replay(visit: Visit) -> HttpResponse:
    call = _require_call(visit)
    try:
        prepared = prepare_replay(visit.bench, visit.access, call)
    except RpcError as error:
        raise Refused(str(error)) from None
    catalog = prepared.catalog
    is_unconfirmed_tool = call.method == CALL_TOOL and "confirmed" not in visit.form
    if is_unconfirmed_tool and is_destructive_tool(catalog, prepared.params["name"]):
        return visit.render("verdict", {"warnings": ["destructive"]})
    make_call = call_work(prepared.path, catalog, call.method, prepared.params, prepared.template)

    async def work(run: Run) -> None:
        run.original_call_id = call.pk
        await make_call(run)

    return start_run(visit, f"Replay of {call.name}", work, catalog.caller.secrets)


@bench_view("POST")
def share(visit: Visit) -> HttpResponse:
    """Share a call with a team, or stop sharing it."""
    call = _require_call(visit)
    team = visit.posted_team() if visit.form.get("shared") == "yes" else None
    call.team_id = team.pk if team else None
    if not share_call(visit.access, call.pk, call.team_id):
        raise Forbidden("Only whoever made the call, or an admin, can share it.")
    return visit.render("history/sharing", _sharing_context(visit, call))


def _require_call(visit: Visit) -> Call:
    if call := find_call(visit.bench, visit.access, visit.query.get("call")):
        return call
    raise NotFound(NO_SUCH_CALL)


def _list_context(visit: Visit) -> dict[str, Any]:
    filters = {name: visit.query.get(name, "").strip() for name in _FILTERS}
    all_filters = {
        **filters,
        "serverId": visit.tab.server_id if visit.tab else visit.server_query.get("server"),
        "routeKey": visit.server_query.get("route"),
        "callerId": visit.caller.id if filters["mine"] else None,
        "since": _day_in_query(visit, "since", time.min),
        "until": _day_in_query(visit, "until", time.max),
    }
    calls = list_calls(visit.bench, visit.access, all_filters)
    before = _time_in_query(visit, "before")
    if before:
        calls = calls.filter(Q(started_at__lt=before))
    searched_back_to = None
    if search := search_of(filters):
        searched_back_to = stretch_start(calls.parts, "started_at", is_first=before is None)
        calls = calls.filter(search)
    if searched_back_to:
        calls = calls.filter(Q(started_at__gte=searched_back_to))
    start = min(number_or_zero(visit.query.get("start")), MAX_START)
    # One more than is shown, to know whether there is an older page.
    end = start + PAGE_SIZE + 1
    without_bodies = calls.first(end).defer("arguments", "reply", "template")
    rows = list(without_bodies.order_by(*NEWEST_FIRST)[start:end])
    has_older = len(rows) > PAGE_SIZE
    # Skipping rows gets slower with each page, so far back the list pages by time instead.
    goes_on_by_time = has_older and start + PAGE_SIZE > MAX_START
    return {
        "filters": filters,
        "is_filtered": any(all_filters.values()) or before is not None,
        "export_query": _api_query(all_filters),
        "list_query": visit.server_query | filters | {"before": before and before.isoformat()},
        "searched_back_to": None if has_older else searched_back_to,
        "older_before": _just_after(rows[PAGE_SIZE].started_at) if goes_on_by_time else None,
        "outcomes": Call.Outcome.choices,
        "methods": METHOD_OF_PANEL.values(),
        "rows": rows[:PAGE_SIZE],
        "start": start,
        "newer_start": max(0, start - PAGE_SIZE),
        "older_start": start + PAGE_SIZE if has_older else 0,
    }


def _api_query(filters: dict[str, Any]) -> str:
    return urlencode(
        {
            name: value.isoformat() if isinstance(value, datetime) else value
            for name, value in filters.items()
            if value and name != "mine"
        }
    )


def _day_in_query(visit: Visit, name: str, moment: time) -> datetime | None:
    try:
        day = forms.DateField(required=False).clean(visit.query.get(name))
    except forms.ValidationError:
        raise Refused(f"{name} in the address is not a date, such as 2027-01-31.") from None
    return datetime.combine(day, moment, UTC) if day else None


def _time_in_query(visit: Visit, name: str) -> datetime | None:
    try:
        moment: datetime | None = forms.DateTimeField(required=False).clean(visit.query.get(name))
    except forms.ValidationError:
        raise Refused(f"{name} in the address is not a time.") from None
    return moment


def _just_after(moment: datetime) -> datetime:
    return moment + datetime.resolution


def _call_context(visit: Visit, call: Call) -> dict[str, Any]:
    if is_on_connection(call):
        server_query = {"tab": call.bundle_id.removeprefix(SERVER_PREFIX)}
        is_within_reach = any(tab.server_id == call.bundle_id for tab in visit.tabs)
    else:
        server_query = {"server": call.bundle_id}
        is_within_reach = True
    rerun_query = {**server_query, "name": call.name, "from": call.pk}
    rerun_url = bench_url(_PANEL_OF_METHOD[call.method], rerun_query)
    if call.is_script:
        rerun_url = bench_url("code", {"route": call.route_key, "from": call.pk})
    reply = parse_body(call.reply)
    context = {
        **_sharing_context(visit, call),
        "call_server_query": server_query,
        "is_within_reach": is_within_reach,
        "rerun_url": rerun_url,
        "script_calls": _calls_made_by(visit, call),
        **_arguments_context(visit, call),
        "policy_notes": notes_for(call, visit.access),
        "response": reply,
        "error": None,
        "rendering": None,
    }
    if has_error_reply(call):
        context["error"] = reply
    elif reply is not None:
        context["rendering"] = render_result(call.method, reply)
    return context


def _calls_made_by(visit: Visit, script: Call) -> list[dict[str, Any]]:
    calls = Call.objects.open_to(visit.access).filter(parent_id=script.pk).order_by("started_at")
    return [
        {
            "name": call.exposed_name,
            "arguments": call.arguments,
            "outcome": call.outcome,
            "duration_ms": call.duration_ms,
            "record_id": call.pk,
        }
        for call in calls.defer("reply")
    ]


def _arguments_context(visit: Visit, call: Call) -> dict[str, Any]:
    arguments = shown_arguments(call)
    context = {
        "arguments": arguments,
        "shows_arguments": call.method != READ_RESOURCE,
        "is_replayable": is_replayable(call),
    }
    if template := StoredTemplate.of(call):
        environment = template.environment(visit.access)
        needs_environment = not call.replayable and template.environment_id is not None
        context |= {
            "template": template,
            "shows_arguments": call.method != READ_RESOURCE and arguments != template.typed,
            "call_environment": environment,
            "lacks_environment": needs_environment and environment is None,
        }
    return context


def _sharing_context(visit: Visit, call: Call) -> dict[str, Any]:
    # PUBLIC_URL has the portal's sub-path already.
    path = bench_url("history", call=call.pk).removeprefix(settings.FORCE_SCRIPT_NAME or "")
    return {
        "call": call,
        "link": settings.PUBLIC_URL + path,
        "may_share": Call.objects.own(visit.access).filter(pk=call.pk).exists(),
        "shared_with": Team.objects.filter(pk=call.team_id or 0).first(),
        "share_teams": [team for team in visit.teams if team is not None],
    }


def _comparison_context(first: Call, second: Call) -> dict[str, Any]:
    earlier, later = sorted((first, second), key=lambda call: call.started_at)
    calls = (earlier, later)
    parts = {}
    if any(call.method == READ_RESOURCE for call in calls):
        parts["URI"] = _compared_part([call.name for call in calls])
    if any(call.method != READ_RESOURCE for call in calls):
        recorded = [parse_body(call.arguments) for call in calls]
        parts["Arguments"] = _compared_part(recorded, list(map(shown_arguments, calls)))
    replies = [without_modern_members(parse_body(call.reply)) for call in calls]
    parts["Result"] = _compared_part(replies)
    return {"compared": calls, "parts": parts}


def _compared_part(recorded: list[Any], shown: list[Any] | None = None) -> dict[str, Any]:
    """Compare the earlier call's value with the later one's. A value is None if it was not kept."""
    sides = zip(("the earlier call", "the later call"), recorded, strict=True)
    if lacking := [side for side, value in sides if value is None]:
        return {"lacking": lacking}
    places = gaps(*recorded)
    return {
        "hunks": compare(*(shown or recorded)),
        "gaps": places[:MAX_GAPS_NAMED],
        "more_gaps": len(places[MAX_GAPS_NAMED:]),
    }
