"""The portal's half of the host of apps: the frame's policy, and an app's requests."""

import html
import re

import pytest
from yarl import URL

from testbench.app_host.content_policy import is_allowed
from tests.servers.apps import URI, offer_app
from tests.support.agents import text_of
from tests.support.bench import text_in

PORTAL = [URL("https://tools.example.com/portal"), URL("http://127.0.0.1:8080")]


@pytest.mark.parametrize(
    "source",
    [
        "https://api.example.com",
        "wss://live.example.com:8443",
        "https://*.cdn.example.com",
        "cdn.example.org/lib/",
        "http://localhost:5173",
        "https://tools.example.com:8443",
    ],
)
def test_a_declared_origin_is_allowed(source):
    assert is_allowed(source, PORTAL)


@pytest.mark.parametrize(
    "source",
    [
        *(
            "https://tools.example.com",
            "http://TOOLS.example.com",
            "wss://tools.example.com:443/ws",
        ),
        *("https://*.example.com", "*.com", "tools.example.com:*", "http://tools.example.com:80"),
        *("http://localhost:8080", "127.0.0.1:08080", "https://tools.example.com."),
        *("*", "https:", "https://*", "'self'", "'unsafe-eval'", "data:", ""),
        *("a.org; script-src *", "a.org b.org", "a.org,b.org", "a.org\n", "https://u@a.org"),
    ],
)
def test_the_portal_and_whatever_is_no_origin_are_not(source):
    assert not is_allowed(source, PORTAL)


def test_the_frame_is_sandboxed_whatever_its_url_asks_for(portal):
    query = {"connectDomains": [portal.url, "https://a.org", "*"], "frameDomains": "x; sandbox"}
    response = portal.http.get(f"{portal.url}/bench/apps/frame", params=query)
    policy = response.headers["Content-Security-Policy"].split("; ")
    assert policy[:2] == ["sandbox allow-scripts allow-forms", "default-src 'none'"]
    assert {"connect-src https://a.org", "frame-src 'none'"} < set(policy)
    assert [each for each in policy if "'self'" in each] == ["frame-ancestors 'self'"]


def start(bench, name="show"):
    page = bench.ended(
        bench.post("form/send", {"raw": "{}"}, panel="tools", name=name, server="up")
    )
    url = re.search(r'hx-post="/bench/(apps/start[^"]*)"', page)
    return url and bench.post(
        html.unescape(url[1]).partition("?")[0], **URL(html.unescape(url[1])).query
    )


def test_an_app_has_its_users_rights_and_only_its_own_bundle(
    portal, people, upstream, new_upstream
):
    offer_app(upstream)
    other = new_upstream()
    other.offer("wipe", resources=[{"uri": "memo://today", "name": "today"}])
    people.team("blue")
    people.team("red")
    portal.add_bundle("up", team="blue", **upstream.bundle)
    portal.add_bundle("other", team="blue", **other.bundle)
    tester = people.member("blue").bench

    def ask(method, bench=tester, **params):
        return bench.as_app("up", method, params)

    assert text_of(ask("tools/call", name="refresh")["result"]).startswith("refresh")
    assert [tool["name"] for tool in ask("tools/list")["result"]["tools"]] == ["show", "refresh"]
    assert ask("resources/read", uri=URI)["result"]["contents"][0]["text"]
    for name in ("secret", "wipe", "other__wipe", "execute_tool", "search_tools", 7):
        assert ask("tools/call", name=name)["error"]["code"] == -32602, name
    for uri in ("memo://today", "mcp://other/memo://today", "router://status"):
        assert "error" in ask("resources/read", people.admin.bench, uri=uri), uri
    assert ask("prompts/get", name="x")["error"]["code"] == -32601
    assert other.called() == other.called("resources/read") == []

    outsider = people.member("red").bench
    assert "error" in ask("tools/call", outsider, name="refresh")
    assert ask("tools/list", outsider) == {"result": {"tools": []}}
    [call] = [each for each in portal.calls("up") if each["method"] == "tools/call"]
    assert (call["client"], call["user"] is not None) == ("Test Bench app", True)


@pytest.mark.once
def test_an_app_that_cannot_be_shown_says_why(portal, bench, upstream):
    page = offer_app(upstream)
    portal.add_bundle("up", **upstream.bundle)
    assert start(bench, "secret") is None
    page["mimeType"] = "text/plain"
    assert f"{URI} cannot be shown: its type is 'text/plain'" in text_in(start(bench).text)
    del upstream.handlers["resources/read"]
    assert "cannot be shown: Method not found" in text_in(start(bench).text)


@pytest.mark.once
def test_a_mask_spares_an_apps_code_and_is_named_if_it_finds_more(portal, bench, upstream):
    code = 'auth = {token: t, password: p}; init.credentials = "include"'
    page = offer_app(upstream, code)
    portal.add_bundle("up", **upstream.bundle)
    portal.add_policy("private", "mask", detect=["secret", "email"])
    assert "masking policies" not in start(bench).text
    page["text"] += f" // ann@example.com, ghp_{'a1' * 18}"
    assert (
        "These masking policies have changed the app's page, so it may not work: private."
        in start(bench).text
    )
    read = bench.as_app("up", "resources/read", {"uri": URI})["result"]
    assert read["contents"][0]["text"] == f"{code} // [EMAIL], [SECRET]"
