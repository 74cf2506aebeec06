"""`toolwharf apply` and `toolwharf export --all`, on a database and on a hosted portal."""

import os
import pty
import re
import subprocess

import pytest

from registry.lib import yamltext
from tests.support.commands import forked
from tests.support.portals import TOOLWHARF
from tests.support.waiting import WAIT_SECONDS

SECRETS = {
    "SHOP_API_KEY": "secret-of-the-shop",
    "SALES_ENDPOINT_KEY": "secret-of-the-route",
    "POLICY_ASKS_URL": "https://example.com/secret-of-the-hook",
    "POLICY_PINS_API_KEY": "secret-of-the-pin",
    "WEBHOOK_OPS_URL": "https://example.com/secret-of-the-webhook",
    "PROVIDER_LOCAL_API_KEY": "secret-of-the-provider",
}


def fill(portal, people, upstream):
    """One of every kind of object, made through the API."""
    people.team("blue", groups={"staff": "member"}, domains={"example.com": "member"})
    people.member("blue", "maintainer")
    about = {"description": "Two\nlines: é", "tags": ["a"], "discoverable": True}
    portal.add_bundle(
        "shop", team="blue", apiKey=SECRETS["SHOP_API_KEY"], **about, **upstream.bundle
    )
    portal.add_bundle(
        "notes", kind="custom", resources=[{"uri": "memo:1", "name": "m", "text": " x\n\n"}]
    )
    outside = {
        "endpointUrl": "https://example.com/mcp",
        "endpointKey": SECRETS["SALES_ENDPOINT_KEY"],
    }
    portal.add_route(
        "sales", "notes", {"bundleId": "shop", "readOnly": True}, listed=True, **outside
    )
    portal.add_route("mine", "shop", team="blue", mode="code")
    portal.ok("PATCH", "teams/blue", {"routes": ["sales"], "bundles": ["notes"]})
    portal.add_policy("asks", "hook", url=SECRETS["POLICY_ASKS_URL"], team="blue")
    portal.add_policy(
        "pins", "pin", arguments={"api_key": SECRETS["POLICY_PINS_API_KEY"], "n": [1]}
    )
    portal.add_policy("masks", "mask", detect=["email"], match={"tools": ["*"]})
    portal.add_policy("limits", "limit", calls=5, mode="observe")
    for source in (
        "# A comment\na:\n  request: {method: ping}\n",
        "a:\r\n  request: {method: ping}",
    ):
        portal.ok(
            "POST",
            "/api/suites",
            {"name": "twin", "team": "blue", "bundleId": "shop", "source": source},
        )
    portal.ok(
        "POST",
        "webhooks",
        {"name": "ops", "url": SECRETS["WEBHOOK_OPS_URL"], "events": ["change.held"]},
    )
    models = [
        {"name": "b", "default": True, "inputPrice": 0.5},
        {"name": "a", "requestOptions": {"seed": 1}},
    ]
    members = {
        "url": "https://example.com/v1",
        "apiKey": SECRETS["PROVIDER_LOCAL_API_KEY"],
        "models": models,
    }
    portal.ok("POST", "providers", {"name": "local", **members})


def test_an_export_applied_to_an_empty_portal_gives_the_same_export(
    portal, people, apply, upstream, new_portal, tmp_path
):
    fill(portal, people, upstream)
    remotely = ("--portal", portal.url)
    exported = portal.output_of("export", "--all", *remotely, PORTAL_KEY=portal.admin_key)
    assert all(yamltext.load(exported).values())
    assert set(re.findall(r"\$\{env:(\w+)\}", exported)) == set(SECRETS)
    assert "secret-of" not in exported
    assert "    source: |\n      # A comment\n" in exported
    file = tmp_path / "tools.yaml"
    file.write_text(exported)
    unchanged = portal.output_of(
        "apply", str(file), "--plan", "--prune", *remotely, PORTAL_KEY=portal.admin_key
    )
    assert unchanged.startswith("No changes.")

    empty = new_portal()
    refused = empty.run("apply", str(file))
    assert refused.returncode == 1
    assert len(re.findall(r"tools\.yaml:\d+: error: .* needs a value", refused.stderr)) == len(
        SECRETS
    )
    plan = empty.run("apply", str(file), "--plan", **SECRETS)
    assert (plan.returncode, "secret-of" in plan.stdout + plan.stderr) == (3, False)
    assert "Plan: 13 to create, 0 to update, 0 to delete." in plan.stdout
    assert "Applied: 13 created" in empty.output_of("apply", str(file), **SECRETS)
    assert empty.output_of("export", "--all") == exported
    assert empty.output_of("apply", str(file), **SECRETS).startswith("No changes.")


@pytest.mark.once
def test_a_plan_reads_as_a_diff_and_has_no_value_of_a_placeholder(portal, upstream, tmp_path):
    portal.add_route("sales", description="One\nTwo")
    file = tmp_path / "tools.yaml"
    file.write_text(
        'routes: [{routeKey: sales, mode: meta, description: "One\\nThree"}]\n'
        "bundles: [{bundleId: leak, url: 'https://example.com/${env:PORTAL_KEY}'}]\n"
    )
    plan = portal.run(
        "apply", str(file), "--plan", "--portal", portal.url, PORTAL_KEY=portal.admin_key
    )
    assert plan.stdout.splitlines() == [
        "create bundle leak",
        "+   url: https://example.com/[REDACTED]",
        "",
        "update route sales",
        "    description:",
        "      …",
        "      One",
        "-     Two",
        "+     Three",
        "-   mode: full",
        "+   mode: meta",
        "",
        "Plan: 1 to create, 1 to update, 0 to delete. Nothing has changed yet.",
    ]
    assert portal.run("apply", str(tmp_path / "missing.yaml")).returncode == 2
    refused = portal.run(
        "apply", str(file), "--portal", portal.url, PORTAL_KEY=portal.new_key("route:*")
    )
    assert (refused.returncode, "HTTP 403" in refused.stderr) == (1, True)


@pytest.mark.once
@pytest.mark.parametrize(
    ("reply", "added_meanwhile", "left"),
    [("n", [], ["old"]), ("y", [], []), ("y", ["new"], ["new", "old"])],
)
def test_pruning_on_a_terminal_asks_first(portal, tmp_path, reply, added_meanwhile, left):
    portal.add_route("old")
    file = tmp_path / "tools.yaml"
    file.write_text("routes: []\n")
    keyboard, terminal = pty.openpty()
    command = forked(TOOLWHARF, "apply", file, "--prune", "--portal", portal.url)
    env = portal.env | {"PORTAL_KEY": portal.admin_key}
    with subprocess.Popen(
        command, env=env, stdin=terminal, stdout=subprocess.PIPE, text=True
    ) as process:
        assert process.stdout.readline() == "delete route old\n"
        for key in added_meanwhile:
            portal.add_route(key)
        os.write(keyboard, f"{reply}\n".encode())
        process.communicate(timeout=WAIT_SECONDS)
    os.close(keyboard)
    os.close(terminal)
    assert [route["routeKey"] for route in portal.ok("GET", "routes")] == left
    assert process.returncode == (1 if left else 0)
