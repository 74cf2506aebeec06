"""The API for issuing, rotating and revoking keys: /api/portal/keys."""

from typing import Any

from django.db import transaction
from drf_spectacular.utils import extend_schema
from rest_framework import serializers
from rest_framework.request import Request
from rest_framework.response import Response

from registry.access.key_warnings import warnings_about
from registry.api.serializing import StrictSerializer, Text
from registry.api.teams import TeamField
from registry.api.views import ConfigurationViewSet, author
from registry.lib.jsontext import JsonObject
from registry.models import AppKey
from registry.models.keys import MAX_LIFE_DAYS
from registry.protocol import as_object

_NOT_CACHED = {"Cache-Control": "no-store"}


class KeySerializer(StrictSerializer):
    id = serializers.IntegerField(read_only=True)
    name = serializers.CharField()
    scopes = serializers.ListField(child=serializers.CharField(), required=False)
    expiresInDays = serializers.FloatField(
        write_only=True, required=False, allow_null=True, max_value=MAX_LIFE_DAYS
    )
    rateLimitPerMinute = serializers.IntegerField(
        source="rate_limit_per_minute", required=False, allow_null=True
    )
    team = TeamField(help_text="Makes it a team's key, which never exceeds what the team may do.")
    owner = serializers.CharField(
        read_only=True, allow_null=True, help_text="The user whose personal key it is."
    )
    hint = serializers.CharField(read_only=True, help_text="The key's first characters.")
    createdAt = serializers.DateTimeField(source="created_at", read_only=True)
    createdBy = Text(source="created_by", read_only=True)
    rotatedBy = Text(source="rotated_by", read_only=True)
    expiresAt = serializers.DateTimeField(source="expires_at", read_only=True, allow_null=True)
    lastUsedAt = serializers.DateTimeField(source="last_used_at", read_only=True, allow_null=True)

    def validate_expiresInDays(self, days: float | None) -> float | None:
        if days is not None and days <= 0:
            raise serializers.ValidationError("This must be more than 0.")
        return days


class NewKeySerializer(KeySerializer):
    key = serializers.CharField(read_only=True, help_text="The secret. It is shown only this once.")
    warnings = serializers.ListField(
        child=serializers.CharField(),
        read_only=True,
        help_text="Reasons why the key may not work as meant, such as a scope that names nothing.",
    )


class RotationSerializer(StrictSerializer):
    graceSeconds = serializers.FloatField(
        default=0,
        min_value=0,
        max_value=365 * 86_400,
        help_text="How long the old key still works.",
    )


@extend_schema(tags=["keys"])
class KeyViewSet(ConfigurationViewSet):
    noun = "key"
    queryset = AppKey.objects.select_related("team", "owner")
    serializer_class = KeySerializer
    lookup_url_kwarg = "id"

    def lock(self) -> None:
        AppKey.lock(self.kwargs["id"])

    @extend_schema(responses={201: NewKeySerializer})
    def create(self, request: Request, *args: Any, **kwargs: Any) -> Response:
        fields: JsonObject = KeySerializer().run_validation(request.data)
        days = fields.pop("expiresInDays", None)
        key = AppKey(**fields)
        key.expire_in(days)
        secret = key.issue_by(author(request))
        body = self._with_secret(key, secret)
        if as_object(request.data).get("owner"):
            body["warnings"].append(
                "owner is left out, since each user makes their own personal keys at /account."
            )
        return Response(body, status=201, headers=_NOT_CACHED)

    @extend_schema(request=RotationSerializer, responses=NewKeySerializer)
    def rotate(self, request: Request, id: int) -> Response:
        grace_seconds = RotationSerializer().run_validation(request.data)["graceSeconds"]
        with transaction.atomic():
            self.lock()
            key = self.get_object()
            secret = key.rotate(grace_seconds, author(request))
            author(request).changed(key, "Rotated")
        return Response(self._with_secret(key, secret), headers=_NOT_CACHED)

    def _with_secret(self, key: AppKey, secret: str) -> JsonObject:
        return self.read_back(key) | {"key": secret, "warnings": warnings_about(key)}
