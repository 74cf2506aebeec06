"""A portal on a release's data, used with what that release handed out and as it was set up.

One start of the real executable serves all of these tests.
"""

import json
import os

import pytest
from websockets.sync.client import connect
from yarl import URL

from tests.releases.openapi import Contract
from tests.releases.pinned import members, with_programs_in
from tests.releases.upstreams import ORIGIN, SETTINGS, install_stdio_server, start_upstreams
from tests.support.people import Person
from tests.support.portals import ForkedPortal, RunningPortal
from tests.support.waiting import WAIT_SECONDS, eventually

SEED = {
    "TOOL_MANIFEST_URL": f"{ORIGIN}/seed/manifest",
    "TOOL_SERVER_API_KEY": "key-of-the-seed",
    "TOOL_SERVICE_DOMAIN": f"{ORIGIN}/seed",
    "PORTAL_ROUTE_KEY": "seeded",
    "MCP_ENDPOINT_URL": f"{ORIGIN}/seed/mcp",
    "PORTAL_REGISTRY_REVISION": "7000",
}
TRACES = {"OTEL_EXPORTER_OTLP_ENDPOINT": ORIGIN, "OTEL_BSP_SCHEDULE_DELAY": "50"}
# Its test fills in the first two.
EDGE = {
    "MCP_PORTAL_REGISTRY_URL": "",
    "MCP_PORTAL_KEY": "",
    "MCP_PORTAL_ROUTE_KEY": "both",
    "MCP_REGISTRY_REFRESH_INTERVAL_SECONDS": "5",
    "MCP_EDGE_KEY": "key-of-the-edge",
    "TOOL_SERVER_API_KEY": "key-for-any-bundle",
    "TOOL_SERVER_API_KEY_SHOP": "key-for-the-shop",
}
SECRET_SETTINGS = {
    "PORTAL_EMBEDDINGS_KEY",
    "PORTAL_OIDC_CLIENT_SECRET",
    "PORTAL_KEY",
    "TOOL_MANIFEST_URL",
    "TOOL_SERVER_API_KEY",
    "TOOL_SERVER_API_KEY_SHOP",
    "MCP_ENDPOINT_URL",
    "MCP_PORTAL_KEY",
    "MCP_EDGE_KEY",
}


def variables_for(portal, settings):
    """In production mode the secrets come as NAME_FILE, so that both forms are tried."""
    variables = dict(settings)
    if portal.is_production:
        for name in SECRET_SETTINGS & settings.keys():
            path = portal.folder / name
            path.write_text(variables.pop(name))
            variables[f"{name}_FILE"] = str(path)
    return variables


@pytest.fixture(scope="module")
def credentials(release):
    return release.json("credentials")


@pytest.fixture(scope="module")
def upstreams():
    with start_upstreams() as server:
        yield server


@pytest.fixture(scope="module")
def running(opened, upstreams, credentials):
    install_stdio_server(opened.folder)
    env = opened.env | with_programs_in(opened.folder)
    env |= variables_for(opened, SETTINGS | SEED | TRACES)
    with RunningPortal(opened.folder, env) as portal:
        portal.admin_key = credentials["keys"]["admin"]
        yield portal.start()
        assert "Traceback" not in portal.output, portal.output


@pytest.fixture
def browser(running):
    with running.browser() as client:
        yield Person(client)


def test_every_key_calls_with_its_own_rights(running, credentials):
    for name, key in credentials["keys"].items():
        assert running.agent("/mcp/main", key=key).say("notes__echo", say=name) == name
        status = running.api("GET", "keys", key=key).status_code
        assert status == (200 if name == "admin" else 403), name


def test_an_oauth_token_calls_and_is_refreshed(running, credentials):
    tokens = credentials["oauth"]
    assert running.agent("/mcp/main", key=tokens["access_token"]).say("notes__echo", say="1") == "1"
    form = {name: tokens[name] for name in ("client_id", "refresh_token")}
    fresh = running.ok(
        "POST", "/oauth/token", key=None, data=form | {"grant_type": "refresh_token"}
    )
    assert running.agent("/mcp/main", key=fresh["access_token"]).say("notes__echo", say="2") == "2"


@pytest.mark.parametrize(
    ("user", "path", "words"),
    [
        ("admin", "/", "Sign out"),
        ("admin", "/admin/registry/bundle/", "guarded"),
        ("admin", "/bench/playground?route=main&conversation=1", "A made-up answer."),
        ("admin", "/bench/tools?tab=1", "X-Tab"),
        ("admin", "/audit", "Signed in by an invitation"),
        ("maintainer", "/teams/blue", "oidc-user"),
    ],
)
def test_a_browser_is_still_signed_in(browser, credentials, user, path, words):
    browser.client.cookies["sessionid"] = credentials["sessions"][user]
    page = browser.get(path, follow_redirects=False)
    assert page.status_code == 200
    assert words in page.text


def test_a_password_signs_in(browser, credentials):
    assert "Sign out" in browser.sign_in("tester", credentials["passwords"]["tester"]).text


def test_an_invitation_is_still_open(browser, credentials):
    assert "invites you as a tester" in browser.get(credentials["invitation"]).text


def test_an_oidc_user_comes_back_to_the_same_account(running, browser, upstreams):
    users = running.sql("SELECT id FROM auth_user ORDER BY id")
    assert SETTINGS["PORTAL_OIDC_NAME"] in browser.get("/login").text
    assert "Sign out" in browser.post("/login/oidc").text
    assert running.sql("SELECT id FROM auth_user ORDER BY id") == users
    # A sign-in that finds no groups takes this role away.
    assert running.ok("GET", "teams/blue")["members"]["oidc-user"] == "viewer"
    asked = URL(upstreams.received("/oidc/authorize")[-1].target).query
    assert asked["client_id"] == SETTINGS["PORTAL_OIDC_CLIENT_ID"]
    assert set(asked["scope"].split()) == {"openid", "profile", "roles"}
    assert (
        SETTINGS["PORTAL_OIDC_CLIENT_SECRET"] in upstreams.received("/oidc/token")[-1].body.decode()
    )


@pytest.mark.parametrize(
    ("key", "tool", "target", "headers"),
    [
        (
            "admin",
            "notes__echo",
            "/mcp?token=made-up-url-token",
            {"Authorization": "Bearer made-up-api-key", "X-Tenant": "made-up-header"},
        ),
        ("admin", "shop__order", "/shop/order", {"X-Tool-Server-API-Key": "made-up-shop-key"}),
        ("admin", "custom__lookup", "/custom/lookup?key=made-up-custom-key", {}),
        (
            "admin",
            "guarded__echo",
            "/oauth/mcp",
            {"Authorization": "Bearer made-up-upstream-token"},
        ),
        ("personal", "personal__echo", "/personal/mcp", {"X-Key": "made-up-personal-key"}),
    ],
)
def test_an_upstream_gets_its_stored_secrets(
    running, upstreams, credentials, key, tool, target, headers
):
    mark = f"a call of {tool}"
    running.agent(key=credentials["keys"][key]).say(tool, say=mark)
    [request] = [each for each in upstreams.requests if mark.encode() in each.body]
    assert request.target == target
    assert {name: request.headers[name] for name in headers} == headers


def test_a_command_gets_its_stored_arguments_and_environment(running):
    running.agent().say("local__pids")
    starts = (running.folder / "started").read_text().splitlines()
    assert set(starts) == {"--token made-up-argument made-up-env"}


def test_a_provider_and_an_outside_server_get_their_stored_keys(running, upstreams):
    question = {"message": "Hello?", "model": "made-up/model", "routeKey": "outside"}
    assert running.ok("POST", "/api/agent/chat", question)["reply"] == "A made-up answer."
    [asked] = upstreams.received("/v1/chat/completions")
    assert asked.headers["Authorization"] == "Bearer made-up-provider-key"
    listing = upstreams.received("/outside/mcp")[0]
    assert listing.target == "/outside/mcp?token=made-up-endpoint-token"
    assert listing.headers["Authorization"] == "Bearer made-up-endpoint-key"


def test_a_held_change_still_waits_and_can_be_published(running):
    assert "shop__refund" not in running.agent().tools()
    snapshots = running.ok("GET", "bundles/shop/snapshots")
    [waiting] = [snapshot for snapshot in snapshots if snapshot["state"] == "held"]
    running.ok("POST", f"bundles/shop/snapshots/{waiting['id']}/publish")
    assert "shop__refund" in running.agent().tools()


def test_the_stored_suite_passes_with_its_secret_variable(running, upstreams):
    key = variables_for(running, {"PORTAL_KEY": running.admin_key})
    command = ("suite", "start", "1", "--portal", running.url, "--json")
    report = json.loads(running.output_of(*command, **key))
    assert (report["passed"], report["failed"]) == (6, 0)
    assert "made-up-variable" in [call.arguments.get("pin") for call in upstreams.called()]


def test_the_openapi_document_keeps_its_promises(release, running):
    pinned = Contract(release.json("openapi"))
    current = Contract(running.ok("GET", "/api/schema"))
    # Or a reader that finds nothing would pass.
    body = ("POST /api/portal/bundles", "request", "application/json")
    assert (*body, "kind", "value 'openapi'") in pinned.offers
    assert pinned.offers - current.offers == set()
    assert pinned.new_demands(current) == set()


def test_no_member_of_a_reply_has_gone(release, running):
    for url, reply in release.json("replies").items():
        assert members(reply) - members(running.ok("GET", url)) == set(), url


def test_the_urls_that_django_does_not_route_answer(release, running):
    key = {"Authorization": f"Bearer {running.admin_key}"}
    for path in release.lines("mcp-urls"):
        if path.startswith("/sse"):
            with running.http.stream("GET", running.url + path, headers=key) as stream:
                assert "event: endpoint" in stream.iter_lines(), path
        else:
            for era in ("legacy", "modern"):
                assert "search_tools" in running.agent(f"{path}?meta=true", era).tools(), path
                assert "search_tools" not in running.agent(f"{path}?meta=false", era).tools(), path
    url = f"ws://127.0.0.1:{running.port}/ws/logs"
    # With a limit, the unread entries would hold up the closing handshake.
    with connect(url, additional_headers=key, proxy=None, max_queue=None) as log:
        assert "message" in json.loads(log.recv(WAIT_SECONDS))


def test_the_environment_sets_up_a_bundle_and_its_route(running, upstreams):
    route = running.ok("GET", "routes/seeded")
    assert route["endpointUrl"] == SEED["MCP_ENDPOINT_URL"]
    assert route["revision"] >= 7000
    assert running.sync("external-tools").status_code == 200
    assert "seeded" in running.agent("/mcp/seeded").say("external-tools__seeded")
    called = upstreams.received("/seed/echo")[-1]
    assert called.headers["X-Tool-Server-API-Key"] == SEED["TOOL_SERVER_API_KEY"]


def test_the_environment_names_the_embedder_and_the_collector(running, upstreams):
    running.search("some words to embed")
    asked = upstreams.received("/v1/embeddings")[-1]
    assert asked.json["model"] == SETTINGS["PORTAL_EMBEDDINGS_MODEL"]
    assert asked.headers["Authorization"] == f"Bearer {SETTINGS['PORTAL_EMBEDDINGS_KEY']}"
    running.agent().say("notes__echo")
    assert eventually(lambda: upstreams.received("/v1/traces"))


def test_the_environment_sets_up_an_edge(running, upstreams, tmp_path):
    assert running.sync("external-tools").status_code == 200
    running.add_route("both", "shop", "external-tools")
    settings = EDGE | {
        "MCP_PORTAL_REGISTRY_URL": f"{running.url}/api/portal/registry",
        "MCP_PORTAL_KEY": running.new_key("registry:both"),
    }
    env = {"PATH": os.environ["PATH"], **variables_for(running, settings)}
    with ForkedPortal(tmp_path, env) as edge:
        edge.launch(*edge.program, "edge", "--port", "0")
        stranger = edge.agent("/mcp", key="another key")
        assert stranger.post(stranger.message("tools/list")).status_code == 401
        agent = edge.agent("/mcp", key=EDGE["MCP_EDGE_KEY"])
        for tool, path, setting in [
            ("shop__order", "/shop/order", "TOOL_SERVER_API_KEY_SHOP"),
            ("external-tools__seeded", "/seed/echo", "TOOL_SERVER_API_KEY"),
        ]:
            agent.say(tool)
            assert upstreams.received(path)[-1].headers["X-Tool-Server-API-Key"] == EDGE[setting]
        interval = "MCP_REGISTRY_REFRESH_INTERVAL_SECONDS"
        # The port is taken, so this ends even if the interval is ignored.
        assert interval in edge.run("edge", "--port", str(edge.port), **{interval: "never"}).stderr
