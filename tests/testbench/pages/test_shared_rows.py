"""Pages of the bench that change what a team shares, and what they say of its state."""

import html
import json
import re
import threading

import pytest

from tests.servers.web import Reply
from tests.support.bench import text_in
from tests.support.people import hidden_fields
from tests.support.waiting import WAIT_SECONDS, eventually

pytestmark = pytest.mark.once

SECRET = "s3cr3t-in-a-path"


def offered(response, parameter):
    """The value that the button in a question sends."""
    return re.search(rf"{parameter}=([\w-]+)", html.unescape(response.text))[1]


def test_an_environment_that_has_changed_is_only_overwritten_knowingly(portal, bench):
    bench.set_variables({"a": "first"})
    [row] = portal.sql("SELECT id FROM testbench_environment")
    stamp = hidden_fields(bench.get("variables"))["stamp"]
    bench.set_variables({"a": "newer"}, {"pin": SECRET}, environment=row["id"])

    form = {"name": "test", "variable": "a", "value": "mine", "kind": "plain", "stamp": stamp}
    refusal = bench.post("variables/save", form, environment=row["id"])
    assert "Plain is now “a: newer”" in text_in(refusal.text)
    assert SECRET not in refusal.text
    assert 'value="newer"' in bench.get("variables").text

    form |= json.loads(refusal.headers["HX-Trigger"])["bench:stale"]
    assert bench.post("variables/save", form, environment=row["id"]).status_code == 204
    assert 'value="mine"' in bench.get("variables").text


def test_a_teammates_saved_connection_is_replaced_only_after_a_question(portal, people):
    people.team("blue")
    first, second = people.member("blue").bench, people.member("blue").bench
    tabs = {first: first.new_tab(), second: second.new_tab()}

    def save(bench, path, **query):
        form = {"transport": "streamable-http", "url": f"{portal.url}/{path}", "name": "shop"}
        return bench.post("tabs/save", form, tab=tabs[bench], **query)

    assert [save(first, "one?key=hidden").status_code for _ in range(2)] == [204, 204]
    question = save(second, "two")
    assert "blue already has a saved connection named shop" in text_in(question.text)
    assert "/one?key=********" in question.text

    # The answer holds only for what the question showed.
    stamp = offered(question, "replace")
    assert save(first, "three", replace=stamp).status_code == 204
    question = save(second, "two", replace=stamp)
    assert "/three" in question.text
    assert save(second, "two", replace=offered(question, "replace")).status_code == 204
    assert "/two" in save(first, "three").text


def test_registering_again_makes_another_bundle_only_on_request(portal, bench, upstream):
    tab, _ = bench.connect(url=upstream.url)
    assert "Registered as" in bench.post("tabs/register", tab=tab).text
    question = bench.post("tabs/register", tab=tab)
    assert "already registered" in question.text
    assert len(portal.sql("SELECT 1 FROM registry_bundle")) == 1
    for _ in range(2):
        bench.post("tabs/register", tab=tab, besides=offered(question, "besides"))
    assert len(portal.sql("SELECT 1 FROM registry_bundle")) == 2


def test_a_secret_variable_is_not_registered_where_it_could_be_read(portal, bench, upstream):
    bench.set_variables(secret={"pin": SECRET})
    tab = bench.new_tab()
    for form, part in [
        ({"transport": "stdio", "command": "some-server --pin {{ pin }}"}, "command"),
        ({"transport": "streamable-http", "url": upstream.origin + "/{{pin}}"}, "host and path"),
    ]:
        refusal = text_in(bench.post("tabs/register", form, tab=tab).text)
        assert f"A bundle's {part} can be read" in refusal
    assert portal.sql("SELECT 1 FROM registry_bundle") == []
    form = {"transport": "streamable-http", "url": upstream.url + "?pin={{pin}}"}
    assert "Registered as" in bench.post("tabs/register", form, tab=tab).text
    assert SECRET not in portal.api("GET", "bundles").text


def test_an_http_server_that_has_gone_is_shown_as_lost(bench, one_era_upstream):
    tab, _ = bench.connect(url=one_era_upstream.url)
    one_era_upstream.on_call(lambda call: Reply(b"", 500))
    probes = len(one_era_upstream.calls) + 2
    assert "HTTP 500" in bench.send("echo", {}, tab=tab)
    eventually(lambda: len(one_era_upstream.calls) >= probes)
    assert bench.states()[tab] == "connected"

    one_era_upstream.stop()
    bench.send("echo", {}, tab=tab)
    eventually(lambda: bench.states()[tab] == "failed")
    assert "The connection was lost" in bench.get("tools", tab=tab).text


def test_a_first_sync_is_not_taken_for_an_empty_list(portal, bench, upstream, web):
    may_answer = threading.Event()

    def list_slowly(call):
        may_answer.wait(WAIT_SECONDS)
        return {"tools": []}

    upstream.handlers["tools/list"] = list_slowly
    portal.ok("POST", "bundles", {"bundleId": "slow", **upstream.bundle})
    eventually(lambda: "first sync is under way" in bench.get("tools", server="slow").text)
    may_answer.set()
    eventually(lambda: "No tools here" in bench.get("tools", server="slow").text)

    portal.create_bundle("broken", kind="mcp", url=f"{web.origin}/nothing")
    eventually(lambda: "first sync of broken failed" in bench.get("tools", server="broken").text)


def test_a_viewer_is_offered_only_what_they_can_use(portal, people, upstream):
    portal.add_bundle("shop", **upstream.bundle)
    portal.add_route("shop", {"bundleId": "shop"})
    people.team("blue", routes=["shop"])
    people.team("red")
    viewer = people.member("blue", "viewer")

    def tool_page():
        return viewer.bench.get("tools", name="shop__echo").text

    assert "This needs the role tester" in tool_page()
    assert "/bench/console" not in tool_page()
    for panel in ("console", "variables"):
        assert "hx-post" not in viewer.bench.get(panel).text

    people.set_role("red", viewer, "tester")
    eventually(lambda: "/bench/console" in tool_page())
    assert "This needs the role tester" in tool_page()
    people.set_role("blue", viewer, "tester")
    eventually(lambda: "This needs the role tester" not in tool_page())
