"""Suites that the portal stores and runs."""

import json
import signal
import threading
from xml.etree import ElementTree

import pytest

from tests.servers import faulty
from tests.servers.scripted import text
from tests.support.commands import run_toolwharf
from tests.support.waiting import WAIT_SECONDS, eventually, read_until

ECHO = {"request": {"method": "tools/call", "params": {"name": "echo"}}}
SAYS_ECHO = ECHO | {"assert": [{"path": "$.content[0].text", "equals": "echo"}]}


@pytest.fixture
def shop(portal, upstream):
    upstream.offer("echo", "other", resources=[{"uri": "memo://today", "name": "today"}])
    portal.add_bundle("shop", **upstream.bundle)
    return upstream


def add_suite(portal, cases, **fields):
    body = {"name": "Smoke", "cases": cases, **(fields or {"bundleId": "shop"})}
    return portal.ok("POST", "/api/suites", body)["id"]


def start(portal, suite_id, query="", key="admin"):
    return portal.api("POST", f"/api/suites/{suite_id}/runs{query}", key=key)


def ended(portal, run_id):
    return read_until(
        lambda: portal.ok("GET", f"/api/runs/{run_id}"),
        lambda run: run["status"] in ("passed", "failed"),
    )


def test_ci_starts_a_suite_waits_and_gets_junit(portal, shop, tmp_path):
    suite_id = add_suite(portal, {"says": SAYS_ECHO})
    key = portal.new_key(f"suite:{suite_id}", "bundle:shop", "sync:shop")
    run = start(portal, suite_id, key=key).json()
    results = [{"name": "says", "status": "pass", "detail": ""}]
    assert run == {
        "id": run["id"],
        "suiteId": suite_id,
        "status": "passed",
        "passed": 1,
        "failed": 0,
        "results": results,
    }
    xml = portal.api("GET", f"/api/runs/{run['id']}?format=junit", key=key).content
    assert ElementTree.fromstring(xml).find("*/testcase").get("name") == "says"
    assert portal.calls("shop")[0]["caller_name"] == "agent"

    def from_ci(*arguments):
        return run_toolwharf(*arguments, "--portal", portal.url, env={"PORTAL_KEY": key})

    shop.on_call(lambda call: text("<changed>\x00"))
    ran = from_ci("suite", "start", suite_id, "--junit", tmp_path / "r.xml")
    assert (ran.returncode, ran.stdout.endswith("Total: 0/1 tests passed\n")) == (1, True)
    failure = ElementTree.parse(tmp_path / "r.xml").find("*/*/failure")
    assert failure.text == r'$.content[0].text: expected "echo", got "<changed>\u0000"'
    assert from_ci("sync", "shop").stdout == "shop: unchanged. Tools: 2.\n"
    refused = from_ci("suite", "start", suite_id + 1)
    assert (refused.returncode, "HTTP 403" in refused.stderr) == (1, True)


def test_a_run_has_the_rights_of_whoever_started_it(portal, shop):
    suite_id = add_suite(portal, {"says": SAYS_ECHO})
    assert start(portal, suite_id, key=portal.new_key("bundle:shop")).status_code == 403
    for scopes, detail in [((), "the scope bundle:shop"), (("tool:shop/other",), "Unknown tool")]:
        run = start(portal, suite_id, key=portal.new_key(f"suite:{suite_id}", *scopes)).json()
        assert (run["status"], detail in run["results"][0]["detail"]) == ("failed", True)
    assert shop.called() == []
    other = portal.new_key(f"suite:{suite_id + 1}")
    assert portal.api("GET", f"/api/runs/{run['id']}", key=other).status_code == 404
    assert portal.api("GET", f"/api/suites/{suite_id}", key=other).status_code == 403


@pytest.mark.slow
def test_a_schedule_runs_as_the_last_editor_for_as_long_as_it_may(portal, shop):
    editor = portal.ok("POST", "keys", {"name": "editor", "scopes": ["admin"]})
    suite_id = add_suite(portal, {"says": SAYS_ECHO})
    portal.ok("PATCH", f"/api/suites/{suite_id}", {"intervalMinutes": 60}, key=editor["key"])

    def next_run(count):
        portal.sql("UPDATE testbench_suite SET next_run_at = '2020-01-01'")
        rows = eventually(
            lambda: portal.sql("SELECT * FROM testbench_suiterun ORDER BY id")[count:]
        )
        assert [(row["trigger"], row["caller_name"]) for row in rows] == [("schedule", "editor")]
        return ended(portal, rows[0]["id"])

    assert next_run(0)["status"] == "passed"
    portal.ok("DELETE", f"keys/{editor['id']}")
    assert "may no longer run it" in next_run(1)["results"][0]["detail"]
    assert len(shop.called()) == 1


@pytest.mark.once
def test_a_dead_upstream_is_not_the_error_that_a_case_expects(portal, shop):
    portal.add_route("r", "shop")
    request = {"method": "tools/call", "params": {"name": "shop__echo"}}
    suite_id = add_suite(
        portal, {"refuses": {"request": request, "expect_error": True}}, routeKey="r"
    )
    shop.on_call(lambda call: text("No") | {"isError": True})
    assert start(portal, suite_id).json()["status"] == "passed"
    shop.stop()
    assert "The bundle 'shop' failed" in start(portal, suite_id).json()["results"][0]["detail"]


@pytest.mark.once
@pytest.mark.slow
def test_max_ms_leaves_out_the_start_of_a_process(portal):
    portal.add_bundle("shop", command=faulty.command("slow-start"), era="legacy")
    request = {"method": "tools/call", "params": {"name": "add"}}
    suite_id = add_suite(portal, {"quick": {"request": request, "max_ms": 0.0001}})
    case = ElementTree.fromstring(start(portal, suite_id, "?format=junit").content).find("*/*")
    counted_ms = float(case.find("failure").text.split()[-2])
    # The process cannot start in under a second, however fast the machine is.
    assert float(case.get("time")) * 1000 - counted_ms > 900


def test_progress_shows_while_it_runs_and_it_can_be_cancelled(portal, bench, shop):
    shop.on_call(lambda call: text("echo") if call.params["name"] == "echo" else shop.hang(call))
    hangs = {"request": {"method": "tools/call", "params": {"name": "other"}}}
    suite_id = add_suite(portal, {"says": SAYS_ECHO, "hangs": hangs, "never": ECHO})
    started = start(portal, suite_id, "?wait=0")
    run_id = started.json()["id"]
    assert started.status_code == 202
    eventually(lambda: portal.ok("GET", f"/api/runs/{run_id}")["passed"] == 1)
    assert portal.api("GET", f"/api/runs/{run_id}?format=junit").status_code == 409
    assert portal.sync("shop").status_code == 200
    bench.post(f"suites/runs/{run_id}/cancel")
    assert "cancelled it" in ended(portal, run_id)["results"][-1]["detail"]
    assert [call["outcome"] for call in portal.calls("shop", 2)] == ["ok", "cancelled"]


@pytest.mark.once
@pytest.mark.slow
def test_a_run_whose_worker_dies_fails_and_is_not_repeated(new_portal, upstream):
    portal, has_begun = new_portal().start(), threading.Event()
    upstream.on_call(lambda call: has_begun.set() or upstream.hang(call))
    portal.add_bundle("shop", **upstream.bundle)
    run_id = start(portal, add_suite(portal, {"hangs": ECHO}), "?wait=0").json()["id"]
    assert has_begun.wait(WAIT_SECONDS)
    portal.stop(signal.SIGKILL)
    assert ended(portal.start(), run_id)["results"][-1]["detail"] == "Its worker stopped."
    assert len(upstream.called()) == 1


@pytest.mark.once
def test_a_broken_suite_is_refused_and_changes_nothing(portal, bench, shop):
    suite_id = add_suite(portal, {"says": SAYS_ECHO})
    before = portal.ok("GET", f"/api/suites/{suite_id}")
    for body, name in [
        ({"source": "a: ["}, "source"),
        ({"cases": {"a": {"requst": {}}}}, "source"),
        ({"routeKey": "absent"}, "routeKey"),
        ({"intervalMinutes": 0}, "intervalMinutes"),
    ]:
        assert list(portal.api("PATCH", f"/api/suites/{suite_id}", body).json()["errors"]) == [name]
    stale = {"name": "Mine", "source": json.dumps({"a": ECHO}), "stamp": "0"}
    assert (
        "has changed after you opened it" in bench.post("suites/save", stale, suite=suite_id).text
    )
    assert portal.ok("PUT", f"/api/suites/{suite_id}", before) == before


@pytest.mark.once
@pytest.mark.slow
def test_agents_calls_saved_as_tests_pass_against_the_bare_server(portal, bench, shop, tmp_path):
    portal.add_route("r", {"bundleId": "shop", "overrides": {"echo": {"name": "renamed"}}})
    agent = portal.agent("/mcp/r")
    agent.say("renamed", text="{{plain}}")
    agent.result("resources/read", {"uri": "mcp://shop/memo://today"})
    forms = [{"arguments": r'{"text": "\\{{plain}}"}'}, {"uri": "memo://today"}]
    for owner in ("route:r", "bundle:shop"):
        into = owner
        for call, form in zip(portal.calls("shop", 2), forms, strict=False):
            page = bench.get("history", call=str(call["id"]), test="new").text
            assert "mcp://" not in page.partition("as a test")[2]
            rows = {"path": "$..text", "operator": "exists", "value": "true"}
            saved = bench.post(
                "history/save-as-test",
                {"case": "c", "into": into, **form, **rows},
                call=str(call["id"]),
            )
            into = json.loads(saved.headers["HX-Trigger"])["bench:go"]["url"].rpartition("=")[2]
        assert start(portal, into).json()["passed"] == 2
    (tmp_path / "s.json").write_bytes(bench.get("suites/export", suite=into).content)
    output = portal.output_of("suite", "run", tmp_path / "s.json", shop.url)
    assert output == "PASS  c\nPASS  c_2\nTotal: 2/2 tests passed\n"
    assert shop.called()[-1].arguments == {"text": "{{plain}}"}
