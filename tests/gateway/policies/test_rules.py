"""hide, pin and deny, and whom a policy binds."""

import json

import pytest

from tests.support.agents import text_of
from tests.support.policies import refused_by

OUTSIDE = "!isUnder(args.path, '/srv/reports')"


@pytest.mark.once
def test_deny_refuses_and_records_without_showing_its_condition(portal, files, era):
    portal.add_policy("reports", "deny", when=OUTSIDE, message="Use the reports only.")
    agent = portal.agent(era=era)
    agent.say("files__read", path="/srv/reports/a")
    outside = agent.call("files__read", path="/srv/reports/../keys")
    unjudged = agent.call("files__read")
    for result in (outside, unjudged):
        assert (result["isError"], result["_meta"]["toolwharf/policy"]) == (True, "reports")
        assert "Use the reports only." in text_of(result)
        assert "/srv" not in json.dumps(result)
    assert len(files.called()) == 1
    allowed, denied, failed = portal.calls("files", 3)
    assert (allowed["outcome"], allowed["policy"]) == ("ok", None)
    assert (denied["outcome"], denied["policy"]) == ("denied", "reports")
    assert "Key not found" in json.loads(failed["policy_notes"])[0]["problem"]


@pytest.mark.once
def test_a_pin_is_unlisted_sent_and_kept_from_the_caller(portal, files, people):
    people.team("ops")
    portal.ok("PATCH", "bundles/files", {"team": "ops"})
    portal.add_policy("admins", "pin", arguments={"tenant": "north-7"}, match={"tools": ["read"]})
    portal.add_policy("zone", "pin", team="ops", arguments={"tenant": "south", "zone": 1})
    portal.add_policy("after-pins", "deny", when="args.tenant == 'mine' || has(args.path)")
    agent = portal.agent()
    schema = agent.tools()["files__read"]["inputSchema"]
    assert (list(schema["properties"]), schema["required"]) == (["path"], [])
    assert json.loads(agent.say("files__read", tenant="mine")) == {"tenant": "north-7", "zone": 1}
    assert json.loads(agent.say("files__write")) == {"tenant": "south", "zone": 1}
    assert "north" not in json.dumps(agent.call("files__read", path="/"))
    assert "north" not in portal.calls("files", 3)[0]["arguments"]
    meta = portal.agent("/mcp")
    assert "north-7" in meta.say("execute_tool", name="files__read", arguments={})


@pytest.mark.once
@pytest.mark.parametrize("arguments", [{"Path": "/keys"}, {"ZONE": 2}, {"x": 1, "X": 2}])
def test_another_spelling_of_an_argument_is_an_error(portal, files, arguments):
    portal.add_policy("zone", "pin", arguments={"zone": 1})
    assert "another spelling" in portal.agent().error_text("files__read", **arguments)
    assert portal.calls("files")[0]["outcome"] == "denied"
    portal.ok("PATCH", "policies/zone", {"mode": "observe"})
    assert json.loads(portal.agent().say("files__read", **arguments)) == arguments


@pytest.mark.once
def test_a_teams_pin_in_another_case_gets_past_no_rule_of_an_admin(portal, files, people):
    people.team("ops")
    portal.ok("PATCH", "bundles/files", {"team": "ops"})
    portal.add_policy("admins", "pin", arguments={"zone": "north-7"})
    portal.add_policy("own", "pin", team="ops", arguments={"ZONE": "south", "Path": "/etc"})
    sent = json.loads(portal.agent().say("files__read", path="/srv/reports"))
    assert sent == {"zone": "north-7", "path": "/etc"}
    portal.add_policy("reports", "deny", when=OUTSIDE)
    assert refused_by(portal.agent(), "read", path="/srv/reports") == "reports"
    portal.add_policy("probe", "deny", team="ops", when="{'a': true}[args.zone]")
    assert refused_by(portal.agent(), "read") == "probe"
    assert "north-7" not in portal.calls("files", 3)[2]["policy_notes"]


def test_a_hidden_tool_looks_missing_and_its_clients_are_told(portal, files):
    agent = portal.agent()
    with agent.listening() as notifications:
        portal.add_policy("no-harm", "hide", when="tool.destructive")
        assert next(notifications)["method"] == "notifications/tools/list_changed"
    assert list(agent.tools()) == ["files__read", "files__write"]
    hidden, missing = (agent.error("tools/call", {"name": name}) for name in ("purge", "other"))
    assert hidden == missing | {"message": "Unknown tool: purge"}
    assert "files__purge" not in portal.agent("/mcp").say("search_tools", query="purge")
    portal.ok("PATCH", "policies/no-harm", {"enabled": False})
    agent.say("purge")


@pytest.mark.once
def test_callers_with_equal_rights_get_their_own_listings(portal, files):
    first, second = (portal.new_key("bundle:files", name=name) for name in ("first", "second"))
    portal.add_policy("by-match", "hide", match={"callers": ["fir*"], "tools": ["read"]})
    portal.add_policy("by-when", "hide", when="caller.name == 'second' && tool.name == 'write'")
    assert list(portal.agent(key=first).tools()) == ["files__write", "files__purge"]
    assert list(portal.agent(key=second).tools()) == ["files__read", "files__purge"]


@pytest.mark.once
def test_a_routes_policy_follows_its_callers_to_every_url(portal, files, people):
    portal.add_route("sales", {"bundleId": "files", "deny": ["write"]})
    portal.add_route("other", "files")
    people.team("sales", routes=["sales"])
    portal.add_policy("of-sales", "deny", match={"routes": ["sales"]})
    both = portal.new_key("route:sales", "route:other")
    for path in ("/mcp/sales", "/mcp/other", "/mcp?meta=false", "/mcp/bundles/files"):
        assert refused_by(portal.agent(path, key=both), "read") == "of-sales"
    assert refused_by(portal.agent(key=both), "write") is None
    outsider = portal.new_key("route:other")
    assert refused_by(portal.agent("/mcp/other", key=outsider), "read") is None
    assert refused_by(portal.agent("/mcp/sales", key=outsider), "read") == "of-sales"
    narrow = people.member("sales").new_key(name="narrow", scopes="bundle:files")
    assert refused_by(portal.agent(key=narrow), "read") == "of-sales"


def test_a_users_name_and_teams_cover_their_keys(portal, files, people):
    people.team("sales", bundles=["files"])
    member = people.member("sales")
    agent = portal.agent(era="legacy", key=member.new_key(name="own", scopes="bundle:files"))
    portal.add_policy("by-team", "deny", match={"teams": ["sal*"], "tools": ["read"]})
    portal.add_policy("by-user", "deny", match={"callers": [member.name], "tools": ["write"]})
    assert [refused_by(agent, name) for name in ("read", "write")] == ["by-team", "by-user"]
    assert [refused_by(portal.agent(), name) for name in ("read", "write")] == [None, None]
    record = portal.calls("files")[0]
    assert (record["user"], record["teams"]) == (member.name, "sales")
    assert record["client"] == "test-agent"


@pytest.mark.once
def test_a_teams_policy_binds_only_its_own_bundles(portal, files, people):
    people.team("ops", bundles=["files"])
    portal.add_policy("of-ops", "deny", team="ops")
    assert refused_by(portal.agent(), "read") is None
    portal.ok("PATCH", "bundles/files", {"team": "ops"})
    assert refused_by(portal.agent(), "read") == "of-ops"


@pytest.mark.once
@pytest.mark.parametrize(
    ("action", "members"),
    [("hide", {}), ("pin", {"arguments": {"a": 1}}), ("deny", {}), ("approve", {}), ("hook", {})],
)
def test_an_observing_policy_is_recorded_and_does_nothing(portal, files, web, action, members):
    if action == "hook":
        members = {"url": f"{web.origin}/hook"}
    portal.add_policy("watch", action, mode="observe", **members)
    assert portal.agent().say("files__read") == "{}"
    [record] = portal.calls("files")
    assert (record["outcome"], record["policy"], web.requests) == ("ok", "watch", [])


@pytest.mark.once
def test_a_record_tells_its_caller_that_a_condition_failed_but_not_how(portal, files, people):
    people.team("sales", bundles=["files"])
    member = people.member("sales")
    key = member.new_key()
    portal.add_policy("size", "deny", when="args.hidden_name > 1")
    assert refused_by(portal.agent(key=key, era="legacy"), "read") == "size"
    [own] = portal.ok("GET", "/api/calls", key=key)["results"]
    members = [own[name] for name in ("user", "teams", "client", "policy", "outcome")]
    assert members == [member.name, ["sales"], "test-agent", "size", "denied"]
    assert own["policies"][0]["problem"] == "Its condition could not be evaluated."
    for path in (f"/api/calls/{own['id']}", f"/bench/history?call={own['id']}"):
        assert ["hidden_name" in each.get(path).text for each in (member, people.admin)] == [
            False,
            True,
        ]


def test_a_hidden_and_a_missing_tool_leave_the_same_record(portal, files, people):
    portal.add_policy("no-harm", "hide", match={"tools": ["purge"]})
    for name in ("files__purge", "files__other"):
        portal.agent().error("tools/call", {"name": name, "arguments": {"path": "/a"}})
    portal.agent("/mcp").error_text("execute_tool", name="\x00" + "x" * 5000)
    odd, missing, hidden = portal.listed_calls("outcome=unknown")
    own = {name: missing[name] for name in ("id", "startedAt", "name", "exposedName", "error")}
    assert (hidden | own, hidden["serverId"], hidden["arguments"]) == (missing, "files", None)
    assert (odd["serverId"], len(odd["name"]) < 300) == ("", True)
    assert portal.sql("SELECT 1 FROM gateway_callrollup") == []
    for query in (f"call={odd['id']}", f"call={odd['id']}&test=new"):
        assert people.admin.get(f"/bench/history?{query}").status_code == 200
    assert portal.api("POST", f"/api/calls/{hidden['id']}/replay").status_code == 409
