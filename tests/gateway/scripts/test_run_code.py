"""Code mode: what a script gets from its calls, and how those take the call path."""

import json
import threading

import pytest

from tests.servers.mid_call import CAPABLE, asking, progress, retry_of
from tests.servers.scripted import Failure, text
from tests.support.agents import text_of
from tests.support.policies import decide
from tests.support.scripts import CODE_MODE, error_of, script_record, value_of
from tests.support.sdk import sdk_client
from tests.support.waiting import WAIT_SECONDS, eventually

pytestmark = pytest.mark.once

WRITE = 'await call("files__write", {"tenant": "a"})'


@pytest.fixture
def agent(portal, files):
    return portal.agent(CODE_MODE)


def test_each_mode_lists_its_own_tools(portal, upstream):
    upstream.offer("run_code", "read_result")
    portal.add_bundle("up", **upstream.bundle)
    portal.add_route("r", "up", mode="code", names="original")
    for query, names in {
        "": ["search_tools", "run_code"],
        "?mode=meta": ["search_tools", "execute_tool"],
        "?meta=true": ["search_tools", "execute_tool"],
        "?mode=full": ["run_code", "read_result"],
    }.items():
        assert list(portal.agent(f"/mcp/r{query}").tools()) == names
    in_full = portal.agent("/mcp/r?mode=full")
    assert (in_full.say("run_code"), in_full.say("read_result")) == ("run_code", "read_result")
    assert value_of(portal.agent("/mcp/r"), 'await call("run_code")') == "run_code"
    for query in ("mode=fast", "mode=code&meta=true"):
        stray = portal.agent(f"/mcp/r?{query}")
        response = stray.post(stray.message("tools/list"))
        assert (response.status_code, "mode" in response.text) == (400, True)


async def test_the_sdk_client_gets_the_last_expression(portal, files, era):
    code = 'rows = [await call("read", {"tenant": t}) for t in "ab"]\n[r["tenant"] for r in rows]'
    async with sdk_client(portal, CODE_MODE, era) as client:
        result = await client.call_tool("run_code", {"code": code})
    assert (result.structured_content, result.content[0].text) == (
        {"result": ["a", "b"]},
        '["a","b"]',
    )


def test_a_call_gives_structured_content_or_json_or_text(portal, upstream):
    rows = [{"id": 2**70 + n, "name": "é😀"} for n in range(20_000)]
    results = {
        "structured": text("ignored") | {"structuredContent": {"n": 1}},
        "json": text('{"n": 2}'),
        "prose": text("{not JSON"),
        "several": {"content": text("1")["content"] + text("2")["content"]},
        "large": text(json.dumps(rows)),
        "large_structured": {"content": [], "structuredContent": {"rows": rows}},
    }
    upstream.offer(*results)
    upstream.on_call(lambda call: results[call.params["name"]])
    portal.add_bundle("up", **upstream.bundle)
    code = """
small = [await call(name) for name in ("structured", "json", "prose", "several")]
small + [(await call("large"))[-1], (await call("large_structured"))["rows"][-1]]
"""
    expected = [{"n": 1}, {"n": 2}, "{not JSON", "1\n2", rows[-1], rows[-1]]
    assert value_of(portal.agent(CODE_MODE), code) == expected


def test_a_failed_or_refused_call_raises_with_its_message(portal, files, agent):
    def fail(call):
        if call.params["name"] == "write":
            raise Failure(-32000, "It is locked")
        return text("No such file") | {"isError": True}

    files.on_call(fail)
    portal.add_policy("never", "deny", match={"tools": ["purge"]})
    code = """
said = []
calls = [(name, {"tenant": "a"}) for name in ("read", "write", "purge", "reed")]
for name, arguments in calls + [("read", {})]:
    try:
        await call(name, arguments)
    except RuntimeError as error:
        said.append(str(error))
said
"""
    read, write, purge, unknown, invalid = value_of(agent, code)
    assert (read, write) == ("No such file", "It is locked")
    assert purge.startswith("The policy 'never' stopped")
    assert "Did you mean: files__read" in unknown
    assert "tenant" in invalid
    script, calls = script_record(portal)
    outcomes = ["tool_error", "error", "denied", "unknown", "denied"]
    assert ([call["outcome"] for call in calls], script["outcome"]) == (outcomes, "ok")
    assert (script["arguments"], script["parentId"]) == ({"code": code}, None)
    assert {call["parentId"] for call in calls} == {script["id"]}
    assert portal.ok("POST", f"/api/calls/{script['id']}/replay")["callId"] != script["id"]


def test_a_script_has_only_its_callers_rights_and_quota(portal, files):
    portal.add_policy("two", "limit", calls=2, per="month", by="all")
    agent = portal.agent(CODE_MODE, key=portal.new_key("tool:files/read"))
    assert "Unknown tool: files__write" in error_of(agent, WRITE)
    said = error_of(agent, 'for n in range(3):\n    await call("read", {"tenant": str(n)})')
    assert "The policy 'two'" in said
    assert [call.arguments["tenant"] for call in files.called()] == ["0", "1"]


def test_a_script_is_no_way_around_a_keys_rate_limit(portal, files):
    agent = portal.agent(CODE_MODE, key=portal.new_key("bundle:files", rateLimitPerMinute=3))
    assert "rate limit of 3" in error_of(agent, f"while True:\n    {WRITE}")
    assert len(files.called()) == 3


def test_a_script_sees_masked_results_and_its_record_keeps_its_calls_rules(portal, files, agent):
    portal.add_policy("private", "mask", detect=["email"], match={"bundles": ["files"]})
    code = '" ".join((await call("read", {"tenant": "ann@example.com"}))["tenant"])'
    assert value_of(agent, code) == " ".join("[EMAIL]")
    assert "[EMAIL]" in script_record(portal)[0]["arguments"]["code"]
    assert "ann@example.com" not in portal.everything_stored()

    portal.ok("PATCH", "bundles/files", {"recordBodies": False})
    assert value_of(agent, WRITE) == {"tenant": "a"}
    script, _ = script_record(portal)
    assert (script["arguments"], script["result"]) == (None, None)


@pytest.mark.parametrize(
    ("failing", "line"),
    [("1 / 0", 3), ('await asyncio.gather(call("nothing"))', 3), ("def f():\n    [][0]\nf()", 4)],
)
def test_an_error_has_its_line_and_the_calls_that_have_run(agent, failing, line):
    said = error_of(agent, f"```python\n{WRITE}\n{failing}\n```")
    assert said.startswith(f"The script failed at line {line} (`")
    assert said.endswith('something:\n- files__write {"tenant":"a"}: ok')


def test_writes_are_told_apart_however_many_reads_came_first(agent):
    code = """
for n in range(40):
    await call("read", {"tenant": "a"})
written = await call("write", {"path": "x" * 500, "tenant": "b"})"""
    account = f'- write {{"path":"{"x" * 99}…,"tenant":"b"}}: ok\n- read, 40 times: ok'
    assert error_of(agent, f"{code}\n1 / 0").endswith(account)
    without_result = agent.say("run_code", code=code)
    assert ("has no value" in without_result, without_result.endswith(account)) == (True, True)


def test_a_stop_for_approval_lists_the_calls_that_have_run(portal, files, agent):
    portal.add_policy("ask", "approve", match={"tools": ["purge"]}, waitSeconds=0)
    purge = 'await call("purge", {"tenant": "a"})'
    result = agent.call("run_code", code=f"{WRITE}\n{purge}")
    approval_id = result["_meta"]["toolwharf/approvalId"]
    assert f"/approvals/{approval_id}" in text_of(result)
    assert text_of(result).endswith('something:\n- files__write {"tenant":"a"}: ok')
    assert decide(portal, approval_id, key=portal.new_key("admin")).is_success
    assert value_of(agent, purge) == {"tenant": "a"}


def test_sixteen_calls_run_at_once_and_two_hundred_in_all(portal, files, agent):
    together = threading.Barrier(16, timeout=WAIT_SECONDS)
    under_way = threading.Semaphore(16)

    def meet(call):
        is_within_limit = under_way.acquire(blocking=False)
        together.wait()
        under_way.release()
        return text(json.dumps(is_within_limit))

    files.on_call(meet)
    code = 'await asyncio.gather(*[call("read", {"tenant": "a"}) for _ in range(48)])'
    assert value_of(agent, code) == [True] * 48
    files.on_call(lambda call: text("ok"))
    said = error_of(agent, f"while True:\n    {WRITE}")
    assert ("at most 200 calls" in said, len(files.called())) == (True, 248)
    assert said.endswith("- files__write, 170 times: ok")


def test_progress_rises_and_has_the_calls_messages(portal, files, era):
    def report(call):
        yield progress(call, progress=1, total=2, message="Half")
        return text("done")

    files.on_call(report)
    params = {"name": "run_code", "arguments": {"code": f"{WRITE}\n{WRITE}"}}
    agent = portal.agent(CODE_MODE, era)
    *notices, _ = agent.exchange("tools/call", params | {"_meta": {"progressToken": "mine"}})
    told = [notice["params"] for notice in notices]
    assert [each["progress"] for each in told] == list(range(1, len(told) + 1))
    assert {each["progressToken"] for each in told} == {"mine"}
    assert [each["message"] for each in told].count("Half") == 2


def test_a_question_reaches_the_client_and_the_script_runs_once(
    portal, files, one_era_upstream, era
):
    one_era_upstream.offer("echo")
    asking(one_era_upstream, "elicitation/create")
    portal.add_bundle("up", **one_era_upstream.bundle)
    agent = portal.agent(CODE_MODE, era, capabilities=CAPABLE)
    params = {"name": "run_code", "arguments": {"code": f'{WRITE}\nawait call("echo")'}}
    answer = {"action": "decline"}
    if era == "modern":
        result = agent.result(
            "tools/call", retry_of(agent.result("tools/call", params), answer) | params
        )
    else:
        with agent.streaming("tools/call", params) as stream:
            agent.answer(next(stream), answer)
            result = list(stream)[-1]["result"]
    assert result["structuredContent"] == {"result": answer}
    assert [call.params["name"] for call in files.called()].count("write") == 1


def test_cancelling_a_script_cancels_its_call(portal, files, agent):
    released = threading.Event()
    files.on_call(lambda call: text(released.wait(WAIT_SECONDS)))
    params = {"name": "run_code", "arguments": {"code": f"{WRITE}\n{WRITE}"}}
    with agent.streaming("tools/call", params | {"_meta": {"progressToken": 1}}):
        eventually(files.called)
    script, calls = script_record(portal)
    released.set()
    assert [each["outcome"] for each in (script, *calls)] == ["cancelled"] * 2
    assert (value_of(agent, "1"), len(files.called())) == (1, 1)


def test_the_playground_offers_code_mode(portal, files, models):
    portal.add_route("r", "files", mode="code")
    models.register(portal)
    models.script([("search_tools", {"query": "files__read"})], "Done.")
    portal.ok("POST", "/api/agent/chat", {"message": "Hi", "model": "a", "routeKey": "r"})
    assert models.offered() == ["search_tools", "run_code"]
    assert "inputSchema" in models.tool_results()[0]
