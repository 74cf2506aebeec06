"""Forwarding a user's requests to their assigned replica, which has their runs and connections."""

from django.http import HttpRequest, HttpResponse
from starlette.types import Scope

from gateway.endpoint.http import BODY, HttpProblem
from gateway.models import Home
from gateway.replicas.forwarding import FORWARDED, MISDIRECTED, ReplicaGone, Replicas, end_to_end
from registry.api.errors import problem
from registry.lib.lifecycle import stopping
from testbench.runtime.service import asgi_scope_of, bench_of


def forward_to_assigned_replica(request: HttpRequest) -> HttpResponse | None:
    """Return the assigned replica's response, or None if this replica should serve the request.

    A user who has no assigned replica, or whose replica has ended, is assigned to this one.
    """
    bench = bench_of(request)
    replicas = bench.gateway.endpoint.replicas
    if not replicas.own_name or not request.user.is_authenticated:
        return None
    caller_id = f"user:{request.user.pk}"
    scope = asgi_scope_of(request)
    if FORWARDED in scope:
        # A replica that is stopping serves only the users who still have a run on it.
        is_leaving = stopping.is_set() and caller_id not in bench.runs.busy_owners
        return HttpResponse(status=MISDIRECTED) if is_leaving else None

    assigned = Home.objects.claim(caller_id, replicas.own_name)
    while assigned != replicas.own_name:
        try:
            return bench.run_on_loop(_forward(replicas, assigned, scope))
        except HttpProblem as refusal:
            return problem(refusal.status, str(refusal))
        except ReplicaGone:
            assigned = Home.objects.claim(caller_id, replicas.own_name, assigned)
    return None


async def _forward(replicas: Replicas, replica_name: str, scope: Scope) -> HttpResponse:
    async with replicas.request(replica_name, scope, scope[BODY]) as replica_response:
        response = HttpResponse(await replica_response.read(), status=replica_response.status)
    for header, value in end_to_end(replica_response):
        if header == "set-cookie":
            response.cookies.load(value)
        else:
            response[header] = value
    return response
