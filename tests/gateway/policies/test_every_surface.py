"""Each action, on each way of calling a tool. A new way fails here until it has a case."""

import ast
import json
import re
from contextlib import suppress
from functools import partial
from itertools import product
from typing import get_args, get_type_hints

import anyio
import pytest
from mcp import MCPError

from gateway.endpoint.app import PREFIXES
from registry.catalog.names import META_TOOLS
from registry.catalog.targets import Target
from registry.policies.published import ACTIONS
from tests.servers.scripted import tool
from tests.support.bench import admin_bench
from tests.support.commands import ROOT
from tests.support.policies import decide, pending
from tests.support.sdk import sdk_client
from tests.support.waiting import read_until

ARGUMENTS = {"zone": "mine"}
# Each action's policy is on the tool of that name. The tool `free` has none.
MEMBERS = {
    "hide": {},
    "pin": {"arguments": {"zone": "pinned"}},
    "deny": {},
    "mask": {"patterns": ["mine"], "in": ["arguments"]},
    "hook": {},
    "approve": {"waitSeconds": 0},
    "limit": {"calls": 1, "per": "month", "by": "all"},
}
TOOLS = ["free", *ACTIONS]
PLACES = {"all": "", "route": "/shop", "bundle": "/bundles/up"}


def at_url(world, name, *, path, era):
    world.portal.agent(f"{path}?meta=false", era).exchange(
        "tools/call", {"name": name, "arguments": ARGUMENTS}
    )


def at_sse_url(world, name, *, path):
    async def call():
        async with sdk_client(world.portal, f"{path}?meta=false", "legacy") as client:
            with suppress(MCPError):
                await client.call_tool(name, ARGUMENTS)

    anyio.run(call)


def execute_tool(world, name):
    world.portal.agent("/mcp").call("execute_tool", name=f"up__{name}", arguments=ARGUMENTS)


def script_for(name):
    return f"await call('up__{name}', {ARGUMENTS})"


def run_code(world, name):
    world.portal.agent("/mcp?mode=code").call("run_code", code=script_for(name))


def saved_tool(world, name):
    world.portal.agent("/mcp/bundles/scripts").call(f"calls_{name}")


def code_panel(world, name):
    world.bench.ended(world.bench.post("code/run", {"code": script_for(name)}))


def by_test_api(world, name):
    world.portal.api(
        "POST", "/api/test/call", {"serverId": "up", "name": name, "arguments": ARGUMENTS}
    )


def by_replay_api(world, name):
    world.portal.api("POST", f"/api/calls/{world.call_ids[name]}/replay")


def by_chat_api(world, name, route="shop"):
    world.models.script([(f"up__{name}", ARGUMENTS)], "Done.")
    world.portal.ok("POST", "/api/agent/chat", {"message": "Hi", "model": "a", "routeKey": route})


def chat_with_outside_server(world, name):
    by_chat_api(world, name, "outside")


def bench_form(world, name):
    world.bench.send(name, ARGUMENTS, server="up")


def bench_replay(world, name):
    world.bench.ended(world.bench.post("history/replay", call=world.call_ids[name]))


def app_in_bench(world, name):
    world.bench.as_app("up", "tools/call", {"name": name, "arguments": ARGUMENTS})


def as_task(world, name):
    agent = world.portal.agent("/mcp", "legacy")
    inner = {"name": f"up__{name}", "arguments": ARGUMENTS}
    params = {"name": "execute_tool", "arguments": inner, "task": {}}
    task = agent.result("tools/call", params)["task"]
    if name == "approve":
        approver = world.portal.new_key("admin")
        for request in pending(world.portal):
            decide(world.portal, request["id"], "deny", key=approver)
    agent.result("tasks/result", {"taskId": task["taskId"]})


def console(world, name):
    world.bench.console(
        {"method": "tools/call", "params": {"name": name, "arguments": ARGUMENTS}}, server="up"
    )


def checks(world, name):
    form = {"tool": name, "arguments": json.dumps(ARGUMENTS)}
    world.bench.ended(world.bench.post("checks/start", form, server="up"))


def playground(world, name):
    world.models.script([(f"up__{name}", ARGUMENTS)], "Done.")
    sent = world.bench.post("playground/send", {"message": "Hi", "model": "p/a"}, route="shop")
    conversation = re.search(r"conversation=(\d+)", sent.headers["HX-Trigger"])[1]
    read_until(
        lambda: world.bench.get("playground", conversation=conversation).text,
        lambda page: "data-run=" not in page,
    )


def suite(world, name):
    case = {"request": {"method": "tools/call", "params": {"name": name, "arguments": ARGUMENTS}}}
    stored = world.portal.ok(
        "POST", "/api/suites", {"name": name, "bundleId": "up", "cases": {"c": case}}
    )
    assert world.portal.ok("POST", f"/api/suites/{stored['id']}/runs")["status"] in (
        "passed",
        "failed",
    )


def ask_case(world, name):
    world.models.script([(name, ARGUMENTS)], "Done.")
    case = {"ask": "Hi", "model": "a", "expected_calls": [name]}
    body = {"name": name, "bundleId": "up", "cases": {"c": case}}
    stored = world.portal.ok("POST", "/api/suites", body)
    assert world.portal.ok("POST", f"/api/suites/{stored['id']}/runs")["results"][0]["trials"]


URL_WAYS = {
    **{
        f"/mcp{place} {era}": partial(at_url, path=f"/mcp{place}", era=era)
        for place, era in product(PLACES.values(), ("legacy", "modern"))
    },
    **{f"/sse{place}": partial(at_sse_url, path=f"/sse{place}") for place in PLACES.values()},
}
OTHER_WAYS = [
    execute_tool,
    run_code,
    saved_tool,
    code_panel,
    by_test_api,
    by_replay_api,
    by_chat_api,
    chat_with_outside_server,
    bench_form,
    bench_replay,
    app_in_bench,
    console,
    checks,
    playground,
    suite,
    ask_case,
    # Last, since it has the approval denied.
    as_task,
]
WAYS = URL_WAYS | {way.__name__: way for way in OTHER_WAYS}

# Code that calls one of these can get a tool called.
ENTRY_POINTS = {
    *("call_tool", "make_call", "call_work", "call_and_respond", "ToolRunner", "build_call_path"),
    *("McpEndpoint", "InProcessEndpoint", "RemoteEndpoint", "ServerSpec"),
    *("open_source", "temporary_source", "call_upstream"),
}
ONLY_LISTS = "It lists or checks a server, and calls no tool."
OWN_PROCESS = "It runs outside the portal, and the docs say that no policy binds it."
# Each module that does, with the ways that go through it, or why no policy binds it.
MODULES = {
    "gateway/callpath/meta_tools.py": ["execute_tool"],
    "gateway/callpath/upstream.py": list(WAYS),
    "gateway/callpath/upstreams.py": list(WAYS),
    "gateway/edge/app.py": OWN_PROCESS,
    "gateway/endpoint/methods.py": [*URL_WAYS, "as_task"],
    "gateway/scripts/running.py": ["run_code", "saved_tool", "code_panel"],
    "gateway/service.py": list(URL_WAYS),
    "portal/cli/inputs.py": OWN_PROCESS,
    "portal/cli/local.py": OWN_PROCESS,
    "portal/pages/connect.py": ONLY_LISTS,
    "registry/admin/bundle_operations.py": ONLY_LISTS,
    "registry/sources/mcp/sse.py": "It is below the call path.",
    "registry/sources/mcp/streamable_http.py": "It is below the call path.",
    "registry/sync/detection.py": ONLY_LISTS,
    "registry/sync/health.py": ONLY_LISTS,
    "registry/sync/running.py": ONLY_LISTS,
    "registry/sync/temporary_source.py": ONLY_LISTS,
    "testbench/api/base.py": ["by_test_api", "by_replay_api"],
    "testbench/api/calls.py": ["by_test_api"],
    "testbench/api/history.py": ["by_replay_api"],
    "testbench/api/playground.py": ["by_chat_api"],
    "testbench/app_host/requests.py": ["app_in_bench"],
    "testbench/calls/calling.py": ["by_test_api", "bench_form"],
    "testbench/evals/ask_cases.py": ["ask_case"],
    "testbench/evals/subjects.py": OWN_PROCESS,
    "testbench/fuzzing/servers.py": OWN_PROCESS,
    "testbench/fuzzing/through_gateway.py": "It makes its own arguments, and has its own test.",
    "testbench/pages/call_form.py": ["bench_form"],
    "testbench/pages/checks.py": ["checks"],
    "testbench/pages/code.py": ["code_panel"],
    "testbench/pages/console.py": ["console"],
    "testbench/pages/history.py": ["bench_replay"],
    "testbench/pages/runs.py": ["bench_form", "bench_replay"],
    "testbench/playground/agent/outside_toolbox.py": ["chat_with_outside_server"],
    "testbench/playground/agent/toolboxes.py": ["by_chat_api", "playground"],
    "testbench/playground/chat_setup.py": ["chat_with_outside_server"],
    "testbench/playground/pages/insertions.py": "It gets only prompts and resources.",
    "testbench/playground/pages/messages.py": ["playground"],
    "testbench/runtime/service.py": "It calls servers that are not registered.",
    "testbench/suites/jobs/worker_gateway.py": ["suite"],
    "testbench/suites/running.py": ["suite"],
}


def modules_with_entry_points(folders):
    found = set()
    for path in (path for folder in folders for path in folder.rglob("*.py")):
        for node in ast.walk(ast.parse(path.read_text())):
            called = getattr(node.func, "id", "") if isinstance(node, ast.Call) else ""
            if called in ENTRY_POINTS or getattr(node, "attr", "") in ENTRY_POINTS:
                found.add(path)
    return found


def test_every_way_to_call_a_tool_has_a_case(tmp_path):
    folders = [ROOT / app for app in ("registry", "gateway", "testbench", "portal")]
    assert {str(path.relative_to(ROOT)) for path in modules_with_entry_points(folders)} == set(
        MODULES
    )
    covered = {way for ways in MODULES.values() if isinstance(ways, list) for way in ways}
    assert covered == set(WAYS)
    assert (set(PREFIXES), set(MEMBERS)) == ({"/mcp/", "/sse/"}, set(ACTIONS))
    assert set(get_args(get_type_hints(Target)["kind"])) == set(PLACES)
    assert set(META_TOOLS) == {"search_tools", "execute_tool"}

    (tmp_path / "new_way.py").write_text("async def run(path): await path.call_tool()")
    assert modules_with_entry_points([tmp_path]) == {tmp_path / "new_way.py"}


class World:
    def __init__(self, portal, bench, models):
        self.portal, self.bench, self.models = portal, bench, models
        call = {"serverId": "up", "arguments": ARGUMENTS}
        self.call_ids = {
            name: portal.ok("POST", "/api/test/call", call | {"name": name})["callId"]
            for name in TOOLS
        }


@pytest.mark.slow
@pytest.mark.timeout(600)
def test_each_action_holds_on_each_way(portal, upstream, web, models):
    upstream.offer(*(tool(name, annotations={"readOnlyHint": True}) for name in TOOLS))
    portal.add_bundle("up", **upstream.bundle)
    scripts = [{"name": f"calls_{name}", "code": script_for(name)} for name in TOOLS]
    portal.add_bundle("scripts", kind="custom", tools=scripts)
    portal.add_route("shop", "up")
    portal.add_route("outside", "up", endpointUrl=upstream.url)
    models.register(portal)
    web.routes["/hook"] = {"allow": False}
    with admin_bench(portal) as bench:
        world = World(portal, bench, models)
        for action, members in (MEMBERS | {"hook": {"url": f"{web.origin}/hook"}}).items():
            # The route's policy must follow its caller to every other URL.
            portal.add_policy(
                action, action, match={"tools": [action], "routes": ["shop"]}, **members
            )
        portal.agent().say("limit")
        for title, way in WAYS.items():
            upstream.calls.clear()
            newest = portal.ok("GET", "/api/calls")["results"][0]["startedAt"]
            for name in TOOLS:
                way(world, name)
            sent = {call.params["name"]: call.arguments for call in upstream.called()}
            changed = {"pin": {"zone": "pinned"}, "mask": {"zone": "[MASKED]"}}
            assert sent == {"free": ARGUMENTS, **changed}, title
            assert refusals_since(portal, newest) == ["deny", "hook", "approve", "limit"], title


def refusals_since(portal, time):
    def read():
        records = portal.ok("GET", "/api/calls?outcome=denied&limit=5")["results"]
        return [record["policy"] for record in reversed(records) if record["startedAt"] > time]

    return read_until(read, lambda names: len(names) >= 4)
