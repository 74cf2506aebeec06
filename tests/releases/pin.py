"""Pins a release: has its own code fill a portal, and keeps what later releases must honour.

    python -m tests.releases.pin CHECKOUT tests/releases/v2

CHECKOUT is a clone at the release, installed into its own `.venv`. If the release has a new table
or encrypted column, `shell/fill.py` stops and names it.
"""

import gzip
import hashlib
import json
import os
import re
import shutil
import sqlite3
import sys
import tempfile
from base64 import urlsafe_b64encode
from contextlib import closing
from pathlib import Path

from yarl import URL

from tests.plugin import OWN_SETTINGS
from tests.releases.pinned import in_shell, with_programs_in
from tests.releases.upstreams import (
    ORIGIN,
    SETTINGS,
    STDIO_PROGRAM,
    install_stdio_server,
    start_upstreams,
)
from tests.support.bench import PASSWORD
from tests.support.people import People, hidden_fields
from tests.support.portals import RunningPortal
from tests.support.waiting import eventually

SUITE = """\
.call: &call tools/call
listed:
  description: Every kind of list.
  request: {method: tools/list}
  expected_tools: [echo]
  min_tools: 2
prompts:
  request: {method: prompts/list}
  expected_prompts: [greet]
  min_prompts: 1
resources:
  request: {method: resources/list}
  expected_resources: ["notes://first"]
  min_resources: 1
echoed:
  request:
    method: *call
    params: {name: echo, arguments: {say: "{{word}}", pin: "{{pin}}"}}
  expected_response_fields: [content]
  expected_response_type: object
  max_ms: 600000
  assert:
    - {path: "$.content[0].text", equals: hello}
    - {path: "$.content[0].text", contains: ell}
    - {path: "$.content[0].text", matches: ^h}
    - {path: "$.content[0].text", schema: {type: string}}
    - {path: "$.absent", exists: false}
  save: {said: "$.content[0].text"}
saved:
  request:
    method: *call
    params: {name: echo, arguments: {say: "{{said}} again"}}
  expected_fields: [content]
  assert:
    - {path: "$.content[0].text", equals: hello again}
refused:
  request: {method: no/such/method}
  expect_error: -32601
"""

# Django does not route these, so no list of patterns has them.
MCP_URLS = [
    f"/{transport}{target}"
    for transport in ("mcp", "sse")
    for target in ("", "/main", "/bundles/notes")
]
# Their replies are kept, since the OpenAPI document does not spell out every member.
READ_URLS = [
    *(f"/api/portal/{name}" for name in ("bundles", "routes", "teams", "keys", "jobs/1")),
    "/api/portal/bundles/shop/snapshots",
    "/api/portal/registry/main",
    *(f"/api/{name}" for name in ("calls", "suites", "runs/1")),
    *(f"/api/test/{name}" for name in ("tools", "prompts", "resources")),
    "/health",
    "/ready",
    "/.well-known/oauth-authorization-server",
    "/.well-known/oauth-protected-resource/mcp/main",
]


def add_bundles(portal, people):
    portal.add_bundle(
        "notes",
        kind="mcp",
        displayName="Notes",
        url=f"{ORIGIN}/mcp?token=made-up-url-token",
        apiKey="made-up-api-key",
        headers={"X-Tenant": "made-up-header"},
        timeoutSeconds=60,
        maxConcurrency=8,
    )
    portal.add_bundle(
        "shop",
        url=f"{ORIGIN}/shop/manifest",
        baseUrl=f"{ORIGIN}/shop",
        endpoints={"order": "/order"},
        apiKey="made-up-shop-key",
        publish="review",
    )
    portal.add_bundle(
        "local",
        command=[STDIO_PROGRAM, "--token", "made-up-argument"],
        env={"TOKEN": "made-up-env"},
        syncIntervalSeconds=0,
    )
    portal.add_bundle(
        "custom",
        kind="custom",
        tools=[{"name": "lookup", "endpoint": f"{ORIGIN}/custom/lookup?key=made-up-custom-key"}],
        prompts=[{"name": "review", "messages": [{"role": "user", "content": "Review this."}]}],
        resources=[{"uri": "docs://guide", "mimeType": "text/markdown", "text": "# Guide"}],
    )
    portal.add_bundle(
        "personal",
        kind="mcp",
        url=f"{ORIGIN}/personal/mcp",
        auth="per-user-key",
        apiKeyHeader="X-Key",
    )
    portal.create_bundle(
        "guarded",
        kind="mcp",
        url=f"{ORIGIN}/oauth/mcp",
        auth="shared",
        oauthIssuer=f"{ORIGIN}/oauth",
        oauthClientId="made-up-client",
        oauthClientSecret="made-up-client-secret",
    )
    assert ">connected<" in people.admin.post("/connect/guarded").text
    assert portal.sync("guarded").status_code == 200
    notes = {"bundleId": "notes", "deny": ["odd"], "overrides": {"echo": {"description": "Echo."}}}
    portal.add_route("main", notes, "shop")
    portal.add_route(
        "outside",
        "shop",
        endpointUrl=f"{ORIGIN}/outside/mcp?token=made-up-endpoint-token",
        endpointKey="made-up-endpoint-key",
    )


def add_people(portal, people):
    """Returns what they hold: sessions, a password, keys, tokens and an invitation."""
    people.team("blue", routes=["main"], bundles=["personal"], groups={"blue-viewers": "viewer"})
    maintainer, tester = people.visitor(), people.visitor()
    for person, role in ((maintainer, "maintainer"), (tester, "tester")):
        form = {"username": role, "password1": PASSWORD, "password2": PASSWORD}
        assert "You are in the team" in person.post(people.admin.invite("blue", role), form).text
    assert "Sign out" in people.visitor().post("/login/oidc").text
    maintainer.post("/connect/personal", {"key": "made-up-personal-key"})
    limited = {"name": "rotated", "scopes": ["route:main"], "rateLimitPerMinute": 1000}
    before = portal.ok("POST", "keys", limited)
    after = portal.ok("POST", f"keys/{before['id']}/rotate", {"graceSeconds": 60})
    return {
        "keys": {
            "admin": portal.admin_key,
            "platform": after["key"],
            "before rotation": before["key"],
            "team": maintainer.new_key("/teams/blue/keys"),
            "personal": maintainer.new_key(),
        },
        "sessions": {
            "admin": people.admin.client.cookies["sessionid"],
            "maintainer": maintainer.client.cookies["sessionid"],
        },
        "passwords": {"tester": PASSWORD},
        "invitation": URL(people.admin.invite("blue")).path,
        "oauth": authorize_client(portal, maintainer),
    }


def authorize_client(portal, person):
    callback, verifier = f"{ORIGIN}/callback", "v" * 50
    about = {"redirect_uris": [callback], "token_endpoint_auth_method": "none"}
    client_id = portal.ok("POST", "/oauth/register", about, key=None)["client_id"]
    challenge = urlsafe_b64encode(hashlib.sha256(verifier.encode()).digest()).decode().rstrip("=")
    client = {"client_id": client_id, "redirect_uri": callback}
    query = client | {
        "response_type": "code",
        "code_challenge": challenge,
        "code_challenge_method": "S256",
        "resource": f"{portal.url}/mcp/main",
    }
    url = str(URL("/oauth/authorize").with_query(query))

    def new_code():
        form = hidden_fields(person.get(url)) | {"allow": "yes"}
        return URL(person.post(url, form, follow_redirects=False).headers["location"]).query["code"]

    grant = {"grant_type": "authorization_code", "code": new_code(), "code_verifier": verifier}
    tokens = portal.ok("POST", "/oauth/token", key=None, data=client | grant)
    # Only a code that was never exchanged leaves a row.
    new_code()
    return {"client_id": client_id, **tokens}


def use_the_bench(portal, people):
    provider = {
        "name": "made-up",
        "preset": "other",
        "url": f"{ORIGIN}/v1",
        "api_key": "made-up-provider-key",
        "timeout_seconds": 60,
        "chat_models-TOTAL_FORMS": 1,
        "chat_models-INITIAL_FORMS": 0,
        "chat_models-0-name": "model",
    }
    assert "added successfully" in portal.submit("/admin/testbench/provider/add/", provider)
    bench = people.admin.bench
    question = {"model": "made-up/model", "message": "A made-up question?"}
    bench.post("playground/send", question, route="main")
    place = {"route": "main", "conversation": 1}
    eventually(lambda: "A made-up answer." in bench.get("playground", **place).text)
    bench.set_variables({"word": "hello"}, {"pin": "made-up-variable"})
    portal.ok("POST", "/api/suites", {"name": "notes", "bundleId": "notes", "source": SUITE})
    # No API chooses a suite's environment.
    portal.sql("UPDATE testbench_suite SET environment_id = (SELECT id FROM testbench_environment)")
    run = portal.ok("POST", "/api/suites/1/runs")
    assert run["status"] == "passed", run


def hold_a_change(portal, upstreams, changed_tools):
    hook = {"name": "made-up", "url": f"{ORIGIN}/hook/made-up-webhook-token", "format": "json"}
    hook |= {"events": ["change.held"], "enabled": "on"}
    assert "added successfully" in portal.submit("/admin/registry/webhook/add/", hook)
    upstreams.shop_tools = changed_tools
    assert portal.sync("shop").json()["status"] == "held"
    eventually(lambda: portal.sql("SELECT id FROM registry_delivery WHERE status = 'ok'"))


def search_and_call(portal):
    portal.wait_until_embedded()
    agent = portal.agent("/mcp/main?meta=true")
    agent.call("search_tools", query="repeat after me")
    arguments = {"say": "한국어", "big": 9007199254740993}
    agent.say("execute_tool", name="notes__echo", arguments=arguments)
    eventually(lambda: portal.sql("SELECT id FROM registry_learnedquery"))
    agent.call("search_tools", query="a search that leads to no call")
    eventually(lambda: portal.sql("SELECT id FROM registry_unusedsearch"))
    eventually(lambda: "9007199254740993" in portal.api("GET", "/api/calls").text)


def documented_settings(checkout):
    pages = {path.name: path.read_text("utf-8") for path in (checkout / "docs").glob("*.md")}
    name = r"`((?:PORTAL|MCP|TOOL|OTEL|DATABASE|REDIS)_[A-Z_]+(?:\{BUNDLE\})?)`"
    names = set(re.findall(name, "".join(pages.values())))
    with_file_form = re.findall(rf"{name}\*", pages["settings.md"])
    # On the other pages no star marks them: there, each secret key has that form.
    with_file_form += [each for each in names if "_KEY" in each and "ROUTE_KEY" not in each]
    return sorted(names | {f"{each}_FILE" for each in with_file_form})


def write_json(path, value):
    path.write_text(json.dumps(value, indent=1) + "\n")


def write_lines(path, lines):
    path.write_text("".join(f"{line}\n" for line in lines), "utf-8")


def pin_running_portal(portal, upstreams, target):
    # The tests' server offers both tools, so the second is the change that waits for review.
    changed_tools, upstreams.shop_tools = upstreams.shop_tools, upstreams.shop_tools[:1]
    with People(portal) as people:
        add_bundles(portal, people)
        write_json(target / "credentials.json", add_people(portal, people))
        use_the_bench(portal, people)
        exported = people.admin.bench.get("suites/export", suite=1)
        (target / "suite.yaml").write_bytes(exported.content)
    hold_a_change(portal, upstreams, changed_tools)
    search_and_call(portal)
    write_json(target / "openapi.json", portal.ok("GET", "/api/schema"))
    write_json(target / "replies.json", {url: portal.ok("GET", url) for url in READ_URLS})
    baseline = ("--baseline", str(target / "baseline.json"), "--update-baseline")
    # A check that fails writes no baseline, and the scripted server bends some rules.
    bent = set(re.findall(r"\[MUST (\S+)\]", portal.run("check", upstreams.url).stdout))
    portal.output_of("check", upstreams.url, "--ignore", ",".join(bent), *baseline)


def pin_data(portal, target):
    in_shell(portal, "fill.py")
    tables = json.loads(in_shell(portal, "rows.py"))
    rows = [json.dumps([table, row]) for table in sorted(tables) for row in tables[table]]
    write_lines(target / "rows.jsonl", rows)
    (target / "export.yaml").write_text(portal.output_of("export"), "utf-8")
    portal.output_of("backup", str(target / "backup.gz"))
    data, compact = Path(portal.env["PORTAL_DATA_DIR"]), portal.folder / "compact.sqlite3"
    with closing(sqlite3.connect(data / "portal.sqlite3")) as database:
        database.execute("VACUUM INTO ?", [str(compact)])
    (target / "data").mkdir()
    (target / "data/portal.sqlite3.gz").write_bytes(gzip.compress(compact.read_bytes(), mtime=0))
    shutil.copyfile(data / "secret-key", target / "data/secret-key")


def pin_interfaces(portal, checkout, target):
    found = json.loads(in_shell(portal, "interfaces.py"))
    lists = found["lists"] | {"mcp-urls": MCP_URLS, "settings": documented_settings(checkout)}
    for kind, lines in lists.items():
        write_lines(target / f"{kind}.txt", lines)
    pages = [f"$ {command} --help\n{page}\n" for command, page in found["help"].items()]
    (target / "help.txt").write_text("\n".join(pages), "utf-8")


def pin(checkout, target):
    target.mkdir()
    program = [str(checkout / ".venv/bin/toolwharf")]
    with tempfile.TemporaryDirectory() as scratch, start_upstreams() as upstreams:
        folder = Path(scratch)
        install_stdio_server(folder)
        env = {k: v for k, v in os.environ.items() if not k.startswith(OWN_SETTINGS)}
        env |= SETTINGS | with_programs_in(folder) | {"PORTAL_DATA_DIR": str(folder / "data")}
        with RunningPortal(folder, env, program) as portal:
            pin_running_portal(portal.start(), upstreams, target)
            portal.stop()
            assert "Traceback" not in portal.output, portal.output
            pin_data(portal, target)
            pin_interfaces(portal, checkout, target)


if __name__ == "__main__":
    if len(sys.argv) != 3:
        sys.exit(__doc__)
    pin(Path(sys.argv[1]).absolute(), Path(sys.argv[2]).absolute())
