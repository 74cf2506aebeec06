"""Setting a portal up from its environment."""

import pytest


def test_the_environment_sets_up_a_bundle_and_its_route_once(new_portal, manifest, web):
    manifest.document["bundleId"] = "external-tools"
    portal = new_portal(
        TOOL_MANIFEST_URL=manifest.url,
        TOOL_SERVER_API_KEY="the-api-key",
        TOOL_SERVICE_DOMAIN=web.origin,
        PORTAL_ROUTE_KEY="outside",
        MCP_ENDPOINT_URL="http://edge.example/mcp",
        PORTAL_REGISTRY_REVISION="41",
    ).start()
    document = portal.ok("GET", "registry/outside")
    assert (document["revision"], document["endpointUrl"]) == (41, "http://edge.example/mcp")
    assert document["bundles"][0]["tools"][0]["endpoint"] == f"{web.origin}/echo"
    assert manifest.requests[0].headers["X-Tool-Server-API-Key"] == "the-api-key"
    portal.ok("DELETE", "routes/outside")
    portal.stop()
    assert portal.start(worker=False).ok("GET", "routes") == []


@pytest.mark.once
def test_a_bad_set_up_names_its_variable_and_creates_nothing(new_portal, manifest):
    portal = new_portal(TOOL_MANIFEST_URL=manifest.url, PORTAL_ROUTE_KEY="9")
    assert portal.run("serve", "--port", "0").stderr.startswith(
        "Error: PORTAL_ROUTE_KEY: Start with"
    )
    assert portal.sql("SELECT * FROM registry_bundle") == []
