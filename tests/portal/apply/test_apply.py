"""Applying a file through the API: its plan, its problems, and pruning."""

import json
from concurrent.futures import ThreadPoolExecutor

import pytest

from portal.apply import ENVELOPE_TYPE
from tests.support.policies import refused_by
from tests.support.waiting import eventually

SUITE = "lists:\n  request: {method: tools/list}\n"


def changes_of(answer):
    assert answer.status_code == 200, answer.text
    return [f"{each['action']} {each['kind']} {each['name']}" for each in answer.json()["changes"]]


def fields_of(answer):
    fields = (field for change in answer.json()["changes"] for field in change["fields"])
    return {field["path"]: (field["before"], field["after"]) for field in fields}


def problems_of(answer):
    assert answer.status_code == 422, answer.text
    return [(each["line"], each["message"]) for each in answer.json()["problems"]]


def stored(portal):
    return portal.api("GET", "export?all=true").text, portal.ok("GET", "/api/audit")["results"]


def whole_file(upstream):
    """Each entry comes before what it names."""
    return {
        "suites": [
            {
                "name": "smoke",
                "team": "blue",
                "routeKey": "mine",
                "source": SUITE,
                "intervalMinutes": 60,
            }
        ],
        "policies": [
            {"name": "ask", "action": "approve", "approvers": "team:blue", "enabled": False}
        ],
        "teams": [{"name": "red", "routes": ["mine"]}, {"name": "blue"}],
        "routes": [{"routeKey": "mine", "team": "blue", "bundles": ["own"]}],
        "bundles": [{"bundleId": "own", "team": "blue", **upstream.bundle}],
    }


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


def test_an_applied_suite_gates_changes_without_the_key_that_applied_it(portal, apply, upstream):
    file = {
        "bundles": [{"bundleId": "shop", "publish": "tested", **upstream.bundle}],
        "suites": [{"name": "smoke", "bundleId": "shop", "source": SUITE}],
    }
    key = portal.ok("POST", "keys", {"name": "ci", "scopes": ["admin"]})
    portal.ok("POST", "apply", file, key=key["key"])
    portal.ok("DELETE", f"keys/{key['id']}")
    eventually(lambda: portal.agent().tools())
    upstream.offer("echo", "more")
    portal.sync("shop")
    eventually(lambda: "shop__more" in portal.agent().tools())


def test_it_resets_what_is_left_out_but_keeps_secrets(portal, apply, upstream):
    secrets = {"apiKey": "the-first-secret", "headers": {"X-Old": "an-old-secret"}}
    portal.add_bundle("shop", discoverable=True, identity="jwt", **secrets, **upstream.bundle)
    portal.add_route("sales", {"bundleId": "shop", "readOnly": True}, mode="code", listed=True)
    file = {
        "bundles": [{"bundleId": "shop", "headers": {"X-New": "a-new-secret"}, **upstream.bundle}],
        "routes": [{"routeKey": "sales", "bundles": ["shop"]}],
    }
    answer = apply(file)
    assert "secret" not in answer.text
    assert fields_of(answer) == {
        "discoverable": (True, False),
        "headers.X-Old": ("********", None),
        "headers.X-New": (None, "********"),
        "identity": ("jwt", "none"),
        "mode": ("code", "full"),
        "listed": (True, False),
        "bundles.shop": ({"readOnly": True}, {}),
    }
    assert portal.ok("GET", "bundles/shop")["apiKeyConfigured"]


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


WRONG = """\
bundles:
  - bundleId: fine
    url: https://example.com/manifest
  - bundleId: shop
    url: not a URL
    enabeld: true
    apiKey: ${env:NOT_SET}
  - bundleId: fine
routes:
  - routeKey: sales
    bundles:
      - shop
      - nothing
  - mode: meta
teams:
policies:
  - name: rule
    action: deny
    when: "args."
webhook: []
"""


def test_a_wrong_file_gets_every_problem_with_its_line(portal, apply):
    before = stored(portal)
    found = problems_of(apply(WRONG.replace("\n", "\r\n").encode("utf-16")))
    expected = [
        (5, "url: "),
        (6, "Did you mean enabled?"),
        (7, "${env:NOT_SET} needs a value"),
        (8, "twice"),
        (13, "There is no bundle 'nothing'"),
        (14, "with a routeKey"),
        (15, "teams: []"),
        (19, "when: "),
        (20, "Did you mean webhooks?"),
    ]
    assert [line for line, _ in found] == [line for line, _ in expected], found
    assert all(words in message for (_, message), (_, words) in zip(found, expected, strict=True))
    assert stored(portal) == before


@pytest.mark.once
@pytest.mark.parametrize(
    ("file", "line", "words"),
    [
        ("", 1, "empty"),
        ("# nothing\n", 1, "empty"),
        ("{}", 1, "empty"),
        ("- a\n", 1, "not a mapping"),
        ("routes: []\nroutes: []\n", 2, "duplicate key"),
        (
            '{\n\t// a "note"\n\t"routes": [\n\t\t{"routeKey": "a",\n"mode": 1},\n]}',
            5,
            "must be a string",
        ),
        (
            "bundles:\n- {bundleId: a, url: 'http://a.example',\n   hints: []}",
            3,
            "must be an object",
        ),
        ("suites:\n- name: a\n  source: 'a: b'\n  bundleId: b\n", 4, "There is no bundle"),
        ("webhooks:\n- name: a\n", 2, "url: "),
    ],
)
def test_other_wrong_files(portal, apply, file, line, words):
    portal.add_route("kept")
    first_line, message = problems_of(apply(file, prune=True))[-1]
    assert (first_line, words in message) == (line, True), message
    assert portal.ok("GET", "routes/kept")


@pytest.mark.once
def test_a_mistyped_parameter_applies_nothing(portal, apply):
    assert apply({"routes": [{"routeKey": "a"}]}, dryrun=True).status_code == 400
    assert portal.ok("GET", "routes") == []


def test_pruning_deletes_only_of_the_lists_in_the_file(portal, apply, upstream):
    file = whole_file(upstream)
    apply(file)
    assert changes_of(apply({"policies": []})) == []
    assert "would be pruned" in problems_of(apply(file | {"bundles": []}, prune=True))[0][1]
    assert (
        "The suite smoke would be deleted with the route mine"
        in apply({"routes": []}, prune=True).text
    )
    pruned = apply({"routes": [], "suites": [], "policies": []}, prune=True)
    assert changes_of(pruned) == ["delete suite smoke", "delete policy ask", "delete route mine"]
    assert "the team red" in str(pruned.json()["changes"][2]["effects"])
    assert [len(portal.ok("GET", kind)) for kind in ("bundles", "teams", "routes")] == [1, 2, 0]


def test_a_route_outlives_the_team_that_it_is_moved_from(portal, apply):
    apply({"teams": [{"name": "old"}], "routes": [{"routeKey": "a", "team": "old"}]})
    moved = apply(
        {"teams": [{"name": "new"}], "routes": [{"routeKey": "a", "team": "new"}]}, prune=True
    )
    assert changes_of(moved) == ["update route a", "create team new", "delete team old"]


def test_two_applies_at_once_do_not_mix(portal, apply):
    files = [{"routes": [{"routeKey": f"{name}{n}"} for n in range(20)]} for name in "ab"]
    with ThreadPoolExecutor(2) as pool:
        answers = list(pool.map(lambda file: apply(file, prune=True), files))
    assert sorted(len(changes_of(answer)) for answer in answers) == [20, 40]
    assert [route["routeKey"][0] for route in portal.ok("GET", "routes")] in (
        ["a"] * 20,
        ["b"] * 20,
    )


@pytest.mark.once
def test_roles_from_groups_are_left_alone(portal, people, apply):
    people.team("blue", groups={"staff": "tester"})
    by_group, by_hand = people.member("blue"), people.member("blue")
    portal.sql(
        "UPDATE registry_membership SET is_from_group = true, invited_role = '' WHERE user_id ="
        f" (SELECT id FROM auth_user WHERE username = '{by_group.name}')"
    )
    assert by_group.name not in stored(portal)[0]

    def roles_after(members):
        file = {"teams": [{"name": "blue", "groups": {"staff": "tester"}, "members": members}]}
        changes_of(apply(file))
        assert changes_of(apply(file)) == []
        return portal.ok("GET", "teams/blue")["members"]

    assert roles_after("keep") == {by_group.name: "tester", by_hand.name: "tester"}
    for granted, in_force in [
        ("viewer", "tester"),
        ("tester", "tester"),
        ("maintainer", "maintainer"),
    ]:
        assert roles_after({by_group.name: granted}) == {by_group.name: in_force}
    assert roles_after({}) == {by_group.name: "tester"}
    assert portal.ok("GET", "teams/blue")["roleSources"][by_group.name]["fromGroup"]


@pytest.mark.once
def test_a_role_waits_for_its_account_whose_name_nobody_can_take(portal, people, apply):
    file = {"teams": [{"name": "blue", "members": {"awaited": "maintainer"}}]}
    [warning] = apply(file).json()["problems"]
    assert (warning["severity"], "no user 'awaited' yet" in warning["message"]) == ("warning", True)
    form = {"username": "Awaited", "password1": "a long password", "password2": "a long password"}
    assert "is reserved" in people.visitor().post(people.admin.invite("blue"), form).text
    people.admin.post(
        "/admin/auth/user/add/", form | {"username": "awaited", "usable_password": "true"}
    )
    assert fields_of(apply(file)) == {"members.awaited": (None, "maintainer")}
    assert portal.ok("GET", "teams/blue")["members"] == {"awaited": "maintainer"}


@pytest.mark.once
def test_the_api_of_webhooks_and_providers(portal, apply):
    hook = portal.ok("POST", "webhooks", {"name": "ops / eu", "url": "https://example.com/t0ken"})
    assert "t0ken" not in json.dumps(hook)
    assert portal.ok("PUT", "webhooks/ops%20%2F%20eu", hook | {"format": "slack"})["urlConfigured"]
    assert "is no event" in portal.api("PATCH", "webhooks/ops%20%2F%20eu", {"events": ["x"]}).text

    models = [{"name": "small", "default": True, "rejectedOptions": ["temperature"]}]
    members = {
        "name": "local",
        "url": "https://example.com/v1",
        "apiKey": "a-secret",
        "models": models,
    }
    provider = portal.ok("POST", "providers", members)
    assert portal.ok("PUT", "providers/local", provider) == provider
    assert (provider["apiKeyConfigured"], provider["models"][0]["default"]) == (True, True)
    assert (
        "key again" in portal.api("PATCH", "providers/local", {"url": "https://example.org"}).text
    )
    wrong = {"models": [{"name": "x", "inputPrice": -1}]}
    assert "item 1: inputPrice" in portal.api("PATCH", "providers/local", wrong).text
    both = {"providers": [members, members | {"name": "other"}]}
    assert "default model already" in apply(both).text


def warnings_of(answer):
    assert answer.status_code == 200, answer.text
    return [each["message"] for each in answer.json()["problems"]]


def test_a_new_bundle_may_have_hints(portal, apply, upstream):
    bundle = {"bundleId": "own", **upstream.bundle, "hints": {"echo": {"exampleQueries": ["one"]}}}
    assert changes_of(apply({"bundles": [bundle]})) == ["create bundle own"]
    assert "- one" in portal.api("GET", "export?all=true").text

    ((_, message),) = problems_of(apply({"bundles": [bundle | {"hints": {"echo": {"eg": []}}}]}))
    assert message.startswith("hints: echo: This must be an object with any of exampleQueries")


@pytest.mark.parametrize("name", ["Customer Support", "1st-line", "kundendienst-ü"])
def test_a_wrong_name_of_a_team_has_its_line(apply, name):
    ((line, message),) = problems_of(apply(f"teams:\n  - name: {name}\n".encode()))
    assert (line, message.partition(" ")[0]) == (2, "name:")


def test_an_export_has_no_pinned_secret_and_applies_as_it_is(portal, apply):
    pinned = {
        "credentials": {"value": "first-secret"},
        "connections": [{"password": "second-secret", "host": "db"}],
        "api_key": 9988776655,
    }
    portal.add_policy("pins", "pin", arguments=pinned)
    bundle = {"bundleId": "run", "command": ["true"], "env": {"EMPTY": ""}, "enabled": False}
    assert changes_of(apply({"bundles": [bundle]})) == ["create bundle run"]
    export = portal.api("GET", "export?all=true").text

    assert "host: db" in export
    assert not any(secret in export for secret in ("first-secret", "second-secret", "9988776655"))
    assert changes_of(apply(export)) == []


def test_a_plan_shows_neither_value_of_a_placeholder(portal, apply):
    file = json.dumps(
        {
            "bundles": [{"bundleId": "own", "url": "https://a.test/${env:T}", "enabled": False}],
            "policies": [{"name": "pins", "action": "pin", "arguments": {"tenant": "${env:T}"}}],
        }
    )

    def send(value, **query):
        body = json.dumps({"file": file, "values": {"env:T": value}})
        headers = {"content-type": ENVELOPE_TYPE}
        return portal.api("POST", "apply", content=body, params=query, headers=headers)

    assert len(changes_of(send("the-old-value"))) == 2
    assert fields_of(send("x7k2", dryRun=True)) == {
        "url": ("[REDACTED]", "https://a.test/[REDACTED]"),
        "arguments.tenant": ("[REDACTED]", "[REDACTED]"),
    }


def test_what_names_nothing_gets_a_warning(portal, apply, files):
    match = {"bundles": ["filez"], "callers": ["${env:WHO}"]}
    file = {
        "teams": [{"name": "blue"}],
        "routes": [
            {"routeKey": "a", "bundles": [{"bundleId": "files", "deny": ["files__read"]}]},
            {"routeKey": "b", "bundles": [{"bundleId": "files", "allow": None}]},
            {"routeKey": "c", "team": "blue", "bundles": ["files"]},
        ],
        "policies": [{"name": "stop", "action": "deny", "match": match}],
    }
    warnings = "\n".join(warnings_of(apply(file, dryRun=True)))

    for part in (
        "“files__read” matches no tool of files",
        "allow: With no value, it allows every tool",
        "The route's team may use no tool of files",
        "match: bundles: “filez” matches no bundle",
        "match: A placeholder is not filled here",
    ):
        assert part in warnings
