"""What a sync serves of an MCP server that is partly broken."""

import re

import pytest

from tests.servers.scripted import MODERN, Failure, tool
from tests.servers.scripted_sse import RESULTS, ScriptedSse
from tests.servers.web import DROP, Reply

LISTS = {
    "prompts/list": "prompts",
    "resources/list": "resources",
    "resources/templates/list": "resourceTemplates",
}


def offer(upstream, *names):
    """Offer a tool, a prompt, a resource and a template of each name."""
    upstream.offer(
        *names,
        prompts=[{"name": name} for name in names],
        resources=[{"name": name, "uri": f"memo:{name}"} for name in names],
        resourceTemplates=[{"name": name, "uriTemplate": f"memo:{name}/{{x}}"} for name in names],
    )


def served(portal):
    agent = portal.agent("/mcp/bundles/up")
    return {
        method: [entry["name"] for entry in agent.result(method)[member]]
        for method, member in {"tools/list": "tools", **LISTS}.items()
    }


def fail(call):
    raise Failure(-32603, "the index is on fire")


def fail_on_second_page(call):
    if "cursor" in call.params:
        fail(call)
    return {"resources": [{"name": "half", "uri": "memo:half"}], "nextCursor": "2"}


@pytest.mark.parametrize(
    ("method", "handler", "cause"),
    [
        ("resources/list", fail_on_second_page, "page 2, gave error -32603: the index is on fire"),
        ("resources/templates/list", fail, "error -32603"),
        ("prompts/list", lambda call: Reply(b"", 500), "HTTP 500"),
        ("resources/list", lambda call: DROP, "the connection dropped"),
    ],
)
@pytest.mark.once
def test_a_failing_list_is_a_warning_and_its_published_entries_stay(
    portal, upstream, method, handler, cause
):
    offer(upstream, "old")
    portal.add_bundle("up", **upstream.bundle)
    offer(upstream, "new")
    upstream.handlers[method] = handler
    job = portal.sync("up").json()
    [problem] = job["problems"]
    assert (job["status"], problem["severity"]) == ("published", "warning")
    assert cause in problem["message"]
    all_new = {each: ["new"] for each in ["tools/list", *LISTS]}
    assert served(portal) == all_new | {method: ["old"]}

    upstream.handlers[method] = upstream.list_page
    assert portal.sync("up").json()["problems"] == []
    assert served(portal) == all_new


@pytest.mark.once
def test_a_first_sync_serves_the_tools_although_every_other_list_fails(portal, upstream):
    offer(upstream, "a")
    upstream.handlers |= dict.fromkeys(LISTS, fail)
    assert len(portal.add_bundle("up", **upstream.bundle)["problems"]) == 3
    assert portal.agent().say("up__a") == "a"
    assert portal.ok("GET", "bundles/up")["health"] == "healthy"


def test_a_failing_list_neither_drops_a_review_nor_undoes_a_rejection(portal, upstream):
    def states():
        return [snapshot["state"] for snapshot in portal.ok("GET", "bundles/up/snapshots")]

    offer(upstream, "old")
    portal.add_bundle("up", publish="review", **upstream.bundle)
    offer(upstream, "new")
    portal.sync("up")
    upstream.handlers["resources/list"] = fail
    assert (portal.sync("up").json()["status"], states()) == ("held", ["held", "published"])
    held = portal.ok("GET", "bundles/up/snapshots")[0]
    portal.ok("POST", f"bundles/up/snapshots/{held['id']}/reject")
    assert portal.sync("up").json()["status"] == "unchanged"
    assert states() == ["rejected", "published"]


def mirroring(name, **properties):
    return tool(name, inputSchema={"type": "object", "properties": properties})


def header(name, kind="string"):
    return {"type": kind, "x-mcp-header": name}


@pytest.mark.once
def test_a_tool_with_an_invalid_header_annotation_is_left_out(portal, one_era_upstream):
    invalid = [
        mirroring("empty", a=header("")),
        mirroring("spaced", a=header("My Region")),
        mirroring("injected", a=header("A\r\nB: c")),
        mirroring("twice", a=header("Region"), b=header("REGION")),
        mirroring("fraction", a=header("Size", "number")),
        mirroring("in_a_list", a={"type": "array", "items": header("Item")}),
        mirroring("in_a_branch", a={"anyOf": [header("Branch")]}),
    ]
    valid = mirroring("nested", a={"type": "object", "properties": {"b": header("B", "integer")}})
    one_era_upstream.offer(*invalid, valid)
    problems = portal.add_bundle("up", **one_era_upstream.bundle)["problems"]
    assert [problem["tool"] for problem in problems] == [each["name"] for each in invalid]
    assert all(re.search("is left out: .*x-mcp-header", each["message"]) for each in problems)
    assert list(portal.agent().tools()) == ["up__nested"]


@pytest.mark.once
def test_on_another_transport_that_tool_is_served_with_a_warning(portal, monkeypatch):
    monkeypatch.setitem(RESULTS, "tools/list", {"tools": [mirroring("t", a=header(""))]})
    with ScriptedSse() as upstream:
        [problem] = portal.add_bundle("up", **upstream.bundle)["problems"]
        assert f"revision {MODERN} leave the tool out" in problem["message"]
        assert list(portal.agent().tools()) == ["up__t"]


@pytest.mark.parametrize(("named", "status"), [(MODERN, "published"), ("2099-01-01", "failed")])
@pytest.mark.once
def test_a_refused_discovery_is_repeated_if_it_names_our_revision(portal, upstream, named, status):
    def refuse_once(request):
        upstream.routes["/mcp"] = upstream.serve
        error = {"code": -32022, "message": "Unsupported", "data": {"supported": [named]}}
        return Reply({"jsonrpc": "2.0", "id": request.json["id"], "error": error}, 400)

    upstream.routes["/mcp"] = refuse_once
    job = portal.create_bundle("up", era="modern", transport="streamable-http", **upstream.bundle)
    assert job["status"] == status
