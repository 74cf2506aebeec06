"""Trying a mask on a text: POST /api/portal/masks/try."""

from typing import Any

from drf_spectacular.utils import extend_schema
from rest_framework import exceptions, serializers
from rest_framework.request import Request
from rest_framework.response import Response
from rest_framework.views import APIView

from gateway.policies.mask_trials import MAX_CHARACTERS, try_mask
from registry.api.permissions import Maintainers
from registry.api.serializing import StrictSerializer
from registry.masking.budgets import TooCostly
from registry.masking.mask import Mask
from registry.models import Policy
from registry.models.policy_rules import mask_faults
from registry.models.validation import raise_faults


class MaskTrialSerializer(StrictSerializer):
    text = serializers.CharField(trim_whitespace=False, max_length=MAX_CHARACTERS)
    detect = serializers.ListField(default=list)
    patterns = serializers.ListField(default=list)
    members = serializers.ListField(default=list)


class MaskedTextSerializer(serializers.Serializer[Any]):
    text = serializers.CharField()
    marks = serializers.DictField(child=serializers.IntegerField())


class MaskTrialView(APIView):
    permission_classes = [Maintainers]

    @extend_schema(tags=["policies"], request=MaskTrialSerializer, responses=MaskedTextSerializer)
    def post(self, request: Request) -> Response:
        """Mask a text. Nothing is stored."""
        serializer = MaskTrialSerializer(data=request.data)
        serializer.is_valid(raise_exception=True)
        members = dict(serializer.validated_data)
        text = members.pop("text")
        raise_faults(list(mask_faults(Policy(**members))))
        try:
            masked, marks = try_mask(Mask(**members), text)
        except TooCostly as cause:
            message = f"The text could not be masked: {cause}."
            raise exceptions.ValidationError({"text": message}) from None
        return Response({"text": masked, "marks": marks})
