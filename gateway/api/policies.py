"""The API for policies and their dry runs: /api/portal/policies."""

from typing import Any

from drf_spectacular.types import OpenApiTypes
from drf_spectacular.utils import OpenApiParameter, extend_schema
from rest_framework import exceptions, serializers
from rest_framework.request import Request
from rest_framework.response import Response

from gateway.policies.dry_run import MAX_CALL_IDS, Busy, DryRun, try_policy
from gateway.policies.observed import observed_by
from registry.access.callers import ADMIN
from registry.api.permissions import Maintainers, access_of, raise_not_found, require_allowed
from registry.api.policies import PolicySerializer
from registry.api.views import ConfigurationViewSet, is_dry_run, time_in_query
from registry.models import Policy

BUSY_RETRY_SECONDS = 60

_DRY_RUN_PARAMETERS = [
    OpenApiParameter(
        "dryRun", bool, description="Try the policy on recorded calls, and store nothing."
    ),
    OpenApiParameter(
        "since",
        OpenApiTypes.DATETIME,
        description="With dryRun: the time of the oldest call to examine. By default, a week ago.",
    ),
]


class CallerCountSerializer(serializers.Serializer[object]):
    name = serializers.CharField()
    calls = serializers.IntegerField()


class ObservedSerializer(serializers.Serializer[DryRun]):
    matched = serializers.IntegerField(help_text="How many calls the policy would have acted on.")
    callers = CallerCountSerializer(many=True, source="most_calls_first")
    callIds = serializers.ListField(
        child=serializers.UUIDField(),
        source="call_ids",
        help_text=f"The IDs of those calls, up to the newest {MAX_CALL_IDS}.",
    )


class DryRunSerializer(ObservedSerializer):
    examined = serializers.IntegerField()
    undecided = serializers.IntegerField(
        help_text="How many calls have a record that lacks something the policy needs."
    )
    unevaluated = serializers.IntegerField(
        help_text="How many calls matched because the condition could not be evaluated."
    )
    stoppedAt = serializers.DateTimeField(
        source="stopped_at",
        allow_null=True,
        help_text="Set if the dry run ran out of time. To go on, send it as `since`.",
    )
    marks = serializers.DictField(
        child=serializers.IntegerField(),
        required=False,
        help_text="Only for a mask: how often it would have put each mark, such as [EMAIL].",
    )

    def to_representation(self, instance: DryRun) -> dict[str, Any]:
        members = super().to_representation(instance)
        if instance.masking is None:
            del members["marks"]
        return members


@extend_schema(tags=["policies"])
class PolicyViewSet(ConfigurationViewSet):
    noun = "policy"
    queryset = Policy.objects.select_related("team")
    serializer_class = PolicySerializer
    lookup_field = "name"
    permission_classes = [Maintainers]

    def filter_queryset(self, queryset: Any) -> Any:
        return queryset.open_to(access_of(self.request), "maintainer")

    def get_object(self) -> Policy:
        name = self.kwargs["name"]
        access = access_of(self.request)
        policy: Policy | None = self.get_queryset().filter(name=name).first()
        if policy is None or not access.has_role(policy.team_id):
            raise_not_found(self.request, ADMIN, f"There is no policy {name!r}.")
        require_allowed(access.has_role(policy.team_id, "maintainer"))
        return policy

    @extend_schema(
        parameters=_DRY_RUN_PARAMETERS, responses={201: PolicySerializer, 200: DryRunSerializer}
    )
    def create(self, request: Request, *args: Any, **kwargs: Any) -> Response:
        if self._is_dry_run():
            return self._dry_run(Policy(), partial=False)
        return super().create(request, *args, **kwargs)

    @extend_schema(parameters=_DRY_RUN_PARAMETERS)
    def update(self, request: Request, *args: Any, **kwargs: Any) -> Response:
        if self._is_dry_run():
            return self._dry_run(self.get_object(), partial=kwargs.get("partial", False))
        return super().update(request, *args, **kwargs)

    def destroy(self, request: Request, *args: Any, **kwargs: Any) -> Response:
        if self._is_dry_run():
            raise exceptions.ValidationError({"dryRun": "A deletion has no dry run."})
        return super().destroy(request, *args, **kwargs)

    @extend_schema(responses=ObservedSerializer)
    def observed(self, request: Request, name: str) -> Response:
        """What a policy in observe mode would have done in the last week, since its last edit."""
        return Response(ObservedSerializer(observed_by(self.get_object(), access_of(request))).data)

    def _is_dry_run(self) -> bool:
        # A mistyped dryRun must not put a policy into force.
        if unknown := self.request.query_params.keys() - {"dryRun", "since"}:
            name = min(unknown)
            raise exceptions.ValidationError(
                {name: "There is no such parameter. Use dryRun or since."}
            )
        if is_dry_run(self.request):
            return True
        if "since" in self.request.query_params:
            raise exceptions.ValidationError({"since": "This is only for dryRun=true."})
        return False

    def _dry_run(self, policy: Policy, *, partial: bool) -> Response:
        since = time_in_query(self.request, "since")
        serializer: Any = self.get_serializer(policy, data=self.request.data, partial=partial)
        serializer.is_valid(raise_exception=True)
        policy.is_only_tried = True
        serializer.edit(policy, serializer.validated_data)
        try:
            result = try_policy(policy.as_published(), access_of(self.request), since)
        except Busy as busy:
            raise exceptions.Throttled(BUSY_RETRY_SECONDS, str(busy)) from None
        return Response(DryRunSerializer(result).data)
