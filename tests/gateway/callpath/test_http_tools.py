"""Calling the tools of a manifest."""

import json
import re
from base64 import b64decode

import pytest

from tests.servers.manifest import manifest_tool
from tests.servers.web import DROP, Reply
from tests.support.agents import text_of

pytestmark = pytest.mark.once


def test_it_posts_bare_arguments_with_the_bundles_key_only(portal, manifest, era):
    portal.add_bundle("shop", url=manifest.url, apiKey="the-api-key")
    result = portal.agent(era=era).call("shop__echo", n=9007199254740993)
    assert result["structuredContent"] == {"got": {"n": 9007199254740993}}
    assert json.loads(result["content"][0]["text"]) == result["structuredContent"]
    [request] = manifest.received("/echo")
    assert request.headers["X-Tool-Server-API-Key"] == "the-api-key"
    assert portal.admin_key not in str(request.headers)


def test_the_listing_shows_no_endpoint_and_no_null(portal, manifest):
    manifest.offer(manifest_tool("echo", outputSchema=None, invented=1))
    portal.add_bundle("shop", url=manifest.url)
    expected = manifest_tool("shop__echo", description="The tool echo.", endpoint=..., invented=1)
    assert portal.agent().tools() == {"shop__echo": expected}


def test_a_mapping_wins_and_a_path_follows_base_url(portal, manifest, web):
    manifest.offer("own", "mapped", "absolute")
    web.routes |= {"/v1/echo": "own", "/v1/mapped": "mapped"}
    endpoints = {"mapped": "/mapped", "absolute": f"{manifest.origin}/echo"}
    portal.add_bundle("shop", url=manifest.url, baseUrl=f"{web.origin}/v1", endpoints=endpoints)
    agent = portal.agent()
    assert [agent.say(name) for name in agent.tools()] == ['"own"', '"mapped"', '{"got": {}}']


def test_arguments_are_validated_before_they_are_sent(portal, manifest):
    schema = {"type": "object", "properties": {"n": {"type": "integer"}}, "required": ["id"]}
    manifest.offer(manifest_tool("echo", inputSchema=schema))
    portal.add_bundle("shop", url=manifest.url)
    complaint = portal.agent().error_text("shop__echo", n="x")
    assert "n: 'x' is not of type 'integer'; 'id' is a required property" in complaint
    assert manifest.received("/echo") == []


@pytest.mark.parametrize("fragment", ["", "#/$defs/a"])
def test_a_remote_ref_is_never_fetched(portal, manifest, web, fragment):
    schema = {"type": "object", "properties": {"a": {"$ref": f"{web.origin}/schema{fragment}"}}}
    manifest.offer(manifest_tool("echo", inputSchema=schema))
    portal.add_bundle("shop", url=manifest.url)
    assert portal.agent().call("shop__echo", a=1)["structuredContent"] == {"got": {"a": 1}}
    assert web.requests == []


@pytest.mark.parametrize(
    ("reply", "text"),
    [(Reply([1, 2]), "[1, 2]"), (Reply(b"plain"), "plain"), (Reply(b"", 204), "")],
)
def test_only_an_object_is_structured(portal, manifest, reply, text):
    manifest.routes["/echo"] = reply
    portal.add_bundle("shop", url=manifest.url)
    result = portal.agent().call("shop__echo")
    assert (text_of(result), result["isError"], "structuredContent" in result) == (
        text,
        False,
        False,
    )


@pytest.mark.parametrize(
    ("reply", "cause"),
    [
        (Reply({"message": "no such order"}, 404), 'HTTP 404: {"message": "no such order"}'),
        (
            Reply({"jsonrpc": "2.0", "error": {"code": 1, "message": "out of stock"}}),
            "out of stock",
        ),
        (DROP, "the outcome is unknown"),
    ],
)
def test_an_upstream_error_is_a_tool_error(portal, manifest, reply, cause):
    manifest.routes["/echo"] = reply
    portal.add_bundle("shop", url=manifest.url)
    assert cause in portal.agent().error_text("shop__echo")
    assert len(manifest.received("/echo")) == 1


def test_a_tool_can_set_a_shorter_time_limit(portal, manifest):
    manifest.offer(manifest_tool("echo", _meta={"timeoutMillis": 100}))
    manifest.routes["/echo"] = manifest.hang
    portal.add_bundle("shop", url=manifest.url)
    assert "'shop' failed: it timed out, with no answer within 0.1 s" in portal.agent().error_text(
        "shop__echo"
    )


@pytest.mark.parametrize("revision", ["2024-11-05", "2026-07-28"])
def test_a_file_and_its_location_reach_the_agent(portal, manifest, revision):
    portal.add_bundle("shop", url=manifest.url, apiKey="the-api-key")
    agent = portal.agent(era=revision)
    for pdf in (b"%PDF-1.7\xff", b"%PDF-1.7" + bytes(range(256)) * 1000):
        manifest.routes["/echo"] = Reply(pdf, 201, {"Location": "/invoices/7?key=the-api-key"})
        result = agent.call("shop__echo")
        file, headers = result["content"]
        assert b64decode(file["resource"]["blob"]) == pdf
        assert re.fullmatch(r"toolwharf-reply://\w+/reply.pdf", file["resource"]["uri"])
        assert headers["text"] == "Location: /invoices/7?key=[REDACTED]"
        assert result["_meta"]["toolwharf/http"]["status"] == 201


def test_a_refused_account_keeps_the_apis_message(portal, people, manifest):
    portal.add_bundle("shop", url=manifest.url, auth="per-user-key", apiKey="only-for-lists")
    manifest.routes["/echo"] = Reply({"message": "my-own-key was suspended"}, 401)
    people.team("blue", bundles=["shop"])
    person = people.member("blue")
    person.post("/connect/shop", {"key": "my-own-key"})
    complaint = portal.agent(key=person.new_key()).error_text("shop__echo")
    assert '[REDACTED] was suspended"}; it no longer accepts your account' in complaint


def test_an_mcp_call_is_not_turned_into_a_get(portal, upstream):
    portal.add_bundle("up", **upstream.bundle)
    upstream.on_call(lambda call: Reply(b"", 302, {"Location": "/login?state=1"}))
    complaint = portal.agent().error_text("up__echo")
    assert "/login, but the portal does not repeat a POST there; the outcome is unk" in complaint
    assert (len(upstream.called()), upstream.received("/login")) == (1, [])
