"""The API for change control: listing a bundle's snapshots, and publishing or rejecting one."""

from django.db import transaction
from django.http import Http404
from drf_spectacular.utils import extend_schema
from rest_framework import serializers
from rest_framework.request import Request
from rest_framework.response import Response
from rest_framework.views import APIView

from registry.api.errors import Conflict
from registry.api.permissions import AnyCaller, managed_bundle
from registry.api.views import author
from registry.changes.publishing import publish, reject
from registry.models import PortalState, Snapshot


class ChangeSerializer(serializers.Serializer[object]):
    name = serializers.CharField()
    path = serializers.CharField()
    kind = serializers.CharField(help_text="added, removed or changed")
    breaking = serializers.BooleanField()
    flags = serializers.ListField(child=serializers.CharField(), default=list)
    before = serializers.JSONField(allow_null=True)
    after = serializers.JSONField(allow_null=True)


class SnapshotSerializer(serializers.Serializer[Snapshot]):
    id = serializers.IntegerField()
    state = serializers.ChoiceField(Snapshot.State.values)
    createdAt = serializers.DateTimeField(source="created_at")
    changes = ChangeSerializer(many=True)


def _locked_snapshot(request: Request, bundle_id: str, snapshot_id: int) -> Snapshot:
    PortalState.lock()
    if snapshot := managed_bundle(request, bundle_id).snapshots.filter(pk=snapshot_id).first():
        return snapshot
    raise Http404(f"The bundle {bundle_id!r} has no snapshot {snapshot_id}.")


class SnapshotsView(APIView):
    permission_classes = [AnyCaller]

    @extend_schema(tags=["snapshots"], responses=SnapshotSerializer(many=True))
    def get(self, request: Request, bundleId: str) -> Response:
        """List what the bundle's syncs have found, as snapshots. The newest come first."""
        snapshots = managed_bundle(request, bundleId).snapshots.defer("definitions", "endpoints")
        return Response([SnapshotSerializer(snapshot).data for snapshot in snapshots])


class PublishView(APIView):
    permission_classes = [AnyCaller]

    @extend_schema(tags=["snapshots"], request=None, responses=SnapshotSerializer)
    def post(self, request: Request, bundleId: str, id: int) -> Response:
        """Give this snapshot to agents.

        Publishing an older snapshot rolls back, and rejects the one that was published.
        Another snapshot that is held stays held.
        """
        with transaction.atomic():
            snapshot = _locked_snapshot(request, bundleId, id)
            if snapshot.state != Snapshot.State.PUBLISHED:
                publish(snapshot.bundle, snapshot)
                author(request).reviewed(snapshot.bundle, f"Published snapshot {id}")
        return Response(SnapshotSerializer(snapshot).data)


class RejectView(APIView):
    permission_classes = [AnyCaller]

    @extend_schema(tags=["snapshots"], request=None, responses=SnapshotSerializer)
    def post(self, request: Request, bundleId: str, id: int) -> Response:
        """Reject a snapshot that is not published."""
        with transaction.atomic():
            snapshot = _locked_snapshot(request, bundleId, id)
            if snapshot.state == Snapshot.State.PUBLISHED:
                raise Conflict("This snapshot is published. Publish an older one to roll back.")
            reject(snapshot)
            author(request).reviewed(snapshot.bundle, f"Rejected snapshot {id}")
        return Response(SnapshotSerializer(snapshot).data)
