import json
import re
import signal
from concurrent.futures import ThreadPoolExecutor

import httpx2
import pytest

from tests.servers import rough_stdio
from tests.support.processes import is_alive, listening, reserved_port
from tests.support.waiting import eventually


def sign_in_link(portal):
    found = re.search(r"\S+/login/\S+", portal.greeting)
    return found and found[0]


def test_everything_survives_a_restart(new_unmigrated_portal, manifest):
    portal = new_unmigrated_portal().start()
    portal.add_bundle("shop", url=manifest.url, apiKey="the-api-key")
    portal.add_route("r", "shop")
    key = portal.new_key("route:r")
    before = [portal.ok("GET", path) for path in ("bundles", "routes", "registry/r")]
    portal.agent("/mcp/r", key=key).call("shop__echo")
    assert set(portal.stop(signal.SIGTERM)) == {0}
    assert len(portal.sql("SELECT * FROM gateway_call")) == 1
    assert {path.name for path in portal.folder.iterdir()} <= {"data", portal.log.name}

    portal.start()
    assert [portal.ok("GET", path) for path in ("bundles", "routes", "registry/r")] == before
    portal.agent("/mcp/r", key=key).say("shop__echo")
    assert manifest.requests[-1].headers["X-Tool-Server-API-Key"] == "the-api-key"


@pytest.mark.once
def test_a_sync_that_a_crash_cut_short_runs_again(new_portal, manifest):
    served, manifest.routes["/manifest"] = manifest.routes["/manifest"], manifest.hang
    portal = new_portal().start()
    portal.ok("POST", "bundles", {"bundleId": "shop", "url": manifest.url})
    eventually(lambda: manifest.requests)
    portal.stop(signal.SIGKILL)
    manifest.routes["/manifest"] = served
    portal.start()
    eventually(lambda: portal.ok("GET", "bundles/shop")["toolCount"] == 1)


@pytest.mark.parametrize(
    "signum", [signal.SIGINT, pytest.param(signal.SIGHUP, marks=pytest.mark.once)]
)
def test_ctrl_c_ends_every_child_whatever_is_going_on(new_portal, tmp_path, signum):
    (pids := tmp_path / "pids").mkdir()
    env = {"PID_FOLDER": str(pids)}
    portal = new_portal().start()
    portal.add_bundle("rough", command=rough_stdio.command("stubborn-child"), env=env)
    assert json.loads(portal.agent().say("rough__pids"))
    spawned = len(list(pids.iterdir()))
    stuck = {
        "bundleId": "stuck",
        "command": rough_stdio.command("stubborn-child", "silent"),
        "env": env,
    }
    portal.ok("POST", "bundles", stuck)
    with ThreadPoolExecutor() as pool:
        pool.submit(portal.agent(era="legacy").call, "rough__hang")
        pool.submit(portal.sync, "stuck")
        eventually(lambda: len(list(pids.iterdir())) >= spawned + 4)
        assert set(portal.stop(signum)) == {0}
    assert [path.name for path in pids.iterdir() if is_alive(int(path.name))] == []
    assert "Traceback" not in portal.output


@pytest.mark.once
def test_the_link_works_once_and_is_renewed_until_there_is_a_password(new_portal):
    portal = new_portal()
    portal.admin_key = portal.run("key", "create", "early", "--scope", "admin").stdout.removesuffix(
        "\n"
    )
    link = sign_in_link(portal.start())
    assert portal.ok("GET", "bundles") == []
    with httpx2.Client(follow_redirects=True) as browser:
        assert browser.get(f"{portal.url}/admin/").url.path == "/login"
        assert "No routes yet" in browser.get(link).text
    assert httpx2.get(link).status_code == 403
    portal.stop()
    assert sign_in_link(portal.start()) not in (None, link)
    portal.stop()
    portal.run(
        "manage",
        "shell",
        "-c",
        "u = User.objects.get(username='admin'); u.set_password('x'); u.save()",
    )
    assert sign_in_link(portal.start()) is None


@pytest.mark.once
@pytest.mark.parametrize(
    ("arguments", "cause"),
    [
        (["serve", "--port", "PORT"], "is already in use"),
        (["serve", "--host", "0.0.0.0"], "Set PORTAL_PUBLIC_URL"),
        (["worker"], "needs DATABASE_URL"),
        (["login-link", "nobody"], "no active user named 'nobody'"),
    ],
)
def test_a_command_that_cannot_run_says_why_in_one_line(portal, arguments, cause):
    result = portal.run(*(word.replace("PORT", str(portal.port)) for word in arguments))
    [line] = result.stderr.splitlines()
    assert (result.returncode, result.stdout, cause in line) == (1, "", True)


@pytest.mark.once
def test_a_bad_scope_makes_no_key(portal):
    result = portal.run("key", "create", "typo", "--scope", "routes")
    assert (result.returncode, result.stdout, "--scope" in result.stderr) == (2, "", True)
    assert "typo" not in portal.api("GET", "keys").text


@pytest.mark.once
def test_a_database_that_is_not_there_is_named(new_portal):
    absent = f"127.0.0.1:{reserved_port()}"
    portal = new_portal(
        DATABASE_URL=f"postgresql://{absent}/x",
        REDIS_URL=f"redis://{absent}",
        PORTAL_SECRET_KEY="a secret key for this test alone",
    )
    [line] = portal.run("serve", "--port", "0").stderr.splitlines()
    assert line.startswith("Error: DATABASE_URL: ")


@pytest.mark.once
def test_secrets_open_only_with_their_key_or_an_old_one(new_portal):
    assert new_portal(PORTAL_SECRET_KEY="a" * 40).run("login-link").returncode == 0
    assert (
        "PORTAL_OLD_SECRET_KEYS" in new_portal(PORTAL_SECRET_KEY="b" * 40).run("login-link").stderr
    )
    rotated = new_portal(
        PORTAL_SECRET_KEY="b" * 40, PORTAL_OLD_SECRET_KEYS=f"{'c' * 40},{'a' * 40}"
    )
    assert rotated.run("login-link").returncode == 0


def test_the_environment_sets_up_a_bundle_and_its_route_once(new_portal, manifest, web):
    manifest.document["bundleId"] = "external-tools"
    portal = new_portal(
        TOOL_MANIFEST_URL=manifest.url,
        TOOL_SERVER_API_KEY="the-api-key",
        TOOL_SERVICE_DOMAIN=web.origin,
        PORTAL_ROUTE_KEY="outside",
        MCP_ENDPOINT_URL="http://edge.example/mcp",
        PORTAL_REGISTRY_REVISION="41",
    ).start()
    document = portal.ok("GET", "registry/outside")
    assert (document["revision"], document["endpointUrl"]) == (41, "http://edge.example/mcp")
    assert document["bundles"][0]["tools"][0]["endpoint"] == f"{web.origin}/echo"
    assert manifest.requests[0].headers["X-Tool-Server-API-Key"] == "the-api-key"
    portal.ok("DELETE", "routes/outside")
    portal.stop()
    assert portal.start(worker=False).ok("GET", "routes") == []


@pytest.mark.once
def test_a_bad_set_up_names_its_variable_and_creates_nothing(new_portal, manifest):
    portal = new_portal(TOOL_MANIFEST_URL=manifest.url, PORTAL_ROUTE_KEY="9")
    assert portal.run("serve", "--port", "0").stderr.startswith(
        "Error: PORTAL_ROUTE_KEY: Start with"
    )
    assert portal.sql("SELECT * FROM registry_bundle") == []


@pytest.mark.once
def test_a_public_portal_guards_addresses_and_commands(new_portal, manifest, tmp_path):
    portal = new_portal().start()
    portal.add_bundle("unlisted", command=rough_stdio.command("noisy"))
    portal.stop()
    (tmp_path / "commands").write_text(json.dumps([rough_stdio.command()]))
    portal.env["PORTAL_PUBLIC_URL"] = f"{portal.url}/tools"
    portal.env["PORTAL_STDIO_COMMANDS"] = str(tmp_path / "commands")
    portal.start()

    refused = portal.api("POST", "bundles", {"bundleId": "shop", "url": manifest.url})
    assert "PORTAL_ALLOWED_NETWORKS" in refused.json()["errors"]["url"][0]
    job = portal.create_bundle("shop", url=manifest.url.replace("127.0.0.1", "localhost"))
    assert ("PORTAL_ALLOWED_NETWORKS" in job["problems"][0]["message"], manifest.requests) == (
        True,
        [],
    )

    refused = portal.api(
        "POST", "bundles", {"bundleId": "x", "command": rough_stdio.command("exit")}
    )
    assert "PORTAL_STDIO_COMMANDS" in refused.json()["errors"]["command"][0]
    assert "PORTAL_STDIO_COMMANDS" in portal.agent().complaint("unlisted__pids")
    portal.add_bundle("listed", command=rough_stdio.command())

    with portal.signed_in() as browser:
        links = re.findall(
            r'(?:href|src|action)="([^"#]+)"', browser.get("/").text + browser.get("/admin/").text
        )
        assert [link for link in links if not link.startswith("/tools/")] == []
        assert browser.get("/static/portal/portal.css").status_code == 200


@pytest.mark.once
def test_runserver_serves_a_whole_portal_at_its_own_address(new_portal, manifest):
    portal, port = new_portal(), reserved_port()
    with listening(
        [*portal.program, "manage", "runserver", "--noreload", str(port)], port, portal.env
    ):
        portal.url = f"http://127.0.0.1:{port}"
        portal.admin_key = portal.new_admin_key()
        portal.add_bundle("shop", url=manifest.url)
        portal.add_route("r", "shop")
        assert portal.ok("GET", "registry/r")["endpointUrl"] == f"{portal.url}/mcp/r"
        assert portal.agent("/mcp/r").say("shop__echo") == '{"got": {}}'
