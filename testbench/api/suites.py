"""Stored suites and their runs."""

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
from registry.api.permissions import AnyCaller, access_of, caller, hide, require_allowed
from registry.api.serializing import StrictSerializer, Text
from registry.api.teams import TeamField, owning_team
from registry.api.views import wait_parameter, wait_seconds, waiting
from registry.lib import jsontext
from registry.lib.jsontext import JsonObject
from registry.lib.lifecycle import stopping
from registry.models import Bundle, PortalState, Route
from testbench.api.base import BenchView
from testbench.models import Suite, SuiteRun
from testbench.refusals import Refused

DEFAULT_WAIT_SECONDS = 30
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
        owner = {"bundleId": None, "routeKey": None}
        named = "routeKey" if target.kind == "route" else "bundleId"
        return super().to_representation(instance) | owner | {named: target.name}

    def create(self, validated_data: JsonObject) -> Suite:
        return self.update(Suite(), validated_data)

    def update(self, instance: Suite, validated_data: JsonObject) -> Suite:
        fields: JsonObject = (
            validated_data
            if self.partial
            else {"interval_minutes": None, "allows_destructive": False} | validated_data
        )
        access = access_of(request := self.context["request"])
        if "cases" in fields:
            fields["source"] = jsontext.to_indented_text(fields.pop("cases"))
        if fields.keys() & {"bundle", "route"}:
            fields["bundle"] = _named(Bundle, "bundle_id", fields.get("bundle"), access)
            fields["route"] = _named(Route, "route_key", fields.get("route"), access)
        fields["team"] = owning_team(request, instance, fields, "tester")
        for name, value in fields.items():
            setattr(instance, name, value)
        instance.save_by(access.caller)
        return instance


def _named(model: Any, column: str, name: str | None, access: Access) -> Any:
    row = (
        name
        and access.may_use_all_of(**{column: name})
        and model.objects.filter(**{column: name}).first()
    )
    if name and not row:
        raise ValidationError({column: f"There is no {model._meta.verbose_name} {name!r}."})
    return row if name else None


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
        if not kwargs:
            require_allowed(self._access.has_role_in_any_team(self._role))

    def filter_queryset(self, queryset: Any) -> Any:
        return queryset.open_to(self._access)

    def get_object(self) -> Suite:
        suite = self.filter_queryset(self.get_queryset()).filter(pk=self.kwargs["id"]).first()
        if suite is None:
            hide(self.request, ADMIN, f"There is no suite {self.kwargs['id']}.")
        require_allowed(self._access.has_role(suite.team_id, self._role))
        return cast(Suite, suite)

    def perform_destroy(self, instance: Suite) -> None:
        instance.delete_by(self._access.caller)

    def update(self, request: Request, *args: Any, **kwargs: Any) -> Response:
        with transaction.atomic():
            PortalState.lock()
            return super().update(request, *args, **kwargs)


_RESULT: dict[str, Any] = {
    "name": serializers.CharField(),
    "status": serializers.ChoiceField(["pass", "fail", "warn", "skip"]),
    "detail": serializers.CharField(),
}
_RUN = inline_serializer(
    "SuiteRun",
    {
        "id": serializers.IntegerField(),
        "suiteId": serializers.IntegerField(),
        "status": serializers.ChoiceField(SuiteRun.Status.values),
        "passed": serializers.IntegerField(),
        "failed": serializers.IntegerField(),
        "results": inline_serializer("CaseResult", _RESULT, many=True),
    },
)
_FORMAT = OpenApiParameter("format", enum=["json", "junit"])


def _wants_junit(request: Request) -> bool:
    if (wanted := request.query_params.get("format", "json")) not in ("json", "junit"):
        raise serializers.ValidationError({"format": "Use json or junit."})
    return wanted == "junit"


def _answer(run: SuiteRun, status: int, *, as_junit: bool) -> HttpResponseBase:
    if as_junit and run.finished_at:
        xml = run.report.as_junit(run.suite.name)
        return HttpResponse(xml, content_type="application/xml; charset=utf-8")
    about = {"id": run.pk, "suiteId": run.suite_id, "status": run.status}
    return Response(about | run.report.as_json(), status=status)


class StartView(BenchView):
    @extend_schema(
        tags=["suites"],
        request=None,
        parameters=[wait_parameter(f"Seconds to wait: {DEFAULT_WAIT_SECONDS}, or"), _FORMAT],
        responses={200: _RUN, 202: _RUN},
    )
    def post(self, request: Request, id: int) -> HttpResponseBase:
        """Runs with the caller's rights. 200: it has ended, passed or not. 202: it has not."""
        suite = Suite.objects.filter(pk=id).first()
        if suite is None or not self.access.may_use_suite(id, suite.team_id, "viewer"):
            hide(request, f"suite:{id}", f"There is no suite {id}.")
        require_allowed(self.access.may_use_suite(id, suite.team_id, "tester"))
        seconds, as_junit = wait_seconds(request, DEFAULT_WAIT_SECONDS), _wants_junit(request)
        try:
            run = SuiteRun.objects.request(suite, caller(request).id, caller(request).name, "API")
        except Refused as refusal:
            raise Conflict(str(refusal)) from None
        row = SuiteRun.objects.filter(pk=run.pk)
        for pause in waiting(seconds, POLL_SECONDS):
            stopping.wait(pause)
            if not row.unfinished().exists():
                break
        if (latest := row.select_related("suite").first()) is None:
            raise Http404(f"The suite {id} was deleted during its run.")
        return _answer(latest, 200 if latest.finished_at else 202, as_junit=as_junit)


class RunView(BenchView):
    @extend_schema(tags=["suites"], parameters=[_FORMAT], responses=_RUN)
    def get(self, request: Request, id: int) -> HttpResponseBase:
        """JUnit XML is 409 until the run has ended, since half a run could look green."""
        run = SuiteRun.objects.select_related("suite").filter(pk=id).first()
        if run is None or not self.access.may_use_suite(run.suite_id, run.suite.team_id, "viewer"):
            raise Http404(f"There is no run {id}.")
        if (as_junit := _wants_junit(request)) and not run.finished_at:
            raise Conflict("The run has not ended yet.")
        return _answer(run, 200, as_junit=as_junit)
