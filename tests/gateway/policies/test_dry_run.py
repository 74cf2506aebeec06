"""Trying a policy on recorded calls, and what an observing one counts."""

import uuid
from datetime import UTC, datetime, timedelta

import pytest

from gateway.models import Call
from gateway.policies import dry_run
from registry.access.callers import Caller
from registry.access.decisions import Access
from registry.directory.published import Directory
from registry.policies.published import PublishedPolicy

OUTSIDE = "!isUnder(args.path, '/srv')"


def tried(portal, query="", key="admin", **policy):
    body = {"name": "new", "action": "deny"} | policy
    return portal.ok("POST", f"policies?dryRun=true{query}", body, key=key)


def counts(portal, **policy):
    result = tried(portal, **policy)
    return result["matched"], result["undecided"]


@pytest.fixture
def traffic(portal, files, people):
    """Five calls: three by a member of sales, and two by the key `ci`."""
    portal.add_route("shop", "files")
    people.team("sales", routes=["shop"])
    member = people.member("sales")
    own = portal.agent(key=member.new_key())
    for name, path in (("read", "/srv/a"), ("read", "/etc/a"), ("purge", "/etc/b")):
        own.say(name, path=path)
    ci = portal.agent(key=portal.new_key("bundle:files", name="ci"))
    ci.say("write", path="/etc/c")
    ci.say("write", path="/etc/d", password="what a record does not keep")
    return member


def test_it_says_whose_calls_a_policy_would_have_refused_and_stores_nothing(portal, traffic):
    result = tried(portal, when=OUTSIDE)
    ids = [str(uuid.UUID(str(record["id"]))) for record in portal.calls("files", 5)]
    assert result == {
        "examined": 5,
        "matched": 3,
        "undecided": 1,
        "unevaluated": 0,
        "callers": [{"name": traffic.name, "calls": 2}, {"name": "ci", "calls": 1}],
        "callIds": ids[3:0:-1],
        "stoppedAt": None,
    }
    assert portal.ok("GET", "policies") == []
    assert tried(portal, when="args.size > 1")["unevaluated"] == 4
    assert tried(portal, "&since=2999-01-01T00:00:00+00:00")["examined"] == 0
    portal.sql("UPDATE gateway_call SET started_at = '2020-01-01 00:00:00' WHERE name = 'write'")
    assert [tried(portal, query)["examined"] for query in ("", "&since=2019-01-01T00:00:00Z")] == [
        3,
        5,
    ]


def test_it_knows_each_list_and_action_and_what_an_old_record_lacks(portal, traffic, web):
    by_team, by_user = {"teams": ["sales"]}, {"callers": [traffic.name]}
    for match in (by_team, by_user, {"routes": ["shop"]}):
        assert counts(portal, match=match) == (3, 0)
    assert counts(portal, action="approve", when="tool.destructive") == (1, 0)
    assert (counts(portal, action="hook", url=web.origin), web.requests) == ((5, 0), [])
    quota = {"action": "limit", "calls": 1, "per": "month"}
    assert [counts(portal, **quota, by=by) for by in ("user", "all")] == [(3, 0), (4, 0)]
    portal.add_policy("pinned", "pin", arguments={"path": "/srv"}, match={"tools": ["read"]})
    assert counts(portal, when=OUTSIDE) == (2, 1)

    portal.sql('UPDATE gateway_call SET "user" = NULL, teams = NULL')
    assert [counts(portal, match=match) for match in (by_team, by_user)] == [(0, 5), (0, 3)]
    assert counts(portal, match=by_team | {"tools": ["purge"]}) == (0, 1)
    assert counts(portal, **quota) == (2, 2)
    portal.ok("DELETE", "bundles/files")
    assert [counts(portal, when=when) for when in ("tool.readOnly", OUTSIDE)] == [(0, 5), (2, 1)]


@pytest.mark.once
def test_a_maintainers_dry_run_sees_only_calls_that_they_may_read(portal, traffic, people):
    portal.ok("PATCH", "bundles/files", {"team": "sales"})
    maintainer = people.member("sales", "maintainer")
    portal.agent(key=maintainer.new_key("/teams/sales/keys", name="ours")).say("read")
    result = tried(portal, key=maintainer.new_key(also="admin"))
    assert (result["examined"], result["callers"]) == (1, [{"name": "ours", "calls": 1}])


@pytest.mark.once
def test_an_edit_can_be_tried_and_bad_input_is_refused(portal, traffic):
    stored = portal.add_policy("new", "deny", when="false")
    assert counts(portal) == (5, 0)
    assert portal.ok("PATCH", "policies/new?dryRun=true", {"when": "tool.readOnly"})["matched"] == 2
    body = {"name": "other", "action": "deny"}
    for method, path, sent, cause in [
        ("POST", "policies?dryrun=true", body, "no such parameter"),
        ("POST", "policies?dryRun=true", body | {"when": "isUnder(args.a)"}, "two strings"),
        ("POST", "policies?dryRun=yes", body, "true or false"),
        ("POST", "policies?dryRun=true&since=Monday", body, "must be a time"),
        ("POST", "policies?since=2027-01-01T00:00:00Z", body, "only for dryRun"),
        ("POST", "policies?dryRun=true", body | {"when": "arg.x"}, "Line 1, column"),
        ("DELETE", "policies/new?dryRun=true", None, "no dry run"),
    ]:
        response = portal.api(method, path, sent)
        assert (response.status_code, cause in response.text) == (400, True), response.text
    assert portal.ok("GET", "policies") == [stored]
    quota = {"action": "limit", "calls": 9, "per": "month"}
    for since, examined in (("0001-01-01T00:00:00Z", 5), ("9999-12-31T23:59:59Z", 0)):
        assert tried(portal, f"&since={since}", **quota)["examined"] == examined


def test_batches_lose_no_call_of_the_same_moment_and_a_stop_is_told(database, monkeypatch):
    monkeypatch.setattr(dry_run, "BATCH", 3)
    first = datetime.now(UTC) - timedelta(hours=1)
    columns = {"method": "tools/call", "duration_ms": 1, "replayable": True}
    Call.objects.bulk_create(
        Call(id=uuid.uuid4(), started_at=first + timedelta(seconds=n // 5), **columns)
        for n in range(10)
    )
    arguments = (
        PublishedPolicy("all", "deny"),
        Access(Caller("key:1", "root", ("admin",)), Directory()),
    )
    assert len(set(dry_run.try_policy(*arguments).call_ids)) == 10
    answers = iter([True] * 5 + [False])
    stopped = dry_run.try_policy(*arguments, is_wanted=lambda: next(answers))
    assert (stopped.examined, stopped.stopped_at) == (5, first + timedelta(seconds=1))


def test_each_observing_policy_counts_its_calls_until_it_is_edited(portal, files):
    portal.add_policy("folder", "deny", mode="observe", when=OUTSIDE)
    portal.add_policy("harm", "approve", mode="observe", when="tool.destructive")
    for name, path in (("read", "/srv"), ("read", "/etc"), ("purge", "/etc")):
        portal.agent().say(name, path=path)

    def observed(name):
        return portal.ok("GET", f"policies/{name}/observed")

    newest = portal.ok("GET", "/api/calls?policy=folder")["results"][0]
    assert [note["policy"] for note in newest["policies"]] == ["folder", "harm"]
    callers = [{"name": "root", "calls": 1}]
    assert observed("harm") == {"matched": 1, "callers": callers, "callIds": [newest["id"]]}
    assert observed("folder")["matched"] == 2
    portal.ok("PATCH", "policies/folder", {"when": "true"})
    assert observed("folder")["matched"] == 0


@pytest.mark.once
def test_people_whose_keys_have_one_name_are_told_apart(portal, files, people):
    people.team("sales", bundles=["files"])
    portal.add_policy("watch", "deny", mode="observe")
    members = [people.member("sales") for _ in range(2)]
    for member in members:
        portal.agent(key=member.new_key(name="laptop")).say("read")
    for result in (tried(portal), portal.ok("GET", "policies/watch/observed")):
        assert {each["name"] for each in result["callers"]} == {each.name for each in members}
