"""What a balancer or a monitor asks each replica: /health, /ready and /metrics."""

from django.http import HttpRequest, HttpResponse, JsonResponse
from django.views.decorators.http import require_safe
from prometheus_client import CONTENT_TYPE_LATEST

from portal.server.storage_monitor import monitor
from registry.access.authentication import caller_of
from registry.access.callers import KEY_NEEDED
from registry.access.decisions import has_scope
from registry.api.errors import problem
from registry.directory.live import live
from registry.lib.lifecycle import stopping
from testbench.runtime.service import bench_of


@require_safe
def health(request: HttpRequest) -> HttpResponse:
    return JsonResponse({"status": "ok"})


@require_safe
def ready(request: HttpRequest) -> HttpResponse:
    if stopping.is_set():
        return problem(503, "The portal is shutting down.")
    # Known callers are served without the database, and a 503 would take every replica away.
    is_degraded = live.is_database_down or monitor.fault is not None
    return JsonResponse({"status": "degraded" if is_degraded else "ready"})


@require_safe
def metrics(request: HttpRequest) -> HttpResponse:
    caller = caller_of(request)
    if caller is None:
        return problem(401, KEY_NEEDED)
    decision = has_scope(caller, "metrics")
    if not decision:
        return problem(403, decision.reason)
    text = bench_of(request).gateway.metrics.as_text()
    return HttpResponse(text, content_type=CONTENT_TYPE_LATEST)
