"""MCP Apps through the gateway: syncs, who is offered which tool, and change control."""

import base64
import json

import pytest
from mcp.server import apps as sdk_apps

from registry import protocol
from tests.servers.apps import SHOWS_APPS, URI, offer_app, ui
from tests.servers.scripted import PREFIX, Failure, tool
from tests.support.agents import text_of


@pytest.fixture
def chart(portal, upstream):
    page = offer_app(upstream, "<p>One</p>")
    portal.add_bundle("up", **upstream.bundle)
    return page


def changes_of(portal, status):
    job = portal.sync("up").json()
    assert job["status"] == status, job
    held = portal.sql("SELECT changes FROM registry_snapshot ORDER BY id DESC LIMIT 1")
    return {change["path"]: change for change in json.loads(held[0]["changes"])}


def test_the_names_are_the_sdks():
    assert (protocol.APPS_EXTENSION, protocol.APP_TYPE) == (
        sdk_apps.EXTENSION_ID,
        sdk_apps.APP_MIME_TYPE,
    )


@pytest.mark.parametrize("isolation", [{}, {"isolation": "shared"}])
@pytest.mark.once
def test_a_server_that_depends_on_the_extension_is_told_of_it(portal, one_era_upstream, isolation):
    server = one_era_upstream
    offer_app(server)

    def declared(call):
        hello = call.session["hello"] if call.session else {}
        capabilities = hello.get("capabilities", call.meta.get(f"{PREFIX}clientCapabilities"))
        return capabilities.get("extensions") == SHOWS_APPS["extensions"]

    server.handlers["tools/list"] = lambda call: (
        server.list_page(call) if declared(call) else {"tools": [tool("text_only")]}
    )
    portal.add_bundle("up", **server.bundle, **isolation)
    host = portal.agent(capabilities=SHOWS_APPS)
    assert host.tools()["up__show"]["_meta"]["ui"]["resourceUri"] == "ui://up/chart/page.html"
    host.say("refresh")
    assert declared(server.called()[0])


@pytest.mark.once
def test_a_model_is_never_offered_a_tool_that_is_only_for_an_app(portal, chart, upstream, era):
    assert list(portal.agent(era=era).tools()) == ["up__show", "up__secret"]
    agent = portal.agent("/mcp", era, capabilities=SHOWS_APPS)
    assert "up (2 tools)" in agent.tools()["search_tools"]["description"]
    for query in ("Refresh the chart", "up__refresh"):
        assert "up__refresh" not in agent.say("search_tools", query=query)
        assert "up__refresh" not in str(portal.search(query)["results"])
    for name in ("up__refresh", "refresh", "up__refres"):
        refusal = agent.error_text("execute_tool", name=name)
        assert refusal.startswith(f"Unknown tool: {name}.")
        assert "refresh" not in refusal.removeprefix(f"Unknown tool: {name}.")
    assert upstream.called() == []
    assert agent.say("refresh").startswith("refresh")


@pytest.mark.once
def test_the_playground_does_not_offer_it_either(portal, chart, upstream, models):
    portal.add_route("shop", "up")
    portal.add_route("outside", "up", endpointUrl=upstream.url)
    models.register(portal)
    for route, prefix in [("shop", "up__"), ("outside", "")]:
        models.script([("refresh", {}), (f"{prefix}refres", {})], "Done.")
        portal.ok("POST", "/api/agent/chat", {"message": "Hi", "model": "a", "routeKey": route})
        assert models.offered() == [f"{prefix}show", f"{prefix}secret"]
        first, second = models.tool_results()
        assert "Unknown tool" in first
        assert "refresh" not in second
    assert upstream.called() == []


@pytest.mark.once
def test_an_app_calls_its_tools_under_the_names_that_it_knows(
    portal, chart, upstream, new_upstream, era
):
    other = new_upstream()
    other.offer("refresh")
    portal.add_bundle("other", **other.bundle)
    host = portal.agent(era=era, capabilities=SHOWS_APPS)
    visibility = {
        name: definition.get("_meta", {}).get("ui", {}).get("visibility")
        for name, definition in host.tools().items()
    }
    assert visibility == {
        "other__refresh": None,
        "up__show": None,
        "up__refresh": ["app"],
        "up__secret": ["model"],
        "show": ["app"],
        "refresh": ["app"],
    }
    assert host.say("refresh") == f"refresh at {upstream.url}"
    assert host.result("resources/read", {"uri": URI})["contents"][0]["text"] == "<p>One</p>"
    assert "ambiguous" in portal.agent(era=era).error("tools/call", {"name": "refresh"})["message"]

    offer_app(other)
    portal.sync("other")
    assert "refresh" not in host.tools()
    assert "ambiguous" in host.error("tools/call", {"name": "refresh"})["message"]
    at_its_own_url = portal.agent("/mcp/bundles/other", era, capabilities=SHOWS_APPS)
    assert text_of(at_its_own_url.call("refresh")) == f"refresh at {other.url}"


@pytest.mark.once
def test_unlisted_pages_are_told_apart_under_original_names(portal, chart, new_upstream):
    other = new_upstream()
    offer_app(other, "<p>Two</p>")
    portal.add_bundle("other", **other.bundle)
    portal.add_route("both", "up", "other", names="original")
    host = portal.agent("/mcp/both", capabilities=SHOWS_APPS)
    tools = host.tools()
    uris = [tools[name]["_meta"]["ui"]["resourceUri"] for name in ("show", "other__show")]
    pages = [host.result("resources/read", {"uri": uri})["contents"][0]["text"] for uri in uris]
    assert pages == ["<p>One</p>", "<p>Two</p>"]


def test_a_changed_app_is_in_the_diff_and_can_be_held(portal, upstream):
    page = offer_app(upstream, "<p>One</p>")
    portal.add_bundle("up", publish="review", **upstream.bundle)
    assert portal.sync("up").json()["status"] == "unchanged"

    page |= {"text": "<p>Two</p>", **ui(csp={"connectDomains": ["https://example.com"]})}
    changes = changes_of(portal, "held")
    html, domains = changes["app.html"], changes["app.csp.connectDomains"]
    assert (html["name"], html["before"], html["after"]) == (URI, "<p>One</p>", "<p>Two</p>")
    assert (domains["after"], domains["flags"]) == (
        ["https://example.com"],
        ["the app asks for more"],
    )
    with portal.signed_in() as admin:
        review = admin.get("/review/up").text
    assert ("the app asks for more" in review, "<p>Two" in review) == (True, False)

    digests = set()
    del page["text"]
    for last in "ab":
        page["blob"] = base64.b64encode(f"{'x' * 300_000}{last}".encode()).decode()
        digests.add(changes_of(portal, "held")["app.html"]["after"])
    assert [digest[:18] for digest in digests] == ["300,001 characters"] * 2


@pytest.mark.once
def test_a_page_that_cannot_be_read_just_now_is_no_change(portal, chart, upstream):
    def refuse(call):
        raise Failure(code, "Not now")

    upstream.handlers["resources/read"] = refuse
    code = -32603
    job = portal.sync("up").json()
    assert job["status"] == "unchanged"
    assert f"The app {URI} cannot be shown" in job["problems"][0]["message"]
    code = -32602
    assert changes_of(portal, "published")[""]["kind"] == "removed"


@pytest.mark.once
def test_the_review_marks_the_words_that_differ(portal, chart):
    chart["text"] = "<p>Only</p>"
    changes_of(portal, "published")
    with portal.signed_in() as browser:
        page = browser.get("/review/up").text
    assert "&lt;p&gt;<del>One</del>&lt;/p&gt;" in page
    assert "&lt;p&gt;<ins>Only</ins>&lt;/p&gt;" in page
