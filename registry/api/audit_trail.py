"""The audit trail's API: GET /api/audit."""

from typing import Any

from django.http.response import HttpResponseBase
from drf_spectacular.types import OpenApiTypes
from drf_spectacular.utils import OpenApiParameter, extend_schema
from rest_framework import serializers
from rest_framework.generics import GenericAPIView
from rest_framework.request import Request

from registry.api.exports import FORMAT_PARAMETER, export_format, export_response
from registry.api.permissions import AnyCaller, access_of, caller, require_allowed
from registry.api.views import Pages, time_in_query
from registry.models import AuditEvent
from registry.models.audit_trail import Topic


class AuditEventSerializer(serializers.Serializer[Any]):
    id = serializers.IntegerField()
    time = serializers.DateTimeField()
    topic = serializers.ChoiceField(Topic.values)
    actor = serializers.CharField()
    subject = serializers.CharField()
    detail = serializers.CharField()


class _AuditPages(Pages):
    ordering = ("-time", "-id")


class AuditView(GenericAPIView[AuditEvent]):
    permission_classes = [AnyCaller]
    pagination_class = _AuditPages
    serializer_class = AuditEventSerializer

    @extend_schema(
        tags=["audit"],
        operation_id="audit_list",
        parameters=[
            OpenApiParameter("since", OpenApiTypes.DATETIME),
            OpenApiParameter("until", OpenApiTypes.DATETIME),
            FORMAT_PARAMETER,
        ],
        responses=AuditEventSerializer(many=True),
    )
    def get(self, request: Request) -> HttpResponseBase:
        """List the audit trail's events, the newest first. This needs the scope admin or audit."""
        require_allowed(access_of(request).may_audit())
        events = AuditEvent.objects.all()
        if since := time_in_query(request, "since"):
            events = events.filter(time__gte=since)
        if until := time_in_query(request, "until"):
            events = events.filter(time__lte=until)
        serializer = AuditEventSerializer()
        if format_name := export_format(request):
            batches = (list(map(serializer.to_representation, each)) for each in events.batches())
            columns = list(serializer.fields)
            return export_response("audit", format_name, columns, batches, caller(request))
        page = self.paginate_queryset(events) or []
        return self.get_paginated_response(list(map(serializer.to_representation, page)))
