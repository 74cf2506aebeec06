"""What the catalog shows to whom, and the role member."""

import pytest

from tests.servers.scripted import tool
from tests.support.people import find_in_page

pytestmark = pytest.mark.once


@pytest.fixture
def member(portal, people, files):
    """Their team has `read` of `files`. `open` is discoverable, and `secret` is not."""
    portal.add_route("shop", {"bundleId": "files", "allow": ["read"]})
    people.team("blue", routes=["shop"])
    about = {"description": "Ships <b>parcels</b>.", "tags": ["logistics"], "contact": "#shipping"}
    portal.add_bundle("open", discoverable=True, **about, **files.bundle)
    portal.add_bundle("secret", description="Ships parcels too.", **files.bundle)
    return people.member("blue", "member")


def found(person, query):
    answer = person.get("/api/catalog", params={"q": query}).json()
    return (
        [each["bundleId"] for each in answer["bundles"]],
        [each["routeKey"] for each in answer["routes"]],
        {each["name"]: each["granted"] for each in answer["tools"]},
    )


def test_what_is_not_granted_is_invisible_unless_it_is_discoverable(portal, member, files):
    assert member.get("/").url.path == "/catalog"
    assert found(member, "") == (["files", "open"], ["shop"], {})
    assert found(member, "parcels")[0] == found(member, "logistics")[0] == ["open"]
    assert found(member, "read")[1:] == (["shop"], {"files__read": True, "open__read": False})
    assert found(member, "purge") == (["open"], [], {"open__purge": False})
    assert member.get("/catalog/bundles/secret").status_code == 404

    page = member.get("/catalog/bundles/open").text
    assert "Ships &lt;b&gt;parcels" in page
    assert all(words in page for words in ("#shipping", "purge", "Ask for access"))
    assert not any(words in page for words in (files.origin, "/mcp", "tenant", "healthy"))
    page = member.get("/catalog/bundles/files").text
    assert all(words in page for words in ("/mcp/bundles/files", "tenant", "badge-healthy"))
    assert not any(words in page for words in (files.origin, "purge", "Ask for access"))


def test_a_hidden_tool_is_missing_from_it(portal, member):
    portal.add_policy("unseen", "hide", match={"tools": ["purge"]})
    assert found(member, "purge") == ([], [], {})
    assert "purge" not in member.get("/catalog/bundles/open").text


def test_a_team_does_not_show_off_what_it_was_only_granted(portal, people, member):
    people.team("red", bundles=["secret"])
    portal.add_route("theirs", "secret", team="red", discoverable=True)
    assert "secret" not in member.get("/catalog/routes/theirs").text
    portal.ok("PATCH", "routes/theirs", {"team": None})
    assert "secret__purge" in member.get("/catalog/routes/theirs").text
    assert "/catalog/routes/theirs?tool=secret__purge" in member.get("/catalog?q=purge").text


def test_a_page_tells_of_published_changes_and_of_suites(portal, member, files):
    files.offer(tool("read", description="Now described."), "sneak")
    portal.sync("files")
    portal.ok("PATCH", "bundles/files", {"publish": "review"})
    files.offer("sneak")
    assert portal.sync("files").json()["status"] == "held"
    cases = {"lists": {"request": {"method": "tools/list"}}}
    suite = portal.ok("POST", "/api/suites", {"name": "smoke", "bundleId": "files", "cases": cases})
    portal.ok("POST", f"/api/suites/{suite['id']}/runs")
    page = member.get("/catalog/bundles/files").text
    assert all(words in page for words in ("Changed: read.", "1 passed"))
    assert not any(words in page for words in ("sneak", "Removed", "smoke"))


def test_the_catalogs_members_are_kept_by_a_program_that_does_not_know_them(portal, member, files):
    bundle = portal.ok("PUT", "bundles/open", files.bundle)
    assert (bundle["discoverable"], bundle["tags"], bundle["contact"]) == (
        True,
        ["logistics"],
        "#shipping",
    )
    members = {"description": "Sells.", "discoverable": True, "listed": True, "team": "blue"}
    portal.ok("PATCH", "routes/shop", members)
    assert portal.ok("PUT", "routes/shop", {"bundles": ["files"]}).items() >= members.items()
    assert "at most 20 tags" in portal.api("PATCH", "bundles/open", {"tags": ["x" * 51]}).text


def test_a_member_connects_from_the_first_page_and_only_calls(portal, people, member):
    page = member.post("/catalog/key")
    key = find_in_page(r'id="new-key">(.*?)<', page)
    assert (page.url.path, f"Bearer {key}" in page.text) == ("/catalog", True)
    assert key not in member.get("/catalog").text
    assert portal.agent(key=key).say("files__read", path="/a") == '{"path": "/a"}'
    call = {"serverId": "files", "name": "read"}
    assert "only through MCP" in portal.api("POST", "/api/test/call", call, key=key).text
    assert member.get("/bench").url.path == "/catalog"

    portal.ok("POST", "/api/test/call", call, key=people.admin.new_key("/teams/blue/keys"))
    portal.calls("files", 2)
    assert len(member.get("/api/calls").json()["results"]) == 1
