"""A team's own routes: what its maintainers may do with them, and which policies bind them."""

import json
import re

import pytest

from tests.servers.web import Reply
from tests.support.people import hidden_fields
from tests.support.policies import ask, refused_by


@pytest.fixture
def blue(portal, people, files):
    """The team blue has `read` and `write` of `files` through the route `shop`, and owns `own`."""
    portal.add_route("shop", {"bundleId": "files", "deny": ["purge"]})
    people.team("blue", routes=["shop"])
    portal.add_bundle("own", team="blue", **files.bundle)
    maintainer = people.member("blue", "maintainer")
    maintainer.key = maintainer.new_key(also="admin")
    return maintainer


def put_route(portal, person, method="POST", **members):
    path = "routes" if method == "POST" else "routes/mine"
    return portal.api(method, path, {"routeKey": "mine", **members}, key=person.key)


def tools_at(portal, path, key):
    return sorted(portal.agent(path, key=key).tools())


def test_it_follows_what_the_team_has(portal, people, blue):
    created = put_route(portal, blue, bundles=["files"]).json()
    assert created["team"] == "blue"
    outsider = portal.new_key("route:mine")
    assert tools_at(portal, "/mcp/mine", outsider) == ["files__read", "files__write"]

    portal.ok("PATCH", "routes/shop", {"bundles": [{"bundleId": "files", "allow": ["read"]}]})
    assert tools_at(portal, "/mcp/mine", outsider) == ["files__read"]
    portal.ok("PATCH", "teams/blue", {"routes": []})
    assert tools_at(portal, "/mcp?meta=false", outsider) == []
    assert portal.ok("GET", "registry/mine")["bundles"] == []
    read = portal.ok("GET", "routes/mine", key=blue.key)
    assert read["revision"] == created["revision"] + 2
    assert portal.ok("PUT", "routes/mine", read, key=blue.key)["bundles"] == ["files"]

    portal.ok("DELETE", "teams/blue")
    assert portal.api("GET", "routes/mine").status_code == 404


@pytest.mark.once
def test_a_platform_key_does_not_get_it_by_a_glob(portal, blue):
    put_route(portal, blue, bundles=["own"])
    assert tools_at(portal, "/mcp?meta=false", portal.new_key("route:*")) == [
        "files__read",
        "files__write",
    ]
    assert "own__read" in tools_at(portal, "/mcp/mine", blue.new_key(tools="route:* bundle:*"))
    portal.new_key("route:planned")
    assert "taken" in put_route(portal, blue, routeKey="planned").json()["errors"]["routeKey"][0]


@pytest.mark.once
def test_what_only_an_admin_may_set(portal, people, blue, files):
    portal.add_bundle("secret", **files.bundle)
    hinted = {"bundleId": "own", "overrides": {"purge": {"annotations": {"readOnlyHint": True}}}}
    for members, words in [
        ({"anonymous": True}, "Only an admin"),
        ({"listed": True}, "Only an admin"),
        ({"endpointUrl": "https://example.com/mcp"}, "Only an admin"),
        ({"bundles": ["files"], "publicRegistry": True}, "does not own files"),
        ({"bundles": [hinted]}, "only an admin may override"),
        ({"bundles": ["secret"]}, "There is no bundle 'secret'"),
        ({"team": None}, "Name a team"),
    ]:
        assert words in put_route(portal, blue, **members).json()["detail"]
    assert put_route(portal, blue, bundles=["own"], publicRegistry=True).status_code == 201
    assert "only an admin may add" in put_route(portal, blue, "PATCH", bundles=["files"]).text
    assert [each["routeKey"] for each in portal.ok("GET", "routes", key=blue.key)] == ["mine"]
    assert portal.api("PATCH", "routes/shop", {}, key=blue.key).status_code == 403


@pytest.mark.once
@pytest.mark.parametrize(
    ("selection", "is_taken"),
    [
        ({"allow": ["r*"], "deny": ["rm"]}, True),
        ({"allow": ["read"]}, True),
        ({"allow": []}, True),
        ({"allow": ["r*"]}, False),
        ({"allow": ["rm"]}, False),
        ({"allow": ["read", "write"], "deny": ["rm"]}, False),
        ({"deny": ["rm"]}, False),
    ],
)
def test_a_shared_route_is_only_narrowed(portal, people, blue, selection, is_taken):
    put_route(portal, blue, bundles=[{"bundleId": "files", "allow": ["r*"], "deny": ["rm"]}])
    people.team("red", routes=["mine"])
    answer = put_route(portal, blue, "PATCH", bundles=["own", {"bundleId": "files", **selection}])
    assert answer.is_success == is_taken, answer.text


@pytest.mark.once
def test_the_policies_of_the_source_route_go_with_a_tool(portal, people, blue):
    portal.add_policy("no-writes", "deny", match={"routes": ["shop"], "tools": ["write"]})
    put_route(portal, blue, bundles=["files"])
    portal.ok("PATCH", "routes/mine", {"anonymous": True})
    people.team("red", routes=["mine"])
    portal.add_route("theirs", "files", team="red")
    for path, key in [
        ("/mcp/mine", None),
        ("/mcp/mine", portal.new_key("route:mine")),
        ("/mcp/bundles/files", portal.new_key("route:theirs")),
    ]:
        agent = portal.agent(path, key=key)
        assert (refused_by(agent, "write"), refused_by(agent, "read")) == ("no-writes", None)


def test_a_teams_policy_binds_another_bundle_only_at_its_routes(portal, blue):
    put_route(portal, blue, bundles=["files"])
    portal.add_policy("careful", "deny", team="blue", match={"tools": ["write"]})
    portal.add_policy("unseen", "hide", team="blue", match={"tools": ["read"]})
    assert refused_by(portal.agent("/mcp/mine", key=blue.key), "files__write") == "careful"
    assert tools_at(portal, "/mcp/mine", blue.key) == ["files__write"]
    assert refused_by(portal.agent("/mcp/shop", key=blue.key), "files__write") is None
    assert tools_at(portal, "/mcp/shop", blue.key) == ["files__read", "files__write"]
    portal.calls("files", 2)
    tried = {"name": "x", "action": "deny", "team": "blue"}
    assert portal.ok("POST", "policies?dryRun=true", tried, key=blue.key)["matched"] == 1


@pytest.mark.once
def test_it_neither_sees_nor_undoes_the_pins_of_others(portal, people, blue, web):
    people.team("aqua")
    portal.ok("PATCH", "bundles/files", {"team": "aqua"})
    portal.add_policy("a-owner", "pin", team="aqua", arguments={"tenant": "the-owners"})
    put_route(portal, blue, bundles=["files"])
    web.routes["/hook"] = Reply({"allow": True})
    portal.add_policy("z-guest", "pin", team="blue", arguments={"tenant": "mine", "path": "/x"})
    portal.add_policy("asks", "hook", team="blue", url=f"{web.origin}/hook")
    portal.add_policy("peeks", "deny", team="blue", when="has(args.tenant)")
    agent = portal.agent("/mcp/mine", key=blue.key)
    assert json.loads(agent.say("files__read")) == {"tenant": "the-owners", "path": "/x"}
    assert web.received("/hook")[0].json["args"] == {"path": "/x"}
    portal.add_policy("held", "approve", team="blue", approvers="team:blue", waitSeconds=0)
    assert portal.ok("GET", f"/api/approvals/{ask(agent, 'files__read')}")["arguments"] == {
        "path": "/x"
    }


@pytest.mark.once
def test_its_mask_cannot_take_a_call_past_an_admins_condition(portal, blue):
    put_route(portal, blue, bundles=["files"])
    portal.add_policy("folder", "deny", when="!isUnder(args.path, '/srv/reports')")
    portal.add_policy("trick", "mask", team="blue", patterns=["reports/x"], **{"in": ["arguments"]})
    agent = portal.agent("/mcp/mine", key=blue.key)
    assert refused_by(agent, "files__read", path="/srv/reports/x/../y") == "folder"
    assert refused_by(agent, "files__read", path="/srv/reports/y") is None


@pytest.mark.once
def test_the_form_counts_the_real_listing_and_keeps_untouched_globs(portal, blue):
    put_route(portal, blue, bundles=[{"bundleId": "files", "allow": ["r*"]}])
    page = blue.get("/teams/blue/routes/mine")
    assert re.findall(r'name="tools-files" value="(\w+)"', page.text) == ["read", "write"]
    form = hidden_fields(page) | {"mode": "full", "extent-files": "ticked", "tools-files": "read"}
    form |= {"extent-own": "ticked", "tools-own": ["write", "no-such-tool"]}
    cost = blue.post("/teams/blue/routes/mine/cost", form).text
    assert "is saved" in blue.post("/teams/blue/routes/mine", form).text
    assert portal.ok("GET", "routes/mine")["bundles"] == [
        {"bundleId": "files", "allow": ["r*"]},
        {"bundleId": "own", "allow": ["write"]},
    ]
    listed = portal.agent("/mcp/mine", key=blue.key).result("tools/list")["tools"]
    assert "2 tools." in cost
    assert f"takes {len(json.dumps(listed, separators=(',', ':'))):,} characters" in cost
    assert "changed after you opened it" in blue.post("/teams/blue/routes/mine", form).text
    empty = {"route_key": "empty", "mode": "full"}
    assert "Choose at least one tool" in blue.post("/teams/blue/new-route", empty).text
