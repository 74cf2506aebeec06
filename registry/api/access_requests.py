"""The API for a team's requests for bundles and routes: /api/access-requests."""

from typing import Any

from django.db import transaction
from django.http import Http404
from drf_spectacular.utils import OpenApiParameter, extend_schema
from rest_framework import exceptions, mixins, serializers, viewsets
from rest_framework.request import Request
from rest_framework.response import Response

from registry.api.errors import Conflict
from registry.api.permissions import AnyCaller, access_of, require_allowed
from registry.api.serializing import StrictSerializer, Text
from registry.api.teams import TeamField, owning_team
from registry.api.views import Pages, author
from registry.lib.jsontext import JsonObject
from registry.models import AccessRequest, Bundle, PortalState, Route
from registry.models.access_requests import MAX_REASON_CHARACTERS, Outdated, Status


class AccessRequestSerializer(StrictSerializer):
    id = serializers.IntegerField(read_only=True)
    status = serializers.ChoiceField(Status.values, read_only=True)
    team = TeamField(help_text="A caller with one team need not name it.")
    bundleId = Text(source="bundle")
    routeKey = Text(source="route")
    reason = serializers.CharField(max_length=MAX_REASON_CHARACTERS)
    askedBy = serializers.CharField(source="asked_by", read_only=True)
    createdAt = serializers.DateTimeField(source="created_at", read_only=True)
    decidedBy = Text(source="decided_by", read_only=True)
    decidedAt = serializers.DateTimeField(source="decided_at", read_only=True, allow_null=True)
    answer = Text(read_only=True, help_text="The reason that was given with the decision.")

    def to_representation(self, instance: AccessRequest) -> JsonObject:
        named = "bundleId" if instance.bundle_id else "routeKey"
        return super().to_representation(instance) | {named: str(instance.subject)}


class AnswerSerializer(StrictSerializer):
    reason = Text(max_length=MAX_REASON_CHARACTERS)


class _NewestFirst(Pages):
    ordering = "-id"


def _subject_of(fields: JsonObject) -> Bundle | Route:
    """Find the bundle or route that is asked for. One that is not discoverable looks missing."""
    bundle_id, route_key = fields.get("bundle"), fields.get("route")
    if bool(bundle_id) == bool(route_key):
        raise exceptions.ValidationError({"bundleId": "Name one bundleId, or one routeKey."})
    if bundle_id:
        bundles = Bundle.objects.filter(bundle_id=bundle_id, discoverable=True, enabled=True)
        if bundle := bundles.first():
            return bundle
        raise exceptions.ValidationError(
            {"bundleId": f"There is no discoverable bundle {bundle_id!r}."}
        )
    if route := Route.objects.filter(route_key=route_key, discoverable=True).first():
        return route
    raise exceptions.ValidationError({"routeKey": f"There is no discoverable route {route_key!r}."})


@extend_schema(tags=["access requests"])
class AccessRequestViewSet(
    mixins.ListModelMixin, mixins.RetrieveModelMixin, viewsets.GenericViewSet[AccessRequest]
):
    permission_classes = [AnyCaller]
    queryset = AccessRequest.objects.all()
    serializer_class = AccessRequestSerializer
    pagination_class = _NewestFirst
    lookup_url_kwarg = "id"

    def filter_queryset(self, queryset: Any) -> Any:
        return queryset.open_to(access_of(self.request))

    def get_object(self) -> AccessRequest:
        try:
            return super().get_object()
        except Http404:
            raise Http404(
                f"There is no access request {self.kwargs['id']} for this caller."
            ) from None

    @extend_schema(parameters=[OpenApiParameter("status", enum=Status.values)])
    def list(self, request: Request, *args: Any, **kwargs: Any) -> Response:
        """List the requests by the caller's teams, and those for what the caller maintains.

        The newest come first.
        """
        if status := request.query_params.get("status"):
            if status not in Status.values:
                raise exceptions.ValidationError(
                    {"status": f"Use one of: {', '.join(Status.values)}."}
                )
            self.queryset = AccessRequest.objects.filter(status=status)
        return super().list(request, *args, **kwargs)

    def create(self, request: Request) -> Response:
        """Ask for a bundle or a route. Answers 409 if the team has it, or has asked already."""
        require_allowed(access_of(request).has_role_in_any_team("member"))
        fields = self.get_serializer().run_validation(request.data)
        team = owning_team(request, None, fields, "member")
        if team is None:
            raise exceptions.ValidationError({"team": "Name the team that asks."})
        try:
            row = AccessRequest.ask(team, _subject_of(fields), fields["reason"], author(request))
        except Outdated as error:
            raise Conflict(str(error)) from None
        return Response(self.get_serializer(row).data, status=201)

    @extend_schema(request=AnswerSerializer)
    def approve(self, request: Request, id: int) -> Response:
        """Grant the bundle or route to the team. Answers 409 if the request is not pending."""
        return self._take("approve")

    @extend_schema(request=AnswerSerializer)
    def deny(self, request: Request, id: int) -> Response:
        """Refuse the request. Answers 409 if it is not pending."""
        return self._take("deny")

    @extend_schema(request=AnswerSerializer)
    def withdraw(self, request: Request, id: int) -> Response:
        """Withdraw a pending request. Whoever asked may do so, as may their team's maintainers."""
        return self._take("withdraw")

    @extend_schema(request=AnswerSerializer)
    def revoke(self, request: Request, id: int) -> Response:
        """Take the grant away again. Answers 409 if the request is not approved."""
        return self._take("revoke")

    def _take(self, step: str) -> Response:
        access = access_of(self.request)
        answer = AnswerSerializer().run_validation(self.request.data).get("reason") or ""
        with transaction.atomic():
            PortalState.lock()
            row = self.get_object()
            require_allowed(row.may_take(step, access))
            try:
                row.take(step, answer, author(self.request))
            except Outdated as error:
                raise Conflict(str(error)) from None
        return Response(self.get_serializer(row).data)
