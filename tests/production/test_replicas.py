"""Two replicas behind a round-robin nginx, under a sub-path and behind TLS."""

import json
import ssl
from concurrent.futures import ThreadPoolExecutor
from copy import copy

import pytest
from websockets.sync.client import connect

from tests.production.cluster import pinned, sdk_command
from tests.servers.scripted import text, tool
from tests.support.people import find_in_page
from tests.support.sdk import sdk_client
from tests.support.waiting import WAIT_SECONDS, eventually

pytestmark = pytest.mark.production


def everywhere(portal, count):
    eventually(lambda: portal.metric("toolwharf_tools") == [count, count])


def test_replicas_that_start_together_migrate_once_and_make_one_admin(portal):
    assert portal.output.count("Sign in once") == 1
    assert (
        portal.sql("SELECT app, name FROM django_migrations GROUP BY app, name HAVING count(*) > 1")
        == []
    )
    before = portal.metric("toolwharf_sessions")
    agents = [portal.agent(era="legacy") for _ in range(4)]
    agents += [portal.http.get(f"{portal.url}/health"), portal.agent(era="legacy")]
    assert all(
        now > was for now, was in zip(portal.metric("toolwharf_sessions"), before, strict=True)
    )


def test_a_legacy_session_keeps_its_upstream_state_at_any_replica(portal, new_upstream):
    upstream = counting_sessions(portal, new_upstream)
    agent, other = (
        portal.agent(era="legacy"),
        portal.agent(era="legacy", key=portal.new_key("bundle:up")),
    )
    assert [pinned(portal, agent, n % 2).say("up__echo") for n in range(4)] == ["1", "2", "3", "4"]
    for number in (0, 1):
        stolen = {"Mcp-Session-Id": agent.headers["Mcp-Session-Id"]}
        assert pinned(portal, other, number).post(other.message("ping"), stolen).status_code == 404
        assert other.post(other.message("ping"), {"Mcp-Session-Id": "made.up"}).status_code == 404
        with pinned(portal, agent, number).listening() as stream:
            upstream.offer(tool("echo"), tool(f"new{number}"))
            portal.sync("up")
            assert next(stream)["method"] == "notifications/tools/list_changed"
    assert agent.close().status_code == 200
    assert pinned(portal, agent, 0).post(agent.message("ping")).status_code == 404


def test_a_maintainer_can_sync_a_new_bundle_at_once_at_the_other_replica(portal, people, upstream):
    people.team("blue")
    key = people.member("blue", "maintainer").new_key(also="admin")
    headers = {"Authorization": f"Bearer {key}"}
    for name in ("first", "second", "third"):
        bundle = {"bundleId": name, "team": "blue", **upstream.bundle}
        created = portal.http.post(
            portal.at(0, "/api/portal/bundles"), json=bundle, headers=headers
        )
        assert created.status_code == 201
        sync_url = portal.at(1, f"/api/portal/bundles/{name}/sync?wait=0")
        assert portal.http.post(sync_url, headers=headers).is_success


def test_a_script_meets_its_callers_upstream_state_at_any_replica(portal, new_upstream):
    counting_sessions(portal, new_upstream)
    agent = portal.agent(key=portal.new_key("bundle:up"))
    for number in (1, 2):
        agent.url = portal.at(number % 2, "/mcp?mode=code")
        assert agent.say("run_code", code="await call('up__echo', {})") == str(number)


def counting_sessions(portal, new_upstream):
    upstream = new_upstream("legacy")
    upstream.on_call(
        lambda call: call.session.update(n=call.session.get("n", 0) + 1) or text(call.session["n"])
    )
    portal.add_bundle("up", **upstream.bundle)
    everywhere(portal, 1)
    return upstream


def test_a_caller_with_no_session_keeps_its_upstream_state_at_any_replica(portal, new_upstream):
    counting_sessions(portal, new_upstream)
    for home in (0, 1):
        key = portal.new_key("bundle:up")
        agent, bare = portal.agent(key=key), {"jsonrpc": "2.0", "id": 1, "method": "tools/call"}
        assert pinned(portal, agent, home).say("up__echo") == "1"
        assert pinned(portal, agent, 1 - home).say("up__echo") == "2"
        assert agent.say("execute_tool", name="up__echo") == "3"
        reply = portal.http.post(
            agent.url, json=bare | {"params": {"name": "echo"}}, headers={"X-Api-Key": key}
        )
        assert reply.json()["result"] == text(4)


@pytest.mark.parametrize("server_era", ["legacy", "modern"])
@pytest.mark.slow
def test_a_question_is_answered_at_the_other_replica(portal, server_era, era):
    portal.add_bundle("sdk", command=sdk_command(), era=server_era)
    everywhere(portal, 4)
    agent = portal.agent(era=era, capabilities={"elicitation": {"form": {}}})
    params, answer = (
        {"name": "sdk__ask", "arguments": {"topic": "t"}},
        {"action": "accept", "content": {"word": "w"}},
    )
    for asked_at in (0, 1):
        with pinned(portal, agent, asked_at).streaming("tools/call", params) as stream:
            first = next(stream)
            pinned(portal, agent, 1 - asked_at)
            if era == "legacy":
                agent.answer(first, answer)
                result = next(stream)["result"]
            else:
                answers = dict.fromkeys(first["result"]["inputRequests"], answer)
                retry = {"requestState": first["result"]["requestState"], "inputResponses": answers}
                result = agent.result("tools/call", params | retry)
        assert result["content"][0]["text"].startswith("t: w")


async def test_the_sdks_client_works_through_nginx_over_both_transports(
    portal, counting, monkeypatch
):
    monkeypatch.setenv("SSL_CERT_FILE", str(portal.certificate))
    for path, era in (("/sse", "legacy"), ("/mcp", "legacy"), ("/mcp", "modern")):
        async with sdk_client(portal, path, era) as client:
            for message in (f"{path} {era} {n}" for n in range(4)):
                result = await client.call_tool("up__echo", {"message": message})
                assert result.content[0].text == message


def test_a_rate_limit_counts_across_replicas(portal, counting):
    agent = portal.agent(key=portal.new_key("bundle:up", rateLimitPerMinute=6))

    def status(number):
        return pinned(portal, copy(agent), number % 2).post(agent.message("tools/list")).status_code

    with ThreadPoolExecutor(4) as pool:
        assert sorted(pool.map(status, range(10))) == [200] * 6 + [429] * 4


def test_a_bench_connection_and_its_runs_are_found_at_any_replica(portal, people, upstream):
    people.team("blue")
    bench = people.member("blue").bench
    tab, page = bench.connect(url=upstream.url)
    assert "echo" in page
    assert [bench.states()[tab] for _ in range(4)] == ["connected"] * 4
    for _ in range(3):
        assert "Rendered" in bench.send("echo", {}, tab=tab)
    assert len(upstream.called()) == 3
    bench.post("tabs/close", tab=tab)


def test_the_live_log_and_a_new_record_are_at_every_replica(portal, counting):
    context = ssl.create_default_context(cafile=portal.certificate)
    url, headers = portal.url.replace("https", "wss") + "/ws/logs", {"X-Api-Key": portal.admin_key}
    with connect(
        url, ssl=context, additional_headers=headers, proxy=None, max_queue=None
    ) as socket:
        for number in (0, 1):
            body = {"name": "up__echo", "arguments": {"message": f"at {number}"}}
            made = portal.http.post(portal.at(number, "/api/test/call"), json=body, headers=headers)
            record = portal.at(1 - number, f"/api/calls/{made.json()['callId']}")
            assert portal.http.get(record, headers=headers).status_code == 200
            while f"at {number}" not in json.loads(socket.recv(WAIT_SECONDS))["message"]:
                pass


def test_links_cookies_and_oauth_follow_the_public_url(portal, people):
    page = people.visitor().get("/account")
    assert str(page.url) == f"{portal.url}/login?next=/tools/account"
    assert "Path=/tools; SameSite=Lax; Secure" in page.headers["set-cookie"]
    assert "max-age" in page.headers["strict-transport-security"]
    root = portal.url.removesuffix("/tools")
    assert (
        portal.http.get(root + find_in_page(r'href="([^"]*portal.css)"', page)).status_code == 200
    )
    server = portal.http.get(f"{root}/.well-known/oauth-authorization-server/tools").json()
    assert (server["issuer"], server["token_endpoint"]) == (portal.url, f"{portal.url}/oauth/token")
    resource = portal.http.get(f"{root}/.well-known/oauth-protected-resource/tools/mcp/a").json()
    assert resource["resource"] == f"{portal.url}/mcp/a"


@pytest.mark.slow
def test_it_passes_the_deployment_check(portal):
    checked = portal.run("manage", "check", "--deploy", "--fail-level", "WARNING")
    assert checked.returncode == 0, checked.stderr
    for weak in ("", "change-me-change-me-change-me", "a" * 64):
        refused = portal.run("serve", "--port", "0", PORTAL_SECRET_KEY=weak)
        assert (refused.returncode, "PORTAL_SECRET_KEY is" in refused.stderr) == (1, True)
