"""Roll-ups: they count each call once, for those who may see it."""

from concurrent.futures import ThreadPoolExecutor
from datetime import timedelta

import pytest
from django.core.management import call_command
from django.db import connection
from django.db.models import Sum
from django.utils import timezone

from gateway import tasks
from gateway.callpath.records import CallRecord
from gateway.models import Call, CallRollup
from gateway.records import recorder, rollups, rows
from gateway.records.sharing import share_call
from gateway.records.totals import Level, rollups_open_to
from portal.pages import change_review
from portal.pages.charts import charts_for
from registry.access.callers import Caller
from registry.access.decisions import Access
from registry.directory.published import Directory, PublishedBundle
from registry.lib import jsontext
from registry.models import Bundle, PortalSettings
from registry.sources.spec import BundleSpec

pytestmark = pytest.mark.usefixtures("database")

ADMIN = Caller("user:1", "root", ("admin",), user_id=1)
ANN = Caller("user:2", "ann", roles=((7, "tester"),), user_id=2)
BOB = Caller("user:3", "bob", roles=((7, "viewer"),), user_id=3)
ANNS_KEY = Caller("key:1", "laptop", user_id=2)
TEAM_KEY = Caller("key:2", "ci", team_id=7)
OTHER_KEY = Caller("key:3", "other", team_id=8)


def access_of(caller):
    return Access(caller, Directory(teams={7: TEAM_KEY, 8: OTHER_KEY}))


def call_by(caller, name="echo", *, bundle_id="up", hours_ago=0, is_error=False):
    bundle = PublishedBundle(BundleSpec(bundle_id, "mcp"))
    call = CallRecord(caller, "", bundle, "tools/call", name, name, {})
    call.started_at -= timedelta(hours=hours_ago)
    call.duration_ms = 10
    call.reply = {"isError": is_error}
    return call


def record(*calls):
    records = recorder.Recorder()
    for call in calls:
        records.add(call)
    records.flush()
    assert records.waiting == 0


def counted(caller, unit=rollups.DAY):
    """The number of calls that the caller sees, which must be the same at each level."""
    totals = {
        rollups_open_to(access_of(caller), level, unit, unit.starts()).aggregate(
            total=Sum("calls", default=0)
        )["total"]
        for level in (Level.CALLER, Level.TOOL, Level.BUNDLE)
    }
    [total] = totals
    return total


@pytest.mark.parametrize("then", [lambda: None, rollups.fold, rollups.rebuild, tasks.prune])
def test_each_caller_counts_the_calls_that_it_may_see(then):
    record(call_by(ANN), call_by(ANNS_KEY), call_by(TEAM_KEY, hours_ago=3))
    rollups.fold()
    record(call_by(ANN, is_error=True), call_by(OTHER_KEY, hours_ago=72))
    record(call_by(ANN, bundle_id="tab:1"), call_by(ANN, hours_ago=40 * 24))
    then()
    assert [counted(caller) for caller in (ADMIN, ANN, BOB, ANNS_KEY)] == [5, 4, 1, 1]
    assert [counted(ADMIN, unit) for unit in rollups.UNITS] == [3, 4, 5]
    charts = charts_for(access_of(ANN), "day")
    [(_, figures)] = charts["bundles"]
    assert [chart.figure for chart in figures] == [4, 1, 10]
    assert [(tool["name"], tool["call_count"]) for tool in charts["failing"]] == [("echo", 4)]


def test_the_top_tool_may_be_in_a_quiet_bundle():
    calls = [call_by(ANN, name, bundle_id=f"wide{n}") for n in range(6) for name in "abcd"]
    record(*calls, *(call_by(ANN, "top", bundle_id="narrow") for _ in range(3)))
    [top, *others] = charts_for(access_of(ADMIN), "day")["busiest"]
    assert (top["name"], top["call_count"], len(others)) == ("top", 3, 4)


def test_a_review_counts_all_days_of_the_latest_callers(monkeypatch):
    monkeypatch.setattr(change_review, "MAX_CALLERS_SHOWN", 1)
    record(call_by(TEAM_KEY, hours_ago=200), call_by(ANN, hours_ago=200))
    rollups.fold()
    record(call_by(ANN), call_by(TEAM_KEY, "unchanged"))
    for reader, expected in [(ADMIN, ("ann", 2)), (BOB, ("ci", 1))]:
        [use] = change_review._recent_callers(access_of(reader), Bundle(bundle_id="up"), {"echo"})
        assert (use["caller_name"], use["count"]) == expected


def test_a_shared_call_moves_to_its_team_and_back():
    call = call_by(ANN)
    record(call)
    rollups.fold()
    assert not share_call(access_of(BOB), call.id, 7)
    assert share_call(access_of(ANN), call.id, 7)
    assert [counted(caller) for caller in (ADMIN, ANN, BOB)] == [1, 1, 1]
    rollups.fold()
    share_call(access_of(ANN), call.id, None)
    assert [counted(caller) for caller in (ADMIN, ANN, BOB)] == [1, 1, 0]


def test_a_batch_that_is_written_again_counts_once():
    row = rows.row_of(call_by(ANN))
    for _ in range(2):
        rows.insert([rows.EncodedRow(row.id, jsontext.encode(row))])
    assert (Call.objects.count(), counted(ADMIN)) == (1, 1)


def test_replicas_that_record_and_fold_at_once_lose_no_count():
    def replica(names):
        for _ in range(10):
            record(*(call_by(ANN, name) for name in names))
            rollups.fold()
        connection.close()

    with ThreadPoolExecutor() as threads:
        list(threads.map(replica, ["abcde", "edcba"]))
    assert counted(ADMIN) == 100


def test_a_fold_takes_as_many_steps_as_it_needs(monkeypatch):
    monkeypatch.setattr(rollups, "FOLD_ROWS", 2)
    # The last name is longer than an entry of a PostgreSQL index can be.
    long_name = "".join(chr(0x20000 + number * 7919 % 40_000) for number in range(2000))
    record(*(call_by(ANN, name) for name in [*"abcd", long_name]))
    rollups.fold()
    assert (CallRollup.objects.filter(level=Level.FRESH).count(), counted(ADMIN)) == (0, 5)


def test_rollups_go_with_their_calls():
    record(call_by(ANN), call_by(OTHER_KEY, hours_ago=5 * 24))
    PortalSettings.objects.create(call_retention_days=2)
    tasks.prune()
    assert set(CallRollup.objects.values_list("caller_name", flat=True)) == {"", "ann"}
    assert CallRollup.objects.filter(start__lt=timezone.now() - timedelta(days=2)).count() == 0


def test_the_migration_counts_the_records_of_the_first_release():
    record(call_by(ANN), call_by(TEAM_KEY))
    call_command("migrate", "gateway", "0004", verbosity=0)
    call_command("migrate", "gateway", verbosity=0)
    assert (counted(ADMIN), counted(BOB)) == (2, 1)
