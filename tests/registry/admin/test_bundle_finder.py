"""The box that finds a bundle's kind, against real servers."""

import html
import json
import re
import shlex
import sys

import pytest

from registry.forms.bundle_finder import preview
from registry.models import AuditEvent, Bundle
from registry.outbound.guard import AddressPolicy
from registry.outbound.stdio_policy import StdioPolicy
from tests.servers import fast_api, rough_stdio
from tests.servers.web import Reply
from tests.support.bench import text_in
from tests.support.commands import forked
from tests.support.processes import listening, reserved_port

pytestmark = pytest.mark.once


class Result:
    def __init__(self, page):
        self.text = text_in(page)
        self.tools = re.findall("<code>(.*?)</code>", page)
        # What each Continue button would put into the form.
        fills = re.findall('data-fill="(.*?)"', page)
        self.fills = [json.loads(html.unescape(fill)) for fill in fills]

    def filled(self, *names):
        return tuple(self.fills[0][name] for name in names)


@pytest.fixture
def find(admin):
    def find(address, **more):
        response = admin.post("/admin/registry/bundle/find/", {"address": address, **more})
        assert "no-store" in response.headers["Cache-Control"]
        return Result(response.text)

    return find


def touching(path):
    return shlex.join([sys.executable, "-c", f"open({str(path)!r}, 'w')"])


def test_a_manifest_gives_its_own_id(find, manifest):
    found = find(manifest.url)
    assert (found.tools, found.filled("kind", "bundle_id")) == (["echo"], ("manifest", "shop"))
    assert not Bundle.objects.exists()
    Bundle.objects.create(bundle_id="shop", url=manifest.url)
    assert "a bundle has that ID already" in find(manifest.url).text
    del manifest.document["bundleId"]
    assert "bundleId is missing" in find(manifest.url).text


def test_an_openapi_document_is_named_by_its_title(find):
    Bundle.objects.create(bundle_id="fastapi", url="http://h/m")
    with fast_api.running() as origin:
        found = find(f"{origin}/openapi.json")
    assert found.tools == ["save", "remove", "find", "upload", "locate"]
    assert found.filled("kind", "bundle_id") == ("openapi", "fastapi-2")


@pytest.mark.slow
def test_an_mcp_server_is_found_over_each_transport(find):
    command, port = forked("tests.servers.sdk_server"), reserved_port()
    with listening([*command, str(port)], port):
        for transport, path in (("streamable-http", "mcp"), ("sse", "sse")):
            found = find(f"http://127.0.0.1:{port}/{path}")
            assert f"MCP server over {transport}," in found.text
            assert "add" in found.tools


@pytest.mark.parametrize(
    ("header", "value", "filled_header"),
    [
        ("X-Tool-Server-API-Key", "the-right-key", ""),
        ("Authorization", "Bearer the-right-key", "Authorization"),
    ],
)
def test_a_key_is_asked_for_and_its_header_is_found(find, manifest, header, value, filled_header):
    manifest.routes["/manifest"] = lambda request: (
        manifest.document
        if request.headers[header] == value
        else Reply(f"No: {request.headers['Authorization']}".encode(), 401)
    )
    assert "wants a credential" in find(manifest.url).text
    refused = find(manifest.url, key="the-wrong-key").text
    assert ("refused this key" in refused, "the-wrong-key" in refused) == (True, False)
    found = find(manifest.url, key="the-right-key")
    assert found.tools == ["echo"]
    assert found.filled("api_key", "api_key_header") == ("the-right-key", filled_header)


def test_oauth_is_offered(find, protected, web):
    assert find(f"{protected}/mcp").filled("kind", "auth") == ("mcp", "per-user")
    web.routes["/mcp"] = Reply(status=401)
    assert "OAuth" not in find(f"{web.origin}/mcp").text
    web.routes["/.well-known/oauth-protected-resource"] = {"authorization_servers": [protected]}
    assert "Continue with OAuth" in find(f"{web.origin}/mcp").text


def test_a_command_is_audited_without_its_secrets(find, admin):
    command = shlex.join([*rough_stdio.command(), "--api-key", "key-in-a-flag"])
    found = find(f"TOKEN=key-in-a-variable {command}")
    assert "MCP server over stdio" in found.text
    assert found.filled("command", "env") == (command, [["TOKEN", "key-in-a-variable", ""]])
    [event] = AuditEvent.objects.filter(detail__contains="preview")
    assert (event.actor, "rough_stdio" in event.detail) == ("admin", True)
    assert "key-in-a" not in event.subject + event.detail + str(dict(admin.session))


def test_the_stdio_policy_holds(find, settings, tmp_path):
    for mode in ("off", "listed"):
        settings.STDIO_POLICY = StdioPolicy(mode)
        assert f"PORTAL_STDIO is '{mode}'" in find(touching(tmp_path / "ran")).text
    assert not (tmp_path / "ran").exists()
    settings.STDIO_POLICY = StdioPolicy("admins")
    assert "did not start an MCP server" in find(touching(tmp_path / "ran")).text
    assert (tmp_path / "ran").exists()


def test_the_address_guard_holds(find, settings, manifest):
    settings.ADDRESS_POLICY = AddressPolicy()
    for host in ("127.0.0.1", "localhost"):
        assert "is not public" in find(manifest.url.replace("127.0.0.1", host)).text
    assert manifest.requests == []


def test_a_box_for_urls_runs_no_command(database, rf, tmp_path, manifest):
    def find(address):
        return Result(preview(rf.post("/", {"address": address}), allows_commands=False).text)

    assert "Only an admin can add a command" in find(touching(tmp_path / "ran")).text
    assert not (tmp_path / "ran").exists()
    assert find(manifest.url).tools == ["echo"]


def test_what_is_no_server_gets_its_cause(find, web):
    web.routes["/page"] = Reply(b"<html>Welcome</html>", headers={"Content-Type": "text/html"})
    web.routes["/old"] = {"swaggerVersion": "1.2"}
    for address, cause in [
        (" ", "Type something"),
        ("localhost:8000/mcp", "must start with http://"),
        ("ftp://h/mcp", "must start with http://"),
        ("server 'unclosed", "cannot be split"),
        ("ONLY=variables", "needs a command"),
        (f"{web.origin}/nothing", "HTTP 404"),
        (f"{web.origin}/page", "HTML page"),
        (f"{web.origin}/old", "but Swagger 1.2"),
    ]:
        found = find(address)
        assert (cause in found.text, found.tools) == (True, []), found.text
