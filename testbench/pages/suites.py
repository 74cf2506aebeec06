"""The Suites panel."""

from collections import defaultdict
from collections.abc import Sequence
from typing import Any

from django.conf import settings
from django.core.exceptions import ValidationError
from django.db import transaction
from django.db.models import F, Window
from django.db.models.functions import RowNumber
from django.http import Http404, HttpResponse
from django.utils.http import content_disposition_header
from django.utils.text import slugify

from registry.api.views import waiting
from registry.lib.documents import InvalidDocument, decode_text, is_json
from registry.lib.jsontext import storable
from registry.lib.lifecycle import stopping
from registry.models import Bundle, PortalState, Route
from testbench.models import Suite, SuiteRun
from testbench.pages.panes import go_to, render_panel
from testbench.pages.runs import POLL_SECONDS
from testbench.pages.visits import Visit, bench_view, row_number
from testbench.refusals import Forbidden, Missing, Refused
from testbench.suites.jobs.running import end
from testbench.templatetags.bench import bench_url

RECENT_RUNS = 20
SAMPLE = "lists_tools:\n  request: {method: tools/list}\n  min_tools: 1\n"
_LABELS = {"name": "The name", "source": "The cases", "interval_minutes": "The schedule"}


def find_suite(visit: Visit, number: str | None) -> Suite | None:
    suites = Suite.objects.open_to(visit.access).select_related("bundle", "route")
    return suites.filter(pk=row_number(number)).first()


def editable_suite(visit: Visit, number: str | None) -> Suite:
    if (suite := find_suite(visit, number)) is None:
        raise Missing("There is no such suite. It may have been deleted.")
    if not (decision := visit.access.has_role(suite.team_id, "tester")):
        raise Forbidden(decision.reason)
    return suite


def _named_suite(visit: Visit) -> Suite:
    return editable_suite(visit, visit.query.get("suite"))


def owners(visit: Visit) -> list[str]:
    """What a new suite may belong to, as "bundle:ID" or "route:KEY"."""
    directory, whole = visit.access.directory, visit.access.may_use_all_of
    bundles = [f"bundle:{name}" for name in sorted(directory.bundles) if whole(bundle_id=name)]
    return bundles + [f"route:{key}" for key in sorted(directory.routes) if whole(route_key=key)]


def new_suite(visit: Visit, owner: str) -> Suite:
    if owner not in owners(visit):
        raise Refused("Choose the bundle or the route that the suite belongs to.")
    kind, _, name = owner.partition(":")
    if kind == "route":
        suite = Suite(route=Route.objects.filter(route_key=name).first())
    else:
        suite = Suite(bundle=Bundle.objects.filter(bundle_id=name).first())
    suited = (team for team in visit.teams if team is None or suite.suits(team.pk))
    suite.team = visit.posted_team() if visit.form.get("team") else next(suited, visit.teams[0])
    return suite


def store(visit: Visit, suite: Suite) -> None:
    try:
        suite.save_by(visit.caller)
    except ValidationError as error:
        faults = error.message_dict.items()
        named = (f"{_LABELS.get(field, 'The suite')}: {' '.join(found)}" for field, found in faults)
        raise Refused(" ".join(named)) from None


def _recent_runs(suites: Sequence[Suite]) -> dict[int, list[SuiteRun]]:
    """Oldest first."""
    age = Window(RowNumber(), partition_by=F("suite"), order_by="-id")
    runs = SuiteRun.objects.filter(suite__in=suites).defer("results").annotate(age=age)
    recent = defaultdict(list)
    for run in runs.filter(age__lte=RECENT_RUNS).order_by("pk"):
        recent[run.suite_id].append(run)
    return recent


@bench_view("GET")
def suites(visit: Visit) -> HttpResponse:
    listed = list(
        Suite.objects.open_to(visit.access)
        .select_related("bundle", "route", "team")
        .defer("source")
    )
    recent, number = _recent_runs(listed), visit.query.get("suite")
    suite = Suite(source=SAMPLE) if number == "new" and visit.teams else find_suite(visit, number)
    context: dict[str, Any] = {
        "suites": [(each, recent[each.pk][-10:]) for each in listed],
        "suite": suite,
        "owners": owners(visit),
        "may_edit": suite and (not suite.pk or visit.access.has_role(suite.team_id, "tester")),
        "public_url": settings.PUBLIC_URL,
    }
    if suite and suite.pk:
        chosen = suite.runs.filter(pk=row_number(visit.query.get("run"))).first()
        context |= {"recent": recent[suite.pk], **_run_context(chosen or suite.runs.first())}
    return render_panel(visit, "suites", context, is_found=bool(suite or not number))


@bench_view("POST")
def save(visit: Visit) -> HttpResponse:
    form = visit.form
    with transaction.atomic():
        PortalState.lock()
        is_new = not visit.query.get("suite")
        suite = new_suite(visit, form.get("owner", "")) if is_new else _named_suite(visit)
        if not is_new and form.get("version") != str(suite.version):
            raise Refused(
                f"{suite.editor_name} has changed this suite since you opened it. Copy your "
                "cases, and reload the page."
            )
        suite.name = storable(form.get("name", "").strip())
        suite.source = form.get("source", "").replace("\r\n", "\n")
        if upload := visit.request.FILES.get("file"):
            suite.name = suite.name or storable(upload.name or "").rpartition(".")[0][:100]
            try:
                suite.source = decode_text(upload.read()).replace("\r\n", "\n")
            except InvalidDocument as error:
                raise Refused(f"{upload.name} is {error}. Save it as UTF-8.") from None
        suite.allows_destructive = "destructive" in form
        suite.interval_minutes = form.get("interval", "").strip() or None
        if form.get("environment") != str(suite.environment_id):
            own = (each for each in visit.environments if str(each.pk) == form.get("environment"))
            suite.environment = next(own, None)
        store(visit, suite)
    return go_to(bench_url("suites", visit.place, suite=suite.pk), "Saved.")


@bench_view("POST")
def delete(visit: Visit) -> HttpResponse:
    with transaction.atomic():
        PortalState.lock()
        _named_suite(visit).delete_by(visit.caller)
    return go_to(bench_url("suites", visit.place), "Deleted.")


@bench_view("GET")
def export(visit: Visit) -> HttpResponse:
    if (suite := find_suite(visit, visit.query.get("suite"))) is None:
        raise Http404
    ending = "json" if is_json(suite.source) else "yaml"
    disposition = content_disposition_header(True, f"{slugify(suite.name) or 'suite'}.{ending}")
    headers = {"Content-Disposition": disposition or ""}
    return HttpResponse(suite.source, content_type=f"application/{ending}", headers=headers)


@bench_view("POST")
def start(visit: Visit) -> HttpResponse:
    suite, caller = _named_suite(visit), visit.caller
    run = SuiteRun.objects.request(suite, caller.id, caller.name, "request")
    return go_to(bench_url("suites", visit.place, suite=suite.pk, run=run.pk))


def _named_run(visit: Visit, run_id: int) -> SuiteRun:
    runs = SuiteRun.objects.filter(suite__in=Suite.objects.open_to(visit.access))
    if run := runs.filter(pk=run_id).first():
        return run
    raise Missing("This run is no longer kept.")


def _version(run: SuiteRun) -> str:
    return f"{run.status}{len(run.results)}"


def _run_context(run: SuiteRun | None) -> dict[str, Any]:
    return {"run": run, "version": _version(run), "report": run.report} if run else {}


@bench_view("GET")
def watch(visit: Visit, run_id: int) -> HttpResponse:
    run = _named_run(visit, run_id)
    for pause in waiting(POLL_SECONDS, 0.1):
        if _version(run) != visit.query.get("seen"):
            break
        stopping.wait(pause)
        run = _named_run(visit, run_id)
    return visit.render("suites/run", _run_context(run) | {"is_news": run.finished_at})


@bench_view("POST")
def cancel(visit: Visit, run_id: int) -> HttpResponse:
    run = _named_run(visit, run_id)
    editable_suite(visit, str(run.suite_id))
    end(run, list(run.report.results), f"{visit.caller.label} cancelled it.")
    return HttpResponse(status=204)
