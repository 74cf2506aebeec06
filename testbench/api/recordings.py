"""The API that gives a bundle's recording, for `toolwharf mock`."""

from django.db.models import Q
from django.http import Http404, HttpResponse
from django.http.response import HttpResponseBase
from django.utils.http import content_disposition_header
from drf_spectacular.types import OpenApiTypes
from drf_spectacular.utils import OpenApiParameter, extend_schema
from rest_framework.request import Request

from registry.api.views import time_in_query
from registry.catalog.catalogs import Target
from registry.lib import jsontext
from testbench.api.base import BenchView
from testbench.api.history import EXPORT_BATCH_SIZE, note_export
from testbench.fuzzing.through_gateway import CLIENT_NAME
from testbench.history.recorded_calls import list_calls
from testbench.recordings.from_records import ANSWERED, recording_of


class RecordingView(BenchView):
    @extend_schema(
        tags=["calls"],
        parameters=[OpenApiParameter("since", OpenApiTypes.DATETIME)],
        responses=OpenApiTypes.OBJECT,
    )
    def get(self, request: Request, bundleId: str) -> HttpResponseBase:
        """The definitions and the calls that the caller may see, as one file."""
        catalog = self.bench.catalogs.get(self.access.caller, Target("bundle", bundleId))
        if catalog is None:
            raise Http404(f"There is no bundle {bundleId!r} for this caller.")
        filters = {"serverId": bundleId, "since": time_in_query(request, "since")}
        is_wanted = Q(outcome__in=ANSWERED) & ~Q(client=CLIENT_NAME)
        calls = list_calls(self.bench, self.access, filters).filter(is_wanted)
        recording = recording_of(catalog, calls.batches(EXPORT_BATCH_SIZE))
        note_export(self.access.caller, f"the recording of {bundleId}", key=bundleId)
        disposition = content_disposition_header(True, f"{bundleId}.recording.json")
        return HttpResponse(
            jsontext.to_indented_text(recording) + "\n",
            content_type="application/json",
            headers={"Content-Disposition": disposition or ""},
        )
