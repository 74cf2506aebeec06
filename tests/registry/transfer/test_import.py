"""Importing and exporting bundles and routes."""

import json
import re

import pytest

from registry.events.audit_trail import Author
from registry.transfer import files
from registry.transfer.formats import entries_of
from registry.transfer.importing import import_file
from tests.support.waiting import eventually, read_until

URL = "http://127.0.0.1:9/mcp"
SERVERS = {"docs": {"url": URL, "headers": {"X-Note": "a, } // é"}}}
CLEAN = json.dumps({"mcpServers": SERVERS}, indent=2, ensure_ascii=False)
SECRET = "s3cret-of-the-shop"


def members(raw):
    return [entry.members for entry in entries_of(files.read(raw))]


def send(portal, document, query=""):
    raw = document if isinstance(document, str) else json.dumps(document)
    return portal.api("POST", f"import{query}", content=raw.encode())


@pytest.mark.parametrize(
    "raw",
    [
        CLEAN.encode("utf-8-sig"),
        CLEAN.replace("\n", "\r\n").encode("utf-16"),
        ("// mine\n" + CLEAN.replace("\n}", ", /* more */\n}")).encode(),
        CLEAN[1:-1].encode(),
        json.dumps(SERVERS).encode(),
        (json.dumps(SERVERS)[1:-1] + ",").encode(),
        json.dumps({"servers": {"docs": SERVERS["docs"] | {"type": "http"}}}).encode(),
        json.dumps({"mcp": {"servers": SERVERS}}).encode(),
    ],
    ids=["bom", "utf-16", "comments", "no-braces", "no-key", "fragment", "vs-code", "settings"],
)
def test_a_file_as_people_save_it_reads_like_a_clean_one(raw):
    [found] = members(raw)
    assert (found["bundleId"], found["url"]) == ("docs", URL)
    assert found["headers"] == SERVERS["docs"]["headers"]
    assert [found] == members(CLEAN.encode())


def test_the_registrys_server_json_becomes_a_command():
    package = {
        "registryType": "npm",
        "identifier": "@acme/weather",
        "version": "1.2.0",
        "packageArguments": [{"type": "named", "name": "--units", "value": "si"}],
        "environmentVariables": [{"name": "KEY", "isRequired": True}, {"name": "OPTIONAL"}],
    }
    [found] = members(json.dumps({"name": "io.acme/weather", "packages": [package]}).encode())
    assert found["bundleId"] == "weather"
    assert found["command"] == ["npx", "-y", "@acme/weather@1.2.0", "--units", "si"]
    assert found["env"] == {"KEY": "${input:KEY}"}


def test_entries_are_imported_each_by_itself_and_only_once(portal, upstream):
    servers = {
        "shop": {"url": upstream.url, "headers": {"X-Key": SECRET}},
        "broken": {"url": "ftp://127.0.0.1/"},
        "later": {"url": upstream.url, "headers": {"Authorization": "Bearer ${input:token}"}},
    }
    preview = send(portal, {"mcpServers": servers}, "?dryRun=true").json()
    assert portal.ok("GET", "bundles") == []
    answer = send(portal, {"mcpServers": servers}).json()
    assert answer == preview
    assert (answer["created"], answer["skipped"]) == (["shop", "later"], ["broken"])
    problems = {each["name"]: each for each in answer["problems"]}
    assert problems["broken"]["severity"] == "error"
    assert "${input:token} needs a value" in problems["later"]["message"]
    assert list(eventually(portal.agent().tools)) == ["shop__echo"]
    assert upstream.requests[-1].headers["X-Key"] == SECRET
    assert SECRET not in portal.everything_stored()

    again = send(portal, {"mcpServers": servers}).json()
    assert (again["created"], again["updated"]) == ([], [])
    servers["shop"]["headers"]["X-Key"] = "another-secret"
    assert send(portal, {"mcpServers": servers}).json()["updated"] == ["shop"]


def test_a_broken_file_gets_its_place_and_changes_nothing(portal):
    refused = send(portal, CLEAN.replace('"headers":', '"headers"'))
    assert (refused.status_code, "line 5, column 17" in refused.text) == (400, True)
    assert portal.ok("GET", "bundles") == []
    assert (
        portal.api("POST", "import", content=CLEAN, key=portal.new_key("route:*")).status_code
        == 403
    )


def test_the_page_previews_and_asks_for_placeholders(portal, upstream):
    headers = {"X-Key": SECRET, "X-Pin": "${input:pin}"}
    typed = json.dumps({"servers": {"shop": {"url": upstream.url, "headers": headers}}})
    preview = portal.submit("/import", {"text": typed})
    assert ("input:pin" in preview, SECRET in preview) == (True, False)
    assert portal.ok("GET", "bundles") == []
    sealed = re.search(r'name="sealed" value="(.*?)"', preview)[1]
    portal.submit("/import", {"sealed": sealed, "placeholder": "input:pin", "value": "8642"})
    eventually(portal.agent().tools)
    assert upstream.requests[-1].headers["X-Pin"] == "8642"


@pytest.mark.slow
def test_an_export_is_read_back_with_the_same_exposed_names(portal, new_upstream, tmp_path):
    for bundle_id in ("zebra", "ant"):
        server = new_upstream()
        server.offer("echo", "a b")
        portal.add_bundle(bundle_id, toolNamePrefix="x_", apiKey=SECRET, **server.bundle)
    portal.add_route("till", {"bundleId": "ant", "deny": ["a b"]})

    def exposed():
        rows = portal.sql(
            "SELECT b.bundle_id, name, exposed_name FROM registry_tool t"
            " JOIN registry_bundle b ON b.id = t.bundle_id WHERE retired_at IS NULL"
        )
        return sorted(tuple(row.values()) for row in rows)

    before, exported = exposed(), portal.run("export").stdout
    assert (SECRET in exported, "${env:ANT_API_KEY}" in exported) == (False, True)
    path = tmp_path / "portal.yaml"
    path.write_text(exported)
    assert send(portal, exported).json()["skipped"] == ["ant", "zebra"]

    portal.empty()
    imported = portal.run("import", str(path), ANT_API_KEY="key-of-ant", ZEBRA_API_KEY="z" * 9)
    assert imported.returncode == 0, imported.stdout + imported.stderr
    assert read_until(exposed, lambda rows: len(rows) == 4) == before
    assert "key-of-ant" in str(server.requests[-1].headers)
    assert portal.run("export").stdout == exported


@pytest.mark.once
def test_the_stdio_policy_applies(new_portal, tmp_path):
    path = tmp_path / "mcp.json"
    path.write_text('{"mcpServers": {"a": {"command": "true"}}}')
    imported = new_portal(PORTAL_STDIO="off").run("import", str(path))
    assert (imported.returncode, "stdio" in imported.stdout.lower()) == (1, True)


@pytest.mark.once
def test_an_export_has_a_variable_of_its_own_for_each_secret(portal):
    hidden = ["--key", "hidden-1", "--pat=hidden-2", f"{URL}?k=hidden-3", "--opt", "hidden-4"]
    bundles = {
        "local": {"command": ["true", "--port", "80", *hidden], "env": {"A": "hidden-4"}},
        "x-a": {"url": URL, "apiKey": "hidden-5", "headers": {"Api-Key": "hidden-6"}},
        "x_a": {"url": URL, "apiKey": "hidden-7"},
    }
    for bundle_id, fields in bundles.items():
        portal.ok("POST", "bundles", {"bundleId": bundle_id, "enabled": False, **fields})
    exported = portal.run("export").stdout
    assert ("hidden" in exported, "'80'" in exported) == (False, True)
    assert len(set(re.findall(r"\$\{env:\w+\}", exported))) == 8
    assert send(portal, exported).json()["updated"] == []

    [problem] = send(portal, {"mcpServers": {"x_a": {"url": URL}}}).json()["problems"]
    assert "kind manifest has that ID" in problem["message"]


@pytest.mark.once
def test_search_hints_are_imported_and_exported(portal, upstream):
    hints = {"echo": {"exampleQueries": ["say it back"], "tags": ["parrot"]}}
    bundle = {"bundleId": "shop", **upstream.bundle}
    refused = send(portal, {"bundles": [bundle | {"hints": {"echo": {"tags": "parrot"}}}]}).json()
    assert "lists of strings" in refused["problems"][0]["message"]
    assert portal.ok("GET", "bundles") == []

    assert send(portal, {"bundles": [bundle | {"hints": hints}]}).json()["created"] == ["shop"]
    eventually(portal.agent().tools)
    assert portal.search("parrot")["results"][0]["toolName"] == "shop__echo"
    assert files.read(portal.output_of("export").encode())["bundles"][0]["hints"] == hints


@pytest.mark.once
def test_a_problem_names_the_member_as_the_file_has_it(database):
    raw = json.dumps({"bundles": [{"bundleId": "own", "kind": "custom", "tools": [{}]}]}).encode()
    [result] = import_file(raw, {}, Author("by a test"), dry_run=True)
    assert result.problems[0][1].startswith("tools: ")
