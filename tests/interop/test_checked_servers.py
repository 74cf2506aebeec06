"""The checker finds no failure in real servers, nor in the portal's own gateway."""

import json

import pytest

from tests.support.commands import forked, run_toolwharf


def failures(*arguments):
    ran = run_toolwharf("check", "--json", *arguments)
    report = json.loads(ran.stdout)
    assert report["passed"] >= 12, report
    return [result for result in report["results"] if result["status"] == "fail"]


@pytest.mark.slow
def test_real_servers_on_stdio(node, everything, tmp_path):
    time = ("--call", "get_current_time", "--args", '{"timezone": "UTC"}')
    assert failures(*time, "--", *forked("mcp_server_time")) == []
    files = node.command("mcp-server-filesystem", tmp_path)
    assert failures("--call", "list_allowed_directories", "--", *files) == []
    memory = ("--env", f"MEMORY_FILE_PATH={tmp_path}/memory", "--call", "read_graph")
    assert failures(*memory, "--", *node.command("mcp-server-memory")) == []
    assert failures(everything["sse"]["url"]) == []


@pytest.mark.parametrize("path", ["/mcp", "/mcp/r", "/sse/r"])
@pytest.mark.once
def test_the_gateway(portal, upstream, path):
    prompts, resources = [{"name": "p"}], [{"uri": "memo://a", "name": "a"}]
    upstream.offer("echo", prompts=prompts, resources=resources)
    upstream.handlers["prompts/get"] = lambda call: {"messages": []}
    portal.add_bundle("shop", **upstream.bundle)
    portal.add_route("r", "shop")
    key = f"Authorization: Bearer {portal.new_key('route:r')}"
    assert failures(portal.url + path, "--header", key, "--call", "shop__echo") == []
