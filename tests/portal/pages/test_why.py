"""The page that explains why a caller cannot see a tool."""

import pytest

from tests.support.bench import text_in


def test_an_admin_learns_why_a_caller_cannot_see_a_tool(portal, upstream):
    portal.add_bundle("shop", publish="review", **upstream.bundle)
    portal.add_route("till", {"bundleId": "shop", "deny": ["echo"]})
    key = portal.ok("POST", "keys", {"name": "agent", "scopes": ["route:till"]})
    upstream.offer("echo", "new")
    portal.sync("shop")

    def why(tool):
        with portal.signed_in() as browser:
            asked = {"caller": f"key:{key['id']}", "tool": tool}
            return text_in(browser.get("/why", params=asked).text)

    assert why("shop__echo").count("its deny list has 'echo'. cannot see it") == 2
    assert "waits for review" in why("shop__new")
    assert "No bundle has a tool of that name" in why("nothing\x00")
    assert portal.api("GET", "/why", key=None).status_code == 302


@pytest.mark.once
def test_it_tells_what_a_viewer_lacks_and_that_a_tool_has_gone(portal, people, shop):
    viewer = people.member("blue", "viewer")
    [user] = portal.sql(f"SELECT id FROM auth_user WHERE username = '{viewer.name}'")

    def why(tool):
        asked = {"caller": f"user:{user['id']}", "tool": tool}
        return text_in(people.admin.get("/why", params=asked).text)

    assert "such as tester. cannot call it" in why("up__echo")
    assert "can use it" not in why("up__echo")
    shop.offer("other")
    portal.sync("up")
    assert "The published snapshot of the bundle up does not have it" in why("up__echo")


def test_it_knows_renamed_tools_and_tells_a_held_tool_from_a_longer_name(portal, people, upstream):
    portal.add_bundle("shop", publish="review", **upstream.bundle)
    overrides = {"echo": {"name": "say"}, "new": {"name": "fresh"}}
    portal.add_route("till", {"bundleId": "shop", "overrides": overrides})
    key = portal.ok("POST", "keys", {"name": "agent", "scopes": ["route:till"]})
    upstream.offer("echo", "new")
    held = portal.sync("shop").json()["snapshotId"]

    def why(tool):
        asked = {"caller": f"key:{key['id']}", "tool": tool}
        return text_in(people.admin.get("/why", params=asked).text)

    assert why("say").endswith("/mcp/tillThe route till exposes it. can use it")
    assert why("shop__echo").endswith("Here it is named 'say'. has another name")
    assert "waits for review" in why("fresh")
    for name in ("renew", "other__new"):
        assert "No bundle has a tool of that name" in why(name)
    portal.ok("POST", f"bundles/shop/snapshots/{held}/reject")
    assert "was rejected" in why("new")


@pytest.mark.once
def test_it_explains_what_the_policies_do_with_given_arguments(portal, people, files):
    key = portal.ok("POST", "keys", {"name": "agent", "scopes": ["bundle:files"]})
    portal.add_policy("folder", "deny", when="!isUnder(args.path, '/srv')")
    portal.add_policy("gone", "hide", match={"tools": ["write"]})
    portal.add_policy("ask", "approve", when="tool.destructive")
    portal.add_policy("quota", "limit", calls=1, per="month")

    def why(tool, arguments=""):
        asked = {"caller": f"key:{key['id']}", "tool": tool, "arguments": arguments}
        return text_in(people.admin.get("/why", params=asked).text)

    inside = '{"path": "/srv"}'
    assert why("write").endswith("The policy gone hides it. cannot see it")
    assert "The policy folder depends on the arguments." in why("read")
    assert why("read", '{"path": "/etc"}').endswith("holds: !isUnder(args.path, '/srv') is refused")
    assert "could not be evaluated" in why("read", "{}")
    assert why("purge", inside).endswith("needs approval")
    assert why("read", inside).endswith("can use it")
    portal.agent(key=key["key"]).say("read", path="/srv")
    assert why("read", inside).endswith("0 left of 1 call a month for the key 'agent'. is refused")
    assert "The arguments are not valid JSON" in why("read", "{path")
    assert portal.ok("GET", "/api/approvals")["results"] == []
