"""A custom tool with `code`: its arguments, its rights, change control and suites."""

import re

import pytest

from tests.support.bench import text_in
from tests.support.scripts import script_record
from tests.support.waiting import eventually

pytestmark = pytest.mark.once

SCHEMA = {
    "type": "object",
    "properties": {"tenant": {"type": "string"}, "times": {"type": "integer", "default": 2}},
    "required": ["tenant"],
}
CODE = '(await call("files__read", {"tenant": args["tenant"]}))["tenant"] * args["times"]'
TOOL = {"name": "repeat", "description": "Repeat.", "inputSchema": SCHEMA, "code": CODE}


@pytest.fixture
def scripts(portal, files):
    portal.add_bundle("scripts", kind="custom", tools=[TOOL])


def test_it_finds_its_arguments_and_its_calls_are_recorded_under_it(portal, scripts, era):
    agent = portal.agent("/mcp/bundles/scripts", era)
    assert "code" not in agent.tools()["repeat"]
    assert agent.call("repeat", tenant="ab")["structuredContent"] == {"result": "abab"}
    assert "tenant" in agent.error_text("repeat", times=1)
    assert portal.calls("files")[0]["parent_id"] == portal.calls("scripts")[0]["id"]
    assert portal.ok("GET", "bundles/scripts")["tools"] == [TOOL]
    assert CODE in portal.output_of("export")


def test_it_has_its_callers_rights_and_keeps_its_code_to_itself(portal, files, scripts):
    said = portal.agent(key=portal.new_key("bundle:scripts")).error_text("repeat", tenant="a")
    assert ("at line 1: RuntimeError: Unknown tool" in said, "args[" in said) == (True, False)
    assert files.called() == []


def test_its_error_says_that_another_call_repeats_what_has_run(portal, files):
    code = "await call('files__write', args)\nawait call('files__purge', args)"
    portal.add_bundle("scripts", kind="custom", tools=[{"name": "both", "code": code}])
    portal.add_policy("ask", "approve", match={"tools": ["purge"]}, waitSeconds=0)
    said = portal.agent(key=portal.new_key("bundle:*")).error_text("both", tenant="a")
    assert "starts it from the beginning, and repeats them" in said
    assert said.endswith("- files__write: ok")


def test_an_output_schema_may_describe_the_value_itself(portal):
    schema = {"type": "object", "properties": {"n": {"type": "integer"}}, "required": ["n"]}
    one = {"name": "one", "code": "args", "outputSchema": schema}
    portal.add_bundle("scripts", kind="custom", tools=[one])
    assert portal.agent().call("one", n=1)["structuredContent"] == {"n": 1}
    assert "breaks its outputSchema" in portal.agent().error_text("one", n="a")


@pytest.mark.parametrize(
    ("members", "fault"),
    [
        ({"endpoint": "http://127.0.0.1:9/"}, "both"),
        ({"code": " "}, "Python script"),
        ({"code": "1\ndef ("}, "not valid Python at line 2"),
    ],
)
def test_a_wrong_entry_is_refused(portal, members, fault):
    bundle = {"bundleId": "scripts", "kind": "custom", "tools": [TOOL | members]}
    response = portal.api("POST", "bundles", bundle)
    assert (response.status_code, fault in response.text) == (400, True)


def test_it_cannot_call_itself_without_bound(portal):
    fan_out = "await asyncio.gather(*[call('wide') for _ in range(16)])"
    patient = """
for n in range(100):
    try:
        await call('patient')
    except RuntimeError as error:
        said = str(error)
said"""
    codes = {"deep": "await call('deep')", "wide": fan_out, "patient": patient}
    tools = [{"name": name, "code": code} for name, code in codes.items()]
    portal.add_bundle("scripts", kind="custom", tools=tools)
    agent = portal.agent()
    assert "only 3 levels deep" in agent.error_text("deep")
    assert len(portal.calls("scripts", 4)) == 4
    assert re.search("3 levels deep|at most 200 calls", agent.error_text("wide"))
    assert "at most 200 calls" in agent.say("patient")


def test_a_change_of_its_code_is_held_until_its_suite_passes(portal, scripts):
    request = {"method": "tools/call", "params": {"name": "repeat", "arguments": {"tenant": "a"}}}
    case = {"request": request, "assert": [{"path": "$.structuredContent.result", "equals": "aa"}]}
    suite = portal.ok(
        "POST", "/api/suites", {"name": "s", "bundleId": "scripts", "cases": {"c": case}}
    )
    assert portal.ok("POST", f"/api/suites/{suite['id']}/runs")["status"] == "passed"

    def runs():
        return [run["status"] for run in portal.sql("SELECT * FROM testbench_suiterun ORDER BY id")]

    portal.ok("PATCH", "bundles/scripts", {"publish": "tested", "tools": [TOOL | {"code": "'b'"}]})
    eventually(lambda: runs() == ["passed", "failed"])
    [held] = portal.sql("SELECT changes FROM registry_snapshot WHERE state = 'held'")
    assert '"path":"code"' in held["changes"]
    assert portal.agent().say("repeat", tenant="a") == "aa"
    portal.ok("PATCH", "bundles/scripts", {"tools": [TOOL | {"code": "'aa'"}]})
    eventually(lambda: portal.agent().say("repeat", tenant="other") == "aa")


def test_only_an_admin_saves_a_script_from_the_bench(portal, people, upstream):
    people.team("blue")
    upstream.offer("echo")
    portal.add_bundle("up", team="blue", **upstream.bundle)
    maintainer = people.member("blue", "maintainer").bench
    form = {"code": "await call('echo') * args['n']", "args": '{"n": 2}'}
    page = maintainer.ended(maintainer.post("code/run", form))
    assert ("echoecho" in page, "The script's calls" in page, "Save as tool" in page) == (
        True,
        True,
        False,
    )
    assert "must be a JSON object" in maintainer.post("code/run", form | {"args": "[]"}).text
    script, _ = script_record(portal)

    admin = people.admin.bench
    proposal = text_in(admin.get("history", call=script["id"], tool="new").text)
    assert re.search(r'"n": \{ "type": "integer" \}', proposal)
    form |= {"name": "twice", "description": "Twice.", "bundle": "scripts", "schema": ""}
    assert maintainer.post("history/save-as-tool", form).status_code == 403
    assert (
        "not of the kind custom" in admin.post("history/save-as-tool", form | {"bundle": "up"}).text
    )
    for _ in range(2):
        assert "Saved as" in admin.post("history/save-as-tool", form).text
    changed = form | {"code": "1"}
    assert "already" in admin.post("history/save-as-tool", changed).text
    assert "Saved as" in admin.post("history/save-as-tool", changed | {"replace": "on"}).text
    assert [tool["code"] for tool in portal.ok("GET", "bundles/scripts")["tools"]] == ["1"]
    assert "Saved a script as the tool twice" in portal.api("GET", "/api/audit").text
