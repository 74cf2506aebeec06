"""An upstream that answers 403 `insufficient_scope`."""

import pytest

from tests.registry.credentials.signing_in import connect, connect_and_sync
from tests.servers.authorization import CLIENT
from tests.servers.web import Reply
from tests.support.waiting import eventually


def scopes_in(parameters):
    return set(parameters["scope"].split())


@pytest.mark.once
def test_the_error_names_the_scope_and_its_link_asks_for_it(portal, people, upstream, issuer):
    portal.create_bundle("safe", **upstream.bundle, auth="per-user")
    connect_and_sync(portal, people.admin)
    people.team("blue", bundles=["safe"])
    person = people.member("blue")
    agent = portal.agent(key=person.new_key())
    connect(person)
    for scope in ("write", "erase"):
        error = agent.error_text("safe__echo", needs=scope)
        assert f"it needs the scope {scope}; open {portal.url}/connect/safe and connect" in error
    assert agent.say("safe__echo") == "echo"

    connect(people.admin)
    assert scopes_in(issuer.asked[-1]) == {"read"}
    connect(person)
    assert scopes_in(issuer.asked[-1]) == {"read", "write", "erase"}
    assert agent.say("safe__echo", needs="write") == "echo"


@pytest.mark.once
def test_a_scope_that_cannot_be_had_spoils_nothing(portal, people, upstream, issuer):
    portal.create_bundle("safe", **upstream.bundle, auth="shared")
    connect_and_sync(portal, people.admin)
    issuer.unknown_scopes, issuer.withheld_scopes = {"typo"}, {"admin"}
    agent = portal.agent()
    assert "an admin or a maintainer can open" in agent.error_text("safe__echo", needs="typo")
    assert "Nobody may have typo." in connect(people.admin)
    agent.error_text("safe__echo", needs="admin")
    connect_and_sync(portal, people.admin)
    assert scopes_in(issuer.asked[-1]) == {"read", "admin"}
    assert "asked for, but not granted" in agent.error_text("safe__echo", needs="admin")
    assert agent.say("safe__echo") == "echo"


@pytest.mark.once
def test_client_credentials_step_up_by_themselves_within_bounds(portal, upstream, issuer):
    fields = {"auth": "client-credentials", "oauthIssuer": issuer.issuer, "oauthScopes": "read"}
    portal.add_bundle("safe", **upstream.bundle, **fields, **CLIENT)
    agent = portal.agent()
    assert agent.say("safe__echo", needs="write") == "echo"
    issuer.access.clear()
    assert agent.say("safe__echo") == "echo"
    assert [grant["scope"] for grant in issuer.grants] == ["read", "read write", "read write"]

    issuer.unknown_scopes, issuer.withheld_scopes = {"typo"}, {"admin"}
    for scope, words in (("typo", "Nobody may have typo."), ("admin", "but not granted")):
        before = len(issuer.grants)
        for _ in range(2):
            assert words in agent.error_text("safe__echo", needs=scope)
        assert len(issuer.grants) == before + 1
        assert agent.say("safe__echo") == "echo"

    def ask_for_more(call):
        challenge = f'Bearer error="insufficient_scope", scope="s{len(issuer.grants)}"'
        return Reply(status=403, headers={"WWW-Authenticate": challenge})

    upstream.on_call(ask_for_more)
    before = len(issuer.grants)
    assert f"it needs the scope s{before + 2}" in agent.error_text("safe__echo")
    assert len(issuer.grants) == before + 2


@pytest.mark.once
def test_a_fixed_keys_error_names_the_scope(portal, upstream, manifest, issuer):
    issuer.access["a-fixed-token"] = set()
    issuer.protect(manifest, "/echo", lambda request: "write")
    portal.add_bundle("safe", **upstream.bundle, apiKey="a-fixed-token")
    portal.add_bundle(
        "shop", url=manifest.url, apiKey="a-fixed-token", apiKeyHeader="Authorization"
    )
    for name in ("safe__echo", "shop__echo"):
        assert "it needs the scope write" in portal.agent().error_text(name, needs="write")


@pytest.mark.once
def test_a_bench_tab_steps_up(portal, people, upstream, issuer):
    bench = people.admin.bench
    tab = bench.new_tab()
    settings = {"transport": "streamable-http", "url": upstream.url, "auth": "per-user"}
    people.admin.get(bench.post("tabs/connect", settings, tab=tab).headers["HX-Redirect"])
    bench.post("tabs/connect", settings, tab=tab)
    eventually(lambda: bench.states()[tab] == "connected")
    assert "it needs the scope write" in bench.send("echo", {"needs": "write"}, tab=tab)
    assert "Connect again" in bench.get("tools", tab=tab).text
    people.admin.get(bench.post("tabs/connect", {}, tab=tab, again=1).headers["HX-Redirect"])
    assert scopes_in(issuer.asked[-1]) == {"read", "write"}
    assert "it needs the scope" not in bench.send("echo", {"needs": "write"}, tab=tab)
    assert len(upstream.called()) == 1
    bench.post("tabs/close", tab=tab)
