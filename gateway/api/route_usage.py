"""The API for a route's used and unused tools: /api/portal/routes/{routeKey}/usage."""

from django.http import Http404
from drf_spectacular.types import OpenApiTypes
from drf_spectacular.utils import OpenApiParameter, extend_schema
from rest_framework import serializers
from rest_framework.request import Request
from rest_framework.response import Response
from rest_framework.views import APIView

from gateway.records.route_usage import ToolUse, Usage, usage_of
from registry.api.views import time_in_query
from registry.directory.live import live


class UnusedToolSerializer(serializers.Serializer[ToolUse]):
    bundleId = serializers.CharField(source="bundle_id")
    name = serializers.CharField(help_text="The tool's original name.")


class UsedToolSerializer(UnusedToolSerializer):
    calls = serializers.IntegerField()
    errors = serializers.IntegerField()  # type: ignore[assignment]
    callers = serializers.SerializerMethodField(
        help_text="How many different callers have used it."
    )
    lastUsedAt = serializers.DateTimeField(source="last_used_at")

    def get_callers(self, use: ToolUse) -> int:
        return len(use.caller_ids)


class UsageSerializer(serializers.Serializer[Usage]):
    used = UsedToolSerializer(many=True)
    unused = UnusedToolSerializer(many=True)


class RouteUsageView(APIView):
    @extend_schema(
        tags=["routes"],
        parameters=[
            OpenApiParameter(
                "since",
                OpenApiTypes.DATETIME,
                description="Count only the calls from this time on. By default, all count.",
            )
        ],
        responses=UsageSerializer,
    )
    def get(self, request: Request, routeKey: str) -> Response:
        since = time_in_query(request, "since")
        directory = live.refresh()
        route = directory.routes.get(routeKey)
        if route is None:
            raise Http404(f"There is no route {routeKey!r}.")
        return Response(UsageSerializer(usage_of(route, directory, since)).data)
