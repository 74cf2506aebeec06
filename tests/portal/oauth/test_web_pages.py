"""Clients in web pages, and the settings for origins and redirect schemes."""

import os

import pytest

from portal.config import read_config
from registry.lib.environment import StartError
from tests.portal.oauth.clients import CALLBACK, auth_log
from tests.support.portals import ForkedPortal

PAGE = "https://app.example"
ALLOW_ORIGIN = "Access-Control-Allow-Origin"


def preflight(server, path, origin=PAGE):
    headers = {
        "Origin": origin,
        "Access-Control-Request-Method": "POST",
        "Access-Control-Request-Headers": "authorization, mcp-param-region",
    }
    return server.api("OPTIONS", path, key=None, headers=headers)


@pytest.mark.once
def test_discovery_is_open_to_every_page_and_nothing_else_is(portal):
    for name in ("oauth-authorization-server", "openid-configuration", "oauth-protected-resource"):
        path = f"/.well-known/{name}"
        answer = portal.api("GET", path, key=None, headers={"Origin": PAGE})
        for response in (answer, preflight(portal, path)):
            assert (response.status_code, response.headers.get_list(ALLOW_ORIGIN)) == (200, ["*"])
    portal.ok("DELETE", "/api/logs")
    for path in ("/mcp", "/oauth/token", "/oauth/register"):
        refusal = preflight(portal, path)
        assert (refusal.status_code, ALLOW_ORIGIN in refusal.headers) == (403, False)
    assert f"'{PAGE}' is not in PORTAL_ALLOWED_ORIGINS" in auth_log(portal)[-1]


@pytest.mark.once
def test_only_the_pages_of_a_sign_in_keep_their_opener(portal):
    def policy(path):
        return portal.http.get(portal.url + path).headers["Cross-Origin-Opener-Policy"]

    for path in ("/oauth/authorize", "/login", "/login/", "/login/oidc", "/login/oidc/callback"):
        assert policy(path) == "unsafe-none"
    assert [policy(path) for path in ("/", "/account", "/admin/")] == ["same-origin"] * 3


@pytest.mark.once
@pytest.mark.slow
def test_an_allowed_page_is_a_client_with_no_cookies_at_the_portal_and_the_edge(
    new_portal, tmp_path
):
    portal = new_portal(PORTAL_ALLOWED_ORIGINS=PAGE).start()
    for path in ("/mcp", "/sse/r", "/oauth/token", "/oauth/revoke", "/oauth/register/x"):
        headers = preflight(portal, path).headers
        assert headers[ALLOW_ORIGIN] == PAGE
        assert "mcp-param-region" in headers["Access-Control-Allow-Headers"]
        assert "Access-Control-Allow-Credentials" not in headers
        assert preflight(portal, path, f"{PAGE}.other.example").status_code == 403
    with portal.signed_in() as admin:
        for path in ("/", "/login", "/oauth/authorize", "/api/portal/bundles"):
            assert admin.get(path, headers={"Origin": PAGE}).status_code == 403
        # With the cookie, the toolkit would note whose client it is.
        admin.post("/oauth/register", json={"redirect_uris": [CALLBACK]}, headers={"Origin": PAGE})
    assert portal.sql("SELECT user_id FROM oauth2_provider_application") == [{"user_id": None}]

    portal.add_route("till")
    env = {
        "PATH": os.environ["PATH"],
        "MCP_PORTAL_REGISTRY_URL": f"{portal.url}/api/portal/registry/till",
        "MCP_PORTAL_KEY": portal.new_key("registry:till"),
        "MCP_EDGE_ALLOWED_ORIGINS": PAGE,
    }
    with ForkedPortal(tmp_path, env) as edge:
        edge.launch(*edge.program, "edge", "--port", "0")
        assert preflight(edge, "/mcp").headers[ALLOW_ORIGIN] == PAGE
        agent = edge.agent("/mcp", key=None)
        answer = agent.post(agent.message("tools/list"), {"Origin": PAGE})
        assert (answer.status_code, answer.headers[ALLOW_ORIGIN]) == (200, PAGE)
        assert "MCP_EDGE_ALLOWED_ORIGINS" in preflight(edge, "/mcp", "https://other.example").text


def test_origins_are_spelled_as_browsers_spell_them(tmp_path):
    origins = (
        "HTTPS://App.Example:443/, http://[::1]:6274,https://bücher.example chrome-extension://abc"
    )
    config = read_config({"PORTAL_DATA_DIR": str(tmp_path), "PORTAL_ALLOWED_ORIGINS": origins})
    assert config.allowed_origins == {
        PAGE,
        "http://[::1]:6274",
        "https://xn--bcher-kva.example",
        "chrome-extension://abc",
    }


@pytest.mark.parametrize(
    ("name", "value", "cause"),
    [
        ("PORTAL_ALLOWED_ORIGINS", "*", "Name each origin"),
        ("PORTAL_ALLOWED_ORIGINS", "null", "Name each origin"),
        ("PORTAL_ALLOWED_ORIGINS", "app.example", "is not an origin"),
        ("PORTAL_ALLOWED_ORIGINS", f"{PAGE}/page", "is not an origin"),
        ("PORTAL_ALLOWED_ORIGINS", f"{PAGE}:port", "is not an origin"),
        ("PORTAL_REDIRECT_SCHEMES", "zed,JavaScript:", "a browser would run"),
        ("PORTAL_REDIRECT_SCHEMES", "file://", "the user's files"),
        ("PORTAL_REDIRECT_SCHEMES", "http", "unencrypted"),
        ("PORTAL_REDIRECT_SCHEMES", "zed://back", "is not a URI scheme"),
    ],
)
def test_a_bad_origin_or_scheme_stops_the_start(tmp_path, name, value, cause):
    with pytest.raises(StartError, match=f"{name}.*{cause}"):
        read_config({"PORTAL_DATA_DIR": str(tmp_path), name: value})
