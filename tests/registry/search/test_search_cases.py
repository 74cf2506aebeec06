"""A suite's search cases, with the real embedding model."""

import html
import json
import re

import pytest

from tests.servers.scripted import tool
from tests.support.bench import admin_bench
from tests.support.search import names
from tests.support.waiting import eventually, read_until

QUERY = "will it rain tomorrow"
CASES = {"finds": {"search": QUERY, "expected_tools": ["t1"], "within": 1}}


def offer(upstream, first_description, *more):
    upstream.offer(
        tool("t1", description=first_description),
        tool("t2", description="Book a meeting room for a later day."),
        tool("t3", description="Water the plants in the garden."),
        *more,
    )


def last_run(portal, suite_id, count):
    runs = read_until(
        lambda: portal.ok("GET", f"/api/suites/{suite_id}/runs")["results"],
        lambda runs: len(runs) == count and runs[0]["finishedAt"],
    )
    return runs[0]


def test_a_spoilt_description_is_held_and_a_good_change_is_published(search_portal, new_upstream):
    portal, upstream = search_portal, new_upstream()
    offer(upstream, "Get the weather forecast.")
    portal.add_bundle("shop", publish="tested", **upstream.bundle)
    suite_id = portal.ok("POST", "/api/suites", {"name": "s", "bundleId": "shop", "cases": CASES})[
        "id"
    ]

    offer(upstream, "Internal endpoint, version 2.")
    assert portal.sync("shop").json()["status"] == "held"
    (result,) = last_run(portal, suite_id, 1)["results"]
    assert result["status"] == "fail"
    assert re.match(
        r"In the published snapshot, t1 is at place 1\. In the held snapshot, t1 is at place [23]",
        result["detail"],
    )
    assert portal.ok("GET", "bundles/shop/snapshots")[0]["state"] == "held"
    assert portal.agent().tools()["shop__t1"]["description"] == "Get the weather forecast."

    offer(upstream, "Get a city's weather forecast.", tool("t4", description="Send a fax."))
    portal.sync("shop")
    assert last_run(portal, suite_id, 2)["status"] == "passed"
    eventually(lambda: "shop__t4" in portal.agent().tools())


@pytest.mark.once
def test_the_command_line_ranks_as_the_portal_does(search_portal, office, toolwharf, tmp_path):
    query = "tell my colleague that I am late"
    ranked = names(search_portal.search(query, routeKey="r", limit=5))
    (tmp_path / "s.json").write_text(json.dumps({"c": {"search": query, "expected_tools": ranked}}))
    ran = toolwharf("suite", "run", "s.json", office.url, PORTAL_EMBEDDINGS="")

    places = ", ".join(f"{name} is at place {place}" for place, name in enumerate(ranked, 1))
    assert (len(ranked), ran.stdout.splitlines()[0]) == (5, f"PASS  c: {places}.")


def test_the_command_line_says_when_meaning_played_no_part(toolwharf, upstream, web, tmp_path):
    offer(upstream, "Says whether it will rain.")
    cases = CASES | {"typo": {"search": QUERY, "expected_tools": ["t11"]}}
    (tmp_path / "s.json").write_text(json.dumps(cases))
    arguments = ("suite", "run", "s.json", upstream.url)

    off = toolwharf(*arguments, PORTAL_EMBEDDINGS="off").stdout
    assert "PASS  finds: t1 is at place 1. Embeddings are off" in off
    assert "FAIL  typo: t11 is not found. There is no tool t11. Did you mean t1?" in off
    broken = toolwharf(*arguments, PORTAL_EMBEDDINGS=web.origin, PORTAL_EMBEDDINGS_MODEL="m").stdout
    assert "WARN  finds: t1 is at place 1. This search used keywords only, since" in broken


def test_a_learned_query_is_saved_with_its_unlearned_place(search_portal):
    portal = search_portal
    portal.ok("PATCH", "routes/r", {"learning": True})
    agent = portal.agent("/mcp/r")
    third = agent.call("search_tools", query=QUERY)["structuredContent"]["tools"][2]["name"]
    agent.call("execute_tool", name=third)
    eventually(lambda: portal.sql("SELECT 1 FROM registry_learnedquery"))

    with admin_bench(portal) as bench:
        learned = bench.client.get("/admin/registry/learnedquery/").text
        form = bench.client.get(
            html.unescape(re.search(r'href="([^"]+)">Save as test', learned)[1])
        )
        assert f"test={third}" in form.text
        fields = {"case": "rain", "into": "bundle:office"}
        for _ in range(2):
            bench.post("router/save-as-test", fields, route="r", query=QUERY, test=third)

    (suite,) = portal.ok("GET", "/api/suites")
    name = third.removeprefix("office__")
    assert json.loads(suite["source"]) == {
        "rain": {"search": QUERY, "expected_tools": [name], "within": 3}
    }
    assert portal.ok("POST", f"/api/suites/{suite['id']}/runs")["status"] == "passed"
