"""A route's `readOnly`, and the annotations of its overrides."""

import pytest

from tests.servers.scripted import tool
from tests.support.policies import refused_by

READS = {"annotations": {"readOnlyHint": True}}


def test_read_only_holds_at_every_url_and_after_a_sync(portal, files):
    portal.add_route("safe", {"bundleId": "files", "readOnly": True})
    key = portal.new_key("route:safe", "registry:safe")
    files.offer(tool("read"), tool("get", **READS), tool("get_and_purge"))
    assert list(portal.agent("/mcp/safe", key=key).tools()) == ["files__read"]
    portal.sync("files")
    for path in ("/mcp/safe", "/mcp?meta=false"):
        assert list(portal.agent(path, key=key).tools()) == ["files__get"]
    [bundle] = portal.ok("GET", "registry/safe", key=key)["bundles"]
    assert [each["name"] for each in bundle["tools"]] == ["get"]


@pytest.mark.once
def test_an_override_replaces_hints_and_a_policy_goes_by_either(portal, files):
    overrides = {"purge": READS, "write": {"annotations": {"destructiveHint": True}}}
    portal.add_route("safe", {"bundleId": "files", "readOnly": True, "overrides": {"purge": READS}})
    portal.add_route("wary", {"bundleId": "files", "overrides": overrides})
    listed = portal.agent("/mcp/safe").tools()
    assert [each["annotations"] for each in listed.values()] == [READS["annotations"]] * 2
    portal.add_policy("harm", "deny", when="tool.destructive")
    agent = portal.agent(key=portal.new_key("route:wary"))
    assert [refused_by(agent, name) for name in ("read", "write", "purge")] == [
        None,
        "harm",
        "harm",
    ]
    assert refused_by(portal.agent(key=portal.new_key("bundle:files")), "write") is None


@pytest.mark.once
def test_a_program_that_knows_neither_keeps_both(portal, files):
    selection = {"bundleId": "files", "overrides": {"purge": READS}, "readOnly": True}
    stored = portal.add_route("safe", selection)
    assert portal.ok("PUT", "routes/safe", stored)["bundles"] == [selection]
    assert portal.ok("PUT", "routes/safe", {"bundles": ["files"]})["bundles"] == [selection]
    exported = portal.output_of("export")
    assert "readOnly: true" in exported

    cleared = {
        "bundleId": "files",
        "readOnly": False,
        "overrides": {"purge": {"annotations": None}},
    }
    assert portal.ok("PATCH", "routes/safe", {"bundles": [cleared]})["bundles"] == ["files"]
    for text in (exported, "routes: [{routeKey: safe, bundles: [files]}]"):
        portal.ok("POST", "import", content=text)
        assert portal.ok("GET", "routes/safe")["bundles"] == [selection]


@pytest.mark.once
@pytest.mark.parametrize(
    ("annotations", "cause"),
    [
        ([], "must be an object"),
        ({"readOnly": True}, "not an annotation"),
        ({"readOnlyHint": "yes"}, "true or false"),
    ],
)
def test_wrong_annotations_are_refused(portal, files, annotations, cause):
    selection = {"bundleId": "files", "overrides": {"purge": {"annotations": annotations}}}
    assert cause in portal.api("POST", "routes", {"routeKey": "r", "bundles": [selection]}).text
