"""Downloading a bundle's recording, and serving it with `toolwharf mock`."""

import json
import re
import subprocess
from contextlib import contextmanager

import httpx2
import pytest

from testbench.recordings.files import read_recording
from testbench.refusals import Refused
from tests.servers.scripted import Failure, text, tool
from tests.support.agents import Agent
from tests.support.commands import TOOLWHARF, forked
from tests.support.waiting import WAIT_SECONDS

HEAD = {"format": "toolwharf-recording", "version": 1}
PRICE = tool(
    "price",
    description="The price of an item.",
    inputSchema={"type": "object", "properties": {"item": {"type": "string"}}},
    annotations={"readOnlyHint": True},
    _meta={"own": 1},
)
RECORDING = HEAD | {
    "name": "shop",
    "instructions": "Prices are in euros.",
    "tools": [PRICE, tool("show", description="x", _meta={"ui": {"resourceUri": "ui://page"}})],
    "prompts": [
        {"name": "unused"},
        {"name": "brief", "arguments": [{"name": "on", "required": True}]},
    ],
    "resources": [{"uri": "memo://unread", "name": "a"}, {"uri": "memo://read", "name": "b"}],
    "calls": [
        {"name": "price", "arguments": {"item": "apple", "n": 1}, "result": text("3")},
        {"name": "price", "arguments": {"item": "zucchini"}, "result": text("5")},
        {"name": "price", "error": {"code": -32000, "message": "Name an item"}},
        {
            "method": "resources/read",
            "name": "memo://read",
            "result": {"contents": [{"uri": "memo://read", "text": "Hello"}]},
        },
    ],
}


@contextmanager
def mock_at_url(path):
    command = forked(TOOLWHARF, "mock", path, "--port", "0")
    with subprocess.Popen(command, stdout=subprocess.PIPE, text=True) as process:
        try:
            yield re.search(r"http://127\.0\.0\.1:\d+/mcp", process.stdout.readline())[0]
        finally:
            process.terminate()
            process.wait(WAIT_SECONDS)


@pytest.fixture(scope="module")
def mock_url(tmp_path_factory):
    path = tmp_path_factory.mktemp("mock") / "shop.json"
    # As an editor on Windows may leave it.
    edited = f"// Edited\n{json.dumps(RECORDING, indent=2)}"
    path.write_text(edited, encoding="utf-8-sig", newline="\r\n")
    with mock_at_url(path) as url:
        yield url


def recording_of(portal, query="", **options):
    return portal.ok("GET", f"bundles/shop/recording{query}", **options)


def test_it_gives_what_was_recorded_and_nothing_else(mock_url, era):
    with httpx2.Client(trust_env=False) as http:
        agent = Agent(http, mock_url, None, era)
        assert agent.tools()["price"] == PRICE
        assert agent.say("price", n=1.0, item="apple") == "3"
        assert agent.error("tools/call", {"name": "price"})["message"] == "Name an item"

        missed = agent.call("price", item="zucchinis")
        assert missed["isError"]
        assert missed["content"][0]["text"].splitlines()[1] == '{"item":"zucchini"}'
        assert agent.call("price", item="apple", n=True)["isError"]
        assert agent.error("tools/call", {"name": "nope"})["message"] == "Unknown tool: nope"

        assert [each["name"] for each in agent.result("resources/list")["resources"]] == ["b"]
        assert (
            agent.result("resources/read", {"uri": "memo://read"})["contents"][0]["text"] == "Hello"
        )
        assert "no read" in agent.error("resources/read", {"uri": "memo://unread"})["message"]


def test_it_passes_the_checker_over_http(mock_url, toolwharf):
    ran = toolwharf("check", mock_url, "--call", "price", "--args", '{"item": "zucchini"}')
    assert ran.returncode == 0, ran.stdout


@pytest.mark.slow
@pytest.mark.once
def test_a_suite_from_real_calls_passes_against_the_mock(portal, bench, toolwharf, tmp_path):
    portal.add_bundle("shop", command=forked("mcp_server_time"))
    agent = portal.agent()
    zones = {"source_timezone": "UTC", "target_timezone": "Asia/Seoul"}
    agent.say("shop__convert_time", time="10:00", **zones)
    agent.say("shop__get_current_time", timezone="UTC")
    assert agent.call("shop__get_current_time", timezone="Mars")["isError"]
    for call in portal.listed_calls():
        saved = {
            "case": "c",
            "into": "bundle:shop",
            "arguments": json.dumps(call["arguments"]),
            "path": "$.content[0].text",
            "operator": "equals",
            "value": json.dumps(call["result"]["content"][0]["text"]),
        }
        error = {"expect_error": "on"} if call["outcome"] == "tool_error" else {}
        suites = portal.ok("GET", "/api/suites")
        into = {"into": suites[0]["id"]} if suites else {}
        bench.post("history/save-as-test", saved | error | into, call=call["id"])
    (tmp_path / "suite.json").write_text(portal.ok("GET", "/api/suites")[0]["source"])
    link = re.search(r'href="([^"]+)"[^>]*>Recording', bench.get("history", server="shop").text)[1]
    (tmp_path / "shop.json").write_bytes(bench.client.get(link).content)
    portal.ok("DELETE", "bundles/shop")

    mock = ("--", *forked(TOOLWHARF, "mock", "shop.json"))
    assert toolwharf("suite", "run", "suite.json", *mock).stdout.endswith("3/3 tests passed\n")
    checked = toolwharf(
        "check", "--call", "get_current_time", "--args", '{"timezone":"UTC"}', *mock
    )
    assert (checked.returncode, "2026-07-28" in checked.stdout) == (0, True), checked.stdout


def test_a_recording_holds_what_its_readers_records_hold(portal, upstream):
    answers = iter(["first", "to ann@example.com with secret-of-the-shop", "x" * 100_000, "theirs"])

    def answer(call):
        if call.params["name"] == "other":
            raise Failure(-32000, "No")
        return text(next(answers))

    upstream.offer(PRICE, "other")
    upstream.on_call(answer)
    portal.add_bundle("shop", apiKey="secret-of-the-shop", **upstream.bundle)
    portal.add_policy("mail", "mask", detect=["email"])
    agent = portal.agent()
    for arguments in ({"password": "hunter22"}, {"password": "hunter22"}, {"item": "long"}):
        agent.call("shop__price", **arguments)
    agent.error("tools/call", {"name": "shop__other"})
    key = portal.new_key("tool:shop/price")
    portal.agent(key=key).say("shop__price", item="pear")
    portal.calls("shop", 5)

    # With a key of its own, since the trail notes one export a minute for each caller.
    whole = recording_of(portal, key=portal.new_key("admin", name="exporter"))
    assert not re.search("hunter22|ann@|secret-of|first|resultType", json.dumps(whole))
    assert [(call["name"], "error" in call) for call in whole["calls"]] == [
        ("other", True),
        ("price", False),
        ("price", False),
    ]
    assert whole["notes"][0] == "Calls that are left out, since their records are cut: 1."
    assert len(read_recording(json.dumps(whole), "f").calls) == 3
    noted = [(each["actor"], each["detail"]) for each in portal.ok("GET", "/api/audit")["results"]]
    assert ("key 'exporter'", "Exported: the recording of shop") in noted

    own = recording_of(portal, key=key)
    assert (own["tools"], [call["result"] for call in own["calls"]]) == ([PRICE], [text("theirs")])
    assert recording_of(portal, "?since=2999-01-01")["calls"] == []
    assert portal.api("GET", "bundles/shop/recording?since=x").status_code == 400
    assert (
        portal.api("GET", "bundles/shop/recording", key=portal.new_key("audit")).status_code == 404
    )


@pytest.mark.parametrize(
    ("members", "problem"),
    [
        ({"format": None}, "f: It is not a recording"),
        ({"version": 2}, "f, line 3: version must be 1"),
        ({"tool": []}, "f, line 4: tool is not a known member"),
        ({"calls": {}}, "f, line 4: calls must be a list"),
        (
            {"tools": [{"name": "a"}]},
            r"line 5: tools\[0\] is not a valid tool: inputSchema is missing",
        ),
        ({"calls": [{"name": "a", "result": text(1)}]}, r"line 6: calls\[0\].name is a, and the"),
        ({"calls": [{"name": "a"}]}, r"calls\[0\] must have either a result or an error"),
        ({"calls": [{"name": "a", "error": "No"}]}, r"line 7: calls\[0\].error must have"),
        ({"calls": [{"name": "a", "result": {}}]}, r"result.content is not valid.*required"),
        (
            {"calls": [{"name": "a", "result": {"content": [{"type": "text"}]}}]},
            r"result.content\[0\] is not valid for tools/call: text: field required",
        ),
        (
            {"tools": [tool("a")], "calls": [{"name": "a", "result": text(1)}] * 2},
            r"calls\[1\] has the same arguments as calls\[0\]",
        ),
    ],
)
def test_a_broken_recording_gets_its_place_and_cause(members, problem):
    with pytest.raises(Refused, match=problem):
        read_recording(json.dumps(HEAD | members, indent=2), "f")


def test_the_command_refuses_a_broken_file(toolwharf, tmp_path):
    (tmp_path / "r.json").write_text('{\n"format": }')
    ran = toolwharf("mock", "r.json")
    assert (ran.returncode, ran.stdout) == (2, "")
    assert "r.json: It is not valid JSON: Invalid value at line 2" in ran.stderr


def test_a_schema_that_masked_results_would_break_is_left_out(portal, upstream):
    schema = {"type": "object", "properties": {"number": {"type": "integer"}}}
    upstream.offer(*(tool(name, outputSchema=schema) for name in ("find", "unused")))
    upstream.on_call(lambda call: text("") | {"structuredContent": call.arguments})
    portal.add_bundle("shop", **upstream.bundle)
    portal.add_policy("numbers", "mask", members=["number"], **{"in": ["records"]})
    portal.agent().call("shop__find", number=7)
    portal.calls("shop")

    recording = recording_of(portal)
    assert ["outputSchema" in each for each in recording["tools"]] == [False, True]
    assert len(recording["notes"]) == 2


def test_the_nearest_arguments_are_those_with_equal_members():
    recorded = [{"key": "", "n": 0}, {"key": "[REDACTED]", "n": 8}]
    calls = [{"name": "a", "arguments": each, "result": text(1)} for each in recorded]
    recording = read_recording(json.dumps(HEAD | {"tools": [tool("a")], "calls": calls}), "f")
    assert recording.nearest("tools/call", "a", {"key": "k", "n": 8}, 1) == recorded[1:]
