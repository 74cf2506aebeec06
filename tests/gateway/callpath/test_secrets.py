"""Secrets reach their own upstream, and nothing else."""

import json

import pytest

from tests.servers import rough_stdio
from tests.servers.scripted import Failure, text, tool
from tests.servers.web import Reply

SECRETS = ("api-key-value", "header-value", "query-value", "env-value-1")


def everything_shown(portal):
    """Every API reply, page, log line and row that could hold a secret."""
    shown = [portal.output, portal.everything_stored()]
    shown += [
        portal.api("GET", path).text for path in ("bundles", "routes", "registry/r", "/api/logs")
    ]
    for uri in ("router://status", "router://database", "logs://recent"):
        shown.append(str(portal.agent().result("resources/read", {"uri": uri})))
    with portal.signed_in() as browser:
        shown.append(browser.get("/").text)
        for table in ("registry_bundle", "registry_syncjob", "registry_tool", "gateway_call"):
            folder = f"/admin/{table.replace('_', '/')}"
            shown.append(browser.get(f"{folder}/").text)
            for row in portal.sql(f"SELECT id FROM {table}"):
                page = browser.get(f"{folder}/{row['id']}/change/")
                assert page.url.path.endswith("/change/")
                shown.append(page.text)
    return " ".join(shown)


def echo_of(request):
    return f"rejected {request.target} with {dict(request.headers)}"


def test_secrets_that_an_upstream_echoes_appear_nowhere(portal, upstream, manifest):
    credentials = {"apiKey": "api-key-value", "headers": {"X-Team": "header-value"}}

    def fail(call):
        raise Failure(-32000, echo_of(call.http), data={"echo": echo_of(call.http)})

    upstream.handlers["tools/list"] = lambda call: {
        "tools": [tool("echo", title=echo_of(call.http))]
    }
    upstream.on_call(fail)
    manifest.routes["/echo"] = lambda request: Reply(echo_of(request).encode(), 403)
    portal.add_bundle("up", kind="mcp", url=f"{upstream.url}?t=query-value", **credentials)
    portal.add_bundle("shop", url=f"{manifest.url}?t=query-value", **credentials)
    portal.add_bundle("rough", command=rough_stdio.command(), env={"TOKEN": "env-value-1"})
    portal.add_route("r", "up", "shop", "rough")

    agent = portal.agent()
    replies = [
        agent.exchange("tools/call", {"name": name})
        for name in ("up__echo", "shop__echo", "leak", "crash")
    ]
    replies.append(agent.tools())
    upstream.handlers["tools/list"] = fail
    manifest.routes["/manifest"] = manifest.routes["/echo"]
    replies += [portal.sync("up").json(), portal.sync("shop").json()]
    replies.append(
        portal.create_bundle(
            "dead", command=rough_stdio.command("exit"), env={"TOKEN": "env-value-1"}
        )
    )
    assert all("[REDACTED]" in str(reply) for reply in replies)
    portal.calls("rough", 2)

    shown = f"{replies} {everything_shown(portal)}"
    assert [secret for secret in (*SECRETS, portal.admin_key) if secret in shown] == []


def test_a_live_reply_keeps_what_only_looks_like_a_secret(portal, upstream):
    said = "Authorization: Bearer abc123def456"
    upstream.on_call(lambda call: text(said))
    portal.add_bundle("up", **upstream.bundle, apiKey="api-key-value")
    assert portal.agent().say("up__echo") == said
    assert "abc123def456" not in portal.calls("up")[0]["reply"]


@pytest.mark.parametrize("api_key", [None, "api-key-value"])
@pytest.mark.once
def test_the_callers_key_never_goes_upstream(portal, upstream, era, api_key):
    portal.add_bundle("up", **upstream.bundle, apiKey=api_key)
    portal.agent(era=era).call("up__echo")
    expected = api_key and f"Bearer {api_key}"
    assert {request.headers["Authorization"] for request in upstream.requests} == {expected}


@pytest.mark.once
def test_a_child_gets_a_minimal_environment_and_its_own(portal):
    portal.add_bundle("rough", command=rough_stdio.command(), env={"COLOUR": "blue"})
    environment = json.loads(portal.agent().say("rough__environment"))
    minimal = {"PATH", "HOME", "USER", "LOGNAME", "SHELL", "TERM", "LANG", "LC_ALL", "TMPDIR"}
    minimal |= {"SSL_CERT_FILE", "NODE_EXTRA_CA_CERTS"}
    # Python sets LC_CTYPE for itself.
    assert environment.keys() - minimal - {"LC_CTYPE"} == {"COLOUR"}
