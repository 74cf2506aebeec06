"""Resources, prompts and completions through the gateway."""

import pytest

from tests.servers.scripted import Failure, contents, text, tool

pytestmark = pytest.mark.once


def resource(uri, **members):
    return {"uri": uri, "name": uri, **members}


def read(agent, uri):
    [content] = agent.result("resources/read", {"uri": uri})["contents"]
    return content


def test_every_page_of_every_list_is_served(portal, one_era_upstream, era):
    one_era_upstream.offer(
        prompts=[{"name": name} for name in "abcde"],
        resources=[resource(f"memo:{name}") for name in "abcde"],
        resourceTemplates=[{"name": name, "uriTemplate": f"{name}://{{x}}"} for name in "abcde"],
    )
    one_era_upstream.page_size = 2
    portal.add_bundle("up", **one_era_upstream.bundle)
    agent = portal.agent(era=era, key=portal.new_key("bundle:up"))
    for method, member, key, pattern in [
        ("prompts/list", "prompts", "name", "up__%s"),
        ("resources/list", "resources", "uri", "mcp://up/memo:%s"),
        ("resources/templates/list", "resourceTemplates", "uriTemplate", "mcp://up/%s://{x}"),
    ]:
        assert [entry[key] for entry in agent.result(method)[member]] == [
            pattern % n for n in "abcde"
        ]


def test_capabilities_are_the_union_and_instructions_are_attributed(portal, new_upstream, era):
    def greeting(path, *scopes):
        agent = portal.agent(path, era, portal.new_key(*scopes))
        return agent.result("server/discover") if era == "modern" else agent.greeting

    plain, wordy = new_upstream(), new_upstream()
    wordy.greeting = {"capabilities": {"prompts": {}, "tasks": {}}, "instructions": "Be brief."}
    portal.add_bundle("plain", **plain.bundle)
    portal.add_bundle("wordy", **wordy.bundle)
    both = greeting("/mcp", "bundle:*")
    assert (list(both["capabilities"]), both["instructions"]) == (
        ["tools", "prompts"],
        "# wordy\n\nBe brief.",
    )
    assert greeting("/mcp/bundles/wordy", "bundle:*")["instructions"] == "Be brief."
    narrow = greeting("/mcp", "bundle:plain")
    assert (list(narrow["capabilities"]), "instructions" in narrow) == (["tools"], False)


@pytest.mark.parametrize(
    ("names", "first_uri"), [("prefixed", "mcp://a/memo:today"), ("original", "memo:today")]
)
def test_one_uri_in_two_bundles_is_read_from_each_owner(portal, new_upstream, names, first_uri):
    servers = {name: new_upstream() for name in "ab"}
    for name, server in servers.items():
        server.offer(resources=[resource("memo:today")])
        portal.add_bundle(name, **server.bundle)
    assert bool(portal.add_route("r", "a", "b", names=names)["clashes"]) == (names == "original")
    agent = portal.agent("/mcp/r")
    uris = [entry["uri"] for entry in agent.result("resources/list")["resources"]]
    assert uris == [first_uri, "mcp://b/memo:today"]
    assert [read(agent, uri) for uri in uris] == [
        {"uri": uri, "text": server.url} for uri, server in zip(uris, servers.values(), strict=True)
    ]


@pytest.mark.parametrize(
    ("path", "asked", "received"),
    [
        ("/mcp", "mcp://up/containers/status", "docker://containers/status"),
        ("/mcp", "mcp://up/logs/web", "docker://logs/web"),
        ("/mcp", "docker://containers/status", "docker://containers/status"),
        ("/mcp", "mcp://up/twice", "twice"),
        ("/mcp", "mcp://up/HTTP://Odd//a/../%7e 한?q#f", "HTTP://Odd//a/../%7e 한?q#f"),
        ("/mcp/bundles/up", "unlisted://x", "unlisted://x"),
    ],
)
def test_what_a_uri_leads_to(portal, upstream, path, asked, received):
    upstream.offer(
        resources=[
            resource(uri) for uri in ("docker://containers/status", "a://twice", "b://twice")
        ],
        resourceTemplates=[{"name": "logs", "uriTemplate": "docker://logs/{name}"}],
    )
    portal.add_bundle("up", **upstream.bundle)
    read(portal.agent(path), asked)
    assert upstream.called("resources/read")[0].params["uri"] == received
    assert portal.calls("up")[0]["method"] == "resources/read"


def test_links_and_pages_are_readable_through_the_gateway(portal, one_era_upstream, era):
    page = {"ui": {"resourceUri": "ui://chart/page.html"}}
    link = {"type": "resource_link", "uri": "memo:unlisted", "name": "memo"}
    embedded = {"type": "resource", "resource": {"uri": "memo:inner", "text": "memo:inner"}}
    one_era_upstream.offer(tool("chart", _meta=page), resources=[])
    one_era_upstream.on_call(lambda call: {"content": [link, embedded], "_meta": page})
    portal.add_bundle("up", **one_era_upstream.bundle)
    agent = portal.agent(era=era)
    result = agent.call("up__chart")
    assert result["_meta"] == agent.tools()["up__chart"]["_meta"]
    assert result["content"][1]["resource"] == {"uri": "mcp://up/memo:inner", "text": "memo:inner"}
    uris = [result["content"][0]["uri"], result["_meta"]["ui"]["resourceUri"]]
    assert [read(agent, uri)["uri"] for uri in uris] == [
        "mcp://up/memo:unlisted",
        "ui://up/chart/page.html",
    ]
    received = [call.params["uri"] for call in one_era_upstream.called("resources/read")]
    # The first is the sync's.
    assert received == ["ui://chart/page.html", "memo:unlisted", "ui://chart/page.html"]


def test_a_missing_resource_has_the_code_of_the_clients_era(portal, one_era_upstream, era):
    codes = {"legacy": -32002, "modern": -32602}

    def not_found(call):
        raise Failure(codes[one_era_upstream.eras[0]], "Gone", data={"uri": call.params["uri"]})

    one_era_upstream.offer(resources=[])
    one_era_upstream.handlers["resources/read"] = not_found
    portal.add_bundle("up", **one_era_upstream.bundle)
    for uri in ("mcp://up/memo:gone", "mcp://ghost/memo:gone", "memo:gone"):
        error = portal.agent(era=era).error("resources/read", {"uri": uri})
        assert (error["code"], error["data"]) == (codes[era], {"uri": uri})


def test_a_read_is_private_and_a_dead_upstream_is_named(portal, upstream):
    upstream.offer(resources=[resource("memo:a")])
    upstream.handlers["resources/read"] = lambda call: (
        contents("memo:a", "x") | {"ttlMs": 5, "cacheScope": "public"}
    )
    portal.add_bundle("up", **upstream.bundle)
    result = portal.agent().result("resources/read", {"uri": "mcp://up/memo:a"})
    assert (result["ttlMs"], result["cacheScope"]) == (5, "private")
    upstream.stop()
    error = portal.agent().error("resources/read", {"uri": "mcp://up/memo:a"})
    assert (error["code"], "The bundle 'up' failed" in error["message"]) == (-32603, True)


@pytest.fixture
def helpful(portal, one_era_upstream):
    server = one_era_upstream
    server.offer(
        "echo",
        prompts=[{"name": "greet"}],
        resources=[resource("memo:a")],
        resourceTemplates=[{"name": "t", "uriTemplate": "memo://{day}"}],
    )
    server.greeting["capabilities"]["completions"] = {}
    server.handlers["prompts/get"] = lambda call: {
        "messages": [{"role": "user", "content": text(call.arguments)["content"][0]}]
    }
    server.handlers["completion/complete"] = lambda call: {
        "completion": {"values": list(call.params["ref"].values())}
    }
    portal.add_bundle("up", **server.bundle)
    return server


def test_prompts_and_completions_reach_the_upstream_under_its_own_names(portal, helpful, era):
    def complete(**reference):
        params = {"ref": reference, "argument": {"name": "a", "value": ""}}
        return agent.result("completion/complete", params)["completion"]["values"][1]

    agent = portal.agent(era=era)
    [message] = agent.result("prompts/get", {"name": "up__greet", "arguments": {"a": "b"}})[
        "messages"
    ]
    assert (message["content"]["text"], helpful.called("prompts/get")[0].params["name"]) == (
        "{'a': 'b'}",
        "greet",
    )
    assert complete(type="ref/prompt", name="up__greet") == "greet"
    assert complete(type="ref/resource", uri="mcp://up/memo://{day}") == "memo://{day}"


@pytest.mark.parametrize("path", ["/mcp", "/mcp/bundles/up"])
def test_a_tool_scope_grants_no_prompt_resource_or_completion(portal, helpful, path):
    agent = portal.agent(path, "legacy", portal.new_key("tool:up/*"))
    assert agent.result("prompts/list") == {"prompts": []}
    assert agent.result("resources/list") == {"resources": []}
    assert agent.result("resources/templates/list") == {"resourceTemplates": []}
    seen = len(helpful.calls)
    agent.error("prompts/get", {"name": "greet"})
    agent.error("completion/complete", {"ref": {"type": "ref/prompt", "name": "greet"}})
    for uri in ("memo:a", "mcp://up/memo:a", "router://status"):
        assert agent.error("resources/read", {"uri": uri})["code"] == -32002
        assert agent.error("resources/subscribe", {"uri": uri})["code"] == -32002
    assert len(helpful.calls) == seen
