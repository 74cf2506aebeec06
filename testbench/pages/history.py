"""The History panel."""

from typing import Any

from django.conf import settings
from django.http import HttpResponse

from gateway.models import Call
from registry.models import Team
from registry.protocol import RpcError
from testbench.calls.calling import CALL, perform
from testbench.calls.primitives import METHODS, Subject
from testbench.calls.rendering import render_result
from testbench.history import recorded_calls
from testbench.history.comparison import compare, without_era
from testbench.models.tabs import SERVER_PREFIX
from testbench.pages import save_as_test
from testbench.pages.panes import render_panel
from testbench.pages.runs import start_run
from testbench.pages.visits import Visit, bench_view, row_number
from testbench.refusals import Forbidden, Missing, Refused
from testbench.runtime.runs import Run
from testbench.templatetags.bench import bench_url

PAGE = 50
NO_SUCH_CALL = "There is no such call, or it was not shared with you."


@bench_view("GET")
def calls(visit: Visit) -> HttpResponse:
    filters = {name: visit.query.get(name, "") for name in ("q", "outcome", "method", "mine")}
    wanted = {
        **filters,
        "serverId": visit.tab.server_id if visit.tab else visit.place.get("server"),
        "routeKey": visit.place.get("route"),
        "callerId": filters["mine"] and visit.caller.id,
    }
    start = row_number(visit.query.get("start"))
    listed = recorded_calls.listed_calls(visit.bench, visit.access, wanted).defer(
        "arguments", "reply"
    )
    rows = list(listed[start : start + PAGE + 1])
    ids = visit.query.getlist("call")[:2]
    chosen = [recorded_calls.find_call(visit.bench, visit.access, call_id) for call_id in ids]
    context = {
        "filters": filters,
        "filtered": visit.place | filters,
        "outcomes": Call.Outcome.choices,
        "methods": METHODS.values(),
        "rows": rows[:PAGE],
        "start": start,
        "newer": max(0, start - PAGE),
        "older": start + PAGE if len(rows) > PAGE else 0,
    }
    match chosen:
        case [Call() as call] if "test" in visit.query:
            context |= {"call": call, "proposal": save_as_test.proposal(visit, call)}
        case [Call() as call]:
            context |= _detail(visit, call)
        case [Call() as first, Call() as second]:
            context |= _comparison(*sorted((first, second), key=lambda call: call.started_at))
        case [_, *_]:
            context["missing"] = NO_SUCH_CALL
    return render_panel(visit, "history", context, is_found="missing" not in context)


def _place_of(call: Call) -> dict[str, str]:
    number = call.bundle_id.removeprefix(SERVER_PREFIX)
    return {"server": call.bundle_id} if number == call.bundle_id else {"tab": number}


def _detail(visit: Visit, call: Call) -> dict[str, Any]:
    panel = next(panel for panel, method in METHODS.items() if method == call.method)
    reply, is_error = (
        recorded_calls.body_of(call.reply),
        recorded_calls.reply_member(call) == "error",
    )
    return {
        **_sharing(visit, call),
        "call_place": _place_of(call),
        "arguments": recorded_calls.body_of(call.arguments),
        "response": reply,
        "error": reply if is_error else None,
        "rendering": None if is_error or reply is None else render_result(call.method, reply),
        "is_within_reach": not call.bundle_id.startswith(SERVER_PREFIX)
        or any(tab.server_id == call.bundle_id for tab in visit.tabs),
        "rerun_url": bench_url(panel, {**_place_of(call), "name": call.name, "from": call.pk}),
    }


def _sharing(visit: Visit, call: Call) -> dict[str, Any]:
    in_portal = bench_url("history", call=call.pk).removeprefix(settings.FORCE_SCRIPT_NAME or "")
    return {
        "call": call,
        "link": settings.PUBLIC_URL + in_portal,
        "may_share": Call.objects.own(visit.access).filter(pk=call.pk).exists(),
        "shared_with": Team.objects.filter(pk=call.team_id or 0).first(),
        "share_teams": list(filter(None, visit.teams)),
    }


def _comparison(earlier: Call, later: Call) -> dict[str, Any]:
    differences: dict[str, object] = {"Arguments": None, "Result": None}
    if earlier.arguments and later.arguments:
        differences["Arguments"] = compare(
            *map(recorded_calls.body_of, (earlier.arguments, later.arguments))
        )
    if earlier.reply and later.reply:
        results = map(recorded_calls.body_of, (earlier.reply, later.reply))
        differences["Result"] = compare(*map(without_era, results))
    return {"compared": (earlier, later), "differences": differences}


def _named_call(visit: Visit) -> Call:
    if call := recorded_calls.find_call(visit.bench, visit.access, visit.query.get("call")):
        return call
    raise Missing(NO_SUCH_CALL)


@bench_view("POST")
def replay(visit: Visit) -> HttpResponse:
    call = _named_call(visit)
    try:
        again = recorded_calls.Replay.of(visit.bench, visit.access, call)
    except RpcError as error:
        raise Refused(str(error)) from None
    tools = again.catalog.tools.matches(again.params["name"]) if call.method == CALL else []
    subject = Subject(call.method, call.name, tools[0].definition if tools else {})
    if subject.is_destructive and "confirmed" not in visit.form:
        return visit.render("verdict", {"subject": subject, "asked": "destructive"})

    async def work(run: Run) -> None:
        run.replays = call.pk
        params = again.params | {"_meta": {"progressToken": str(run.id)}}
        run.answer = await perform(again.path, again.catalog, call.method, params, run.peer)

    return start_run(visit, f"Replay of {call.name}", work, again.catalog.caller.secrets)


@bench_view("POST")
def share(visit: Visit) -> HttpResponse:
    call = _named_call(visit)
    own = Call.objects.own(visit.access).filter(pk=call.pk)
    team = visit.posted_team() if visit.form.get("shared") == "yes" else None
    call.team_id = team.pk if team else None
    if not own.update(team_id=call.team_id):
        raise Forbidden("Only whoever made the call, or an admin, can share it.")
    return visit.render("history/sharing", _sharing(visit, call))
