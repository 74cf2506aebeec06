"""The gateway as a protected resource."""

from contextlib import asynccontextmanager

import anyio
import httpx2
import pytest
from mcp import Client
from mcp.client import oauth
from mcp.client.streamable_http import streamable_http_client
from yarl import URL

from tests.portal.oauth.clients import (
    CALLBACK,
    consent,
    end_grace_period,
    expire_access_tokens,
    serve_over_tls,
)
from tests.support.bench import text_in
from tests.support.people import People, find_in_page
from tests.support.processes import reserved_port


@asynccontextmanager
async def signed_in_client(person, url, era="modern", pages=None, **options):
    async def authorize(auth, challenge):
        started = await auth.start_authorization(challenge)
        page, back = await anyio.to_thread.run_sync(consent, person, started.url)
        (pages if pages is not None else []).append(page)
        await auth.finish_authorization(back)

    app = oauth.OAuthApp(
        "Helper <b>",
        store=oauth.InMemoryOAuthStore(),
        redirect_uri="http://127.0.0.1:9/{issuer_hash}/callback",
        authorization_handler=authorize,
        **options,
    )
    auth = app.auth(url, user_id="me")
    async with (
        httpx2.AsyncClient(auth=auth, timeout=60, trust_env=False) as http,
        Client(
            streamable_http_client(url, http_client=http),
            mode="legacy" if era == "legacy" else "auto",
        ) as client,
    ):
        yield client, auth


async def test_the_sdks_client_signs_in_refreshes_and_calls(portal, people, shop, era):
    person, pages = people.member("blue"), []
    async with signed_in_client(person, f"{portal.url}/mcp/shop", era, pages) as (client, auth):
        assert [tool.name for tool in (await client.list_tools()).tools] == ["up__echo"]
        first, second = await auth.get_tokens(), await auth.refresh()
        assert first.access_token != second.access_token
        assert (await client.call_tool("up__echo")).content[0].text == "echo"
    [page] = pages
    assert "Allow Helper <b>? It asks to use the route shop" in page
    assert "authorization" not in shop.called()[0].http.headers
    stored = portal.everything_stored()
    assert second.access_token not in stored
    assert second.refresh_token not in stored
    assert (
        person.get("/api/calls").json()["results"][0]["callerName"]
        == f"{person.name} in Helper <b>"
    )
    assert f"authenticated by OAuth for user '{person.name}'" in str(portal.ok("GET", "/api/logs"))


@pytest.mark.once
@pytest.mark.slow
async def test_a_client_is_known_by_its_metadata_document_under_a_sub_path(
    new_portal, web, tmp_path
):
    certificate = serve_over_tls(web, tmp_path)
    client_id = f"https://localhost:{web.server_port}/client.json"
    web.routes["/client.json"] = {
        "client_id": client_id,
        "client_name": "Documented",
        "redirect_uris": ["http://127.0.0.1:9/cimd/callback"],
        "grant_types": ["authorization_code", "urn:ietf:params:oauth:grant-type:device_code"],
    }
    port, pages = reserved_port(), []
    portal = new_portal(
        SSL_CERT_FILE=str(certificate),
        PORTAL_PUBLIC_URL=f"http://127.0.0.1:{port}/tools",
        PORTAL_ALLOWED_NETWORKS="127.0.0.1",
    )
    portal.port = port
    portal.start()
    portal.api(
        "POST",
        "/oauth/token",
        key=None,
        data={"grant_type": "refresh_token", "refresh_token": "x", "client_id": client_id},
    )
    assert web.requests == []
    with People(portal) as people:
        async with signed_in_client(
            people.admin, f"{portal.url}/mcp", pages=pages, client_metadata_url=client_id
        ) as (client, _):
            assert len((await client.list_tools()).tools) == 2
    assert "Allow Documented?" in pages[0]
    assert "published by localhost" in pages[0]


def test_a_401_points_to_metadata_that_does_not_tell_which_routes_exist(portal):
    challenge = portal.api("POST", "/mcp/none", key=None).headers["WWW-Authenticate"]
    url = f"{portal.url}/.well-known/oauth-protected-resource/mcp/none"
    assert challenge == f'Bearer resource_metadata="{url}"'
    metadata = portal.http.get(url).json()
    assert (metadata["resource"], metadata["authorization_servers"]) == (
        f"{portal.url}/mcp/none",
        [portal.url],
    )


@pytest.mark.once
def test_a_token_counts_only_at_its_own_url(portal, raw):
    portal.ok("PATCH", "teams/blue", {"routes": ["shop", "back"]})
    tokens = raw.exchange()
    assert raw.status(tokens) == 200
    for path in ("/mcp/back", "/mcp", "/mcp/bundles/up", "/api/test/call"):
        assert raw.status(tokens, path) == 401
    assert raw.exchange(resource=f"{portal.url}/mcp/back")["error"] == "invalid_target"
    assert raw.exchange(resource="http://[")["error"] == "invalid_target"
    assert raw.person.get(raw.url(resource="https://elsewhere.example/mcp/shop")).status_code == 404
    again = raw.person.get(raw.url(resource=f"{portal.url}/mcp/back", approval_prompt="auto"))
    assert "It asks to use the route back" in text_in(again.text)


@pytest.mark.once
def test_a_wrong_redirect_uri_or_verifier_is_refused(portal, raw):
    elsewhere = "https://elsewhere.example/callback"
    asked = raw.person.get(raw.url(redirect_uri=elsewhere), follow_redirects=False)
    assert (asked.status_code, "Mismatching redirect URI" in asked.text) == (400, True)
    for allow in ("yes", ""):
        assert consent(raw.person, raw.url(), redirect_uri=elsewhere, allow=allow)[1] is None
    assert raw.exchange(redirect_uri=f"{CALLBACK}2")["error"] == "invalid_request"
    assert raw.exchange(code_verifier="w" * 50)["error"] == "invalid_grant"
    for changes in ({"code_challenge": ""}, {"code_challenge_method": "plain"}):
        back = raw.person.get(raw.url(**changes), follow_redirects=False).headers.get("location")
        assert (
            URL(back or consent(raw.person, raw.url(**changes))[1]).query["error"]
            == "invalid_request"
        )
    code = raw.code()
    assert "access_token" in raw.exchange(code=code)
    assert raw.exchange(code=code)["error"] == "invalid_grant"
    denied = URL(consent(raw.person, raw.url(), allow="")[1]).query
    assert (denied["error"], denied["state"]) == ("access_denied", "the state")


def test_an_expired_token_is_refused_and_a_refresh_token_works_once(portal, people, raw):
    first = raw.exchange()
    expire_access_tokens(portal)
    assert raw.status(first) == 401
    second = raw.refresh(first)
    assert raw.status(second) == 200
    end_grace_period(portal)
    assert raw.refresh(first)["error"] == "invalid_grant"
    assert raw.status(second) == 401
    assert "used twice" in people.admin.get("/audit", params={"q": raw.person.name}).text


@pytest.mark.parametrize("by", ["its user", "the client", "an admin"])
@pytest.mark.slow
def test_revoking_ends_a_stream_that_a_refresh_leaves_open(portal, people, raw, era, by):
    first = raw.exchange()
    with portal.agent("/mcp/shop", era, first["access_token"]).listening() as stream:
        tokens = raw.refresh(first)
        portal.ok("PATCH", "routes/shop", {"bundles": ["up"]})
        assert next(stream)["method"] == "notifications/tools/list_changed"
        if by == "its user":
            raw.person.post(
                find_in_page(r'action="(/account/clients/.*?)"', raw.person.get("/account"))
            )
        elif by == "the client":
            raw.post("revoke", token=tokens["refresh_token"])
        else:
            people.disable(raw.person)
        assert all("result" in message for message in stream)
    assert raw.status(tokens) == 401
    assert raw.refresh(tokens)["error"] == "invalid_grant"


@pytest.mark.once
def test_the_user_chooses_the_url_for_a_client_that_names_none(portal, raw):
    page, back = consent(
        raw.person,
        raw.url(resource="", scope="openid offline_access"),
        resource=f"{portal.url}/mcp/shop",
    )
    assert "/mcp/shop" in page
    assert "/mcp/back" not in page
    assert raw.status(raw.exchange(code=URL(back).query["code"])) == 200


@pytest.mark.once
@pytest.mark.parametrize(
    "metadata",
    [
        [],
        {"redirect_uris": ["http://elsewhere.example/callback"]},
        {"redirect_uris": ["javascript:alert(1)"]},
        {"redirect_uris": [CALLBACK], "client_name": "a\u202eb"},
        {"redirect_uris": [CALLBACK], "grant_types": ["client_credentials"]},
    ],
)
def test_a_bad_registration_is_refused(portal, metadata):
    refusal = portal.api("POST", "/oauth/register", metadata, key=None)
    assert (refusal.status_code, refusal.json()["error"]) == (400, "invalid_client_metadata")


@pytest.mark.once
def test_an_update_of_a_registration_is_checked_like_a_new_one(portal):
    about = {"redirect_uris": [CALLBACK], "token_endpoint_auth_method": "none"}
    client = portal.ok("POST", "/oauth/register", about, key=None)

    def update(**changes):
        metadata = about | {"client_id": client["client_id"]} | changes
        path = f"/oauth/register/{client['client_id']}"
        return portal.api("PUT", path, metadata, key=client["registration_access_token"])

    assert update(redirect_uris=["http://elsewhere.example/callback"]).status_code == 400
    assert "larger than the limit" in update(client_name="x" * 100_000).text
    assert update(client_name="Renamed").json()["client_name"] == "Renamed"
