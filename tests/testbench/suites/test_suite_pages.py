"""Editing and running stored suites in the bench, and finding their runs."""

import json
import re

import pytest

from tests.servers.scripted import text
from tests.support.bench import form_headers, text_in

PING = {"request": {"method": "ping"}}


@pytest.fixture
def suite_id(portal, upstream):
    portal.add_bundle("shop", **upstream.bundle)
    body = {"name": "Smoke", "bundleId": "shop", "cases": {"a": PING}}
    return portal.ok("POST", "/api/suites", body)["id"]


def run(portal, suite_id):
    return portal.ok("POST", f"/api/suites/{suite_id}/runs")


def stamp_in(page):
    return re.search(r'name="stamp" value="([^"]*)"', page.text)[1]


def test_runs_are_listed_in_pages(portal, bench, suite_id):
    ids = [run(portal, suite_id)["id"] for _ in range(21)][::-1]
    path, key = f"/api/suites/{suite_id}/runs", portal.new_key(f"suite:{suite_id}")
    first = portal.ok("GET", f"{path}?limit=15", key=key)
    second = portal.ok("GET", first["next"].removeprefix(portal.url), key=key)
    assert [each["id"] for each in first["results"] + second["results"]] == ids
    assert (first["previous"], second["next"]) == (None, None)
    assert first["results"][0].items() > portal.ok("GET", f"/api/runs/{ids[0]}").items()
    assert portal.api("GET", f"{path}?cursor=cD1ub25zZW5zZQ==").status_code == 404
    assert portal.api("GET", path, key=portal.new_key("bundle:shop")).status_code in (403, 404)

    page = bench.get("suites", suite=suite_id, runs=2).text
    assert re.findall(r">Run (\d+)</a>", page) == [str(ids[-1])]
    assert "no longer kept" in bench.get("suites", suite=suite_id, run=ids[0] + 1).text


def test_a_run_is_outdated_once_what_it_tested_is_edited(portal, bench, suite_id):
    def outdated():
        page = portal.ok("GET", f"/api/suites/{suite_id}/runs")
        return [each["outdated"] for each in page["results"]]

    run(portal, suite_id)
    for edit, is_outdated in [({"name": "Renamed"}, False), ({"cases": {"b": PING}}, True)]:
        portal.ok("PATCH", f"/api/suites/{suite_id}", edit)
        assert outdated() == [is_outdated]
        assert ("edited since this run" in bench.get("suites", suite=suite_id).text) is is_outdated
    run(portal, suite_id)
    assert outdated() == [False, True]


@pytest.mark.once
def test_only_what_the_page_shows_is_run(portal, bench, suite_id):
    stamp = stamp_in(bench.get("suites", suite=suite_id))
    headers = form_headers(bench.client) | {"HX-Request": "true", "Bench-Unsaved": "true"}
    unsaved = bench.client.post(f"/bench/suites/start?suite={suite_id}", headers=headers)
    assert "unsaved edits" in unsaved.text
    portal.ok("PATCH", f"/api/suites/{suite_id}", {"cases": {"theirs": PING}})
    stale = bench.post("suites/start", {"stamp": stamp}, suite=suite_id)
    assert "changed=yes" in stale.headers["HX-Trigger"]
    assert portal.ok("GET", f"/api/suites/{suite_id}/runs")["results"] == []


@pytest.mark.once
def test_a_new_suite_needs_its_target_is_added_once_and_can_move(portal, bench, suite_id):
    portal.add_route("r", "shop")
    assert "Choose a bundle or a route" in bench.get("suites", suite="new").text
    source = json.dumps({"a": {"request": {"method": "ping", "params": {"a": "{{who}}"}}}})
    form = {"name": "Twice", "source": source, "interval": "30"}
    assert "Choose the bundle" in bench.post("suites/save", form).text
    for _ in range(2):
        bench.post("suites/save", form | {"owner": "bundle:shop"})
    [added] = [each for each in portal.ok("GET", "/api/suites") if each["name"] == "Twice"]
    bench.post("suites/save", form | {"owner": "route:r"}, suite=added["id"])
    moved = portal.ok("GET", f"/api/suites/{added['id']}")
    assert (moved["bundleId"], moved["routeKey"]) == (None, "r")
    assert "use {{who}}, but" in text_in(bench.get("suites", suite=added["id"]).text)


@pytest.mark.once
def test_a_test_that_is_saved_again_adds_nothing(portal, bench, upstream, suite_id):
    upstream.on_call(lambda call: text("hello"))
    call_id = portal.ok("POST", "/api/test/call", {"name": "shop__echo"})["callId"]
    for into in (suite_id, "bundle:shop"):
        for arguments in ("{}", '{"a": 1}', "{}", '{"a": 1}'):
            if into == suite_id or arguments == "{}":
                form = {"case": "c", "into": into, "arguments": arguments}
                bench.post("history/save-as-test", form, call=call_id)
    cases = [list(json.loads(each["source"])) for each in portal.ok("GET", "/api/suites")]
    assert sorted(cases) == [["a", "c", "c_2"], ["c"]]
