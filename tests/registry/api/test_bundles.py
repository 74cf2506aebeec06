"""The API for bundles."""

import json

import pytest

from tests.servers import rough_stdio

MASK = "********"
# A disabled bundle is never synced, so its URL is never dialled.
IDLE = {"bundleId": "shop", "url": "http://127.0.0.1:1/manifest", "enabled": False}
MACHINE = {
    "kind": "mcp",
    "auth": "client-credentials",
    "oauthIssuer": "http://127.0.0.1:1",
    "oauthClientId": "machine",
}


def errors_of(response):
    assert response.status_code == 400, response.text
    assert response.headers["content-type"] == "application/problem+json"
    return {field: " ".join(found) for field, found in response.json()["errors"].items()}


def test_it_creates_with_defaults_and_syncs(portal, manifest):
    response = portal.api("POST", "bundles", {"bundleId": "shop", "url": manifest.url})
    assert response.status_code == 201
    assert (
        response.json().items()
        >= {
            "kind": "manifest",
            "apiKeyHeader": "X-Tool-Server-API-Key",
            "apiKeyConfigured": False,
            "enabled": True,
            "timeoutSeconds": None,
            "syncIntervalSeconds": 300,
            "publish": "auto",
        }.items()
    )
    portal.sync("shop")
    [bundle] = portal.ok("GET", "bundles/")
    assert (bundle["health"], bundle["toolCount"]) == ("healthy", 1)


@pytest.mark.parametrize(
    ("fields", "field", "cause"),
    [
        ({"bundleId": "9lives"}, "bundleId", "Start with a letter"),
        ({"bundleId": None}, "bundleId", "null"),
        ({"url": ""}, "url", "required"),
        ({"url": "ftp://host/x"}, "url", "http://"),
        ({"url": "http://host:port/"}, "url", "port"),
        ({"url": "http://a b/"}, "url", "spaces"),
        ({"url": 7}, "url", "string"),
        ({"kind": "grpc"}, "kind", "manifest"),
        ({"publish": "never"}, "publish", "never"),
        ({"timeoutSeconds": 0}, "timeoutSeconds", "0.1"),
        ({"timeoutSeconds": True}, "timeoutSeconds", "number"),
        ({"syncIntervalSeconds": -1}, "syncIntervalSeconds", "0"),
        ({"enabled": "yes"}, "enabled", "true or false"),
        ({"displayName": "a\x00b"}, "displayName", "Null"),
        ({"apikey": "x"}, "apikey", "Did you mean apiKey?"),
        ({"apiKey": "line\nbreak"}, "apiKey", "one line"),
        ({"headers": {"Bad Name": "x"}}, "headers", "not a valid header name"),
        ({"headers": {"X-A": "a\r\nX-B: b"}}, "headers", "one line"),
        ({"headers": ["X-A"]}, "headers", "object"),
        ({"endpoints": {"t": "nowhere"}}, "endpoints", "t: The URL must start"),
        ({"kind": "manifest", "command": "ls"}, "command", "does not apply"),
        ({"url": None, "command": "a 'b"}, "command", "closing quotation"),
        ({"url": None, "kind": "mcp", "transport": "stdio"}, "command", "needs a command"),
        ({"url": None, "command": "ls", "env": {"A=B": "c"}}, "env", "variable name"),
        ({"headers": {"Mcp-Session-Id": "x"}}, "headers", "sets the header"),
        ({"endpoints": {" ": "/a"}}, "endpoints", "needs a tool name"),
        ({"oauthScopes": "read"}, "oauthScopes", "only if the bundle authenticates by OAuth"),
        (MACHINE | {"oauthClientId": None}, "oauthClientId", "required"),
        (MACHINE, "oauthClientSecret", "required"),
        (MACHINE | {"oauthIssuer": "nowhere"}, "oauthIssuer", "http://"),
    ],
)
@pytest.mark.once
def test_a_bad_field_is_named_and_nothing_changes(portal, fields, field, cause):
    assert cause in errors_of(portal.api("POST", "bundles", IDLE | fields))[field]
    assert portal.ok("GET", "bundles") == []


@pytest.mark.parametrize(
    ("body", "status", "cause"),
    [
        (b'{"bundleId": ', 400, "line 1, column 14"),
        (b"[]", 400, "object"),
        (b"null", 400, "object"),
        (b'{"a": "\xff"}', 400, "UTF-8"),
        (b"[" * 101 + b"]" * 101, 400, "100 levels"),
        (b" " * (8 * 2**20 + 1), 413, "8 MiB"),
    ],
    ids=range(6),
)
@pytest.mark.once
def test_a_bad_body_gets_its_cause(portal, body, status, cause):
    headers = {"Content-Type": "application/json"}
    response = portal.api("POST", "bundles", content=body, headers=headers)
    assert response.status_code == status
    assert cause in response.json()["detail"]


@pytest.mark.once
def test_a_chunked_body_with_a_byte_order_mark_is_read(portal):
    chunks = iter([b"\xef\xbb\xbf", json.dumps(IDLE).encode()])
    created = portal.ok(
        "POST", "bundles", content=chunks, headers={"Content-Type": "application/json"}
    )
    assert created["bundleId"] == "shop"


def test_an_id_is_unique_and_never_changes(portal):
    portal.ok("POST", "bundles", IDLE)
    assert "already exists" in errors_of(portal.api("POST", "bundles", IDLE))["bundleId"]
    assert "never" in errors_of(portal.api("PATCH", "bundles/shop", {"bundleId": "b"}))["bundleId"]


def test_put_resets_what_it_leaves_out_and_patch_does_not(portal):
    portal.ok("POST", "bundles", IDLE | {"displayName": "Shop", "apiKey": "secret-key"})
    assert portal.ok("PATCH", "bundles/shop", {"timeoutSeconds": 5})["displayName"] == "Shop"
    replaced = portal.ok("PUT", "bundles/shop", IDLE)
    assert (replaced["displayName"], replaced["timeoutSeconds"]) == (None, None)
    assert replaced["apiKeyConfigured"]


@pytest.mark.once
def test_a_command_string_is_split_and_implies_mcp(portal):
    body = {"bundleId": "x", "command": "run --name 'a b' $HOME", "enabled": False}
    created = portal.ok("POST", "bundles", body)
    assert (created["kind"], created["command"]) == ("mcp", ["run", "--name", "a b", "$HOME"])


def test_a_read_sent_back_keeps_every_secret(portal, manifest):
    url = manifest.url.replace("//", "//me:url-password@") + "?token=query-token"
    portal.add_bundle("shop", url=url, apiKey="the-api-key", headers={"X-Team": "header-value"})
    read = portal.ok("GET", "bundles/shop")
    assert read["url"] == manifest.url.replace("//", f"//me:{MASK}@") + f"?token={MASK}"
    assert (read["headers"], read["apiKeyConfigured"]) == ({"X-Team": MASK}, True)
    assert "apiKey" not in read
    assert portal.ok("PUT", "bundles/shop", read) == read
    portal.sync("shop")
    first, last = manifest.requests[0], manifest.requests[-1]
    assert last is not first
    assert last.target == "/manifest?token=query-token"
    assert last.headers["X-Tool-Server-API-Key"] == "the-api-key"
    assert last.headers["X-Team"] == "header-value"
    assert last.headers["Authorization"] == first.headers["Authorization"]


def test_null_clears_a_secret_and_leaving_it_out_keeps_it(portal):
    portal.ok("POST", "bundles", IDLE | {"apiKey": "k", "headers": {"X-A": "a", "X-B": "b"}})
    read = portal.ok("PATCH", "bundles/shop", {"apiKey": None, "headers": {"x-a": None}})
    assert (read["apiKeyConfigured"], read["headers"]) == (False, {"X-B": MASK})
    assert portal.ok("PATCH", "bundles/shop", {"headers": None})["headers"] == {}


@pytest.mark.parametrize(
    "move",
    [
        {"url": "http://127.0.0.1:2/manifest"},
        {"url": "https://127.0.0.1:1/manifest"},
        {"baseUrl": "http://127.0.0.1:2"},
        {"endpoints": {"t": "http://127.0.0.1:2/t"}},
    ],
)
@pytest.mark.once
def test_secrets_do_not_follow_to_a_new_origin(portal, move):
    before = portal.ok("POST", "bundles", IDLE | {"apiKey": "k", "headers": {"X-A": "a"}})
    assert errors_of(portal.api("PATCH", "bundles/shop", move)).keys() == {"apiKey", "headers"}
    assert portal.ok("GET", "bundles/shop") == before
    portal.ok("PATCH", "bundles/shop", move | {"apiKey": "again", "headers": {"X-A": None}})


def test_a_new_path_on_the_same_origin_keeps_them(portal):
    portal.ok("POST", "bundles", IDLE | {"apiKey": "k"})
    assert portal.ok("PATCH", "bundles/shop", {"url": "http://127.0.0.1:1/v2"})["apiKeyConfigured"]


def test_a_masked_query_does_not_follow_to_a_new_origin(portal):
    portal.ok("POST", "bundles", IDLE | {"url": "http://127.0.0.1:1/m?token=abc"})
    move = {"url": f"http://127.0.0.1:2/m?token={MASK}"}
    assert "new origin" in errors_of(portal.api("PATCH", "bundles/shop", move))["url"]


def test_env_does_not_follow_to_a_new_command(portal):
    body = {"bundleId": "x", "command": rough_stdio.command(), "env": {"TOKEN": "t"}}
    portal.ok("POST", "bundles", body | {"enabled": False})
    assert "TOKEN" in errors_of(portal.api("PATCH", "bundles/x", {"command": "env"}))["env"]


def test_deleting_takes_its_tools_off_routes(portal, manifest):
    portal.add_bundle("shop", url=manifest.url)
    portal.add_route("r", "shop")
    assert portal.api("DELETE", "bundles/shop").status_code == 204
    assert portal.api("GET", "bundles/shop").json()["detail"] == "There is no bundle 'shop'."
    assert (portal.ok("GET", "routes/r")["bundles"], portal.agent("/mcp/r").tools()) == ([], {})


@pytest.mark.once
def test_the_openapi_document_covers_the_api(portal):
    schema = portal.ok("GET", "/api/schema")
    assert "/api/portal/bundles/{bundleId}/sync" in schema["paths"]
    assert schema["components"]["schemas"]["BundleRequest"]["properties"]["apiKey"]["writeOnly"]
    assert "Warning" not in portal.output
