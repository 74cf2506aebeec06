"""Filling the database of this process with a company, in bulk."""

import uuid
from datetime import timedelta

from django.contrib.auth.models import User
from django.db import transaction
from django.utils import timezone

from gateway.models import Call
from gateway.records import rollups
from registry.directory.live import live
from registry.models import (
    AppKey,
    AuditEvent,
    Bundle,
    Membership,
    Route,
    RouteBundle,
    Snapshot,
    SyncJob,
    Team,
    Tool,
    UnusedSearch,
)
from registry.sources.base import Contents

# A company has so many of each for each unit of its size. The large one has the size 10.
BUNDLES = 50
TOOLS_PER_BUNDLE = 40
TEAMS = 20
USERS = 500
CALLS = 1000
EVENTS = 300


@transaction.atomic
def grow_company(from_size, to_size):
    """Add what a company has between two sizes. Each team has a route with three bundles."""

    def numbers(count):
        return range(from_size * count, to_size * count)

    teams = Team.objects.bulk_create(Team(name=f"team{n:03}") for n in numbers(TEAMS))
    routes = Route.objects.bulk_create(Route(route_key=f"route{n:03}") for n in numbers(TEAMS))
    bundles = add_bundles([f"bundle{n:03}" for n in numbers(BUNDLES)], TOOLS_PER_BUNDLE)
    users = User.objects.bulk_create(User(username=f"user{n:04}") for n in numbers(USERS))
    RouteBundle.objects.bulk_create(
        RouteBundle(route=route, bundle=bundle)
        for n, route in enumerate(routes)
        for bundle in bundles[2 * n : 2 * n + 3]
    )
    Team.routes.through.objects.bulk_create(
        Team.routes.through(team=team, route=route)
        for team, route in zip(teams, routes, strict=True)
    )
    Membership.objects.bulk_create(
        Membership(user=user, team=teams[n % len(teams)], role="maintainer")
        for n, user in enumerate(users)
    )
    AppKey.objects.bulk_create(
        AppKey(name=f"key of {user}", hash=user.username, owner=user) for user in users
    )
    AuditEvent.objects.bulk_create(
        AuditEvent(topic="key", actor="someone", time=_minutes_ago(n)) for n in numbers(EVENTS)
    )
    UnusedSearch.objects.bulk_create(
        UnusedSearch(id=uuid.uuid4(), route=route, query="lost") for route in routes
    )
    _add_calls(numbers(CALLS))
    transaction.on_commit(live.forget)


def add_bundles(bundle_ids, tool_count):
    bundles = Bundle.objects.bulk_create(
        Bundle(bundle_id=name, url="http://127.0.0.1:9/", tool_count=tool_count)
        for name in bundle_ids
    )
    definitions = [{"name": f"tool{n}", "inputSchema": {}} for n in range(tool_count)]
    contents = Contents(tools=definitions)
    pattern = Snapshot(contents=contents)
    snapshots = Snapshot.objects.bulk_create(
        Snapshot(
            bundle=bundle,
            state="published",
            definitions=pattern.definitions,
            changes=[_added("tool0")],
        )
        for bundle in bundles
    )
    now = timezone.now()
    jobs = SyncJob.objects.bulk_create(
        SyncJob(bundle=bundle, status="published", finished_at=now) for bundle in bundles
    )
    for bundle, snapshot, job in zip(bundles, snapshots, jobs, strict=True):
        bundle.set_state(published=snapshot, published_at=now, last_sync=job)
    Tool.objects.bulk_create(
        Tool(
            bundle=bundle,
            name=tool["name"],
            exposed_name=f"{bundle}__{tool['name']}",
            definition=tool,
        )
        for bundle in bundles
        for tool in definitions
    )
    return bundles


def _added(name):
    return {"name": name, "path": "", "kind": "added", "breaking": False, "before": "", "after": ""}


def _minutes_ago(count):
    return timezone.now() - timedelta(minutes=count)


def _add_calls(numbers):
    """Add older calls. The first user and their team make all, so a member has many to read."""
    user = User.objects.get(username="user0000")
    team = Team.objects.get(name="team000")
    Call.objects.bulk_create(
        Call(
            id=uuid.uuid4(),
            started_at=_minutes_ago(n / 10),
            caller_id=f"user:{user.pk}" if n % 2 else "key:0",
            caller_name="caller",
            user_id=user.pk if n % 2 else None,
            team_id=None if n % 2 else team.pk,
            route_key="route000",
            bundle_id="bundle000",
            method="tools/call",
            name="tool0",
            exposed_name=f"number-{n}-",
            duration_ms=1,
            outcome="ok",
            replayable=False,
        )
        for n in numbers
    )
    rollups.rebuild()
