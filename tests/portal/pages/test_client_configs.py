"""Each client's configuration, read by that client's own rules and then used."""

import html
import json
import re
import shlex
import tomllib
from argparse import ArgumentParser

import pytest

from portal.pages.client_configs import CLIENTS, Server
from tests.servers.scripted import tool
from tests.support.agents import Agent

URL = "https://tools.example.com/mcp/team"


def only_entry(servers):
    [entry] = servers.values()
    return entry


def read_command(text):
    """`claude mcp add` and `gemini mcp add` both start a command unless told the transport."""
    parser = ArgumentParser()
    parser.add_argument("words", nargs=5)
    parser.add_argument("--transport", choices=["http"], required=True)
    parser.add_argument("--scope", choices=["user"])
    parser.add_argument("--header", default="")
    options = parser.parse_intermixed_args(shlex.split(text))
    return options.words[-1], options.header.removeprefix("Authorization: ")


def read_entry(url_member, **required):
    def read(text):
        entry = only_entry(json.loads(text)["mcpServers"])
        authorization = entry.pop("headers", {}).get("Authorization", "")
        url = entry.pop(url_member)
        assert entry == required
        return url, authorization

    return read


def read_mcp_remote(text):
    entry = only_entry(json.loads(text)["mcpServers"])
    assert entry["command"] == "npx"
    assert not any(" " in argument for argument in entry["args"])
    variable = re.search(r"--header Authorization:\$\{(\w+)\}", " ".join(entry["args"]))
    return entry["args"][2], entry["env"][variable[1]] if variable else ""


def read_vs_code(text):
    document = json.loads(text)
    entry = only_entry(document["servers"])
    assert entry["type"] == "http"
    authorization = entry.get("headers", {}).get("Authorization", "")
    for prompt in document.get("inputs", []):
        authorization = authorization.replace(f"${{input:{prompt['id']}}}", "YOUR_KEY")
    return entry["url"], authorization


def read_codex(text):
    entry = only_entry(tomllib.loads(text)["mcp_servers"])
    return entry["url"], entry.get("http_headers", {}).get("Authorization", "")


READERS = {
    "Claude Code": read_command,
    "Claude Desktop": read_mcp_remote,
    "Cursor": read_entry("url"),
    "VS Code": read_vs_code,
    "Codex": read_codex,
    "Gemini CLI": read_command,
    "Windsurf": read_entry("serverUrl"),
    "Cline": read_entry("url", type="streamableHttp"),
    "Another, with only stdio": read_mcp_remote,
}


@pytest.mark.parametrize("client", sorted(CLIENTS.keys() - {"ChatGPT"}))
@pytest.mark.parametrize(
    ("sign_in", "authorization"), [("key", "Bearer YOUR_KEY"), ("oauth", ""), ("none", "")]
)
def test_a_client_finds_the_url_and_the_key_where_it_looks(client, sign_in, authorization):
    first_step = CLIENTS[client](Server("team", URL, sign_in))[0]
    assert READERS[client](first_step.text) == (URL, authorization)


def test_chatgpt_is_offered_only_what_it_can_use():
    steps_for = CLIENTS["ChatGPT"]
    assert [step.text for step in steps_for(Server("team", URL, "oauth"))] == [URL]
    assert steps_for(Server("team", URL, "key")) == [
        ("ChatGPT does not take a key. Sign in by OAuth instead.", "")
    ]
    [step] = steps_for(Server("team", "http://127.0.0.1/mcp", "oauth"))
    assert "needs an https URL" in step.instruction


@pytest.mark.parametrize(
    ("url", "is_needed"),
    [(URL, False), ("http://127.0.0.1:8080/mcp", False), ("http://tools.internal/mcp", True)],
)
def test_mcp_remote_is_told_when_plain_http_leaves_the_machine(url, is_needed):
    [step] = CLIENTS["Another, with only stdio"](Server("team", url, "key"))
    assert ("--allow-http" in step.text) == is_needed


def shown_config(page, client, sign_in):
    pattern = f'data-client="{client}" data-sign-in="{sign_in}".*?<code>(.*?)</code>'
    return html.unescape(re.search(pattern, page.text, re.DOTALL)[1])


@pytest.mark.once
def test_every_page_of_a_route_a_bundle_or_a_key_has_it(portal, people, upstream):
    upstream.tools = [tool("echo")]
    people.team("blue")
    portal.add_bundle("own", kind="mcp", url=upstream.url, team="blue")
    portal.add_route("shop", "own")
    [route] = portal.sql("SELECT id FROM registry_route")
    [bundle] = portal.sql("SELECT id FROM registry_bundle")
    for path, mcp_path in {
        "/": "/mcp/shop",
        "/catalog": "/mcp",
        "/catalog/routes/shop": "/mcp/shop",
        "/catalog/bundles/own": "/mcp/bundles/own",
        f"/admin/registry/route/{route['id']}/change/": "/mcp/shop",
        f"/admin/registry/bundle/{bundle['id']}/change/": "/mcp/bundles/own",
        "/teams/blue/bundles/own": "/mcp/bundles/own",
        "/bundles/own/clients": "/mcp/bundles/own",
    }.items():
        text = shown_config(people.admin.get(path), "Codex", "oauth")
        assert read_codex(text) == (portal.url + mcp_path, "")

    tester = people.member("blue")
    assert 'href="/bundles/own/clients"' in tester.get("/overview").text
    new_key = tester.post("/account", {"name": "mine", "tools": "route:* bundle:*"})
    url, authorization = read_codex(shown_config(new_key, "Codex", "key"))
    agent = Agent(portal.http, f"{url}?meta=false", authorization.removeprefix("Bearer "), "modern")
    assert list(agent.tools()) == ["own__echo"]
    reloaded = tester.get(str(new_key.url))
    assert read_codex(shown_config(reloaded, "Codex", "key")) == (url, "Bearer YOUR_KEY")
