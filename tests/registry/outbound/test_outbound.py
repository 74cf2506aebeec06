"""Outbound requests, their framing, and the policy for commands."""

import socket
import ssl

import pytest
from hypothesis import given
from hypothesis import strategies as st

from registry.outbound.bodies import read_body
from registry.outbound.guard import AddressPolicy
from registry.outbound.http import Http
from registry.outbound.stdio_policy import StdioPolicy
from registry.protocol.failures import ReplyTooLarge, Unreachable
from registry.transports.framing import LineSplitter, read_events
from tests.servers.web import Reply
from tests.support.certificates import self_signed

LOOPBACK = AddressPolicy.parse("127.0.0.1")


async def fetch(url, policy=LOOPBACK, method="GET", headers=None, body=None):
    http = Http(policy)
    try:
        async with http.request(method, url, headers or {}, body) as response:
            return await read_body(response)
    finally:
        await http.close()


@pytest.fixture
def every_name_is_loopback(monkeypatch):
    resolve = socket.getaddrinfo
    monkeypatch.setattr(socket, "getaddrinfo", lambda _, *rest: resolve("127.0.0.1", *rest))


async def test_a_name_is_checked_by_what_it_resolves_to(web, every_name_is_loopback):
    with pytest.raises(Unreachable, match=r"tools.example \(127.0.0.1\).*PORTAL_ALLOWED_NETWORKS"):
        await fetch(f"http://tools.example:{web.server_port}/", AddressPolicy())
    assert web.requests == []


async def test_a_redirect_is_checked_too(web, manifest):
    web.routes["/"] = Reply(status=302, headers={"Location": manifest.url})
    only_web = AddressPolicy(sockets=frozenset({web.server_address}))
    with pytest.raises(Unreachable, match="PORTAL_ALLOWED_NETWORKS"):
        await fetch(web.origin, only_web)
    assert manifest.requests == []


async def test_credentials_stay_on_their_origin(web, manifest):
    web.routes["/"] = Reply(status=307, headers={"Location": "/moved"})
    web.routes["/moved"] = Reply(status=307, headers={"Location": manifest.url})
    await fetch(web.origin.replace("//", "//user:pw@"), headers={"X-Key": "secret"})
    same_origin, other_origin = web.requests[1].headers, manifest.requests[0].headers
    assert (same_origin["X-Key"], same_origin["Authorization"]) == ("secret", "Basic dXNlcjpwdw==")
    assert (other_origin["X-Key"], other_origin["Authorization"]) == (None, None)


async def test_a_redirect_loop_ends(web):
    web.routes["/"] = Reply(status=302, headers={"Location": "/"})
    with pytest.raises(Unreachable, match="redirected more than 5 times"):
        await fetch(web.origin)


async def test_a_body_of_unknown_length_is_capped(web):
    web.routes["/"] = Reply(b"x" * 2**20 for _ in range(40))
    with pytest.raises(ReplyTooLarge, match="32 MiB"):
        await fetch(web.origin)


async def test_it_honours_the_proxy_settings(web, manifest, monkeypatch, every_name_is_loopback):
    url = f"http://tools.example:{manifest.server_port}/manifest"
    monkeypatch.setenv("http_proxy", web.origin)
    monkeypatch.setenv("no_proxy", "other.example")
    await fetch(url)
    assert ([request.target for request in web.requests], manifest.requests) == ([url], [])
    with pytest.raises(Unreachable, match="PORTAL_ALLOWED_NETWORKS"):
        await fetch(url, AddressPolicy())
    monkeypatch.setenv("no_proxy", "tools.example")
    await fetch(url)
    assert (len(web.requests), len(manifest.requests)) == (1, 1)


async def test_it_trusts_ssl_cert_file_and_nothing_else(web, tmp_path, monkeypatch):
    certificate = self_signed(tmp_path / "server.pem")
    context = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
    context.load_cert_chain(certificate)
    web.socket = context.wrap_socket(web.socket, server_side=True)
    web.routes["/"] = Reply(b"hello")
    url = web.origin.replace("http", "https")
    with pytest.raises(Unreachable, match=r"certificate .* is not trusted"):
        await fetch(url)
    monkeypatch.setenv("SSL_CERT_FILE", str(certificate))
    assert await fetch(url) == b"hello"


@given(st.lists(st.sampled_from([b"a", b"bc", b"\n", b"\r", b"\r\n"])), st.integers(1, 5))
def test_lines_do_not_depend_on_where_chunks_end(pieces, size):
    data, lines = b"".join(pieces) + b"x\n", LineSplitter()
    chunks = [data[start : start + size] for start in range(0, len(data), size)]
    assert [line for chunk in chunks for line in lines.feed(chunk)] == data.splitlines()


async def test_it_reads_events(web):
    web.routes["/"] = Reply(
        b"\xef\xbb\xbfid: 7\r\n: note\r\ndata: a\r\ndata:b\r\n\r\nevent: x\ndata: c\n\n"
    )
    http = Http(LOOPBACK)
    async with http.request("GET", web.origin, {}) as response:
        events = [
            (event.name, event.id, event.data)
            async for event in read_events(response.content.iter_any())
        ]
    await http.close()
    assert events == [("message", "7", b"a\nb"), ("x", None, b"c")]


def test_a_listed_command_must_match_whole():
    policy = StdioPolicy("listed", frozenset({("uvx", "mcp-server-time")}))
    assert policy.command_refusal(["uvx", "mcp-server-time"]) is None
    assert "PORTAL_STDIO_COMMANDS" in policy.command_refusal(["uvx", "mcp-server-time", "--x"])
    assert "PORTAL_STDIO" in StdioPolicy("off").command_refusal(["uvx"])


@pytest.mark.parametrize(
    "name", ["PATH", "LD_PRELOAD", "NODE_OPTIONS", "PYTHONPATH", "npm_config_x"]
)
def test_a_listed_command_cannot_be_bent_through_its_environment(name):
    assert name in StdioPolicy("listed").env_refusal(["GITHUB_TOKEN", name])
    assert StdioPolicy("admins").env_refusal([name]) is None
