"""A user's runs and connections live in one replica. The others hand their requests over to it."""

from typing import Any

from django.http import HttpRequest, HttpResponse

from gateway.endpoint.http import BODY, Refusal
from gateway.endpoint.replicas import HANDED_OVER, MISDIRECTED, Gone, end_to_end
from registry.api.errors import problem
from registry.lifecycle import stopping
from testbench.models import Home
from testbench.service import bench_of


def answer_from_home(request: HttpRequest) -> HttpResponse | None:
    """None if this replica is the user's home, or has just become it."""
    bench, user_id = bench_of(request), request.user.pk
    scope, replicas = request.scope, bench.gateway.endpoint.replicas  # type: ignore[attr-defined]
    if not replicas.own_name or user_id is None:
        return None
    if HANDED_OVER in scope:
        is_leaving = stopping.is_set() and f"user:{user_id}" not in bench.runs.busy_owners
        return HttpResponse(status=MISDIRECTED) if is_leaving else None
    while True:
        home, _ = Home.objects.get_or_create(
            user_id=user_id, defaults={"replica": replicas.own_name}
        )
        if home.replica == replicas.own_name:
            return None
        try:
            return bench.wait(_fetch(replicas, home.replica, scope))
        except Refusal as refusal:
            return problem(refusal.status, str(refusal))
        except Gone:
            # Of two replicas that notice at once, one wins.
            Home.objects.filter(pk=user_id, replica=home.replica).update(replica=replicas.own_name)


async def _fetch(replicas: Any, name: str, scope: Any) -> HttpResponse:
    async with replicas.request(name, scope, scope[BODY]) as answer:
        response = HttpResponse(await answer.read(), status=answer.status)
    for header, value in end_to_end(answer):
        if header == "set-cookie":
            response.cookies.load(value)
        else:
            response[header] = value
    return response
