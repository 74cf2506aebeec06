"""The API for syncing a bundle, and for reading a sync job."""

from django.db import transaction
from django.http import Http404
from drf_spectacular.utils import extend_schema
from rest_framework import serializers
from rest_framework.request import Request
from rest_framework.response import Response
from rest_framework.views import APIView

from registry.access.decisions import has_scope
from registry.api.permissions import AnyCaller, caller, known_bundle, require
from registry.api.views import pauses, wait_parameter, wait_seconds
from registry.directory.live import live
from registry.lib.lifecycle import stopping
from registry.lib.rows import one_or_none
from registry.models import Bundle, PortalState, SyncJob

# Most syncs end within it, and most HTTP clients wait that long.
DEFAULT_WAIT_SECONDS = 30
# How soon a waiting request notices that its job has ended.
POLL_SECONDS = 0.05


class SyncProblemSerializer(serializers.Serializer[object]):
    severity = serializers.ChoiceField(["error", "warning"])
    tool = serializers.CharField(allow_null=True)
    message = serializers.CharField()


class JobSerializer(serializers.Serializer[SyncJob]):
    id = serializers.IntegerField()
    bundleId = serializers.CharField(source="bundle.bundle_id")
    status = serializers.ChoiceField(SyncJob.Status.values)
    toolCount = serializers.IntegerField(source="tool_count", allow_null=True)
    snapshotId = serializers.IntegerField(source="snapshot_id", allow_null=True)
    problems = SyncProblemSerializer(many=True)
    createdAt = serializers.DateTimeField(source="created_at")
    finishedAt = serializers.DateTimeField(source="finished_at", allow_null=True)


def _job_response(job: SyncJob, status: int) -> Response:
    # The worker may be another process, and a client that reads "published" may call at once.
    live.refresh()
    return Response(JobSerializer(job).data, status=status)


def _http_status_of(job: SyncJob) -> int:
    if job.failure == SyncJob.Failure.INVALID:
        return 422
    if job.failure == SyncJob.Failure.UNREACHABLE:
        return 502
    return 200 if job.is_finished else 202


class SyncView(APIView):
    permission_classes = [AnyCaller]

    @extend_schema(
        operation_id="bundles_sync",
        tags=["bundles"],
        request=None,
        parameters=[
            wait_parameter(f"Seconds to wait for the job: {DEFAULT_WAIT_SECONDS} by default, and")
        ],
        responses=dict.fromkeys((200, 202, 422, 502), JobSerializer),
    )
    def post(self, request: Request, bundleId: str) -> Response:
        """Queue a sync and wait for it.

        200: it ended well. 202: it is still running. 422: the upstream served something invalid.
        502: the upstream could not be reached.
        """
        known_bundle(request, bundleId, f"sync:{bundleId}")
        require(request, f"sync:{bundleId}")
        seconds = wait_seconds(request, DEFAULT_WAIT_SECONDS)
        with transaction.atomic():
            PortalState.lock()
            bundle = one_or_none(Bundle.objects.filter(bundle_id=bundleId))
            if bundle is None:
                raise Http404(f"There is no bundle {bundleId!r}.")
            job = SyncJob.objects.request(bundle, "request")
        row = SyncJob.objects.filter(pk=job.pk)
        for pause in pauses(seconds, POLL_SECONDS):
            stopping.wait(pause)
            if not row.unfinished().exists():
                break
        latest = one_or_none(row.select_related("bundle"))
        if latest is None:
            raise Http404(f"The bundle {bundleId!r} was deleted during the sync.")
        return _job_response(latest, _http_status_of(latest))


class JobView(APIView):
    permission_classes = [AnyCaller]

    @extend_schema(tags=["jobs"], responses=JobSerializer)
    def get(self, request: Request, id: int) -> Response:
        job = one_or_none(SyncJob.objects.select_related("bundle").filter(pk=id))
        if job is None or not has_scope(caller(request), f"sync:{job.bundle.bundle_id}"):
            raise Http404(f"There is no job {id}.")
        return _job_response(job, 200)
