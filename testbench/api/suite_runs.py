"""The API for the runs of stored suites: starting one, listing them, and reading their results."""

from django.http import Http404, HttpResponse
from django.http.response import HttpResponseBase
from drf_spectacular.utils import OpenApiParameter, extend_schema
from rest_framework import serializers
from rest_framework.request import Request
from rest_framework.response import Response

from registry.api.errors import Conflict
from registry.api.permissions import caller, raise_not_found, require_allowed
from registry.api.views import pauses, wait_parameter, wait_seconds
from registry.lib.jsontext import JsonObject
from registry.lib.lifecycle import stopping
from testbench.api.base import BenchView
from testbench.api.pagination import NewestFirst, page_schema
from testbench.models import Suite, SuiteRun
from testbench.refusals import Refused
from testbench.suites.reports import Result

# Most suites end within this, so that CI needs only one request.
DEFAULT_WAIT_SECONDS = 30
# A worker does the run, so a request that waits can only read its row again and again.
POLL_SECONDS = 0.05


class CaseResultSerializer(serializers.Serializer[Result]):
    name = serializers.CharField()
    status = serializers.ChoiceField(["pass", "fail", "warn", "skip"])
    detail = serializers.CharField()
    trials = serializers.ListField(
        child=serializers.DictField(), required=False, help_text="Only for an ask case."
    )

    def to_representation(self, instance: Result) -> JsonObject:
        return instance.as_json()


class SuiteRunSerializer(serializers.Serializer[SuiteRun]):
    id = serializers.IntegerField()
    suiteId = serializers.IntegerField(source="suite_id")
    status = serializers.ChoiceField(SuiteRun.Status.values)
    passed = serializers.IntegerField(source="report.passed")
    failed = serializers.IntegerField(source="report.failed")
    results = CaseResultSerializer(source="report.results", many=True)


class ListedSuiteRunSerializer(SuiteRunSerializer):
    """A run in a list, with when, why and as whom it ran."""

    createdAt = serializers.DateTimeField(source="created_at")
    finishedAt = serializers.DateTimeField(source="finished_at", allow_null=True)
    callerName = serializers.CharField(
        source="caller_name", help_text="The caller whose rights the run has."
    )
    trigger = serializers.CharField()
    outdated = serializers.BooleanField(
        source="is_outdated",
        help_text="Whether the suite's cases, target or environment were edited after it started.",
    )


_FORMAT_PARAMETER = OpenApiParameter("format", enum=["json", "junit"])


def _wants_junit(request: Request) -> bool:
    wanted = request.query_params.get("format", "json")
    if wanted not in ("json", "junit"):
        raise serializers.ValidationError({"format": "Use json or junit."})
    return wanted == "junit"


def _run_response(run: SuiteRun, status: int, *, as_junit: bool) -> HttpResponseBase:
    if as_junit and run.finished_at:
        xml = run.report.as_junit(run.suite.name)
        return HttpResponse(xml, content_type="application/xml; charset=utf-8")
    return Response(SuiteRunSerializer(run).data, status=status)


class SuiteRunListView(BenchView):
    def require_suite(self, suite_id: int) -> Suite:
        """Find a suite whose runs the caller may read."""
        suite = Suite.objects.filter(pk=suite_id).first()
        if suite is None or not self.access.may_use_suite(suite_id, suite.team_id, "viewer"):
            raise_not_found(self.request, f"suite:{suite_id}", f"There is no suite {suite_id}.")
        return suite

    @extend_schema(
        tags=["suites"],
        operation_id="suites_runs_list",
        parameters=[OpenApiParameter("limit", int)],
        responses=page_schema("SuiteRunPage", ListedSuiteRunSerializer),
    )
    def get(self, request: Request, id: int) -> Response:
        """The runs that are kept, newest first."""
        runs = self.require_suite(id).runs.all()
        paginator = NewestFirst()
        page = paginator.paginate_queryset(runs, request) or []
        results = [ListedSuiteRunSerializer(run).data for run in page]
        return paginator.get_paginated_response(results)

    @extend_schema(
        tags=["suites"],
        request=None,
        parameters=[
            wait_parameter(f"Seconds to wait: {DEFAULT_WAIT_SECONDS}, or"),
            _FORMAT_PARAMETER,
        ],
        responses={200: SuiteRunSerializer, 202: SuiteRunSerializer},
    )
    def post(self, request: Request, id: int) -> HttpResponseBase:
        """Start a run with your rights. 200 if it has passed or failed, 202 if it still runs."""
        suite = self.require_suite(id)
        require_allowed(self.access.may_use_suite(id, suite.team_id, "tester"))
        seconds = wait_seconds(request, DEFAULT_WAIT_SECONDS)
        as_junit = _wants_junit(request)
        starter = caller(request)
        try:
            run = SuiteRun.objects.request(suite, starter.id, starter.name, "API")
        except Refused as refusal:
            raise Conflict(str(refusal)) from None
        this_run = SuiteRun.objects.filter(pk=run.pk)
        for pause in pauses(seconds, POLL_SECONDS):
            stopping.wait(pause)
            if not this_run.unfinished().exists():
                break
        latest = this_run.select_related("suite").first()
        if latest is None:
            raise Http404(f"The suite {id} was deleted during its run.")
        return _run_response(latest, 200 if latest.finished_at else 202, as_junit=as_junit)


class SuiteRunView(BenchView):
    @extend_schema(tags=["suites"], parameters=[_FORMAT_PARAMETER], responses=SuiteRunSerializer)
    def get(self, request: Request, id: int) -> HttpResponseBase:
        """Read a run. As JUnit XML it is a 409 until it has ended, since half a run could pass."""
        run = SuiteRun.objects.select_related("suite").filter(pk=id).first()
        if run is None or not self.access.may_use_suite(run.suite_id, run.suite.team_id, "viewer"):
            raise Http404(f"There is no run {id}.")
        as_junit = _wants_junit(request)
        if as_junit and not run.finished_at:
            raise Conflict("The run has not ended yet.")
        return _run_response(run, 200, as_junit=as_junit)
