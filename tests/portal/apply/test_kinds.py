"""What is special to teams, suites, bundles, webhooks and providers in a file."""

import json

import pytest

from tests.portal.apply.helpers import (
    SUITE,
    changes_of,
    fields_of,
    problems_of,
    stored,
)
from tests.support.waiting import eventually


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


def test_a_new_bundle_may_have_hints(portal, apply, upstream):
    bundle = {"bundleId": "own", **upstream.bundle, "hints": {"echo": {"exampleQueries": ["one"]}}}
    assert changes_of(apply({"bundles": [bundle]})) == ["create bundle own"]
    assert "- one" in portal.api("GET", "export?all=true").text

    ((_, message),) = problems_of(apply({"bundles": [bundle | {"hints": {"echo": {"eg": []}}}]}))
    assert message.startswith("hints: echo: This must be an object with any of exampleQueries")


@pytest.mark.once
def test_the_api_of_webhooks_and_providers(portal, apply):
    hook = portal.ok("POST", "webhooks", {"name": "ops / eu", "url": "https://example.com/t0ken"})
    assert "t0ken" not in json.dumps(hook)
    assert portal.ok("PUT", "webhooks/ops%20%2F%20eu", hook | {"format": "slack"})["urlConfigured"]
    assert (
        "is not an event" in portal.api("PATCH", "webhooks/ops%20%2F%20eu", {"events": ["x"]}).text
    )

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
