"""The trail: refused calls, the cap on them, filters, exports, the scope audit and JSON events."""

import csv
import io
import json
import signal
from types import SimpleNamespace

import pytest

from gateway.records import refusal_cap
from tests.support.waiting import read_until

CALL = {"serverId": "files", "name": "read", "arguments": {"path": "/a/body"}}


def exported(portal, path, key="admin"):
    response = portal.api("GET", path, key=key)
    assert response.status_code == 200, response.text
    if "format=csv" in path:
        return list(csv.DictReader(io.StringIO(response.content.decode("utf-8-sig"), newline="")))
    return [json.loads(line) for line in response.text.splitlines()]


def test_each_kind_of_refusal_is_recorded(portal, files, people):
    people.team("blue", bundles=["files"])
    viewer = people.member("blue", "viewer")
    assert viewer.request("POST", "/api/test/call", json=CALL).status_code == 403
    agent = portal.agent()
    agent.error("tools/call", {"name": "files__nothing"})
    agent.error("prompts/get", {"name": "files__nothing"})
    agent.error("resources/read", {"uri": "nowhere://at/all"})
    portal.agent("/mcp").error_text("execute_tool", name="files__read", arguments={"path": 1})
    records = portal.listed_calls()[:5][::-1]
    assert [(each["method"], each["name"], each["outcome"]) for each in records] == [
        ("tools/call", "read", "denied"),
        ("tools/call", "files__nothing", "unknown"),
        ("prompts/get", "files__nothing", "unknown"),
        ("resources/read", "nowhere://at/all", "unknown"),
        ("tools/call", "read", "denied"),
    ]
    assert (records[0]["user"], records[0]["policy"]) == (viewer.name, None)
    assert "A viewer sees this" in records[0]["error"]["message"]
    assert "Invalid arguments" in records[-1]["error"]["message"]
    assert files.called() == []
    for record in records:
        assert people.admin.bench.get("history", call=record["id"]).status_code == 200


@pytest.mark.once
def test_the_records_of_refusals_are_masked(portal, files):
    portal.add_policy("private", "mask", detect=["email"])
    portal.agent().error("resources/read", {"uri": "nowhere://ann@example.com"})
    invalid = {"name": "files__read", "arguments": {"path": ["ann@example.com"]}}
    portal.agent("/mcp").error_text("execute_tool", **invalid)
    portal.agent().error("tools/call", {"name": "ann@example.com"})
    records = portal.listed_calls()[:3]
    assert all("[EMAIL]" in str(each) for each in records)
    assert "ann@" not in str(records)


def test_the_cap_counts_for_a_user_and_by_size_and_recovers():
    now = [0]
    cap = refusal_cap.RefusalCap(lambda: now[0])

    def admitted(count, size=100, outcome="denied", user_id=1):
        rows = (
            SimpleNamespace(
                outcome=outcome, user_id=user_id, user="ann", team_id=None, caller_id=f"key:{n}"
            )
            for n in range(count)
        )
        return sum(cap.admits(row, size) for row in rows)

    assert admitted(600) == 500
    assert (admitted(10, outcome="unknown"), admitted(10, outcome="ok")) == (0, 10)
    assert admitted(600, size=9 * 2048, user_id=2) == 50
    now[0] += 60
    assert admitted(600) == 30


@pytest.mark.once
def test_a_flood_is_capped_and_others_are_still_recorded(portal, files):
    portal.add_policy("closed", "deny", match={"tools": ["purge"]})
    flooder = portal.agent(key=portal.new_key("bundle:files"))
    for _ in range(150):
        flooder.error_text("purge", path="x " * 30_000)
    flooder.say("read")
    portal.agent().error_text("purge")
    others, allowed, *flood = portal.listed_calls("serverId=files")
    assert (others["callerName"], allowed["outcome"]) == ("root", "ok")
    assert 10 < len(flood) < 150
    assert "agent makes too many refused or unknown calls" in portal.output


def test_calls_are_filtered_by_time_user_and_team(portal, files, people):
    people.team("blue", bundles=["files"])
    people.team("blue-sky", bundles=["files"])
    ann, bob = people.member("blue"), people.member("blue-sky")
    for key in (ann.new_key(), bob.new_key(), people.admin.new_key("/teams/blue/keys")):
        portal.ok("POST", "/api/test/call", CALL, key=key)
    of_team, of_bob, of_ann = portal.listed_calls("serverId=files")
    middle = of_bob["startedAt"]
    for query, expected in {
        f"user={ann.name}": [of_ann],
        "user=nobody": [],
        "team=blue": [of_team, of_ann],
        "team=blue-sky": [of_bob],
        "team=.*": [],
        f"since={middle}": [of_team, of_bob],
        f"until={middle}": [of_bob, of_ann],
        f"until={of_team['startedAt'][:10]}": [of_team, of_bob, of_ann],
    }.items():
        filters = f"serverId=files&{query}"
        assert portal.listed_calls(filters) == expected
        assert exported(portal, portal.calls_path(f"{filters}&format=jsonl")) == expected
    page = people.admin.bench.get("history", team="blue", user=ann.name, since=middle[:10]).text
    assert (of_ann["id"] in page, of_team["id"] in page) == (True, False)
    assert f"user={ann.name}&amp;team=blue&amp;since={middle[:10]}T00" in page
    assert of_ann["id"] not in people.admin.bench.get("history", until="2020-01-01").text
    assert [each["id"] for each in bob.get("/api/calls?team=blue").json()["results"]] == []
    assert bob.get("/api/calls?format=jsonl").text.count("\n") == 1
    for query, name in (("since=yesterday", "since"), ("format=xml", "format")):
        assert name in portal.api("GET", f"/api/calls?{query}").json()["errors"]


def test_an_export_has_every_call_once_and_no_formula(portal, files):
    agent = portal.agent()
    for number in range(210):
        agent.say("read", path=str(number))
    first = portal.calls("files", 210)[0]["started_at"]
    portal.sql(f"UPDATE gateway_call SET started_at = '{first}' WHERE started_at > '{first}'")
    agent.error("tools/call", {"name": '=HYPERLINK("x");+1'})
    rows = exported(portal, portal.calls_path("format=csv"))
    assert rows[0]["name"] == """'=HYPERLINK("x");'+1"""
    paths = [json.loads(row["arguments"])["path"] for row in rows if row["serverId"] == "files"]
    assert sorted(map(int, paths)) == list(range(210))


def test_the_scope_audit_reads_the_trail_and_every_call_without_bodies(portal, files):
    call_id = portal.ok("POST", "/api/test/call", CALL)["callId"]
    auditor = portal.new_key("audit", "bundle:files", name="auditor")
    portal.ok("POST", "/api/test/call", CALL | {"arguments": {"path": "own"}}, key=auditor)
    own, others = portal.listed_calls("serverId=files", auditor)
    assert own["arguments"] == {"path": "own"}
    assert (others["id"], others["arguments"], others["result"]) == (call_id, None, None)
    assert portal.ok("GET", f"/api/calls/{call_id}", key=auditor) == others
    for name in ("csv", "jsonl"):
        assert "/a/body" not in str(exported(portal, f"/api/calls?format={name}", auditor))
    assert portal.api("POST", f"/api/calls/{call_id}/replay", key=auditor).status_code == 404
    assert portal.api("GET", "bundles", key=auditor).status_code == 403

    page = portal.ok("GET", "/api/audit?limit=2", key=auditor)
    export, new_key = page["results"]
    assert (export["actor"], export["detail"]) == ("key 'auditor'", "Exported: format=csv")
    assert "auditor" in new_key["subject"]
    assert (
        portal.ok("GET", page["next"].removeprefix(portal.url))["results"][0]["id"] < export["id"]
    )
    since = f"/api/audit?since={new_key['time']}"
    assert exported(portal, f"{since}&format=jsonl", auditor) == [export, new_key]
    assert exported(portal, f"{since}&until={new_key['time']}&format=csv")[0]["topic"] == "key"
    assert portal.api("GET", "/api/audit", key=portal.new_key("bundle:*")).status_code == 403


@pytest.mark.once
def test_each_call_and_each_audit_entry_is_one_json_event_with_no_body(new_portal, upstream):
    portal = new_portal(PORTAL_LOG_FORMAT="json").start()
    portal.add_bundle("up", **upstream.bundle)
    portal.agent().say("echo", text="a-private-body")
    portal.agent().error("tools/call", {"name": "nothing"})
    unknown, call = read_until(portal.listed_calls, lambda records: len(records) == 2)
    [entry] = portal.ok("GET", "/api/audit?limit=1")["results"]
    portal.stop(signal.SIGTERM)

    lines = list(map(json.loads, portal.output.splitlines()))
    first, second = [line for line in lines if line["logger"] == "toolwharf.call"]
    same = "callerId callerName user teams client routeKey method name exposedName outcome policy"
    expected = {name: call[name] for name in (*same.split(), "durationMs", "startedAt", "parentId")}
    expected |= {"event": "call", "callId": call["id"], "bundleId": "up", "recorded": True}
    assert first.keys() - expected.keys() == {"time", "level", "logger", "message"}
    assert {name: first[name] for name in expected} == expected
    assert (second["callId"], second["outcome"]) == (unknown["id"], "unknown")
    [event] = [line for line in lines if line.get("auditId") == entry["id"]]
    assert all(event[name] == entry[name] for name in ("topic", "actor", "subject", "detail"))
    assert "a-private-body" not in portal.output
