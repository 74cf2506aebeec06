"""Call records: what they hold, and how they are written and pruned."""

import asyncio
import json
import uuid
from datetime import timedelta

import httpx2
import pytest
from django.db import connection
from django.db.backends.utils import CursorWrapper
from django.test.utils import CaptureQueriesContext
from django.utils import timezone

from gateway import tasks
from gateway.callpath.records import CallRecord
from gateway.models import Call
from gateway.records import recorder
from gateway.service import Gateway
from registry.access.callers import ANONYMOUS, Caller
from registry.directory.live import live
from registry.directory.published import PublishedBundle
from registry.models import AppKey, Bundle, PortalSettings, retention
from registry.sources.spec import BundleSpec
from registry.sync.running import run_job
from tests.servers.scripted import Failure, text
from tests.servers.web import DROP
from tests.support.waiting import eventually


def test_a_call_is_recorded(portal, upstream, era):
    portal.add_bundle("up", **upstream.bundle)
    portal.add_route("r", "up")
    key = portal.ok("POST", "keys", {"name": "build-bot"})
    portal.agent("/mcp/r", era, key["key"]).call("up__echo", n=9007199254740993)
    [call] = portal.calls("up")
    assert (
        call.items()
        >= {
            "caller_name": "build-bot",
            "route_key": "r",
            "name": "echo",
            "exposed_name": "up__echo",
            "outcome": "ok",
            "arguments": '{"n":9007199254740993}',
            "replayable": True,
        }.items()
    )
    assert (json.loads(call["reply"])["content"][0]["text"], call["duration_ms"] > 0) == (
        "echo",
        True,
    )
    eventually(lambda: portal.ok("GET", f"keys/{key['id']}")["lastUsedAt"])


def test_each_ending_has_its_outcome(portal, upstream):
    def refuse(call):
        raise Failure(-32000, "no")

    def call_with(handler):
        upstream.on_call(handler)
        portal.agent().exchange("tools/call", {"name": "up__echo"})

    portal.add_bundle("up", **upstream.bundle)
    for handler in (lambda call: text("x") | {"isError": True}, refuse, lambda call: DROP):
        call_with(handler)
    portal.ok("PATCH", "bundles/up", {"timeoutSeconds": 0.5})
    call_with(upstream.hang)
    assert [call["outcome"] for call in portal.calls("up", 4)] == [
        "tool_error",
        "error",
        "failed",
        "timeout",
    ]


def test_bodies_are_redacted_and_capped(portal, upstream):
    portal.add_bundle("up", **upstream.bundle)
    portal.agent().call("up__echo", password="hunter2", odd="\x00\ud800")
    portal.agent().call("up__echo", password="hunter2", big="x" * 200_000)
    redacted, cut = portal.calls("up", 2)
    assert json.loads(redacted["arguments"]) == {"password": "[REDACTED]", "odd": "\x00\ud800"}
    assert ("hunter2" in cut["arguments"], len(cut["arguments"]) < 70_000) == (False, True)
    assert not redacted["replayable"]
    assert not cut["replayable"]


def test_a_bundle_can_turn_bodies_off(portal, upstream):
    portal.add_bundle("up", **upstream.bundle, recordBodies=False)
    portal.agent().call("up__echo", private="x")
    [call] = portal.calls("up")
    assert (call["arguments"], call["reply"], call["outcome"]) == ("", "", "ok")


def test_calls_past_the_retention_go(database):
    for days in (1, 3):
        started_at = timezone.now() - timedelta(days=days)
        Call.objects.create(
            id=uuid.uuid4(), name=days, started_at=started_at, duration_ms=1, replayable=False
        )
    tasks.prune()
    assert Call.objects.count() == 2
    PortalSettings.objects.create(call_retention_days=2)
    tasks.prune()
    assert Call.objects.get().name == "1"


@pytest.mark.parametrize("name", ["up__echo", "shop__echo"])
def test_a_warm_call_makes_no_query(database, upstream, manifest, monkeypatch, name):
    for bundle in (
        Bundle(bundle_id="up", **upstream.bundle),
        Bundle(bundle_id="shop", url=manifest.url),
    ):
        bundle.save()
        run_job(bundle.jobs.get().pk)
    headers = {"X-Api-Key": AppKey(name="agent", scopes=["bundle:*"]).issue()}
    live.refresh()
    gateway = Gateway(live)
    # Patched on the class, so that a query from any thread counts.
    queries, execute = [], CursorWrapper._execute_with_wrappers
    monkeypatch.setattr(
        CursorWrapper,
        "_execute_with_wrappers",
        lambda cursor, sql, *args, **kwargs: (
            queries.append(sql) or execute(cursor, sql, *args, **kwargs)
        ),
    )

    async def call_20_times():
        message = {"jsonrpc": "2.0", "id": 1, "method": "tools/call", "params": {"name": name}}
        async with httpx2.AsyncClient(transport=httpx2.ASGITransport(gateway.endpoint)) as client:
            replies = [
                await client.post("http://portal/mcp", json=message, headers=headers)
                for _ in range(20)
            ]
        await gateway.close()
        return [reply.json()["result"].get("isError", False) for reply in replies]

    assert (asyncio.run(call_20_times()), queries) == ([False] * 20, [])
    gateway.recorder.flush()
    assert sum(sql.startswith("INSERT") for sql in queries) == 1
    assert Call.objects.count() == 20


@pytest.mark.parametrize(("bound", "size"), [("MAX_BUFFERED", 3), ("MAX_BUFFERED_BYTES", 3600)])
def test_past_its_bound_the_recorder_drops_the_oldest(database, monkeypatch, bound, size):
    monkeypatch.setattr(recorder, bound, size)
    dropped, bundle = [], PublishedBundle(BundleSpec("up", "mcp"))
    records = recorder.Recorder(dropped.append)
    for number in range(5):
        records.add(
            CallRecord(ANONYMOUS, "", bundle, "tools/call", str(number), "😀", {"a": "x" * 900})
        )
    records.flush()
    assert sorted(Call.objects.values_list("name", "exposed_name")) == [(n, "😀") for n in "234"]
    assert (sum(dropped), records.waiting) == (2, 0)


def call_of(caller=ANONYMOUS, **arguments):
    bundle = PublishedBundle(BundleSpec("up", "mcp"))
    return CallRecord(caller, "", bundle, "tools/call", "echo", "echo", arguments, reply={})


def test_bodies_that_wait_to_be_cut_are_capped_in_bytes(database, monkeypatch, caplog):
    monkeypatch.setattr(recorder, "MAX_UNCUT_BYTES", 100_000)
    records = recorder.Recorder()
    for _ in range(2):
        for _ in range(3):
            records.add(call_of(rows=[{"text": "x" * 100}] * 400))
        records.flush()
    assert (Call.objects.count(), Call.objects.filter(arguments="").count()) == (6, 2)
    assert "without arguments and replies" in caplog.text


def test_a_batch_is_capped_in_bytes(database, monkeypatch):
    monkeypatch.setattr(recorder, "BATCH_BYTES", 1500)
    records = recorder.Recorder()
    for _ in range(6):
        records.add(call_of(text="x" * 1000))
    with CaptureQueriesContext(connection) as queries:
        records.flush()
    assert sum(query["sql"].startswith("INSERT") for query in queries) == 3
    assert Call.objects.count() == 6


def test_one_statement_stores_the_last_call_of_all_keys(database):
    later = timezone.now() + timedelta(hours=1)
    keys = AppKey.objects.bulk_create(
        AppKey(name="agent", hash=str(number), last_used_at=None if number else later)
        for number in range(50)
    )
    calls = [call_of(Caller(f"key:{key.pk}", key.name)) for key in keys]
    records = recorder.Recorder()
    for call in calls:
        records.add(call)
    with CaptureQueriesContext(connection) as queries:
        records.flush()
    assert sum("registry_appkey" in query["sql"] for query in queries) == 1
    stored = AppKey.objects.order_by("pk").values_list("last_used_at", flat=True)
    assert list(stored) == [later, *(call.started_at for call in calls[1:])]


def test_clean_up_deletes_in_steps(database, monkeypatch):
    monkeypatch.setattr(retention, "STEP_ROWS", 2)
    long_ago = timezone.now() - timedelta(days=1000)
    Call.objects.bulk_create(
        Call(id=uuid.uuid4(), started_at=long_ago, duration_ms=1, replayable=False)
        for _ in range(9)
    )
    with CaptureQueriesContext(connection) as queries:
        tasks.prune()
    assert sum(query["sql"].startswith("DELETE") for query in queries) == 5
    assert not Call.objects.exists()
