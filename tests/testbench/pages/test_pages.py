"""The bench's pages, without a browser."""

import json
import os
import re
import subprocess
import uuid

import httpx2
import pytest

from tests.servers.scripted import text, tool

SECRET = "s3cr3t-value-of-mine"
PANELS = (
    "tools",
    "resources",
    "prompts",
    "router",
    "console",
    "logs",
    "playground",
    "checks",
    "suites",
    "history",
    "variables",
)


@pytest.fixture
def shop(portal, upstream):
    schema = {"type": "object", "properties": {"n": {"type": "integer"}, "s": {"maxLength": 3}}}
    upstream.offer(
        tool("echo", inputSchema=schema),
        tool("wipe", inputSchema=schema, annotations={"destructiveHint": True}),
    )
    upstream.on_call(lambda call: text(json.dumps(call.arguments)))
    portal.add_bundle("shop", **upstream.bundle)
    return upstream


def test_every_page_needs_a_user_and_every_post_its_token(portal, bench):
    for panel in PANELS:
        refused = httpx2.get(f"{portal.url}/bench/{panel}?name=a")
        assert refused.headers["Location"] == f"/login?next=/bench/{panel}%3Fname%3Da"
        assert bench.get(f"{panel}/").status_code == 200
        odd = "\x00<x>"
        names = ("name", "server", "route", "tab", "call", "from", "start", "q", "query", "limit")
        for name in (*names, "environment", "filter", "suite", "conversation", "system"):
            page = bench.get(panel, **{name: odd})
            assert (page.status_code in (200, 404), "<x>" in page.text) == (True, False)
    assert bench.client.post("/bench/tabs/new").status_code == 403
    assert bench.get("form/send").status_code == 405


@pytest.mark.once
def test_a_list_of_thousands_comes_a_page_at_a_time(portal, bench, upstream):
    upstream.offer(*(tool(f"t{n}", description=f"does thing {n}") for n in range(5000)))
    portal.add_bundle("many", **upstream.bundle)
    page = bench.get("tools", server="many").text
    assert (page.count('data-part=".work"'), "4,800 more" in page) == (200, True)
    found = bench.get("entries", server="many", filter="THING 4999").text
    assert re.findall(r"name=(\w+)", found) == ["t4999"]


@pytest.mark.once
def test_consent_covers_only_what_was_shown(bench, shop):
    assert "marked destructive" in bench.send("shop__wipe", {})
    assert "is not of type 'integer'" in bench.send("shop__wipe", {"n": "x"}, "destructive")
    assert shop.called() == []
    assert bench.send("shop__wipe", {"n": "x"}, "violations destructive").startswith("OK")


def test_variables_resolve_and_a_secret_is_never_shown_or_stored(portal, bench, shop):
    assert "no variable {{n}} because no environment" in bench.send("shop__echo", {"n": "{{n}}"})
    bench.set_variables({"n": "7"}, {"pin": SECRET})
    typed = {"n": "{{n}}", "a": "<{{pin}}>", "id": "{{$uuid}}", "at": "{{$timestamp}}"}
    shown = bench.send("shop__echo", typed) + bench.send("shop__echo", {"s": "{{pin}}"})
    [call] = shop.called()
    assert (call.arguments["n"], call.arguments["a"]) == (7, f"<{SECRET}>")
    assert (uuid.UUID(call.arguments["id"]).version, call.arguments["at"].isdigit()) == (4, True)
    assert "<[REDACTED]>" in shown
    assert "s: this value breaks the schema. Details are hidden" in shown
    shown += bench.console(
        {"method": "tools/call", "params": {"name": "shop__echo", "arguments": typed}}
    )
    assert len(portal.calls("shop", 2)) == 2
    shown += bench.get("variables").text + portal.api("GET", "/api/logs").text
    assert SECRET not in shown + portal.everything_stored() + portal.output


@pytest.mark.once
def test_a_secret_is_kept_behind_its_mask_and_cannot_be_turned_plain(portal, bench, shop):
    bench.set_variables(secret={"pin": SECRET})
    [row] = portal.sql("SELECT id FROM testbench_environment")
    for plain, secret, complaint in [
        ({"pin": "********"}, {}, "cannot be shown"),
        ({}, {"pin": "123"}, "5 characters or more"),
        ({"a b": "1"}, {}, "not a variable name"),
        ({"a": "1"}, {"a": SECRET}, "a has two rows"),
        ({}, {"pin": "********"}, ""),
    ]:
        assert complaint in bench.set_variables(plain, secret, environment=row["id"]).text
    assert "another environment" in bench.set_variables({"a": "1"}).text
    bench.send("shop__echo", {"a": "{{pin}}"})
    assert shop.called()[0].arguments == {"a": SECRET}


@pytest.mark.once
def test_the_curl_command_makes_the_same_call(portal, bench, shop):
    portal.add_route("r", {"bundleId": "shop", "overrides": {"echo": {"name": "renamed"}}})
    bench.set_variables(secret={"pin": SECRET, "code": "48151623"})
    hard = 'it\'s $(false) `false` "é"\n\\'
    command = bench.curl("renamed", {"n": "{{code}}", "a": hard, "b": "{{pin}}!"}, route="r")
    assert SECRET not in command
    env = os.environ | {"KEY": portal.admin_key, "SECRET_PIN": SECRET, "SECRET_CODE": "48151623"}
    assert "result" in json.loads(subprocess.check_output(command, shell=True, env=env))
    assert shop.called()[0].arguments == {"n": 48151623, "a": hard, "b": f"{SECRET}!"}


@pytest.mark.once
def test_json_in_a_text_is_shown_with_its_own_digits_and_keys(bench, shop):
    for written in ('{"price":1.10}', '{"x":1,"x":2}'):
        shop.on_call(lambda call, written=written: text(written))
        assert f"Raw {written}" in bench.send("shop__echo", {})
