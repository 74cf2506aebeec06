"""The API for stored suites: reading and editing them."""

from typing import Any, cast

from django.core.exceptions import ValidationError
from django.db import transaction
from drf_spectacular.utils import extend_schema
from rest_framework import serializers, viewsets
from rest_framework.permissions import SAFE_METHODS
from rest_framework.request import Request
from rest_framework.response import Response

from registry.access.callers import ADMIN, Role
from registry.access.decisions import Access
from registry.api.permissions import AnyCaller, access_of, raise_not_found, require_allowed
from registry.api.serializing import ManagedByField, StrictSerializer, Text
from registry.api.teams import TeamField, owning_team
from registry.lib import jsontext
from registry.lib.jsontext import JsonObject
from registry.models import Bundle, PortalState, Route
from testbench.models import Suite


class SuiteSerializer(StrictSerializer):
    id = serializers.IntegerField(read_only=True)
    name = serializers.CharField(max_length=100)
    team = TeamField(help_text="Null for a suite of the admins.")
    bundleId = Text(source="bundle")
    routeKey = Text(source="route")
    source = serializers.CharField(  # type: ignore[assignment]
        required=False, trim_whitespace=False, help_text="A suite file's text, in JSON or YAML."
    )
    cases = serializers.DictField(
        required=False, write_only=True, help_text="The cases as an object, in place of source."
    )
    allowDestructive = serializers.BooleanField(
        source="allows_destructive",
        required=False,
        help_text="Whether destructive tools are called when the suite tests a held change. It "
        "also lets an ask case's model run tools that are not read-only.",
    )
    intervalMinutes = serializers.IntegerField(
        source="interval_minutes", required=False, allow_null=True
    )

    managedBy = ManagedByField()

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
