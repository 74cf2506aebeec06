"""What each role may do, and what belongs to a team."""

import json
import re
import threading
from concurrent.futures import ThreadPoolExecutor

import pytest
from websockets.exceptions import ConnectionClosed
from websockets.sync.client import connect

from tests.servers.scripted import tool
from tests.support.bench import text_in
from tests.support.waiting import WAIT_SECONDS, eventually

ECHOES = {"echoes": {"request": {"method": "tools/call", "params": {"name": "echo"}}}}


@pytest.mark.once
def test_a_user_with_no_team_is_told_whom_to_ask(portal, people, shop):
    person = people.member("blue")
    people.set_role("blue", person, None)
    for path in ("/", "/bench/tools"):
        page = text_in(person.get(path).text)
        assert "no team yet" in page
        assert "one of these admins: admin" in page
        assert "shop" not in page
    assert person.get("/api/test/tools").json() == []


def test_a_personal_key_follows_what_its_owner_may_do_now(portal, people, shop):
    person = people.member("blue")
    key = person.new_key(also="admin")
    agent = portal.agent(key=key)
    assert list(agent.tools()) == ["up__echo"]
    assert agent.say("up__echo") == "echo"
    assert portal.api("GET", "keys", key=key).status_code == 403
    assert agent.error("resources/read", {"uri": "router://status"})

    people.set_role("blue", person, "viewer")
    assert list(agent.tools()) == ["up__echo"]
    for name, arguments in (("up__echo", {}), ("execute_tool", {"name": "up__echo"})):
        refusal = agent.error("tools/call", {"name": name, "arguments": arguments})
        assert "A viewer sees this" in refusal["message"]

    portal.ok("PATCH", "teams/red", {"bundles": ["up"], "members": {person.name: "tester"}})
    assert agent.say("up__wipe") == "wipe"
    people.disable(person)
    assert portal.api("POST", "/mcp", key=key).status_code == 401
    assert len(shop.called()) == 2


@pytest.mark.once
def test_a_role_counts_only_for_what_its_own_team_has(portal, people, shop):
    person = people.member("blue", "tester")
    portal.ok("PATCH", "teams/red", {"bundles": ["up"], "members": {person.name: "viewer"}})
    agent = portal.agent(key=person.new_key())
    assert set(agent.tools()) == {"up__echo", "up__wipe"}
    assert agent.say("up__echo") == "echo"
    assert "A viewer sees this" in person.bench.send("up__wipe", {})
    narrow = portal.agent(key=person.new_key(tools="route:shop"))
    assert list(narrow.tools()) == ["up__echo"]


def test_a_team_key_is_capped_by_its_team_and_its_calls_are_the_teams(portal, people, shop):
    maintainer, viewer = people.member("blue", "maintainer"), people.member("blue", "viewer")
    key = maintainer.new_key("/teams/blue/keys")
    agent = portal.agent(key=key)
    agent.say("up__echo", n=41)
    assert list(agent.tools()) == ["up__echo"]
    forged = maintainer.post(
        "/teams/blue/keys", {"name": "k", "tools": "route:back", "also": "admin"}
    )
    assert "not one of the available choices" in forged.text
    [call] = viewer.get("/api/calls").json()["results"]
    assert call["arguments"] == {"n": 41}
    assert people.member("red").get("/api/calls").json()["results"] == []

    portal.ok("PATCH", "teams/blue", {"routes": []})
    assert agent.tools() == {}
    portal.ok("DELETE", "teams/blue")
    assert portal.api("POST", "/mcp", key=key).status_code == 401


def test_a_call_is_its_makers_until_it_is_shared_with_a_team(portal, people, shop):
    maker, mate, outsider = people.member("blue"), people.member("blue"), people.member("red")
    portal.agent(key=maker.new_key()).say("up__echo")
    [call] = maker.get("/api/calls").json()["results"]

    def finds(person):
        return person.bench.get("history", call=call["id"]).status_code == 200

    assert not finds(mate)
    assert (
        "Shared with blue"
        in maker.bench.post("history/share", {"shared": "yes"}, call=call["id"]).text
    )
    assert finds(mate)
    assert not finds(outsider)
    assert (
        "Only whoever" in mate.bench.post("history/share", {"shared": "no"}, call=call["id"]).text
    )
    maker.bench.post("history/share", {"shared": "no"}, call=call["id"])
    assert not finds(mate)


def test_a_call_at_no_route_is_saved_as_a_test_of_the_teams_route(portal, people, shop):
    renamed = {"bundleId": "up", "overrides": {"echo": {"name": "say"}}}
    portal.ok("PATCH", "routes/shop", {"bundles": [renamed]})
    person = people.member("blue")
    call = person.request("POST", "/api/test/call", json={"name": "up__echo"}).json()["callId"]
    page = person.bench.get("history", call=call, test="new").text
    assert re.findall(r"A new one, of ([\w:]+)", page) == ["route:shop"]
    person.bench.post("history/save-as-test", {"case": "c", "into": "route:shop"}, call=call)
    [suite] = portal.ok("GET", "/api/suites")
    assert '"say"' in suite["source"]
    assert portal.ok("POST", f"/api/suites/{suite['id']}/runs")["passed"] == 1


def test_environments_and_saved_connections_are_the_teams(portal, people, shop):
    first, second, outsider = people.member("blue"), people.member("blue"), people.member("red")
    for person in (first, outsider):
        assert person.bench.set_variables({"a": "b"}, name="staging").status_code == 204
    assert "another environment" in second.bench.set_variables({"a": "b"}, name="staging").text
    tab, page = first.bench.connect(url=shop.url)
    assert "wipe" in page
    assert "Rendered wipe" in first.bench.send("wipe", {}, tab=tab).replace(" Raw", "")
    first.bench.post("tabs/save", {"name": "the shop"}, tab=tab)
    assert "blue / the shop" in second.bench.get("tools").text
    assert "blue /" not in outsider.bench.get("tools").text
    assert "Only admins may run" in second.bench.connect(command="echo hello")[1]

    people.set_role("blue", first, "viewer")
    assert first.bench.states() == {}
    eventually(lambda: "Your roles have changed" in str(portal.ok("GET", "/api/logs")))


def test_a_teams_suite_borrows_nobodys_rights_or_secrets(portal, people, shop):
    tester = people.member("blue")
    suite = {"name": "s", "routeKey": "shop", "cases": ECHOES}
    refused = tester.request("POST", "/api/suites", json=suite | {"routeKey": "back"})
    assert "no route 'back'" in refused.json()["detail"]
    made = tester.request("POST", "/api/suites", json=suite).json()
    assert made["team"] == "blue"
    assert tester.post(f"/api/suites/{made['id']}/runs").json()["status"] == "passed"
    portal.ok("PATCH", "teams/blue", {"routes": []})
    assert portal.ok("POST", f"/api/suites/{made['id']}/runs")["status"] == "failed"
    portal.ok("PATCH", f"/api/suites/{made['id']}", {"team": None})
    assert portal.ok("POST", f"/api/suites/{made['id']}/runs")["status"] == "passed"

    portal.ok("PATCH", "teams/blue", {"routes": ["shop"]})
    people.set_role("red", tester, "tester")
    [red] = portal.sql("SELECT id FROM registry_team WHERE name = 'red'")
    saved = tester.bench.post("variables/save", {"name": "reds", "team": red["id"]})
    environment = saved.headers["HX-Trigger"].partition("environment=")[2].partition('"')[0]
    form = {
        "owner": "route:shop",
        "name": "s",
        "source": json.dumps(ECHOES),
        "environment": environment,
    }
    assert "same team" in tester.bench.post("suites/save", form).text


def test_only_the_owners_suites_gate_a_change(portal, people, shop):
    portal.ok("PATCH", "teams/red", {"bundles": ["up"]})
    portal.ok("PATCH", "bundles/up", {"publish": "tested"})
    suite = {"name": "s", "bundleId": "up", "cases": ECHOES, "team": "red"}
    suite = portal.ok("POST", "/api/suites", suite)
    shop.offer(tool("echo"), tool("wipe"), tool("new"))
    assert portal.sync("up").json()["status"] == "held"
    assert portal.sql("SELECT id FROM testbench_suiterun") == []
    portal.ok("PATCH", "bundles/up", {"team": "red"})
    portal.sync("up")
    eventually(lambda: "up__new" in portal.agent().tools())


def test_a_maintainer_runs_the_teams_own_http_bundles(portal, people, shop):
    maintainer = people.member("red", "maintainer")

    def api(method, path, **body):
        return maintainer.request(method, f"/api/portal/{path}", json=body or None)

    assert "only bundles with a URL" in api("POST", "bundles", bundleId="x", command="sh").text
    assert "no team 'blue'" in api("POST", "bundles", bundleId="x", team="blue", **shop.bundle).text
    assert (
        api("POST", "bundles", bundleId="mine", publish="review", **shop.bundle).json()["team"]
        == "red"
    )
    assert api("POST", "bundles/mine/sync").status_code == 200
    assert [each["bundleId"] for each in api("GET", "bundles").json()] == ["mine"]
    assert api("PATCH", "bundles/mine", team=None).status_code == 400
    assert api("PATCH", "bundles/mine", url=None, command="sh").status_code == 400

    shop.offer(tool("other"))
    held = api("POST", "bundles/mine/sync").json()["snapshotId"]
    assert "is held" in maintainer.get("/").text
    maintainer.post(f"/review/mine/{held}", {"action": "publish"})
    assert list(portal.agent(key=maintainer.new_key()).tools()) == ["mine__other"]


@pytest.mark.parametrize("loss", ["removed", "disabled", "demoted"])
@pytest.mark.slow
def test_a_loss_of_rights_ends_what_is_open(portal, people, shop, era, loss):
    person, arrived = people.member("blue"), threading.Semaphore(0)

    def hang(call):
        arrived.release()
        return shop.hang(call)

    shop.on_call(hang)
    key = person.new_key()
    agent, url = portal.agent("/mcp/shop", era, key), portal.url.replace("http", "ws") + "/ws/logs"
    with (
        ThreadPoolExecutor() as pool,
        agent.listening() as stream,
        connect(url, additional_headers=person.cookie, proxy=None, max_queue=None) as socket,
    ):
        call = pool.submit(agent.exchange, "tools/call", {"name": "up__echo"})
        person.bench.post("form/send", {"raw": "{}"}, panel="tools", name="up__echo")
        assert arrived.acquire(timeout=WAIT_SECONDS)
        assert arrived.acquire(timeout=WAIT_SECONDS)
        if loss == "disabled":
            people.disable(person)
            with pytest.raises(ConnectionClosed):
                list(iter(lambda: socket.recv(WAIT_SECONDS), None))
        else:
            people.set_role("blue", person, "viewer" if loss == "demoted" else None)
        assert all(
            "lost the right" in reply["error"]["message"] for reply in call.result(WAIT_SECONDS)
        )
        assert {row["outcome"] for row in portal.calls("up", 2)} <= {"error", "cancelled"}
        if loss != "demoted":
            assert all("result" in message for message in stream)


@pytest.mark.once
def test_an_open_log_stops_showing_a_former_teams_bundles(portal, people, shop):
    person, url = people.member("blue"), portal.url.replace("http", "ws") + "/ws/logs"
    with connect(url, additional_headers=person.cookie, proxy=None, max_queue=None) as socket:

        def hears_of_a_sync():
            job = portal.sync("up").json()["id"]
            eventually(lambda: f"Sync {job} " in str(portal.ok("GET", "/api/logs")))
            # The user's own sign-in is always shown, and marks the end.
            people.visitor().sign_in(person.name)
            heard = ""
            while "with a password" not in heard:
                heard += socket.recv(WAIT_SECONDS)
            return f"Sync {job} " in heard

        eventually(hears_of_a_sync)
        people.set_role("blue", person, None)
        eventually(lambda: not hears_of_a_sync())


@pytest.mark.once
def test_the_teams_api_names_what_is_wrong(portal, people, shop):
    for fields, cause in [
        ({"name": "blue"}, "already exists"),
        ({"name": "a b"}, "Start with a letter"),
        ({"name": "t", "routes": ["none"]}, "no route 'none'"),
        ({"name": "t", "members": {"nobody": "tester"}}, "no user 'nobody'"),
        ({"name": "t", "groups": {"staff": "boss"}}, "not a valid choice"),
    ]:
        assert cause in portal.api("POST", "teams", fields).json()["detail"]
    team = portal.ok("GET", "teams/blue")
    assert portal.ok("PUT", "teams/blue", team) == team | {"routes": ["shop"]}


@pytest.mark.once
def test_a_maintainer_takes_neither_others_names_nor_others_users(portal, people, shop):
    maintainer, other = people.member("red", "maintainer"), people.member("blue")
    portal.ok("PATCH", "bundles/up", {"toolNamePrefix": "wiki."})
    portal.new_key("bundle:once-deleted")

    def faults(**fields):
        reply = maintainer.request("POST", "/api/portal/bundles", json=shop.bundle | fields)
        return list(reply.json().get("errors", []))

    assert faults(bundleId="mine", toolNamePrefix="docs") == ["toolNamePrefix"]
    assert faults(bundleId="wiki") == faults(bundleId="once-deleted") == ["bundleId"]
    assert faults(bundleId="mine", toolNamePrefix="mine.") == []
    form = {"username": other.name, "role": "viewer"}
    assert "There is no member" in maintainer.post("/teams/red/members", form).text
    assert maintainer.post("/teams/red/members", form | {"add": ""}).status_code == 403


def test_signing_out_closes_the_log_and_disabling_is_for_good(portal, people, shop):
    person = people.member("blue")
    key, second = person.new_key(), people.visitor()
    second.sign_in(person.name)
    url = portal.url.replace("http", "ws") + "/ws/logs"
    with connect(url, additional_headers=second.cookie, proxy=None, max_queue=None) as socket:
        second.post("/logout")
        with pytest.raises(ConnectionClosed):
            list(iter(lambda: socket.recv(WAIT_SECONDS), None))
    people.disable(person)
    people.disable(person, is_active="on")
    assert portal.api("POST", "/mcp", key=key).status_code == 401
    assert person.get("/account").url.path == "/login"
    assert "Sign out" in person.sign_in(person.name).text


@pytest.mark.once
def test_a_teams_page_names_the_tool_that_a_warning_is_about(portal, people, manifest):
    people.team("blue")
    schema = {"type": "object", "properties": {"values": {"type": "array"}}}
    tool = {"name": "tally", "inputSchema": schema, "endpoint": "/", "annotations": {}, "_meta": {}}
    manifest.routes["/tally.json"] = {"bundleId": "shop", "tools": [tool]}
    portal.add_bundle("shop", url=f"{manifest.origin}/tally.json", team="blue")
    page = people.member("blue", "maintainer").get("/teams/blue/bundles/shop")
    assert "tally: inputSchema has an array with no items" in page.text
