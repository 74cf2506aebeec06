"""An OpenTelemetry span for each call, between the caller's span and the upstream's."""

import os

from opentelemetry.exporter.otlp.proto.http.trace_exporter import OTLPSpanExporter
from opentelemetry.sdk.resources import Resource
from opentelemetry.sdk.trace import TracerProvider
from opentelemetry.sdk.trace.export import BatchSpanProcessor
from opentelemetry.trace import SpanKind, StatusCode, set_span_in_context
from opentelemetry.trace.propagation.tracecontext import TraceContextTextMapPropagator

from gateway.callpath.interceptors import CallRequest, Handler, Reply
from registry.lib import tracing
from registry.lib.jsontext import storable
from registry.protocol import IDENTITY, as_object

_NAME_ATTRIBUTES = {"tools/call": "gen_ai.tool.name", "prompts/get": "gen_ai.prompt.name"}
_W3C = TraceContextTextMapPropagator()


class Spans:
    """An interceptor, set up by OpenTelemetry's variables. No span holds arguments or a result."""

    def __init__(self) -> None:
        service = {"service.name": os.environ.get("OTEL_SERVICE_NAME", "toolwharf")}
        resource = Resource.create(service | {"service.version": IDENTITY["version"]})
        self._provider = TracerProvider(resource=resource, shutdown_on_exit=False)
        self._provider.add_span_processor(BatchSpanProcessor(OTLPSpanExporter()))
        self._tracer = self._provider.get_tracer("toolwharf")

    async def __call__(self, request: CallRequest, proceed: Handler) -> Reply:
        call = request.record
        meta = dict(as_object(request.params.get("_meta")))
        attributes = {
            "mcp.method.name": call.method,
            "toolwharf.bundle": call.bundle.id,
            "toolwharf.route": call.route_key,
            "toolwharf.caller": call.caller.id,
            "toolwharf.call": str(call.id),
        }
        # A URI is left out, since it may hold anything.
        name = call.method
        if attribute := _NAME_ATTRIBUTES.get(call.method):
            attributes[attribute] = storable(call.exposed_name)
            name += f" {attributes[attribute]}"
        parent = _W3C.extract(tracing.context_in(meta))
        span = self._tracer.start_span(name, parent, SpanKind.SERVER, attributes)
        _W3C.inject(meta, set_span_in_context(span))
        request.params = request.params | {"_meta": meta}
        try:
            return await proceed(request)
        finally:
            if call.outcome not in ("ok", "input_required", "working"):
                span.set_attribute("error.type", call.outcome)
                span.set_status(StatusCode.ERROR)
            span.end()

    def close(self) -> None:
        self._provider.shutdown()
