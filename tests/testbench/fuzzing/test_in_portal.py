"""Fuzzing through the call path: the Fuzz panel and its API."""

import html
import re
import threading

import pytest

from tests.servers import planted
from tests.servers.scripted import Failure, text, tool
from tests.servers.web import Reply
from tests.support.bench import text_in
from tests.support.processes import is_alive
from tests.support.waiting import WAIT_SECONDS

COUNT = {"type": "object", "properties": {"n": {"type": "integer"}}}


def fuzz(portal, **fields):
    report = portal.ok("POST", "/api/test/fuzz", {"seed": 1, "examples": 8, **fields})
    return report, {result["name"]: result for result in report["results"]}


def test_a_crash_in_the_bench_becomes_a_case_and_spares_the_agents(portal, bench, tmp_path):
    pids = tmp_path / "pids"
    command = planted.command("exits_above_a_limit", "writes")
    portal.add_bundle("shop", command=command, env={"PIDS": str(pids)})
    agent = portal.agent("/mcp/bundles/shop")
    agent.say("exits_above_a_limit", page=1)
    before = pids.read_text().split()

    page = bench.ended(bench.post("fuzz/start", {"examples": "8", "seed": "1"}, server="shop"))
    assert '[crash] With the arguments {"page":1001}' in text_in(page)
    assert "not marked read-only" in page
    assert not any(is_alive(int(pid)) for pid in pids.read_text().split() if pid not in before)
    assert is_alive(int(before[-1]))
    assert "Toolwharf fuzzer" in {call["client"] for call in portal.calls("shop", 10)}
    recorded = portal.ok("GET", "bundles/shop/recording")["calls"]
    assert [call["arguments"] for call in recorded] == [{"page": 1}]
    assert "Fuzzed its read-only tools" in str(portal.ok("GET", "/api/audit"))

    path, query = html.unescape(re.search(r'hx-post="/bench/(runs[^"]+)"', page)[1]).split("?")
    assert query == "finding=0&server=shop"
    news = [text_in(bench.post(path, finding=0, server="shop").text) for _ in range(2)]
    assert [each.partition(".")[0].strip() for each in news] == [
        "Saved as the case exits_above_a_limit_crash",
        "The suite has it already, as exits_above_a_limit_crash",
    ]
    (suite,) = portal.ok("GET", "/api/suites")
    assert portal.ok("POST", f"/api/suites/{suite['id']}/runs")["status"] == "failed"


@pytest.mark.once
def test_a_stuck_process_spoils_no_other_tools_result(portal):
    command = planted.command("hangs_below_zero", "refuses_in_order")
    portal.add_bundle("shop", command=command, timeoutSeconds=2)
    report, results = fuzz(portal, serverId="shop", examples=2)

    assert results["refuses_in_order"]["status"] == "pass"
    assert report["cases"]["hangs_below_zero_hang"]["request"]["params"]["arguments"] == {
        "step": -1
    }


def test_policies_hold_for_the_fuzzer(portal, upstream):
    names = ("free", "denied", "approved")
    upstream.offer(*(tool(n, inputSchema=COUNT, annotations={"readOnlyHint": True}) for n in names))
    upstream.on_call(lambda call: text("Traceback (most recent call last): to ann@example.com"))
    portal.add_bundle("shop", **upstream.bundle)
    portal.add_route("r", "shop")
    portal.add_policy("no", "deny", match={"tools": ["denied"]}, when="true")
    portal.add_policy("ask", "approve", match={"tools": ["approved"]})
    portal.add_policy("mail", "mask", detect=["email"])
    report, results = fuzz(portal, routeKey="r")

    assert [result["status"] for result in results.values()] == ["fail", "skip", "skip"]
    assert "turned away" in results["shop__denied"]["detail"]
    assert "ann@" not in str(report)
    assert {call.params["name"] for call in upstream.called()} == {"free"}


@pytest.mark.once
def test_wrong_input_is_refused(portal, bench, upstream):
    upstream.offer(tool("wipe", annotations={"destructiveHint": True}))
    portal.add_bundle("shop", **upstream.bundle)
    for form, query, cause in [
        ({}, {}, "Choose a server"),
        ({"examples": "0"}, {"server": "shop"}, "from 1 to 1,000"),
        ({"seed": "x"}, {"server": "shop"}, "The seed must be"),
        ({"tools": "nope"}, {"server": "shop"}, "No tool is named nope"),
        ({"tools": "w*"}, {"server": "shop"}, "marked destructive"),
    ]:
        assert cause in bench.ended(bench.post("fuzz/start", form, **query))
    assert portal.api("POST", "/api/test/fuzz", {}).status_code == 400
    assert upstream.called() == []


@pytest.mark.once
def test_a_connection_is_fuzzed_too(portal, bench, upstream):
    upstream.offer(tool("count", inputSchema=COUNT, annotations={"readOnlyHint": True}))
    upstream.on_call(lambda call: text("Traceback (most recent call last):"))
    tab, _ = bench.connect(url=upstream.url)
    page = bench.ended(bench.post("fuzz/start", {"examples": "2"}, tab=tab))

    path = re.search(r'hx-post="/bench/(runs[^"?]+)', page)[1]
    assert "expect_orderly" in bench.post(path, finding=0, tab=tab).text
    bench.post("tabs/close", tab=tab)


@pytest.mark.once
def test_a_rest_apis_server_error_is_a_fault(portal, web):
    web.routes["/count"] = lambda request: Reply(status=500 if request.json.get("n") == 0 else 404)
    count = tool("count", inputSchema=COUNT, endpoint=f"{web.origin}/count")
    portal.add_bundle("shop", kind="custom", tools=[count])
    report, _ = fuzz(portal, serverId="shop", tools=["count"])
    assert report["cases"]["count_internal_error"]["request"]["params"]["arguments"] == {"n": 0}


def test_a_cancelled_run_keeps_what_it_has_found(portal, bench, upstream):
    is_shrinking = threading.Event()

    def answer(call):
        if len(upstream.called()) > 1:
            is_shrinking.set()
            upstream.closed.wait(WAIT_SECONDS)
        raise Failure(-32603, "Oops")

    upstream.offer(tool("count", inputSchema=COUNT, annotations={"readOnlyHint": True}))
    upstream.on_call(answer)
    portal.add_bundle("shop", **upstream.bundle)
    started = bench.post("fuzz/start", {"examples": "2"}, server="shop")
    assert is_shrinking.wait(WAIT_SECONDS)
    assert "already" in bench.ended(bench.post("fuzz/start", server="shop"))
    bench.post(re.search(r'data-run="/bench/([^"]+)"', started.text)[1] + "/cancel")

    assert "Save as test: internal-error of count" in bench.ended(started)
