"""Starting, stopping and restarting `toolwharf serve`."""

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
    found = re.search(r"\S+/login/\S+", portal.start_output)
    return found and found[0]


def test_everything_survives_a_restart(new_portal, manifest):
    portal = new_portal().start()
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
@pytest.mark.slow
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
@pytest.mark.slow
def test_ctrl_c_ends_every_child_whatever_is_going_on(new_portal, tmp_path, signum):
    pids = tmp_path / "pids"
    pids.mkdir()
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
@pytest.mark.slow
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
@pytest.mark.slow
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
    assert "PORTAL_STDIO_COMMANDS" in portal.agent().error_text("unlisted__pids")
    portal.add_bundle("listed", command=rough_stdio.command())

    with portal.signed_in() as browser:
        links = re.findall(
            r'(?:href|src|action)="([^"#]+)"', browser.get("/").text + browser.get("/admin/").text
        )
        assert [link for link in links if not link.startswith("/tools/")] == []
        assert browser.get("/static/portal/portal.css").status_code == 200


@pytest.mark.once
@pytest.mark.slow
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
