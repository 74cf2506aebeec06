"""The API for listing and deciding approvals: /api/approvals."""

from typing import Any, ClassVar
from uuid import UUID

from django.http import Http404
from drf_spectacular.types import OpenApiTypes
from drf_spectacular.utils import OpenApiParameter, extend_schema, extend_schema_field
from rest_framework import exceptions, serializers
from rest_framework.generics import GenericAPIView, ListAPIView
from rest_framework.request import Request
from rest_framework.response import Response

from gateway.models.approvals import MAX_REASON_CHARACTERS, Approval, NotPending, Status
from registry.api.errors import Conflict
from registry.api.permissions import AnyCaller, access_of, require_allowed
from registry.api.serializing import StrictSerializer, Text
from registry.api.views import Pages, author


class ApprovalSerializer(serializers.Serializer[Approval]):
    id = serializers.UUIDField()
    status = serializers.ChoiceField(Status.values)
    serverId = serializers.CharField(source="bundle_id")
    name = serializers.CharField(help_text="The tool's original name.")
    arguments = serializers.SerializerMethodField(
        help_text="The caller who asked is not shown the arguments that a policy has pinned."
    )
    callerName = serializers.CharField(source="caller_name")
    user = Text(source="user_name")
    policy = serializers.CharField(source="policy_name")
    createdAt = serializers.DateTimeField(source="created_at")
    expiresAt = serializers.DateTimeField(source="expires_at")
    decidedAt = serializers.DateTimeField(source="decided_at", allow_null=True)
    decidedBy = Text(source="decided_by")
    reason = Text()
    url = serializers.SerializerMethodField()

    @extend_schema_field(OpenApiTypes.OBJECT)
    def get_arguments(self, approval: Approval) -> object:
        return approval.arguments_for(self.context["access"])

    def get_url(self, approval: Approval) -> str:
        return f"{self.context['access'].directory.public_url}{approval.path}"


class DecisionSerializer(StrictSerializer):
    reason = Text(max_length=MAX_REASON_CHARACTERS)


class _ApprovalPagination(Pages):
    ordering = ("-created_at", "-id")


class _ApprovalsView(GenericAPIView[Approval]):
    permission_classes = [AnyCaller]
    serializer_class = ApprovalSerializer
    queryset = Approval.objects.all()

    def initial(self, request: Request, *args: Any, **kwargs: Any) -> None:
        super().initial(request, *args, **kwargs)
        self.access = access_of(request)

    def get_serializer_context(self) -> dict[str, Any]:
        # The schema is made with no request.
        return {"access": getattr(self, "access", None)}

    def find(self, approval_id: UUID) -> Approval:
        if approval := Approval.objects.open_to(self.access).filter(pk=approval_id).first():
            return approval
        raise Http404(f"There is no approval {approval_id} for this caller.")


@extend_schema(tags=["approvals"], parameters=[OpenApiParameter("status", enum=Status.values)])
class ApprovalListView(_ApprovalsView, ListAPIView[Approval]):
    """The caller's own requests, and those of which it is an approver. Newest first."""

    pagination_class = _ApprovalPagination

    def filter_queryset(self, queryset: Any) -> Any:
        approvals = queryset.open_to(self.access)
        status = self.request.query_params.get("status")
        if status and status not in Status.values:
            raise exceptions.ValidationError({"status": f"Use one of: {', '.join(Status.values)}."})
        return approvals.with_status(status) if status else approvals


@extend_schema(tags=["approvals"])
class ApprovalView(_ApprovalsView):
    def get(self, request: Request, id: UUID) -> Response:
        return Response(self.get_serializer(self.find(id)).data)


class _DecisionView(_ApprovalsView):
    decision: ClassVar[Status]

    @extend_schema(tags=["approvals"], request=DecisionSerializer)
    def post(self, request: Request, id: UUID) -> Response:
        """Answers 403 for the caller's own request, and 409 if the request is not pending."""
        approval = self.find(id)
        require_allowed(approval.may_be_decided_by(self.access))
        reason = DecisionSerializer().run_validation(request.data).get("reason") or ""
        try:
            approval.decide(self.decision, reason, author(request))
        except NotPending as error:
            raise Conflict(str(error)) from None
        return Response(self.get_serializer(approval).data)


class ApproveView(_DecisionView):
    decision = Status.APPROVED


class DenyView(_DecisionView):
    decision = Status.DENIED
