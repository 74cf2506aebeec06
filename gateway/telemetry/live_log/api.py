"""The live log at /api/logs."""

from drf_spectacular.utils import OpenApiParameter, extend_schema, inline_serializer
from rest_framework import serializers
from rest_framework.request import Request
from rest_framework.response import Response
from rest_framework.views import APIView

from registry.access.callers import ADMIN
from registry.access.decisions import Access
from registry.api.permissions import AnyCaller, caller, require
from registry.directory.live import live
from registry.events.live_log import LEVELS, Level, log, visible_entries

_SPELLINGS: dict[str, Level] = {"": "INFO", "ALL": "INFO", "WARNING": "WARN"}
_SPELLINGS |= {level: level for level in LEVELS}


class EntrySerializer(serializers.Serializer[object]):
    id = serializers.IntegerField()
    timestamp = serializers.DateTimeField()
    level = serializers.ChoiceField(LEVELS)
    category = serializers.CharField()
    message = serializers.CharField()


@extend_schema(tags=["logs"])
class LogView(APIView):
    permission_classes = [AnyCaller]

    @extend_schema(
        parameters=[OpenApiParameter("level", enum=LEVELS, description="This level and above.")],
        responses=EntrySerializer(many=True),
    )
    def get(self, request: Request) -> Response:
        """The entries that the caller may see, oldest first."""
        lowest = _SPELLINGS.get(request.query_params.get("level", "").upper())
        if lowest is None:
            raise serializers.ValidationError({"level": f"Use one of: {', '.join(LEVELS)}."})
        return Response(visible_entries(Access(caller(request), live.current), log.after(), lowest))

    @extend_schema(
        responses={200: inline_serializer("Cleared", {"success": serializers.BooleanField()})}
    )
    def delete(self, request: Request) -> Response:
        """For admins only."""
        require(request, ADMIN)
        log.clear()
        return Response({"success": True})
