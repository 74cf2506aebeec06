"""Results over maxResultCharacters: their start, reading on, and whose they are."""

import json
import re

import pytest

from gateway.long_results import store
from gateway.long_results.kept import Kept
from registry.lib import json_paths
from tests.servers.scripted import text, tool
from tests.support.agents import text_of
from tests.support.scripts import value_of
from tests.support.sdk import sdk_client
from tests.support.tasks import TaskAgent

LIMIT = 1000
LOG = "\n".join(f"{n} {'ERROR é😀' if n % 5000 == 7 else 'fine'}" for n in range(20_000))
DATA = {"rows": [{"id": n, "name": f"row-{n}"} for n in range(5000)], "more": False}
IMAGE = {"type": "image", "data": "AAAA", "mimeType": "image/png"}
RESULTS = {
    "log": text(LOG),
    "rows": text(json.dumps(DATA)) | {"structuredContent": DATA},
    "summary": text("5,000 rows") | {"structuredContent": DATA},
    "failure": {"content": [*text(LOG)["content"], IMAGE], "isError": True},
    "file": text(json.dumps(DATA)) | {"structuredContent": {"content": json.dumps(DATA)}},
    "fits": text("x" * LIMIT),
    "twice": text("x" * 600) | {"structuredContent": {"x": "x" * 600}},
}
ID = "toolwharf/resultId"


@pytest.fixture
def agent(portal, upstream):
    schema = {"type": "object", "required": ["rows"]}
    upstream.offer(*(tool(n, **({"outputSchema": schema} if n == "rows" else {})) for n in RESULTS))
    upstream.on_call(lambda call: RESULTS[call.params["name"]])
    portal.add_bundle("up", **upstream.bundle)
    portal.add_route("r", "up", maxResultCharacters=LIMIT)
    return portal.agent("/mcp/r")


@pytest.mark.parametrize("limit", [200, LIMIT])
@pytest.mark.once
def test_a_long_result_keeps_to_the_limit(portal, agent, limit):
    portal.ok("PATCH", "routes/r", {"maxResultCharacters": limit})
    for name in ("log", "rows", "summary", "failure", "twice"):
        result = agent.call(name)
        start, note = (block["text"] for block in result["content"][:2])
        assert (len(start + note) <= limit, "structuredContent" in result) == (True, False)
        assert start
        assert text_of(RESULTS[name]).startswith(start)
        assert f'read_result {{"id":"{result["_meta"][ID]}"' in note


@pytest.mark.once
def test_what_is_not_too_long_or_not_text_stays(portal, agent):
    assert agent.say("fits") == "x" * LIMIT
    failure = agent.call("failure")
    assert (failure["isError"], failure["content"][2]) == (True, IMAGE)
    assert portal.agent("/mcp/bundles/up").say("log") == LOG
    assert "read_result" not in portal.agent("/mcp").tools()
    assert value_of(portal.agent("/mcp/r?mode=code"), "len(await call('log'))") == len(LOG)


def test_the_parts_add_up_to_the_whole(portal, agent):
    portal.ok("PATCH", "routes/r", {"maxResultCharacters": 20_000})
    result = agent.call("log")
    read = result["content"][0]["text"]
    while len(result["content"]) > 1:
        arguments = re.search(r"read_result (\{.*?\})", result["content"][1]["text"])[1]
        result = agent.call("read_result", **json.loads(arguments))
        assert len(text_of(result)) <= 20_000
        read += result["content"][0]["text"]
    assert read == LOG


@pytest.mark.once
def test_search_and_path_select_from_it(agent):
    log = agent.call("log")["_meta"][ID]
    errors = [line for line in LOG.split("\n") if "ERROR" in line]
    assert agent.say("read_result", id=log, search="ERROR").split("\n") == errors
    assert "No line" in agent.say("read_result", id=log, search="absent")
    result = agent.call("summary")
    assert "{rows: [5000 x {id: int, name: str}], more: bool}" in text_of(result)
    assert "{rows: [5000 x" in agent.say("file")
    for rows in (agent.call(name)["_meta"][ID] for name in ("summary", "file", "rows")):
        assert "selects nothing in: {rows" in agent.say("read_result", id=rows, path="$.row")
        assert json.loads(agent.say("read_result", id=rows, path="$.rows[7]")) == DATA["rows"][7]
        assert agent.say("read_result", id=rows, path="$.rows[?@.id > 4997].id") == "[4998,4999]"
    around = agent.say("read_result", id=rows, search="row-4321")
    assert re.fullmatch(r"\[at \d+\] .{100}row-4321.{100}", around)
    for arguments, cause in [
        ({"id": rows, "path": "rows["}, "not a JSONPath"),
        ({"id": log, "path": "$.a"}, "not JSON"),
        ({"id": log, "offset": -1}, "whole number"),
        ({"id": log, "offset": 10**9}, "past the end"),
        ({"id": "\x00"}, "no such result"),
        ({}, "id must be"),
    ]:
        assert cause in agent.error_text("read_result", **arguments)


def test_a_costly_path_is_stopped():
    with pytest.raises(json_paths.InvalidPath, match="it took over"):
        json_paths.select("$..[?$..[?$..[?@.absent]]]", DATA, seconds=0.05)


def test_it_is_masked_encrypted_and_its_callers_alone_for_an_hour(portal, agent):
    portal.ok("PATCH", "bundles/up", {"recordBodies": False})
    portal.add_policy("private", "mask", patterns=["ERROR"])
    result_id = agent.call("log")["_meta"][ID]
    assert agent.say("read_result", id=result_id, search="15007") == "15007 [MASKED] é😀"
    assert "19999 fine" not in portal.everything_stored()
    unknown = agent.error_text("read_result", id="made-up")
    other = portal.agent("/mcp/r", key=portal.new_key("admin"))
    assert other.error_text("read_result", id=result_id) == unknown
    portal.add_policy("gone", "hide", match={"tools": ["log"]})
    assert agent.error_text("read_result", id=result_id) == unknown
    portal.ok("DELETE", "policies/gone")
    assert agent.say("read_result", id=result_id)
    portal.sql("UPDATE gateway_keptresult SET expires_at = '2020-01-01 00:00:00'")
    assert agent.error_text("read_result", id=result_id) == unknown


@pytest.mark.django_db
def test_the_oldest_results_make_room(monkeypatch):
    monkeypatch.setattr(store, "MAX_OF_A_CALLER", 2 * store.MIN_SIZE)
    monkeypatch.setattr(store, "MAX_OF_ALL", 4 * store.MIN_SIZE)
    owners = {"a": "ann", "b": "bob", "c": "bob", "d": "bob", "e": "cy", "f": "di"}
    for result_id, caller_id in owners.items():
        store._insert(caller_id, result_id, Kept("up", "log", "text", '"text"'))
        if result_id == "d":
            assert store._read("ann", "a")
    assert [name for name, owner in owners.items() if store._read(owner, name)] == list("cdef")


@pytest.mark.once
async def test_a_clients_check_of_the_output_schema_passes(portal, agent, era):
    async with sdk_client(portal, "/mcp/r", era) as client:
        await client.list_tools()
        assert not (await client.call_tool("up__rows", {})).is_error
    in_code = portal.agent("/mcp/r?mode=code")
    assert "outputSchema" in in_code.say("search_tools", query="up__rows")


@pytest.mark.once
def test_meta_tools_scripts_and_tasks_are_cut_too(portal, agent, stateless_server):
    assert ID in portal.agent("/mcp/r?mode=meta").call("execute_tool", name="log")["_meta"]
    in_code = portal.agent("/mcp/r?mode=code")
    result_id = in_code.call("run_code", code="list(range(1000))")["_meta"][ID]
    assert in_code.say("read_result", id=result_id, path="$.result[-1]") == "999"
    portal.add_bundle("slow", **stateless_server.bundle)
    portal.ok("PUT", "routes/r", {"bundles": ["slow"]})
    client = TaskAgent(portal, "modern", "/mcp/r")
    task_id = client.start("slow__job")
    stateless_server.started().finish(LOG)
    assert ID in client.outcome(task_id)["result"]["_meta"]


def test_the_settings_for_everything_are_the_portals(portal, agent):
    form = {"call_timeout_seconds": 30, "call_retention_days": 30, "audit_retention_days": 730}
    form |= {"learning": "on"}
    with portal.signed_in() as browser:
        url = browser.get("/admin/registry/portalsettings/").url.path
    everything = portal.agent("/mcp", "legacy")
    try:
        with everything.listening() as notices:
            portal.submit(url, form | {"search_detail": "brief", "max_result_characters": 500})
            assert next(notices)["method"] == "notifications/tools/list_changed"
        portal.submit(url, form)
        assert len(everything.say("execute_tool", name="log")) <= 500
        assert everything.say("search_tools", query="the log").startswith("up__log()")
    finally:
        portal.submit(url, form | {"search_detail": "full", "max_result_characters": ""})
    assert list(everything.tools()) == ["search_tools", "execute_tool"]
    assert portal.api("PATCH", "routes/r", {"maxResultCharacters": 199}).status_code == 400
