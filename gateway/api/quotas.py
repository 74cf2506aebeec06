"""The API for what is left of the caller's quotas: /api/quotas."""

from drf_spectacular.utils import extend_schema
from rest_framework import serializers
from rest_framework.request import Request
from rest_framework.response import Response
from rest_framework.views import APIView

from gateway.policies.quota_use import QuotaUse, quotas_binding, use_of
from registry.api.permissions import AnyCaller, access_of


class QuotaSerializer(serializers.Serializer[QuotaUse]):
    policy = serializers.CharField(source="quota.policy.name")
    subject = serializers.CharField(
        source="quota.subject.id",
        help_text="Whose calls are counted together, such as user:1, team:3 or all.",
    )
    subjectName = serializers.CharField(source="quota.subject.name")
    calls = serializers.IntegerField(source="quota.policy.calls")
    per = serializers.CharField(source="quota.policy.per")
    used = serializers.IntegerField()
    left = serializers.IntegerField()
    resetsAt = serializers.DateTimeField(source="quota.window.end")


class QuotaListView(APIView):
    permission_classes = [AnyCaller]

    @extend_schema(tags=["policies"], responses=QuotaSerializer(many=True))
    def get(self, request: Request) -> Response:
        """The quotas to which the caller's calls may be charged."""
        uses = use_of(quotas_binding(access_of(request)))
        return Response([QuotaSerializer(use).data for use in uses])
