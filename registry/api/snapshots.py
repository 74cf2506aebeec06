from django.db import transaction
from django.http import Http404
from drf_spectacular.utils import extend_schema
from rest_framework import serializers
from rest_framework.request import Request
from rest_framework.response import Response
from rest_framework.views import APIView

from registry.api.errors import Conflict
from registry.api.views import author
from registry.models import Bundle, PortalState, Snapshot
from registry.sync.publishing import publish, reject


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


def _bundle(bundle_id: str) -> Bundle:
    if bundle := Bundle.objects.filter(bundle_id=bundle_id).first():
        return bundle
    raise Http404(f"There is no bundle {bundle_id!r}.")


def _locked_snapshot(bundle_id: str, snapshot_id: int) -> Snapshot:
    PortalState.lock()
    if snapshot := _bundle(bundle_id).snapshots.filter(pk=snapshot_id).first():
        return snapshot
    raise Http404(f"The bundle {bundle_id!r} has no snapshot {snapshot_id}.")


class SnapshotsView(APIView):
    @extend_schema(tags=["snapshots"], responses=SnapshotSerializer(many=True))
    def get(self, request: Request, bundleId: str) -> Response:
        """Newest first."""
        snapshots = _bundle(bundleId).snapshots.defer("definitions", "endpoints")
        return Response([SnapshotSerializer(snapshot).data for snapshot in snapshots])


class PublishView(APIView):
    @extend_schema(tags=["snapshots"], request=None, responses=SnapshotSerializer)
    def post(self, request: Request, bundleId: str, id: int) -> Response:
        """Publishing an older snapshot is a rollback, and rejects the newer ones."""
        with transaction.atomic():
            snapshot = _locked_snapshot(bundleId, id)
            if snapshot.state != Snapshot.State.PUBLISHED:
                publish(snapshot.bundle, snapshot)
                author(request).changed(snapshot.bundle, f"Published snapshot {id}")
        return Response(SnapshotSerializer(snapshot).data)


class RejectView(APIView):
    @extend_schema(tags=["snapshots"], request=None, responses=SnapshotSerializer)
    def post(self, request: Request, bundleId: str, id: int) -> Response:
        with transaction.atomic():
            snapshot = _locked_snapshot(bundleId, id)
            if snapshot.state == Snapshot.State.PUBLISHED:
                raise Conflict("This snapshot is published. Publish an older one to roll back.")
            reject(snapshot)
            author(request).changed(snapshot.bundle, f"Rejected snapshot {id}")
        return Response(SnapshotSerializer(snapshot).data)
