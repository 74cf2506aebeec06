import json
import os
import re
import shutil
import socket
import subprocess
import sys
import tempfile
from contextlib import ExitStack, suppress

import httpx2
import pytest
from yarl import URL

from tests.support.commands import ROOT
from tests.support.databases import migrated_sqlite
from tests.support.requirements import skip_or_fail

CALLS = {
    "external__weather_lookup": {"city": "서울"},
    "external__exchange_rate": {},
    "business__customer_search": {"query": "gold"},
    "business__order_status": {"orderId": "O-1001"},
    "business__ticket_create": {"title": "Late delivery"},
    "docker__restart_container": {"container_id": "web", "timeout": 1},
    "docker__stop_container": {"container_id": "db"},
    "notes-rag__search_notes": {"query": "gateway"},
}


def assert_it_works(portal):
    """As a new user meets it: the printed command, the link, the pages and their files."""
    [command] = re.findall(r"^curl .*", portal.greeting, re.MULTILINE)
    result = json.loads(subprocess.check_output(command, shell=True))["result"]
    assert result["structuredContent"]["city"] == "Seoul"
    with httpx2.Client(base_url=portal.url, follow_redirects=True) as browser:
        pages = browser.get(re.search(r"\S+/login/\S+", portal.greeting)[0]).text
        assert pages.count(">healthy<") == 4
        pages += browser.get("/admin/registry/bundle/add/").text + browser.get("/api/docs").text
        assert browser.get("/admin/").text.count("/admin.js") == 1
        files = set(re.findall(r'"(/static/[^"]+)"', pages))
        assert len(files) > 10
        assert [name for name in files if browser.get(name).status_code != 200] == []


@pytest.mark.once
def test_every_sample_tool_answers_and_says_that_it_is_a_sample(new_portal):
    portal = new_portal().start("--demo", "--server", "daphne")
    agent = portal.agent(key=re.search(r"twk_\S+", portal.greeting)[0])
    tools = agent.tools()
    assert tools.keys() == CALLS.keys()
    for name, arguments in CALLS.items():
        assert "sample data" in agent.say(name, **arguments)
        is_lookup = not re.search("create|container", name)
        assert tools[name]["annotations"]["readOnlyHint"] == is_lookup
    for route in ("external", "business"):
        [bundle] = portal.ok("GET", f"registry/{route}", key=None)["bundles"]
        assert httpx2.get(bundle["url"]).status_code == 401
        assert httpx2.post(bundle["tools"][0]["endpoint"], json={}).status_code == 401


@pytest.mark.once
def test_a_restart_keeps_edits_and_refreshes_unedited_urls(new_portal, manifest):
    portal = new_portal().start("--demo")
    old_port = URL(portal.ok("GET", "bundles/external-tools")["url"]).port
    portal.ok("PATCH", "bundles/external-tools", {"displayName": "Mine"})
    portal.ok("PATCH", "bundles/business-tools", {"url": manifest.url, "apiKey": None})
    portal.ok("DELETE", "bundles/docker")
    portal.stop()
    with ExitStack() as stack:
        # If this fails, something else has made the port busy, which serves as well.
        with suppress(OSError):
            stack.enter_context(socket.create_server(("127.0.0.1", old_port)))
        portal.start("--demo")
    bundles = {bundle["bundleId"]: bundle for bundle in portal.ok("GET", "bundles")}
    assert bundles.keys() == {"external-tools", "business-tools", "notes-rag"}
    assert bundles["business-tools"]["url"] == manifest.url
    assert bundles["external-tools"]["displayName"] == "Mine"
    assert URL(bundles["external-tools"]["url"]).port != old_port
    assert "Seoul" in portal.agent().say("external__weather_lookup", city="Seoul")


def test_the_run_script_of_each_mode_serves_the_demo(new_portal, tmp_path):
    portal = new_portal()
    script = "stack" if portal.is_production else "run"
    portal.env = migrated_sqlite(tmp_path / "data")
    portal.env.pop("PORTAL_SECRET_KEY", None)
    # PostgreSQL runs as another user under root, and must be able to enter its folder.
    with tempfile.TemporaryDirectory() as folder:
        os.chmod(folder, 0o755)
        (tmp_path / "data" / "stack-location").write_text(folder)
        restore = []
        key = portal.run("key", "create", "embedded").stdout.strip()
        if script == "stack":
            restore = ["--restore", tmp_path / "portal.gz"]
            assert "secret-key" in portal.run("backup", restore[1]).stdout
            (tmp_path / "data" / "portal.sqlite3").unlink()
        portal.launch(ROOT / "scripts" / script, *restore, "--demo", "--port", "0")
        assert_it_works(portal)
        assert portal.agent(key=key).tools()
        assert (tmp_path / "data" / "portal.sqlite3").exists() == (script == "run")
        assert ("stack.env" in portal.run("export").stderr) == (script == "stack")
        assert portal.stop() == [0]
    assert not (tmp_path / "data" / "stack.env").exists()


def uv(*arguments):
    command = [sys.executable, "-m", "uv", "--quiet", *map(str, arguments)]
    result = subprocess.run(command, capture_output=True, text=True)
    if "Failed to fetch" in result.stderr:
        skip_or_fail(f"Packages cannot be fetched: {result.stderr}")
    assert result.returncode == 0, result.stderr


def wheel(folder):
    uv("build", "--out-dir", folder, ROOT)
    return next(folder.glob("*.whl"))


def git_url(folder):
    """Of the working tree as it stands, committed or not."""
    git = ["git", "--git-dir", folder / "repo.git", "--work-tree", ROOT]
    identity = [
        "-c",
        "user.name=test",
        "-c",
        "user.email=test@example.com",
        "-c",
        "commit.gpgsign=false",
    ]
    subprocess.run(["git", "init", "--quiet", "--bare", folder / "repo.git"], check=True)
    subprocess.run([*git, "add", "."], check=True, cwd=ROOT)
    subprocess.run([*git, *identity, "commit", "--quiet", "--message", "Test"], check=True)
    return f"git+{(folder / 'repo.git').as_uri()}"


@pytest.fixture(scope="module")
def venv(tmp_path_factory):
    """Shared, so that the libraries are unpacked and compiled only once."""
    folder = tmp_path_factory.mktemp("venv")
    uv("venv", "--python", sys.executable, folder)
    yield folder
    shutil.rmtree(folder)


@pytest.mark.timeout(400)
@pytest.mark.once
@pytest.mark.parametrize("source", [wheel, git_url])
def test_it_works_when_installed_outside_the_checkout(new_portal, venv, tmp_path, source):
    # --exact removes whatever this source does not ask for.
    options = ["--exact", "--reinstall-package", "toolwharf", "--python", venv]
    uv("pip", "install", *options, "--constraint", ROOT / "constraints.txt", source(tmp_path))
    portal = new_portal()
    portal.launch(venv / "bin" / "toolwharf", "serve", "--demo", "--port", "0")
    assert_it_works(portal)
