from functools import cached_property

from django.http import Http404
from django.http.response import HttpResponseBase
from rest_framework import serializers
from rest_framework.exceptions import PermissionDenied
from rest_framework.response import Response
from rest_framework.views import APIView

from gateway.callpath.path import CallPath
from gateway.callpath.rights import Forbidden
from gateway.callpath.sending import failure_message
from registry.access.decisions import Access
from registry.api.errors import problem
from registry.api.permissions import AnyCaller, caller
from registry.catalog.catalogs import Catalog, Target
from registry.directory.live import live
from registry.lib.jsontext import JsonObject
from registry.protocol import RpcError
from registry.sources.base import Peer
from testbench.calls.calling import perform
from testbench.runtime.service import Bench, bench_of


class AnyText(serializers.CharField):
    """Exactly as it was sent, even with NUL or a lone surrogate."""

    def __init__(self, **options: object) -> None:
        super().__init__(**{"trim_whitespace": False, **options})  # type: ignore[arg-type]
        self.validators.clear()


class AnswerSerializer(serializers.Serializer[object]):
    """The JSON-RPC response, with either a result or an error."""

    jsonrpc = serializers.CharField()
    id = serializers.IntegerField()
    result = serializers.DictField(required=False)
    error = serializers.DictField(required=False)
    durationMs = serializers.FloatField()
    callId = serializers.UUIDField(allow_null=True)


class BenchView(APIView):
    permission_classes = [AnyCaller]

    @property
    def bench(self) -> Bench:
        return bench_of(self.request)

    @cached_property
    def access(self) -> Access:
        return Access(caller(self.request), live.refresh_or_keep())

    def catalog(self, route_key: str | None = None) -> Catalog:
        target = Target("route", route_key) if route_key else Target()
        catalog = self.bench.catalogs.get(self.access.directory, self.access.caller, target)
        if catalog is None:
            raise Http404(f"There is no route {route_key!r} for this caller.")
        return catalog

    def answer(
        self, path: CallPath, catalog: Catalog, method: str, params: JsonObject
    ) -> HttpResponseBase:
        peer = Peer(owner=catalog.caller.id)
        answer = self.bench.wait(perform(path, catalog, method, params, peer))
        call = answer.call
        if self.bench.gateway.endpoint.replicas.own_name and not live.is_database_down:
            # The next request may ask another replica for the record.
            self.bench.gateway.recorder.flush()
        facts = {"durationMs": round(answer.duration_ms, 2), "callId": call and str(call.id)}
        if call and call.failure:
            status = 504 if call.outcome == "timeout" else 502
            return problem(status, failure_message(call.bundle, call.failure), None, **facts)
        return Response(answer.response | facts)

    def handle_exception(self, exc: Exception) -> Response:
        # The call path raises only when there is nothing to call.
        if isinstance(exc, Forbidden):
            return super().handle_exception(PermissionDenied(str(exc)))
        return super().handle_exception(Http404(str(exc)) if isinstance(exc, RpcError) else exc)
