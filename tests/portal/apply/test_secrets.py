"""Secrets and placeholders, in a plan and in an export."""

import json

import pytest

from portal.apply import ENVELOPE_TYPE
from tests.portal.apply.helpers import (
    changes_of,
    fields_of,
)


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


@pytest.mark.once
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


@pytest.mark.once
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
