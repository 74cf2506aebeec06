"""The API for the jobs in which a model writes example requests: /api/portal/example-jobs."""

from typing import Any

from django.db import transaction
from drf_spectacular.utils import extend_schema
from rest_framework import mixins, serializers, viewsets
from rest_framework.request import Request
from rest_framework.response import Response

from registry.api.serializing import StrictSerializer
from registry.api.views import author
from registry.models import Bundle
from testbench.api.pagination import NewestFirst
from testbench.api.playground import chosen_model
from testbench.models import ExampleJob


class NewExampleJobSerializer(StrictSerializer):
    bundleId = serializers.SlugRelatedField(
        "bundle_id",
        source="bundle",
        queryset=Bundle.objects.all(),
        allow_null=True,
        help_text="With null, the job writes examples for every new tool until it is stopped.",
        error_messages={"does_not_exist": "There is no bundle {value}."},
    )
    model = serializers.CharField(
        required=False, help_text="Without it, the default model is used."
    )
    replace = serializers.BooleanField(source="replaces", default=False)

    def validate(self, attrs: dict[str, Any]) -> dict[str, Any]:
        model = chosen_model(attrs.get("model"))
        if model is None:
            raise serializers.ValidationError({"model": "Name a chat model of a provider."})
        return attrs | {"model": model}


class ExampleJobSerializer(serializers.Serializer[ExampleJob]):
    id = serializers.IntegerField()
    bundleId = serializers.CharField(source="bundle.bundle_id", allow_null=True)
    model = serializers.CharField(source="model_name")
    replace = serializers.BooleanField(source="replaces")
    status = serializers.CharField(help_text=f"One of {', '.join(ExampleJob.Status.values)}.")
    total = serializers.IntegerField()
    written = serializers.IntegerField()
    skipped = serializers.IntegerField(help_text="Tools for which the model gave no list.")
    inputTokens = serializers.IntegerField(source="input_tokens")
    outputTokens = serializers.IntegerField(source="output_tokens")
    cost = serializers.FloatField(allow_null=True, help_text="In dollars, if it is known.")
    problem = serializers.CharField()
    createdAt = serializers.DateTimeField(source="created_at")
    finishedAt = serializers.DateTimeField(source="finished_at", allow_null=True)


@extend_schema(tags=["example jobs"])
class ExampleJobViewSet(
    mixins.ListModelMixin, mixins.RetrieveModelMixin, viewsets.GenericViewSet[ExampleJob]
):
    queryset = ExampleJob.objects.select_related("bundle")
    serializer_class = ExampleJobSerializer
    pagination_class = NewestFirst
    lookup_url_kwarg = "id"

    @extend_schema(request=NewExampleJobSerializer, responses={202: ExampleJobSerializer})
    def create(self, request: Request) -> Response:
        job = ExampleJob(**NewExampleJobSerializer().run_validation(request.data))
        with transaction.atomic():
            job.clean()
            job.save()
            author(request).added(job)
        return Response(ExampleJobSerializer(job).data, status=202)

    @extend_schema(request=None)
    def cancel(self, request: Request, id: int) -> Response:
        """Stop the job. The examples that it has written are kept."""
        job = self.get_object()
        if job.cancel():
            author(request).changed(job, "Stopped")
        return Response(ExampleJobSerializer(self.get_object()).data)
