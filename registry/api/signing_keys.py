"""The API for the keys that sign identity tokens: /api/portal/signing-keys."""

from typing import Any

from django.db import transaction
from drf_spectacular.utils import extend_schema
from rest_framework import serializers
from rest_framework.request import Request
from rest_framework.response import Response
from rest_framework.views import APIView

from registry.api.serializing import StrictSerializer
from registry.api.views import author
from registry.models import SigningKey
from registry.models.signing_keys import DEFAULT_OVERLAP_SECONDS, MAX_ROTATION_SECONDS


class SigningKeySerializer(serializers.Serializer[Any]):
    kid = serializers.CharField(source="key_id")
    signsFrom = serializers.DateTimeField(source="signs_from")
    expiresAt = serializers.DateTimeField(source="expires_at", allow_null=True)


class SigningKeyRotationSerializer(StrictSerializer):
    delaySeconds = serializers.FloatField(
        source="delay_seconds",
        default=0,
        min_value=0,
        max_value=MAX_ROTATION_SECONDS,
        help_text="How long the new key is published before it signs.",
    )
    overlapSeconds = serializers.FloatField(
        source="overlap_seconds",
        default=DEFAULT_OVERLAP_SECONDS,
        min_value=0,
        max_value=MAX_ROTATION_SECONDS,
        help_text="How long the old keys stay published after that.",
    )


@extend_schema(tags=["keys"])
class SigningKeyListView(APIView):
    @extend_schema(responses=SigningKeySerializer(many=True))
    def get(self, request: Request) -> Response:
        """List the published signing keys, the newest first."""
        return Response(SigningKeySerializer(SigningKey.unexpired(), many=True).data)


@extend_schema(tags=["keys"])
class SigningKeyRotationView(APIView):
    @extend_schema(request=SigningKeyRotationSerializer, responses=SigningKeySerializer)
    def post(self, request: Request) -> Response:
        times = SigningKeyRotationSerializer().run_validation(request.data)
        key = SigningKey()
        with transaction.atomic():
            key.replace_others(**times)
            author(request).added(key)
        return Response(SigningKeySerializer(key).data)
