"""The Suites panel: listing, editing, importing and exporting stored regression suites."""

from collections import defaultdict
from collections.abc import Sequence
from operator import attrgetter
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
from registry.lib.newlines import with_unix_newlines
from registry.lib.references import reference_to
from registry.models import PortalState
from testbench.history.comparison import compare_lines
from testbench.models import Suite, SuiteRun
from testbench.pages.decorators import bench_view, refusal_response
from testbench.pages.navigation import bench_url, load_in_pane
from testbench.pages.panes import render_panel
from testbench.pages.stale import refuse_if_stale
from testbench.pages.suite_editing import (
    find_suite,
    namesakes,
    new_suite,
    require_editable_suite,
    save_suite,
    set_target,
    target_choice_of,
    target_choices,
)
from testbench.pages.suite_runs import outcome_context, start_and_show
from testbench.pages.visits import Visit
from testbench.refusals import Refused, Stale
from testbench.suites.cases import read_cases, unknown_variables
from testbench.variables import Variables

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
        context["target"] = _likely_target(visit, context["targets"])
    elif suite := find_suite(visit, suite_id):
        context |= {
            "suite": suite,
            "may_edit": visit.access.has_role(suite.team_id, "tester"),
            "target": target_choice_of(suite),
            "unknown_variables": _unknown_variables(suite),
            **outcome_context(visit, suite),
        }
    # The marks are read last. The page reloads them only if it sees the shown run end.
    recent_runs = _recent_runs(suites)
    context["suites"] = [(each, recent_runs[each.pk][-RECENT_RUNS_IN_LIST:]) for each in suites]
    if suite:
        context["recent_runs"] = recent_runs[suite.pk]
    return render_panel(visit, "suites", context, is_found="suite" in context or not suite_id)


def _likely_target(visit: Visit, choices: list[str]) -> str:
    """Choose a new suite's target only if the page is about one, or there is no other."""
    if len(choices) == 1:
        return choices[0]
    chosen = f"{visit.target.kind}:{visit.target.name}"
    return chosen if chosen in choices else ""


def _unknown_variables(suite: Suite) -> list[str]:
    if "{{" not in suite.source:
        return []
    variables = suite.environment.variables if suite.environment else Variables()
    try:
        return list(map(reference_to, unknown_variables(read_cases(suite.source), variables)))
    except Refused:
        # A run reports what is wrong with the cases.
        return []


def _recent_runs(suites: Sequence[Suite]) -> dict[int, list[SuiteRun]]:
    """Fetch each suite's newest runs in one query, by the suite's ID and oldest first."""
    rank = Window(RowNumber(), partition_by=F("suite"), order_by="-id")
    runs = SuiteRun.objects.filter(suite__in=suites).defer("results").annotate(rank=rank)
    suite_by_id = {suite.pk: suite for suite in suites}
    by_suite = defaultdict(list)
    for run in runs.filter(rank__lte=RECENT_RUNS).order_by("pk"):
        run.suite = suite_by_id[run.suite_id]
        by_suite[run.suite_id].append(run)
    return by_suite


@bench_view("POST")
def save(visit: Visit) -> HttpResponse:
    """Save the form. With `run` in the query, start the suite too."""
    with transaction.atomic():
        PortalState.lock()
        if suite_id := visit.query.get("suite"):
            suite = require_editable_suite(visit, suite_id)
            try:
                refuse_if_stale(visit, suite)
            except Stale as stale:
                return _stale_response(visit, suite, stale)
        else:
            suite = new_suite(visit, visit.form.get("owner", ""))
        _apply_form(visit, suite)
        if not suite.pk and (twin := _stored_twin(suite)):
            url = bench_url("suites", visit.server_query, suite=twin.pk)
            return load_in_pane(url, "This suite is there already.")
        save_suite(visit, suite)
        if "run" in visit.query:
            return start_and_show(visit, suite)
    return load_in_pane(bench_url("suites", visit.server_query, suite=suite.pk), "Saved.")


def _stored_twin(suite: Suite) -> Suite | None:
    """Find the suite that the same form has made, if it was sent before."""
    settings_of = attrgetter("source", "environment_id", "allows_destructive")
    for stored in namesakes(suite):
        has_same_schedule = str(stored.interval_minutes) == str(suite.interval_minutes)
        if has_same_schedule and settings_of(stored) == settings_of(suite):
            return stored
    return None


def _stale_response(visit: Visit, suite: Suite, stale: Stale) -> HttpResponse:
    """Refuse as any editor does, and show where the stored cases differ from the form's."""
    hunks = compare_lines(suite.source.splitlines(), _posted_source(visit).splitlines())
    return refusal_response(visit, stale, "suites/stale", suite=suite, hunks=hunks)


def _posted_source(visit: Visit) -> str:
    source = visit.form.get("source", "")
    if upload := visit.request.FILES.get("file"):
        try:
            source = decode_text(upload.read())
        except InvalidDocument as error:
            raise Refused(f"{upload.name} is {error}. Save it as UTF-8.") from None
    return with_unix_newlines(source)


def _apply_form(visit: Visit, suite: Suite) -> None:
    form = visit.form
    suite.name = storable(form.get("name", "").strip())
    if not suite.name and (upload := visit.request.FILES.get("file")):
        suite.name = storable(upload.name or "").rpartition(".")[0][:100]
    suite.source = _posted_source(visit)
    if form.get("owner", target_choice_of(suite)) != target_choice_of(suite):
        set_target(visit, suite, form.get("owner", ""))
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
