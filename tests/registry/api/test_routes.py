"""The API for routes, and their registry documents."""

from concurrent.futures import ThreadPoolExecutor

import pytest

from tests.servers import rough_stdio


@pytest.fixture
def git(portal, upstream):
    upstream.offer("git_log", "git_reset", "git_status", "other")
    portal.add_bundle("git", **upstream.bundle)
    return upstream


def test_it_narrows_and_renames_on_its_own_url_only(portal, git):
    selection = {
        "bundleId": "git",
        "allow": ["git_*"],
        "deny": ["git_reset"],
        "overrides": {"git_log": {"name": "history", "description": "Past commits."}},
    }
    read = portal.add_route("dev", selection)
    assert read["bundles"] == [selection]
    assert portal.ok("PUT", "routes/dev", read) == read
    key = portal.new_key("route:dev")
    on_route = portal.agent("/mcp/dev", key=key)
    assert list(on_route.tools()) == ["history", "git__git_status"]
    assert on_route.tools()["history"]["description"] == "Past commits."
    assert on_route.say("history") == "git_log"
    assert list(portal.agent(key=key).tools()) == ["git__git_log", "git__git_status"]


@pytest.mark.once
def test_an_empty_allow_list_allows_nothing(portal, git):
    portal.add_route("dev", {"bundleId": "git", "allow": []})
    assert portal.agent("/mcp/dev").tools() == {}


def test_original_names_report_their_clashes(portal, git, new_upstream):
    second = new_upstream()
    second.offer("other")
    portal.add_bundle("second", **second.bundle)
    [clash] = portal.add_route("dev", "git", "second", names="original")["clashes"]
    assert "'other' belongs to git/other" in clash
    assert list(portal.agent("/mcp/dev").tools())[-2:] == ["other", "second__other"]


@pytest.mark.parametrize(
    ("fields", "field", "cause"),
    [
        ({"routeKey": "bundles"}, "routeKey", "reserved"),
        ({"routeKey": "a/b"}, "routeKey", "Start with a letter"),
        ({"mode": "half"}, "mode", "full, meta"),
        ({"endpointUrl": "nowhere"}, "endpointUrl", "http://"),
        ({"bundles": ["git", "ghost"]}, "bundles", "item 2: There is no bundle 'ghost'"),
        ({"bundles": ["git", "git"]}, "bundles", "twice"),
        ({"bundles": "git"}, "bundles", "list"),
        (
            {"bundles": [{"bundleId": "git", "allow": "git_*"}]},
            "bundles",
            "allow: This must be a list",
        ),
        ({"bundles": [{"bundleId": "git", "denied": ["x"]}]}, "bundles", "Did you mean deny?"),
        (
            {"bundles": [{"bundleId": "git", "overrides": {"a": {"name": "a b"}}}]},
            "bundles",
            "not a valid name",
        ),
        (
            {
                "bundles": [
                    {"bundleId": "git", "overrides": {"a": {"name": "x"}, "b": {"name": "x"}}}
                ]
            },
            "bundles",
            "Two overrides",
        ),
    ],
)
@pytest.mark.once
def test_a_bad_field_is_named_and_nothing_changes(portal, git, fields, field, cause):
    response = portal.api("POST", "routes", {"routeKey": "dev", **fields})
    assert cause in response.json()["errors"][field][0]
    assert portal.ok("GET", "routes") == []


def test_the_document_describes_the_route_and_holds_no_secret(portal, manifest):
    manifest.offer("s.echo")
    portal.add_bundle(
        "shop", url=f"{manifest.url}?t=query-token", apiKey="api-key-1", toolNamePrefix="s."
    )
    portal.add_bundle("rough", command=rough_stdio.command(), env={"TOKEN": "env-value"})
    portal.add_route("r", "shop", "rough")
    response = portal.api("GET", "registry/r")
    document = response.json()
    assert (document["routeKey"], document["endpointUrl"]) == ("r", f"{portal.url}/mcp/r")
    shop = document["bundles"][0]
    assert (
        shop.items() >= {"bundleId": "shop", "kind": "manifest", "apiKeyConfigured": True}.items()
    )
    expected = {"name": "s.echo", "exposedName": "s__echo", "endpoint": f"{manifest.origin}/echo"}
    assert shop["tools"][0].items() >= expected.items()
    for hidden in ("query-token", "api-key-1", "env-value", "rough_stdio"):
        assert hidden not in response.text


def test_the_revision_rises_with_the_content_and_only_then(portal, git):
    def revision():
        return portal.ok("GET", "registry/dev")["revision"]

    assert portal.add_route("dev", "git")["revision"] == revision() == 1
    portal.sync("git")
    portal.ok("PATCH", "bundles/git", {"displayName": "Git"})
    portal.ok("PATCH", "routes/dev", {"bundles": ["git"], "publicRegistry": True})
    portal.new_key("route:dev")
    assert revision() == 1
    git.offer("git_log")
    portal.sync("git")
    assert revision() == 2
    assert portal.ok("PATCH", "routes/dev", {"names": "original"})["revision"] == revision() == 3
    portal.ok("PATCH", "bundles/git", {"enabled": False})
    assert revision() == 4


def test_a_known_etag_gets_304_or_waits_for_a_change(portal, git):
    portal.add_route("dev", "git")
    known = {"If-None-Match": portal.api("GET", "registry/dev").headers["ETag"]}
    assert portal.api("GET", "registry/dev", headers=known).status_code == 304
    assert portal.api("GET", "registry/dev?wait=0.1", headers=known).status_code == 304
    with ThreadPoolExecutor() as pool:
        waiting = pool.submit(portal.ok, "GET", "registry/dev?wait=50", headers=known)
        git.offer("git_log")
        portal.sync("git")
        assert waiting.result()["revision"] == 2


def test_the_document_needs_its_scope_unless_it_is_public(portal):
    def status(key, route="dev"):
        return portal.api("GET", f"registry/{route}", key=key).status_code

    portal.add_route("dev")
    assert (status(None), status(None, "ghost"), status("admin", "ghost")) == (401, 401, 404)
    assert (status(portal.new_key("route:dev")), status(portal.new_key("registry:d*"))) == (
        403,
        200,
    )
    portal.ok("PATCH", "routes/dev", {"publicRegistry": True})
    assert status(None) == 200


def test_the_endpoint_key_is_write_only_and_stays_on_its_origin(portal):
    read = portal.add_route("dev", endpointUrl="http://edge.example/mcp", endpointKey="edge-secret")
    assert (read["endpointKeyConfigured"], "edge-secret" in str(read)) == (True, False)
    assert portal.ok("GET", "registry/dev")["endpointUrl"] == "http://edge.example/mcp"
    moved = portal.api("PATCH", "routes/dev", {"endpointUrl": "http://other.example/mcp"})
    assert "endpointKey" in moved.json()["errors"]
