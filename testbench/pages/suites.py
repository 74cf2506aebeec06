"""The Suites panel: listing, editing, importing and exporting stored regression suites."""

from collections import defaultdict
from collections.abc import Sequence
from typing import Any

from django.conf import settings
from django.db import transaction
from django.db.models import F, Window
from django.db.models.functions import RowNumber
from django.http import Http404, HttpResponse
from django.utils.http import content_disposition_header
from django.utils.text import slugify

from registry.lib.documents import InvalidDocument, decode_text, is_json
from registry.lib.jsontext import storable
from registry.models import PortalState
from testbench.models import Suite, SuiteRun
from testbench.pages.decorators import bench_view
from testbench.pages.inputs import number_or_zero, with_unix_newlines
from testbench.pages.navigation import bench_url, load_in_pane
from testbench.pages.panes import render_panel
from testbench.pages.suite_editing import (
    find_suite,
    new_suite,
    require_editable_suite,
    save_suite,
    target_choices,
)
from testbench.pages.suite_runs import suite_run_context
from testbench.pages.visits import Visit
from testbench.refusals import Refused

# How many runs are marked for the open suite, and for each suite in the list.
RECENT_RUNS = 20
RECENT_RUNS_IN_LIST = 10
SAMPLE_SOURCE = "lists_tools:\n  request: {method: tools/list}\n  min_tools: 1\n"


@bench_view("GET")
def show_panel(visit: Visit) -> HttpResponse:
    suites = list(
        Suite.objects.open_to(visit.access)
        .select_related("bundle", "route", "team")
        .defer("source")
    )
    context: dict[str, Any] = {"targets": target_choices(visit), "public_url": settings.PUBLIC_URL}
    suite_id = visit.query.get("suite")
    suite = None
    if suite_id == "new" and visit.teams:
        context |= {"suite": Suite(source=SAMPLE_SOURCE), "may_edit": True}
    elif suite := find_suite(visit, suite_id):
        context |= {"suite": suite, "may_edit": visit.access.has_role(suite.team_id, "tester")}
        chosen_run = suite.runs.filter(pk=number_or_zero(visit.query.get("run"))).first()
        if run := chosen_run or suite.runs.first():
            context |= suite_run_context(run)
    # The marks are read last. The page reloads them only if it sees the shown run end.
    recent_runs = _recent_runs(suites)
    context["suites"] = [(each, recent_runs[each.pk][-RECENT_RUNS_IN_LIST:]) for each in suites]
    if suite:
        context["recent_runs"] = recent_runs[suite.pk]
    return render_panel(visit, "suites", context, is_found="suite" in context or not suite_id)


def _recent_runs(suites: Sequence[Suite]) -> dict[int, list[SuiteRun]]:
    """Fetch each suite's newest runs in one query, by the suite's ID and oldest first."""
    rank = Window(RowNumber(), partition_by=F("suite"), order_by="-id")
    runs = SuiteRun.objects.filter(suite__in=suites).defer("results").annotate(rank=rank)
    by_suite = defaultdict(list)
    for run in runs.filter(rank__lte=RECENT_RUNS).order_by("pk"):
        by_suite[run.suite_id].append(run)
    return by_suite


@bench_view("POST")
def save(visit: Visit) -> HttpResponse:
    with transaction.atomic():
        PortalState.lock()
        if suite_id := visit.query.get("suite"):
            suite = require_editable_suite(visit, suite_id)
            if visit.form.get("version") != str(suite.version):
                raise Refused(
                    f"{suite.editor_name} has changed this suite since you opened it. Copy your "
                    "cases, and reload the page."
                )
        else:
            suite = new_suite(visit, visit.form.get("owner", ""))
        _apply_form(visit, suite)
        save_suite(visit, suite)
    return load_in_pane(bench_url("suites", visit.server_query, suite=suite.pk), "Saved.")


def _apply_form(visit: Visit, suite: Suite) -> None:
    form = visit.form
    suite.name = storable(form.get("name", "").strip())
    source = form.get("source", "")
    if upload := visit.request.FILES.get("file"):
        file_stem = storable(upload.name or "").rpartition(".")[0]
        suite.name = suite.name or file_stem[:100]
        try:
            source = decode_text(upload.read())
        except InvalidDocument as error:
            raise Refused(f"{upload.name} is {error}. Save it as UTF-8.") from None
    suite.source = with_unix_newlines(source)
    suite.allows_destructive = "destructive" in form
    suite.interval_minutes = form.get("interval", "").strip() or None
    if form.get("environment") != str(suite.environment_id):
        suite.environment = visit.find_environment(form.get("environment"))


@bench_view("POST")
def delete(visit: Visit) -> HttpResponse:
    with transaction.atomic():
        PortalState.lock()
        require_editable_suite(visit, visit.query.get("suite")).delete_by(visit.caller)
    return load_in_pane(bench_url("suites", visit.server_query), "Deleted.")


@bench_view("GET")
def export(visit: Visit) -> HttpResponse:
    suite = find_suite(visit, visit.query.get("suite"))
    if suite is None:
        raise Http404
    extension = "json" if is_json(suite.source) else "yaml"
    file_name = f"{slugify(suite.name) or 'suite'}.{extension}"
    disposition = content_disposition_header(as_attachment=True, filename=file_name)
    headers = {"Content-Disposition": disposition or ""}
    return HttpResponse(suite.source, content_type=f"application/{extension}", headers=headers)
