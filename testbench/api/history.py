"""History's API: listing, reading and replaying recorded calls.

A caller sees its own calls and those shared with its teams, and an admin sees everyone's.
The scope audit adds everyone else's, without their bodies.
"""

from copy import copy
from typing import Any

from django.core.exceptions import ValidationError
from django.db.models import Q
from django.http import Http404
from django.http.response import HttpResponseBase
from drf_spectacular.types import OpenApiTypes
from drf_spectacular.utils import OpenApiParameter, extend_schema, extend_schema_field
from rest_framework import serializers
from rest_framework.pagination import Cursor
from rest_framework.request import Request
from rest_framework.response import Response

from gateway.models import Call
from gateway.records.policy_notes import notes_for
from registry.access.callers import Caller
from registry.api.errors import Conflict
from registry.api.exports import FORMAT_PARAMETER, export_format, export_response
from registry.api.serializing import Text
from registry.api.views import Pages, time_in_query
from registry.events.live_log import log
from registry.models import AuditEvent
from registry.models.audit_trail import Topic
from testbench.api.base import BenchView, CallResponseSerializer
from testbench.api.pagination import page_schema
from testbench.history.recorded_calls import (
    NEWEST_FIRST,
    TEXT_FILTERS,
    CallList,
    find_call,
    has_error_reply,
    is_on_connection,
    list_calls,
    parse_body,
    search_of,
)
from testbench.history.replay import prepare_replay
from testbench.history.templates import StoredTemplate, is_replayable, shown_arguments
from testbench.refusals import Refused
from testbench.runtime.replica_affinity import forward_to_assigned_replica

# A record has up to 128 KiB of bodies.
EXPORT_BATCH_SIZE = 200


class CallSerializer(serializers.Serializer[Call]):
    """A body is null if none was kept, and a string if it had too many values to stay JSON."""

    id = serializers.UUIDField()
    startedAt = serializers.DateTimeField(source="started_at")
    callerId = serializers.CharField(source="caller_id")
    callerName = serializers.CharField(source="caller_name")
    user = Text(help_text="The person behind the caller, if any.")
    teams = serializers.SerializerMethodField(
        help_text="The caller's teams. Null in a record from before they were kept."
    )
    client = Text(help_text="What the client calls itself.")
    policy = Text(
        help_text="The policy that refused the call, or else one that observed or acted on it."
    )
    policies = serializers.SerializerMethodField(
        help_text="What each policy did or would have done."
    )
    parentId = serializers.UUIDField(
        source="parent_id",
        allow_null=True,
        help_text="The ID of the script's call, if a script made this one.",
    )
    routeKey = serializers.SerializerMethodField()
    serverId = serializers.CharField(source="bundle_id")
    method = serializers.CharField()
    name = serializers.CharField(help_text="The name or URI as the upstream knows it.")
    exposedName = serializers.CharField(source="exposed_name")
    outcome = serializers.ChoiceField(Call.Outcome.values)
    durationMs = serializers.FloatField(source="duration_ms")
    replayable = serializers.SerializerMethodField()
    arguments = serializers.SerializerMethodField()
    template = serializers.SerializerMethodField(
        help_text="The arguments or the URI with each {{variable}} by name. Null if it used none."
    )
    result = serializers.SerializerMethodField()
    error = serializers.SerializerMethodField()

    def to_representation(self, call: Call) -> dict[str, Any]:
        access = self.context["access"]
        if access.may_audit() and not call.is_open_to(access):
            call = copy(call)
            call.arguments = call.reply = ""
            call.template = None
            call.replayable = False
        return super().to_representation(call)

    def get_teams(self, call: Call) -> list[str] | None:
        return None if call.teams is None else call.teams.split()

    def get_policies(self, call: Call) -> list[dict[str, str]]:
        return notes_for(call, self.context["access"])

    def get_routeKey(self, call: Call) -> str | None:
        return call.route_key or None

    def get_replayable(self, call: Call) -> bool:
        return is_replayable(call)

    @extend_schema_field(OpenApiTypes.ANY)
    def get_arguments(self, call: Call) -> object:
        return shown_arguments(call)

    @extend_schema_field(OpenApiTypes.ANY)
    def get_template(self, call: Call) -> object:
        template = StoredTemplate.of(call)
        return template.typed if template else None

    @extend_schema_field(OpenApiTypes.ANY)
    def get_result(self, call: Call) -> object:
        return None if has_error_reply(call) else parse_body(call.reply)

    @extend_schema_field(OpenApiTypes.ANY)
    def get_error(self, call: Call) -> object:
        return parse_body(call.reply) if has_error_reply(call) else None


class _CallPagination(Pages):
    ordering = NEWEST_FIRST

    def page_of(self, calls: CallList, request: Request) -> list[Call]:
        # Only the calls next to the cursor can be on the page, so only those are read.
        cursor = self.decode_cursor(request) or Cursor(offset=0, reverse=False, position=None)
        if cursor.position is not None:
            lookup = "started_at__gt" if cursor.reverse else "started_at__lt"
            calls = calls.filter(Q(**{lookup: cursor.position}))
        needed = cursor.offset + (self.get_page_size(request) or 0) + 1
        return self.paginate_queryset(calls.first(needed, oldest=cursor.reverse), request) or []


_TIMES = ("since", "until")
_FILTER_PARAMETERS = [
    *map(OpenApiParameter, TEXT_FILTERS),
    *(OpenApiParameter(name, OpenApiTypes.DATETIME) for name in _TIMES),
]


class CallListView(BenchView):
    @extend_schema(
        tags=["calls"],
        operation_id="calls_list",
        parameters=[*_FILTER_PARAMETERS, OpenApiParameter("limit", int), FORMAT_PARAMETER],
        responses=page_schema("CallPage", CallSerializer),
    )
    def get(self, request: Request) -> HttpResponseBase:
        """Newest first. q searches the names of the tool, the server and the caller."""
        times = {name: time_in_query(request, name) for name in _TIMES}
        filters = request.query_params.dict() | times
        is_auditor = bool(self.access.may_audit())
        calls = list_calls(self.bench, self.access, filters, of_everyone=is_auditor)
        calls = calls.filter(search_of(filters))
        serializer = CallSerializer(context={"access": self.access})
        if format_name := export_format(request):
            note_export(self.access.caller, request.META.get("QUERY_STRING", ""))
            batches = (
                list(map(serializer.to_representation, batch))
                for batch in calls.batches(EXPORT_BATCH_SIZE)
            )
            columns = list(serializer.fields)
            return export_response("calls", format_name, columns, batches, self.access.caller)
        paginator = _CallPagination()
        try:
            page = paginator.page_of(calls, request)
        except ValidationError:
            raise Http404("Invalid cursor") from None
        return paginator.get_paginated_response(list(map(serializer.to_representation, page)))


def note_export(caller: Caller, what: str, key: str = "") -> None:
    # At most once a minute for each caller and `key`, so that nobody can flood the audit trail.
    if log.once_a_minute(("export of calls", caller.id, key)):
        AuditEvent.objects.note(
            Topic.ACCESS, caller.audit_name, "call records", f"Exported: {what}"
        )


class _OneCallView(BenchView):
    def require_call(self, call_id: str, *, of_everyone: bool = False) -> Call:
        if call := find_call(self.bench, self.access, call_id, of_everyone=of_everyone):
            return call
        raise Http404(f"There is no call {call_id[:100]!r} for this caller.")


class CallDetailView(_OneCallView):
    @extend_schema(tags=["calls"], responses=CallSerializer)
    def get(self, request: Request, id: str) -> Response:
        call = self.require_call(id, of_everyone=bool(self.access.may_audit()))
        return Response(CallSerializer(call, context={"access": self.access}).data)


class ReplayView(_OneCallView):
    @extend_schema(tags=["calls"], request=None, responses=CallResponseSerializer)
    def post(self, request: Request, id: str) -> HttpResponseBase:
        """Make the call again, with your own rights. 409 if the call is not replayable."""
        call = self.require_call(id)
        if is_on_connection(call):
            forwarded = forward_to_assigned_replica(request)
            if forwarded is not None:
                return forwarded
        try:
            replay = prepare_replay(self.bench, self.access, call)
        except Refused as refusal:
            raise Conflict(str(refusal)) from None
        return self.call_and_respond(
            replay.path, replay.catalog, call.method, replay.params, replay.template
        )
