"""The bench's connections to servers that are not registered."""

import json
import os
import re
import shlex
import subprocess

import anyio
import pytest
from django.contrib.auth.models import User

from gateway.callpath.factory import build_call_path
from registry.access.callers import ADMIN, Caller
from registry.outbound import Outbound
from registry.outbound.stdio_policy import StdioPolicy
from registry.sources.spec import BundleSpec
from testbench.models import Tab
from testbench.runtime.connections import Connections
from tests.servers import rough_stdio
from tests.servers.web import Reply
from tests.support.bench import admin_bench, text_in
from tests.support.processes import is_alive, reserved_port
from tests.support.waiting import eventually

# No other file may use it, since the shared portal's live log outlasts a test.
SECRET = "s3cr3t-of-a-connection"


def rough(*habits):
    return shlex.join(rough_stdio.command(*habits))


def pids_in(folder):
    return [int(path.name) for path in folder.iterdir()]


@pytest.mark.once
def test_it_names_itself_sends_no_secret_and_speaks_either_era(portal, bench, one_era_upstream):
    tab, page = bench.connect(url=one_era_upstream.url)
    revision = {"legacy": "2025-11-25", "modern": "2026-07-28"}[one_era_upstream.eras[0]]
    assert f"revision {revision}" in page
    assert bench.send("echo", {}, tab=tab).startswith("OK")
    assert '"name": "echo"' in bench.console("tools/list", tab=tab)
    assert '"name": "Toolwharf"' in json.dumps([call.params for call in one_era_upstream.calls])
    for request in one_era_upstream.requests:
        assert not {"authorization", "cookie"} & set(map(str.lower, request.headers))
    [call] = portal.calls(f"connection:{tab}")
    assert bench.ended(bench.post("history/replay", call=str(call["id"]))).count("badge-ok") == 1
    bench.post("tabs/disconnect", tab=tab)
    assert one_era_upstream.sessions == {}
    assert "not connected" in bench.send("echo", {}, tab=tab)
    assert "do not have open" in bench.post("history/replay", call=str(call["id"])).text


@pytest.mark.once
def test_a_failure_names_its_step(bench, web, new_upstream):
    web.routes |= {"/locked": Reply(b"", 401), "/page": Reply(b"<html>", 200)}
    future = new_upstream("legacy")
    future.greeting["protocolVersion"] = "2099-01-01"
    tab = bench.new_tab()
    for settings, step in [
        ({"url": "example"}, "address"),
        ({"url": f"http://127.0.0.1:{reserved_port()}/mcp"}, "connect"),
        ({"url": web.origin.replace("http", "https")}, "TLS"),
        ({"url": f"{web.origin}/locked"}, "authentication"),
        ({"url": f"{web.origin}/page"}, "handshake"),
        ({"url": future.url}, "version"),
        ({"command": "no-such-program-here"}, "command"),
    ]:
        assert f"Failed at the step {step}." in bench.connect(tab, **settings)[1]
    _, page = bench.connect(tab, command=rough("exit"), env_name="TOKEN", env_value=SECRET)
    assert "The process's stderr:bad token [REDACTED]" in page


@pytest.mark.once
@pytest.mark.slow
def test_the_address_guard_and_the_stdio_policy_apply(new_portal, upstream):
    portal = new_portal(PORTAL_STDIO="off", PORTAL_ALLOWED_NETWORKS="192.0.2.0/24").start()
    with admin_bench(portal) as bench:
        for url in (upstream.url, upstream.url.replace("127.0.0.1", "localhost")):
            assert re.search("step address.*PORTAL_ALLOWED_NETWORKS", bench.connect(url=url)[1])
        assert re.search("step command.*PORTAL_STDIO", bench.connect(command=rough())[1])
    assert upstream.requests == []


@pytest.mark.once
def test_cancel_disconnect_and_close_each_end_the_process(bench, tmp_path):
    for habit, ending in [("silent", "disconnect"), ("", "disconnect"), ("", "close")]:
        folder = tmp_path / f"{habit}{ending}"
        folder.mkdir()
        tab = bench.new_tab()
        form = {"transport": "stdio", "era": "legacy", "command": rough("stubborn-child", habit)}
        bench.post("tabs/connect", form | {"env-name": "PID_FOLDER", "env-value": folder}, tab=tab)
        eventually(lambda folder=folder: len(pids_in(folder)) == 2)
        eventually(lambda t=tab, h=habit: bench.states()[t] == ("connecting" if h else "connected"))
        bench.post(f"tabs/{ending}", tab=tab)
        eventually(lambda folder=folder: not any(map(is_alive, pids_in(folder))))


@pytest.mark.once
def test_a_server_that_dies_is_shown_as_lost(bench):
    tab, _ = bench.connect(command=rough(), era="legacy")
    assert "Upstream failed" in bench.send("crash", {}, tab=tab)
    eventually(lambda: bench.states()[tab] == "failed")
    page = text_in(bench.get("tools", tab=tab).text)
    assert ("The connection was lost" in page, "crashed with None" in page) == (True, True)


@pytest.mark.once
def test_the_lists_follow_what_the_server_announces(bench, one_era_upstream):
    one_era_upstream.announce_changes()
    tab, _ = bench.connect(url=one_era_upstream.url)
    one_era_upstream.offer("brand_new")
    one_era_upstream.announce("tools/list_changed")
    eventually(lambda: "brand_new" in bench.get("tools", tab=tab).text)


async def test_an_abandoned_connection_closes(tmp_path):
    outbound = Outbound(None, StdioPolicy("admins"))
    connections = Connections(outbound, lambda upstreams: build_call_path(upstreams, None, print))
    caller, command = Caller("user:1", "admin", (ADMIN,)), tuple(rough_stdio.command("silent"))
    spec = BundleSpec("connection:1", "mcp", command=command, env={"PID_FOLDER": str(tmp_path)})
    await connections.open(caller, spec)
    [pid] = await anyio.to_thread.run_sync(eventually, lambda: pids_in(tmp_path))
    await connections.close_abandoned()
    assert is_alive(pid)
    await connections.close_abandoned(after_seconds=0)
    assert not is_alive(pid)
    assert connections.find(caller, "connection:1").failure.step == "abandoned"
    assert connections.find(Caller("user:2", "other", (ADMIN,)), "connection:1") is None


def test_secrets_are_write_only_and_survive_saving_and_registering(portal, bench, upstream, web):
    bench.set_variables({"base": upstream.origin}, {"pin": "a-secret-variable"})
    headers = {"headers_name": ["X-Key", "X-Pin"], "headers_value": [SECRET, "{{pin}}"]}
    tab, _ = bench.connect(url="{{base}}/mcp?key=query-secret", **headers)
    bench.post("tabs/save", {"name": "My Shop"}, tab=tab)
    [saved] = portal.sql("SELECT id FROM testbench_savedconnection")
    second = bench.new_tab(saved=saved["id"])
    page = bench.get("tools", tab=second).text
    assert all(f'value="{each}"' in page for each in ("{{base}}/mcp?key=********", "{{pin}}"))

    headers["headers_value"][0] = "********"
    assert "X-Key again" in bench.connect(second, url=web.origin, **headers)[1]
    assert "Connected" in bench.connect(second, url="{{base}}/mcp?key=********", **headers)[1]
    page += bench.console("tools/list", tab=second) + bench.curl("echo", {}, tab=second)
    assert "my-shop" in bench.post("tabs/register", tab=second).text
    eventually(portal.agent().tools)
    portal.agent().say("my-shop__echo")
    assert {(r.target, r.headers["X-Key"], r.headers["X-Pin"]) for r in upstream.requests} == {
        ("/mcp?key=query-secret", SECRET, "a-secret-variable")
    }
    everything = page + portal.everything_stored() + portal.api("GET", "/api/logs").text
    assert not [
        each for each in (SECRET, "query-secret", "a-secret-variable") if each in everything
    ]


@pytest.mark.once
def test_the_curl_command_reaches_the_server_itself(bench, one_era_upstream):
    tab, _ = bench.connect(url=one_era_upstream.url, headers_name="X-Key", headers_value=SECRET)
    command = bench.curl("echo", {"a": "it's"}, tab=tab)
    subprocess.run(command, shell=True, check=True, env=os.environ | {"HEADER_X_KEY": SECRET})
    [call] = one_era_upstream.called()
    assert (call.arguments, call.http.headers["X-Key"]) == ({"a": "it's"}, SECRET)


@pytest.mark.once
def test_a_value_from_a_plain_variable_is_no_secret(bench):
    bench.set_variables({"mode": "production"})
    rows = {"env_name": ["MODE", "TOKEN", "VERBOSE"], "env_value": ["{{mode}}", SECRET, "false"]}
    tab, _ = bench.connect(command=rough(), era="legacy", **rows)
    shown = bench.send("environment", {}, tab=tab)
    assert '"MODE": "production", "TOKEN": "[REDACTED]", "VERBOSE": "false"' in shown


@pytest.mark.once
def test_a_late_autosave_neither_renames_a_tab_nor_opens_it_again(database):
    tab = Tab.objects.create(user=User.objects.create(username="tester"))
    Tab.objects.update(name="shop")
    tab.headers = {"X-Key": SECRET}
    tab.save_settings()
    stored = Tab.objects.get()
    assert (stored.name, stored.headers) == ("shop", tab.headers)

    stored.delete()
    tab.save_settings()
    assert not Tab.objects.exists()
