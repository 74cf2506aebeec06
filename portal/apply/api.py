"""The API for applying a file and for exporting one: /api/portal/apply and /api/portal/export."""

from io import BytesIO
from typing import Any

from django.http import HttpResponse
from django.http.response import HttpResponseBase
from drf_spectacular.types import OpenApiTypes
from drf_spectacular.utils import OpenApiParameter, extend_schema
from rest_framework import exceptions, serializers
from rest_framework.request import Request
from rest_framework.response import Response
from rest_framework.views import APIView

from portal.apply import ENVELOPE_TYPE
from portal.apply.applying import Options, apply_file
from portal.apply.exporting import export
from registry.api.errors import problem
from registry.api.formats import JsonParser
from registry.api.serializing import StrictSerializer
from registry.api.views import author, switch_in_query
from registry.lib.jsontext import JsonObject

UNNAMED_FILE = "that was sent to the API"


class EnvelopeSerializer(StrictSerializer):
    file = serializers.CharField(
        trim_whitespace=False, allow_blank=True, help_text="The text of the file."
    )
    values = serializers.DictField(
        child=serializers.CharField(trim_whitespace=False),
        required=False,
        help_text='The values of the placeholders in the file, by names such as "env:TOKEN".',
    )
    agreed = serializers.ListField(
        child=serializers.CharField(),
        required=False,
        allow_null=True,
        help_text='The objects that may be pruned, each as "KIND NAME". '
        "If pruning would delete any other, the file is refused.",
    )


def _refuse_other_parameters(request: Request, *known: str) -> None:
    """A mistyped dryRun must not apply the file."""
    if unknown := request.query_params.keys() - set(known):
        message = f"There is no such parameter. Use {', '.join(known)}."
        raise exceptions.ValidationError({min(unknown): message})


class ApplyView(APIView):
    def initial(self, request: Request, *args: Any, **kwargs: Any) -> None:
        # Read first, since a session's CSRF check would use the stream up.
        self._body = request.body
        super().initial(request, *args, **kwargs)

    @extend_schema(
        tags=["apply"],
        parameters=[
            OpenApiParameter("dryRun", bool, description="Only report what would change."),
            OpenApiParameter(
                "prune",
                bool,
                description="Also delete objects that the file does not list. "
                "A kind of object is left alone if the file has no list of that kind.",
            ),
            OpenApiParameter("name", str, description="The file's name, which the admin shows."),
        ],
        request={"text/plain": OpenApiTypes.STR, ENVELOPE_TYPE: EnvelopeSerializer},
        responses=OpenApiTypes.OBJECT,
    )
    def post(self, request: Request) -> HttpResponseBase:
        """Apply the YAML or JSON file in the body. If it has an error, nothing changes (422)."""
        _refuse_other_parameters(request, "dryRun", "prune", "name")
        sent: JsonObject = {"file": self._body}
        if request.content_type.startswith(ENVELOPE_TYPE):
            sent = EnvelopeSerializer().run_validation(JsonParser().parse(BytesIO(self._body)))
        options = Options(
            request.query_params.get("name") or UNNAMED_FILE,
            sent.get("values", {}),
            dry_run=switch_in_query(request, "dryRun"),
            prune=switch_in_query(request, "prune"),
            agreed=sent.get("agreed"),
        )
        answer = apply_file(sent["file"], options, author(request))
        if errors := [each for each in answer["problems"] if each["severity"] == "error"]:
            detail = (
                f"Nothing has changed. The first of the file's problems: {errors[0]['message']}"
            )
            return problem(422, detail, **answer)
        return Response(answer)


class ExportView(APIView):
    @extend_schema(
        tags=["apply"],
        parameters=[
            OpenApiParameter(
                "all",
                bool,
                description="Also export teams, policies, suites, webhooks and providers.",
            )
        ],
        responses={(200, "application/yaml"): OpenApiTypes.STR},
    )
    def get(self, request: Request) -> HttpResponseBase:
        """The configuration as YAML, with a placeholder for each secret."""
        _refuse_other_parameters(request, "all")
        text = export(everything=switch_in_query(request, "all"))
        return HttpResponse(text, content_type="application/yaml; charset=utf-8")
