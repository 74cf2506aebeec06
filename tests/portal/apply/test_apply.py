"""Applying a file through the API, and its plan."""

from concurrent.futures import ThreadPoolExecutor

from tests.portal.apply.helpers import (
    changes_of,
    stored,
    whole_file,
)
from tests.support.policies import refused_by
from tests.support.waiting import eventually


def test_a_plan_changes_nothing_and_twice_is_once(portal, people, apply, upstream):
    before = stored(portal)
    planned = apply(whole_file(upstream), dryRun=True)
    assert changes_of(planned) == [
        "create bundle own",
        "create route mine",
        "create team red",
        "create team blue",
        "create policy ask",
        "create suite smoke",
    ]
    assert (stored(portal), upstream.requests) == (before, [])
    assert (
        apply(whole_file(upstream), name="tools.yaml").json()["changes"]
        == planned.json()["changes"]
    )
    eventually(lambda: portal.agent("/mcp/mine").tools())
    once = stored(portal)
    assert {each["subject"] for each in once[1][:6]} >= {"bundle own", "team red", "suite smoke"}
    assert changes_of(apply(whole_file(upstream), name="tools.yaml", prune=True)) == []
    assert stored(portal) == once

    [route] = portal.sql("SELECT id FROM registry_route")
    for path in (f"/admin/registry/route/{route['id']}/change/", "/teams/blue/bundles/own"):
        assert "managed by the file <strong>tools.yaml" in people.admin.get(path).text
    apply({"routes": []}, name="tools.yaml")
    assert portal.ok("GET", "routes/mine")["managedBy"] is None
    assert portal.ok("GET", "bundles/own")["managedBy"] == "tools.yaml"


def test_a_plan_says_who_loses_tools_and_what_a_policy_would_have_done(
    portal, people, apply, files
):
    portal.add_route("shop", "files", anonymous=True)
    people.team("blue", routes=["shop"])
    member = people.member("blue", "member")
    agent = portal.agent("/mcp/shop", key=member.new_key())
    for path in ("/a", "/b", "/b"):
        agent.say("files__read", path=path)
    portal.calls("files", 3)
    file = {
        "routes": [
            {
                "routeKey": "shop",
                "anonymous": True,
                "bundles": [{"bundleId": "files", "deny": ["purge"]}],
            }
        ],
        "policies": [{"name": "not-b", "action": "deny", "when": "args.path == '/b'"}],
    }
    plan = apply(file, dryRun=True).json()
    [loss] = plan["losses"]
    assert loss["tools"] == ["files/purge"]
    assert {"anyone at /mcp/shop", "key 'mine'", f"user '{member.name}'"} <= set(loss["callers"])
    assert "key 'root'" not in loss["callers"]
    [trial] = plan["policyTrials"]
    assert (trial["examined"], trial["callers"]) == (3, [{"name": member.name, "calls": 2}])
    assert refused_by(agent, "files__read", path="/b") is None


def test_two_applies_at_once_do_not_mix(portal, apply):
    files = [{"routes": [{"routeKey": f"{name}{n}"} for n in range(20)]} for name in "ab"]
    with ThreadPoolExecutor(2) as pool:
        answers = list(pool.map(lambda file: apply(file, prune=True), files))
    assert sorted(len(changes_of(answer)) for answer in answers) == [20, 40]
    assert [route["routeKey"][0] for route in portal.ok("GET", "routes")] in (
        ["a"] * 20,
        ["b"] * 20,
    )
