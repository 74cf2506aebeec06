"""What the Test Bench's API views share: the caller's catalog, and making a call with it."""

from functools import cached_property
from typing import Any

from django.http import Http404
from django.http.response import HttpResponseBase
from drf_spectacular.utils import extend_schema_serializer
from rest_framework import serializers
from rest_framework.exceptions import PermissionDenied
from rest_framework.response import Response
from rest_framework.views import APIView

from gateway.callpath.path import CallPath
from gateway.callpath.records import Template
from gateway.callpath.rights import CallForbidden
from gateway.callpath.sending import failure_message
from registry.access.decisions import Access
from registry.api.errors import problem
from registry.api.permissions import AnyCaller, caller, require_allowed
from registry.catalog.catalogs import Catalog, Target
from registry.directory.live import live
from registry.lib.jsontext import JsonObject
from registry.protocol import RpcError
from registry.secrets.redaction import Redactor
from registry.sources.base import Peer
from testbench.calls.calling import make_call
from testbench.runtime.service import Bench, bench_of


class AnyText(serializers.CharField):
    """A string that is kept exactly as it was sent, even with NUL or a lone surrogate."""

    def __init__(self, *, trim_whitespace: bool = False, **options: Any) -> None:
        super().__init__(trim_whitespace=trim_whitespace, **options)
        self.validators.clear()


@extend_schema_serializer(component_name="Answer")
class CallResponseSerializer(serializers.Serializer[object]):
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
        """Return the caller's catalog of that route, or else of all that the caller may use."""
        target = Target("route", route_key) if route_key else Target()
        catalog = self.bench.catalogs.get(self.access.caller, target)
        if catalog is None:
            raise Http404(f"There is no route {route_key!r} for this caller.")
        return catalog

    def call_and_respond(
        self,
        path: CallPath,
        catalog: Catalog,
        method: str,
        params: JsonObject,
        template: Template | None = None,
    ) -> HttpResponseBase:
        """Make a call. Respond with the server's reply, or with a problem if it gave none."""
        require_allowed(self.access.may_call_outside_mcp())
        peer = Peer(owner=catalog.caller.id)
        # A replay may send secret variables, which the server may echo.
        redact = Redactor(catalog.caller.secrets).for_pages
        try:
            call = self.bench.run_on_loop(make_call(path, catalog, method, params, peer, template))
        except CallForbidden:
            raise
        except RpcError as error:
            raise Http404(redact(str(error))) from None
        if self.bench.gateway.endpoint.replicas.own_name and not live.is_database_down:
            # The next request may ask another replica for the record.
            self.bench.gateway.recorder.flush()
        record = call.record
        extra_members = {
            "durationMs": round(call.duration_ms, 2),
            "callId": str(record.id) if record else None,
        }
        if record and record.failure:
            status = 504 if record.outcome == "timeout" else 502
            detail = redact(failure_message(record.bundle, record.failure))
            response = problem(status, detail, None, **extra_members)
            if record.failure.retry_after is not None:
                response["Retry-After"] = record.failure.retry_after
            return response
        return Response(redact(call.response) | extra_members)

    def handle_exception(self, exc: Exception) -> Response:
        # The call path raises only when there is nothing that the caller may call.
        if isinstance(exc, CallForbidden):
            exc = PermissionDenied(str(exc))
        elif isinstance(exc, RpcError):
            exc = Http404(str(exc))
        return super().handle_exception(exc)
