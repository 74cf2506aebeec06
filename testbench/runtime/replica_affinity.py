"""A user's runs and connections live in one replica. The others hand their requests over to it."""

from typing import Any

from django.http import HttpRequest, HttpResponse

from gateway.endpoint.http import BODY, HttpProblem
from gateway.models import Home
from gateway.replicas.forwarding import FORWARDED, MISDIRECTED, ReplicaGone, end_to_end
from registry.api.errors import problem
from registry.lib.lifecycle import stopping
from testbench.runtime.service import bench_of


def answer_from_assigned_replica(request: HttpRequest) -> HttpResponse | None:
    """None if this replica is the user's home, or has just become it."""
    bench, caller_id = bench_of(request), f"user:{request.user.pk}"
    scope, replicas = request.scope, bench.gateway.endpoint.replicas  # type: ignore[attr-defined]
    if not replicas.own_name or not request.user.is_authenticated:
        return None
    if FORWARDED in scope:
        is_leaving = stopping.is_set() and caller_id not in bench.runs.busy_owners
        return HttpResponse(status=MISDIRECTED) if is_leaving else None
    home = ""
    while (home := Home.objects.claim(caller_id, replicas.own_name, home)) != replicas.own_name:
        try:
            return bench.wait(_fetch(replicas, home, scope))
        except HttpProblem as refusal:
            return problem(refusal.status, str(refusal))
        except ReplicaGone:
            continue
    return None


async def _fetch(replicas: Any, name: str, scope: Any) -> HttpResponse:
    async with replicas.request(name, scope, scope[BODY]) as answer:
        response = HttpResponse(await answer.read(), status=answer.status)
    for header, value in end_to_end(answer):
        if header == "set-cookie":
            response.cookies.load(value)
        else:
            response[header] = value
    return response
