"""The API for stored suites: editing them, starting a run, and reading its results."""

from typing import Any, cast

from django.core.exceptions import ValidationError
from django.db import transaction
from django.http import Http404, HttpResponse
from django.http.response import HttpResponseBase
from drf_spectacular.utils import OpenApiParameter, extend_schema, inline_serializer
from rest_framework import serializers, viewsets
from rest_framework.permissions import SAFE_METHODS
from rest_framework.request import Request
from rest_framework.response import Response

from registry.access.callers import ADMIN, Role
from registry.access.decisions import Access
from registry.api.errors import Conflict
from registry.api.permissions import AnyCaller, access_of, caller, raise_not_found, require_allowed
from registry.api.serializing import StrictSerializer, Text
from registry.api.teams import TeamField, owning_team
from registry.api.views import pauses, wait_parameter, wait_seconds
from registry.lib import jsontext
from registry.lib.jsontext import JsonObject
from registry.lib.lifecycle import stopping
from registry.models import Bundle, PortalState, Route
from testbench.api.base import BenchView
from testbench.models import Suite, SuiteRun
from testbench.refusals import Refused

# Most suites end within this, so that CI needs only one request.
DEFAULT_WAIT_SECONDS = 30
# A worker does the run, so a request that waits can only read its row again and again.
POLL_SECONDS = 0.05


class SuiteSerializer(StrictSerializer):
    id = serializers.IntegerField(read_only=True)
    name = serializers.CharField(max_length=100)
    team = TeamField(help_text="Null for a suite of the admins.")
    bundleId = Text(source="bundle")
    routeKey = Text(source="route")
    source = serializers.CharField(  # type: ignore[assignment]
        required=False, trim_whitespace=False, help_text="A suite file's text, in JSON or YAML."
    )
    cases = serializers.DictField(required=False, write_only=True, help_text="In place of source.")
    allowDestructive = serializers.BooleanField(
        source="allows_destructive", required=False, help_text="When it tests a held change."
    )
    intervalMinutes = serializers.IntegerField(
        source="interval_minutes", required=False, allow_null=True
    )

    def to_representation(self, instance: Suite) -> JsonObject:
        target = instance.target
        return super().to_representation(instance) | {
            "bundleId": target.name if target.kind == "bundle" else None,
            "routeKey": target.name if target.kind == "route" else None,
        }

    def create(self, validated_data: JsonObject) -> Suite:
        return self.update(Suite(), validated_data)

    def update(self, instance: Suite, validated_data: JsonObject) -> Suite:
        request = self.context["request"]
        access = access_of(request)
        fields = dict(validated_data)
        if not self.partial:
            fields.setdefault("interval_minutes", None)
            fields.setdefault("allows_destructive", False)
        if "cases" in fields:
            fields["source"] = jsontext.to_indented_text(fields.pop("cases"))
        if "bundle" in fields or "route" in fields:
            fields["bundle"] = _find_target(Bundle, "bundle_id", fields.get("bundle"), access)
            fields["route"] = _find_target(Route, "route_key", fields.get("route"), access)
        fields["team"] = owning_team(request, instance, fields, "tester")
        for name, value in fields.items():
            setattr(instance, name, value)
        instance.save_by(access.caller)
        return instance


def _find_target(model: Any, column: str, name: str | None, access: Access) -> Any:
    """Find the named bundle or route. One that the caller may not wholly use counts as missing."""
    if not name:
        return None
    lookup = {column: name}
    row = model.objects.filter(**lookup).first() if access.may_use_all_of(**lookup) else None
    if row is None:
        raise ValidationError({column: f"There is no {model._meta.verbose_name} {name!r}."})
    return row


@extend_schema(tags=["suites"])
class SuiteViewSet(viewsets.ModelViewSet[Suite]):
    queryset = Suite.objects.select_related("bundle", "route", "team")
    serializer_class = SuiteSerializer
    lookup_url_kwarg = "id"
    permission_classes = [AnyCaller]

    def initial(self, request: Request, *args: Any, **kwargs: Any) -> None:
        super().initial(request, *args, **kwargs)
        self._access = access_of(request)
        self._role: Role = "viewer" if request.method in SAFE_METHODS else "tester"
        # One suite is checked by get_object(), so that another team's can look missing.
        if not kwargs:
            require_allowed(self._access.has_role_in_any_team(self._role))

    def filter_queryset(self, queryset: Any) -> Any:
        return queryset.open_to(self._access)

    def get_object(self) -> Suite:
        suite = self.filter_queryset(self.get_queryset()).filter(pk=self.kwargs["id"]).first()
        if suite is None:
            raise_not_found(self.request, ADMIN, f"There is no suite {self.kwargs['id']}.")
        require_allowed(self._access.has_role(suite.team_id, self._role))
        return cast(Suite, suite)

    def perform_destroy(self, instance: Suite) -> None:
        instance.delete_by(self._access.caller)

    def update(self, request: Request, *args: Any, **kwargs: Any) -> Response:
        with transaction.atomic():
            PortalState.lock()
            return super().update(request, *args, **kwargs)


_CASE_RESULT_FIELDS: dict[str, Any] = {
    "name": serializers.CharField(),
    "status": serializers.ChoiceField(["pass", "fail", "warn", "skip"]),
    "detail": serializers.CharField(),
}
_RUN_SERIALIZER = inline_serializer(
    "SuiteRun",
    {
        "id": serializers.IntegerField(),
        "suiteId": serializers.IntegerField(),
        "status": serializers.ChoiceField(SuiteRun.Status.values),
        "passed": serializers.IntegerField(),
        "failed": serializers.IntegerField(),
        "results": inline_serializer("CaseResult", _CASE_RESULT_FIELDS, many=True),
    },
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
    identity = {"id": run.pk, "suiteId": run.suite_id, "status": run.status}
    return Response(identity | run.report.as_json(), status=status)


class StartSuiteRunView(BenchView):
    @extend_schema(
        tags=["suites"],
        request=None,
        parameters=[
            wait_parameter(f"Seconds to wait: {DEFAULT_WAIT_SECONDS}, or"),
            _FORMAT_PARAMETER,
        ],
        responses={200: _RUN_SERIALIZER, 202: _RUN_SERIALIZER},
    )
    def post(self, request: Request, id: int) -> HttpResponseBase:
        """Runs with the caller's rights. 200: it has ended, passed or not. 202: it has not."""
        suite = Suite.objects.filter(pk=id).first()
        if suite is None or not self.access.may_use_suite(id, suite.team_id, "viewer"):
            raise_not_found(request, f"suite:{id}", f"There is no suite {id}.")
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
    @extend_schema(tags=["suites"], parameters=[_FORMAT_PARAMETER], responses=_RUN_SERIALIZER)
    def get(self, request: Request, id: int) -> HttpResponseBase:
        """JUnit XML is 409 until the run has ended, since half a run could look green."""
        run = SuiteRun.objects.select_related("suite").filter(pk=id).first()
        if run is None or not self.access.may_use_suite(run.suite_id, run.suite.team_id, "viewer"):
            raise Http404(f"There is no run {id}.")
        as_junit = _wants_junit(request)
        if as_junit and not run.finished_at:
            raise Conflict("The run has not ended yet.")
        return _run_response(run, 200, as_junit=as_junit)
