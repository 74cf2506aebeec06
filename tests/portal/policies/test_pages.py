"""The pages on which admins and maintainers edit policies."""

import json

import pytest

from tests.servers.scripted import tool
from tests.support.bench import text_in
from tests.support.people import find_in_page, hidden_fields
from tests.support.policies import refused_by

pytestmark = pytest.mark.once

ADMIN = "/admin/registry/policy"
FORM = {"name": "rule", "enabled": "on", "mode": "enforce", "action": "deny"}


def schema(**types):
    return {"type": "object", "properties": {name: {"type": kind} for name, kind in types.items()}}


def test_the_folder_template_guards_each_tools_own_paths(portal, people, upstream):
    upstream.offer(
        tool("read", inputSchema=schema(path="string")),
        tool("many", inputSchema=schema(paths="array")),
        tool("move", inputSchema=schema(source="string", **{"to-path": "string"})),
        tool("delete", inputSchema=schema(file="string")),
    )
    portal.add_bundle("up", **upstream.bundle)
    folder = """/srv/it's "ö" """.strip()
    chosen = {"template": "folder", "fill": "", "start-bundle": "up", "start-folder": folder}
    assert (
        "No tool of up has one"
        in people.admin.get(f"{ADMIN}/add/", params=chosen | {"start-names": "x"}).text
    )
    page = people.admin.get(
        f"{ADMIN}/add/", params=chosen | {"start-names": "path, paths, source, to-path"}
    )
    portal.add_policy(
        "folder", "deny", when=find_in_page(r'name="when"[^>]*>(.*?)</textarea', page)
    )
    agent = portal.agent()
    inside = f"{folder}/a"
    for name, arguments, wanted in [
        ("read", {"path": inside}, None),
        ("read", {}, "folder"),
        ("many", {"paths": [inside, inside]}, None),
        ("many", {"paths": [inside, "/etc"]}, "folder"),
        ("move", {"source": inside, "to-path": inside}, None),
        ("move", {"source": inside, "to-path": "/etc", "path": inside}, "folder"),
        ("delete", {"file": "/etc", "path": inside}, "folder"),
    ]:
        assert refused_by(agent, name, **arguments) == wanted, arguments


def test_the_form_keeps_types_and_secrets_and_drops_other_actions_fields(portal, people, web):
    values = {"n": 5, "text": "5", "plain": "north", "lines": "a\nb", "list": [True], "empty": ""}
    portal.add_policy("rule", "pin", arguments=values)
    [row] = portal.sql("SELECT id FROM registry_policy")
    path = f"{ADMIN}/{row['id']}/change/"
    typed = ["5", '"5"', "north", json.dumps("a\nb"), "[true]", ""]
    rows = {"arguments_0": list(values), "arguments_1": typed}
    assert 'value="&quot;5&quot;"' in people.admin.get(path).text
    people.admin.post(path, FORM | rows | {"action": "pin", "calls": "x", "tools": "a*, b"})
    stored = portal.ok("GET", "policies/rule")
    assert (stored["arguments"], stored["match"]) == (values, {"tools": ["a*", "b"]})

    for url in (f"{web.origin}/a-secret", "********"):
        page = people.admin.post(
            path, FORM | rows | {"action": "hook", "url": url, "_continue": ""}
        )
        assert ("changed successfully" in page.text, "a-secret" in page.text) == (True, False)
    stored = portal.ok("GET", "policies/rule")
    assert (stored["arguments"], stored["urlConfigured"]) == (None, True)
    for form, cause in [
        ({"when": "1 +\r\nargs."}, "Line 2"),
        ({"tools": "a\x00"}, "must be a line"),
        ({"action": ""}, "required"),
    ]:
        assert cause in people.admin.post(path, FORM | form).text
        assert cause in people.admin.post(f"{ADMIN}/{row['id']}/check/", FORM | form).text


def test_the_admin_switches_policies_and_shows_what_they_observed(portal, people, files):
    portal.add_policy("rule", "deny")
    [row] = portal.sql("SELECT id FROM registry_policy")
    for state, wanted in (("off", None), ("enforce", "rule"), ("observe", None)):
        people.admin.post(f"{ADMIN}/", {"action": state, "_selected_action": row["id"]})
        assert refused_by(portal.agent(), "read") == wanted
    assert "1 call" in people.admin.get(f"{ADMIN}/").text
    page = text_in(people.admin.get(f"{ADMIN}/{row['id']}/change/").text)
    assert "it would have refused 1 call. The caller: root (1) files/read" in page
    assert "Switched to observe" in people.admin.get("/audit").text
    warned = people.admin.post(f"{ADMIN}/check/", FORM | {"tools": "files__read", "teams": "sails"})
    assert all(f"“{glob}” matches no" in warned.text for glob in ("files__read", "sails"))


def test_a_maintainer_edits_only_the_teams_own_policies(portal, people, files):
    for name in ("ops", "other"):
        people.team(name)
    portal.ok("PATCH", "bundles/files", {"team": "ops"})
    portal.add_policy("of-admins", "hide", enabled=False)
    maintainer = people.member("ops", "maintainer")
    assert (
        "is saved"
        in maintainer.post("/teams/ops/new-policy", FORM | {"team": "", "mode": "observe"}).text
    )
    assert portal.ok("GET", "policies/rule")["team"] == "ops"
    assert "already exists" in maintainer.post("/teams/ops/new-policy", FORM).text
    assert maintainer.get("/teams/ops/policies/of-admins").status_code == 404

    portal.agent().say("read")
    page = maintainer.get("/teams/ops/policies/rule")
    assert ("would have refused 1 call." in text_in(page.text), "root" in page.text) == (
        True,
        False,
    )
    maintainer.post("/teams/ops/policies/rule/switch", {"state": "enforce"})
    assert refused_by(portal.agent(), "read") == "rule"
    stale = maintainer.post("/teams/ops/policies/rule", hidden_fields(page) | FORM)
    assert "changed after you opened it" in stale.text
    maintainer.post("/teams/ops/policies/rule/delete")
    assert refused_by(portal.agent(), "read") is None


def test_a_teams_form_names_its_groups_of_checkboxes(people):
    people.team("ops")
    page = text_in(people.admin.get("/teams/ops/new-policy").text)
    assert "Detect Email addresses" in page
    assert "In Results" in page
