"""Calls that used variables: History keeps their names, and never a secret's value."""

import html
import json
import re

import pytest

from tests.servers.scripted import text, tool
from tests.support.bench import text_in

SECRET = "s3cr3t-value-of-mine"
PIN = 48151623


@pytest.fixture
def shop(portal, upstream):
    schema = {"type": "object", "properties": {name: {"type": "integer"} for name in ("n", "pin")}}
    templates = [{"uriTemplate": "memo://{day}/{key}", "name": "memo"}]
    upstream.offer(tool("echo", inputSchema=schema), resources=[], resourceTemplates=templates)
    upstream.on_call(lambda call: text("done") | {"structuredContent": call.arguments})
    portal.add_bundle("shop", **upstream.bundle)
    return upstream


@pytest.fixture
def bench(bench):
    bench.set_variables({"n": "7"}, {"key": SECRET, "pin": str(PIN)})
    return bench


def newest_call(portal):
    return portal.ok("GET", "/api/calls?serverId=shop")["results"][0]


def proposed_form(bench, call_id):
    page = bench.get("history", call=call_id, test="new").text
    form = {"case": "c", "into": "bundle:shop"}
    for name in ("path", "value", "uri"):
        form[name] = list(map(html.unescape, re.findall(rf'name="{name}" value="([^"]*)"', page)))
    form["operator"] = re.findall(r"<option selected>(\w+)", page)
    # The last row is the blank one for Add assertion.
    del form["path"][-1], form["value"][-1]
    if arguments := re.search(r'name="arguments"[^>]*>([^<]*)', page):
        form["arguments"] = html.unescape(arguments[1])
    return form


def test_a_call_with_secret_variables_is_replayed_and_saved_as_a_test(portal, bench, shop):
    typed = {
        "n": "{{n}}",
        "pin": "{{pin}}",
        "id": "{{$uuid}}",
        "headers": {"Authorization": "Bearer {{key}}"},
        "url": "https://example.com/?token={{key}}&as=\\{{text}}",
    }
    shown = bench.send("shop__echo", typed)
    call = newest_call(portal)
    assert (call["template"], call["replayable"]) == (typed, True)
    assert (call["arguments"]["n"], call["arguments"]["pin"]) == (7, "{{pin}}")

    shown += portal.api("POST", f"/api/calls/{call['id']}/replay").text
    shown += bench.ended(bench.post("history/replay", call=newest_call(portal)["id"]))
    first, *replays = [each.arguments for each in shop.called()]
    assert (first["pin"], replays) == (PIN, [first, first])

    form = proposed_form(bench, call["id"])
    assert json.loads(form["arguments"]) == typed
    bench.post("history/save-as-test", form | {"path": [], "value": []}, call=call["id"])
    [suite] = portal.ok("GET", "/api/suites")
    assert portal.ok("POST", f"/api/suites/{suite['id']}/runs")["status"] == "passed"
    assert shop.called()[-1].arguments | {"id": first["id"]} == first
    portal.calls("shop", 4)
    assert newest_call(portal)["template"]["pin"] == "{{pin}}"
    # It refers to the environment, which the fixture deletes.
    portal.ok("DELETE", f"/api/suites/{suite['id']}")

    shown += bench.get("history", call=call["id"]).text + portal.api("GET", "/api/logs").text
    shown += portal.everything_stored() + portal.output
    assert (SECRET in shown, str(PIN) in shown) == (False, False)


@pytest.mark.once
def test_a_secret_from_the_console_is_named_too(portal, bench, shop):
    params = {"name": "shop__echo", "arguments": {"a": "<{{key}}> \\{{n}}"}}
    bench.console({"method": "tools/call", "params": params})
    portal.ok("POST", f"/api/calls/{newest_call(portal)['id']}/replay")
    assert [call.arguments for call in shop.called()] == [{"a": f"<{SECRET}> {{{{n}}}}"}] * 2


@pytest.mark.once
def test_a_uri_keeps_its_variables(portal, bench, shop):
    template = "mcp://shop/memo://{day}/{key}"
    bench.send(template, {"day": "{{n}}", "key": "{{key}}"}, panel="resources")
    call = newest_call(portal)
    assert call["template"] == "memo://{{n}}/{{key}}"
    assert SECRET not in portal.api("POST", f"/api/calls/{call['id']}/replay").text
    uris = [each.params["uri"] for each in shop.called("resources/read")]
    assert uris == [f"memo://7/{SECRET}"] * 2
    rerun = bench.get("resources", server="shop", name=call["name"], **{"from": call["id"]})
    assert call["template"] in rerun.text
    assert proposed_form(bench, call["id"])["uri"] == [call["template"]]


@pytest.mark.once
def test_a_secret_that_is_typed_out_beside_a_variable_is_not_kept(portal, bench, shop):
    typed = {"password": "hunter22{{n}}", "note": "{{n}} token=hunter22", "n": "{{n}}"}
    bench.send("shop__echo", typed)
    call = newest_call(portal)
    assert (call["replayable"], call["template"]["n"]) == (False, "{{n}}")
    assert portal.api("POST", f"/api/calls/{call['id']}/replay").status_code == 409
    assert "hunter22" not in json.dumps(call)


@pytest.mark.once
def test_a_shared_call_lends_nobody_its_environment(portal, people, bench, shop):
    people.team("blue", bundles=["shop"])
    reader = people.member("blue")
    reader.bench.set_variables(secret={"key": "the-readers-own"})
    [team] = portal.sql("SELECT id FROM registry_team")
    for arguments, status in [({"n": "{{n}}"}, 200), ({"a": "{{key}}"}, 409)]:
        bench.send("shop__echo", arguments)
        call_id = newest_call(portal)["id"]
        bench.post("history/share", {"shared": "yes", "team": team["id"]}, call=call_id)
        assert reader.post(f"/api/calls/{call_id}/replay").status_code == status
    assert "not yours to use" in text_in(reader.bench.get("history", call=call_id).text)
    assert "may not use" in reader.bench.post("history/replay", call=call_id).text
    assert len(shop.called()) == 3
