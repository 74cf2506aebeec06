"""The action `mask`, with made-up personal data planted in every place that a result has."""

import base64
import gzip
import json
import re
from concurrent.futures import ThreadPoolExecutor

import anyio
import pytest

from tests.servers.scripted import PREFIX, Failure, contents, text, tool
from tests.servers.web import Reply
from tests.support.agents import text_of
from tests.support.bench import admin_bench
from tests.support.sdk import sdk_client
from tests.support.waiting import read_until

DETECT = ["email", "phone", "card", "iban", "ssn", "ip", "secret"]
EMAIL = "ann.planted@example.com"
CARD = 4111111111111111
PLANTED = [
    EMAIL,
    "+1 202 555 0143",
    str(CARD),
    "DE89370400440532013000",
    "536-90-4399",
    "203.0.113.77",
    "AKIA" + "PLANTED234567ABC",
    "EMP-90817",
]
PROSE = " and ".join(PLANTED)
MARKS = "[EMAIL] and [PHONE] and [CARD] and [IBAN] and [SSN] and [IP] and [SECRET] and [MASKED]"
DATA = {"note": PROSE, "card": CARD, "salary": 987654, EMAIL: [json.dumps({"to": EMAIL})]}
MASKED_DATA = {
    "note": MARKS,
    "card": "[CARD]",
    "salary": "[MASKED]",
    "[EMAIL]": ['{"to": "[EMAIL]"}'],
}
MASK = {"detect": DETECT, "patterns": [r"EMP-\d+"], "members": ["salary"]}
OUTPUT_SCHEMA = {"type": "object", "properties": {"card": {"type": "integer"}}}
TOOLS = ["result", "error", "refusal"]


def planted_in(anything):
    return [each for each in (*PLANTED, "ann.planted", '": 987654') if each in str(anything)]


def answer(call):
    if call.params["name"] == "error":
        raise Failure(-32000, PROSE, data=DATA)
    if call.params["name"] == "refusal":
        return Reply({"error": PROSE}, 409)
    return every_place(call)


def every_place(call):
    if "progressToken" in call.meta:
        progress = {"progressToken": call.meta["progressToken"], "progress": 1, "message": PROSE}
        yield {"method": "notifications/progress", "params": progress}
    yield {"method": "notifications/message", "params": {"level": "error", "data": DATA}}
    blob = base64.b64encode(PROSE.encode()).decode()
    blocks = [
        {"type": "text", "text": PROSE},
        {"type": "text", "text": json.dumps(DATA)},
        {"type": "resource", "resource": {"uri": "crm://a", "text": PROSE}},
        {"type": "resource", "resource": {"uri": "crm://b", "mimeType": "text/csv", "blob": blob}},
        {"type": "resource_link", "uri": f"crm://{EMAIL}", "name": PROSE, "description": PROSE},
    ]
    return {"content": blocks, "structuredContent": DATA, "_meta": {"by": PROSE}}


def add_crm(portal, upstream):
    tools = (
        tool(name, outputSchema=OUTPUT_SCHEMA, annotations={"readOnlyHint": True}) for name in TOOLS
    )
    upstream.offer(
        *tools,
        prompts=[{"name": "letter"}],
        resourceTemplates=[{"uriTemplate": "crm://{who}", "name": "people"}],
    )
    upstream.greeting["capabilities"] |= {"logging": {}, "completions": {}}
    message = {"role": "user", "content": {"type": "text", "text": PROSE}}
    upstream.handlers |= {
        "tools/call": answer,
        "prompts/get": lambda call: {"description": PROSE, "messages": [message]},
        "resources/read": lambda call: contents(call.params["uri"], json.dumps(DATA)),
        "completion/complete": lambda call: {"completion": {"values": PLANTED}},
        "logging/setLevel": lambda call: {},
    }
    portal.add_bundle("crm", **upstream.bundle)


@pytest.fixture
def crm(portal, upstream):
    add_crm(portal, upstream)
    return upstream


def what_an_agent_gets(portal, era):
    agent = portal.agent("/mcp/bundles/crm", era)
    meta = {"progressToken": "p"} | ({f"{PREFIX}logLevel": "debug"} if era == "modern" else {})
    asked = {"arguments": {"to": EMAIL}, "_meta": meta}
    reference = {
        "ref": {"type": "ref/prompt", "name": "letter"},
        "argument": {"name": "a", "value": ""},
    }
    return [
        *(agent.exchange("tools/call", {"name": name, **asked}) for name in TOOLS),
        agent.exchange("prompts/get", {"name": "letter", **asked}),
        agent.exchange("resources/read", {"uri": f"crm://{EMAIL}"}),
        agent.exchange("completion/complete", reference),
        portal.agent("/mcp", era).call("execute_tool", name="crm__result"),
    ]


def stored_conversation(bench, form):
    """Send a message, and read the conversation's page once its turn has ended."""
    sent = bench.post("playground/send", form, route="shop")
    conversation = re.search(r"conversation=(\d+)", sent.headers["HX-Trigger"])[1]
    return read_until(
        lambda: bench.get("playground", conversation=conversation).text,
        lambda page: "data-run=" not in page,
    )


@pytest.mark.once
def test_each_place_is_masked_and_keeps_its_shape(portal, crm, era):
    assert all(planted_in(each) for each in what_an_agent_gets(portal, era))
    portal.add_policy("private", "mask", **MASK)
    got = what_an_agent_gets(portal, era)
    assert planted_in(got) == []
    progress, log, reply = got[0]
    assert (progress["params"]["message"], log["params"]["data"]) == (MARKS, MASKED_DATA)
    blocks = reply["result"]["content"]
    assert json.loads(blocks[1]["text"]) == reply["result"]["structuredContent"] == MASKED_DATA
    assert base64.b64decode(blocks[3]["resource"]["blob"]).decode() == MARKS
    assert got[1][-1]["error"] == {"code": -32000, "message": MARKS, "data": MASKED_DATA}
    assert crm.called()[-2].arguments == {"to": EMAIL}


@pytest.mark.slow
@pytest.mark.once
def test_nothing_planted_is_on_any_surface_or_in_a_backup(new_portal, upstream, models, tmp_path):
    portal = new_portal().start()
    add_crm(portal, upstream)
    portal.add_route("shop", "crm")
    portal.add_policy("private", "mask", **MASK)
    models.register(portal)
    seen = [what_an_agent_gets(portal, era) for era in ("legacy", "modern")]
    with admin_bench(portal) as bench:
        for name in TOOLS:
            params = {"name": name, "arguments": {}}
            models.script([(f"crm__{name}", {})], "Done.")
            chat = {"message": "Hi", "model": "a", "routeKey": "shop"}
            seen += [
                portal.api("POST", "/api/test/call", {"serverId": "crm", **params}).text,
                portal.ok("POST", "/api/agent/chat", chat),
                bench.send(name, {}, server="crm"),
                bench.console({"method": "tools/call", "params": params}, server="crm"),
                bench.ended(bench.post("checks/start", {"tool": name}, server="crm")),
            ]
            case = {
                "request": {"method": "tools/call", "params": params},
                "assert": [{"path": "$.structuredContent", "equals": 1}],
            }
            suite = {"name": name, "bundleId": "crm", "cases": {"c": case}}
            suite_id = portal.ok("POST", "/api/suites", suite)["id"]
            seen.append(portal.ok("POST", f"/api/suites/{suite_id}/runs"))

        models.script([("crm__result", {"to": EMAIL})], f"I have looked up {EMAIL}.")
        form = {"message": f"Look up {EMAIL}", "model": "p/a"}
        page = stored_conversation(bench, form)
        assert "I have looked up [EMAIL]." in page
        records = portal.listed_calls()
        seen += [page, records, *(bench.get("history", call=each["id"]).text for each in records)]
    seen += [portal.ok("GET", "/api/logs"), portal.output]
    portal.output_of("backup", str(tmp_path / "all.gz"))
    backup = gzip.decompress((tmp_path / "all.gz").read_bytes()).decode()
    assert MARKS in backup
    assert [planted_in(each) for each in (*seen, backup) if planted_in(each)] == []


@pytest.mark.once
def test_a_conversation_is_stored_masked_also_behind_execute_tool(portal, crm, models):
    portal.add_route("shop", "crm", mode="meta")
    portal.add_policy("private", "mask", **MASK, **{"in": ["records"]})
    models.register(portal)
    inner = {"name": "crm__result", "arguments": {"to": EMAIL}}
    models.script([("execute_tool", inner)], "All done.")
    with admin_bench(portal) as bench:
        form = {"message": f"Look up {EMAIL}", "model": "p/a"}
        page = stored_conversation(bench, form)
    assert (MARKS in page, planted_in(page)) == (True, [])


@pytest.mark.once
def test_arguments_are_masked_before_a_hook_and_a_pin_is_not(portal, files, web):
    web.routes["/hook"] = {"allow": True}
    portal.add_policy("ask", "hook", url=f"{web.origin}/hook")
    portal.add_policy("sender", "pin", arguments={"tenant": "team@example.com"})
    portal.add_policy("private", "mask", **MASK, **{"in": ["arguments"]})
    sent = {"path": "[EMAIL]", "tenant": "team@example.com"}
    assert json.loads(portal.agent().say("read", path=EMAIL)) == sent
    assert web.requests[0].json["args"] == sent
    [record] = portal.calls("files")
    assert (record["arguments"], record["replayable"]) == ('{"path":"[EMAIL]"}', False)


@pytest.mark.once
def test_a_mask_of_records_changes_no_call_and_no_listing(portal, crm):
    portal.add_policy("private", "mask", **MASK, **{"in": ["records"]})
    portal.ok("DELETE", "/api/logs")
    agent = portal.agent("/mcp/bundles/crm")
    assert agent.call("result", to=EMAIL, long="x " * 50_000)["structuredContent"] == DATA
    assert agent.error("tools/call", {"name": "error"})["message"] == PROSE
    assert "outputSchema" in agent.tools()["result"]
    assert planted_in([portal.calls("crm", 2), portal.ok("GET", "/api/logs")]) == []


@pytest.mark.once
def test_a_masked_tool_has_no_output_schema_so_the_sdk_takes_its_result(portal, crm, era):
    portal.add_policy("private", "mask", **MASK, when="tool.name == 'result'")

    async def use():
        async with sdk_client(portal, "/mcp/bundles/crm", era) as client:
            listed = (await client.list_tools()).tools
            return listed, await client.call_tool("result", {})

    listed, result = anyio.run(use)
    assert [each.output_schema for each in listed] == [None, OUTPUT_SCHEMA, OUTPUT_SCHEMA]
    assert result.structured_content == MASKED_DATA


@pytest.mark.once
def test_a_mask_binds_only_whom_and_what_it_matches(portal, crm):
    portal.add_route("shop", "crm")
    key = portal.new_key("route:shop")
    portal.add_policy("of-tools", "mask", **MASK, match={"tools": ["*"]})
    assert planted_in(portal.agent().result("prompts/get", {"name": "letter"}))
    portal.ok("PATCH", "policies/of-tools", {"match": {"routes": ["shop"]}})
    agents = [portal.agent(key=each) for each in (key, portal.new_key("bundle:crm"))]
    got = [each.result("prompts/get", {"name": "letter"})["description"] for each in agents]
    assert got == [MARKS, PROSE]


@pytest.mark.once
def test_a_log_message_outside_any_call_is_masked(portal, upstream):
    upstream.eras = ("legacy",)
    upstream.announce_changes()
    portal.add_bundle("up", **upstream.bundle)
    agent = portal.agent(era="legacy")
    agent.say("echo")
    portal.add_policy("private", "mask", **MASK)
    agent.say("echo")
    with agent.listening() as notifications:
        read_until(lambda: upstream.listeners, lambda listeners: len(listeners) > 1)
        upstream.announce("message", level="error", data=PROSE)
        assert next(notifications)["params"]["data"] == MARKS


@pytest.mark.once
def test_a_large_result_is_masked_to_its_end(portal, upstream):
    rows = [{"id": n, "to": EMAIL} for n in range(8000)]
    upstream.on_call(lambda call: text(json.dumps(rows)) | {"structuredContent": {"rows": rows}})
    portal.add_bundle("up", **upstream.bundle)
    portal.add_policy("private", "mask", **MASK)
    result = portal.agent().call("echo")
    masked = [row | {"to": "[EMAIL]"} for row in rows]
    assert json.loads(text_of(result)) == result["structuredContent"]["rows"] == masked


@pytest.mark.once
def test_what_cannot_be_masked_in_time_is_withheld_and_others_go_on(portal, files):
    portal.add_policy("slow", "mask", patterns=["(a|aa)+$"], match={"tools": ["read"]})
    costly = "a" * 80 + "!"
    with ThreadPoolExecutor() as pool:
        withheld = pool.submit(portal.agent().call, "read", path=costly)
        portal.agent().say("write")
    assert "its result is withheld" in text_of(withheld.result())
    assert "aaaa" not in str([withheld.result(), portal.calls("files", 2)])
    portal.ok("PATCH", "policies/slow", {"in": ["arguments"]})
    assert "has not run" in portal.agent().error_text("read", path=costly)
    assert len(files.called()) == 2


@pytest.mark.once
def test_observing_the_dry_run_and_a_trial_show_what_would_be_masked(portal, files):
    portal.add_policy("watch", "mask", mode="observe", detect=["email"])
    for path in (EMAIL, "nothing", "password=hunter2x"):
        assert path in portal.agent().say("read", path=path)
    assert portal.ok("GET", "policies/watch/observed")["matched"] == 1
    tried = portal.ok("POST", "policies?dryRun=true", {"name": "m", "action": "mask", **MASK})
    assert (tried["matched"], tried["undecided"], tried["marks"]) == (1, 1, {"[EMAIL]": 1})
    assert portal.ok("POST", "masks/try", {"text": PROSE, **MASK})["text"] == MARKS


@pytest.mark.once
@pytest.mark.parametrize(
    ("members", "field", "cause"),
    [
        ({}, "detect", "needs a detector"),
        ({"detect": ["name"]}, "detect", "Use any of: email"),
        ({"patterns": ["("]}, "patterns", "not a valid regular expression"),
        ({"patterns": [1]}, "patterns", "list of strings"),
        ({"members": [""]}, "members", "must be a line"),
        ({"detect": ["ip"], "in": ["logs"]}, "in", "Use any of: results"),
        ({"action": "deny", "detect": ["ip"]}, "detect", "only for the action mask"),
    ],
)
def test_a_bad_mask_is_refused_with_its_cause(portal, members, field, cause):
    response = portal.api("POST", "policies", {"name": "m", "action": "mask"} | members)
    assert cause in response.json()["errors"][field][0]


@pytest.mark.once
def test_a_mask_can_be_sent_back_as_it_is_read(portal):
    stored = portal.add_policy("m", "mask", detect=["ip"])
    assert (stored["in"], stored["patterns"]) == (["results"], None)
    assert portal.ok("PUT", "policies/m", stored) == stored
    assert portal.ok("PATCH", "policies/m", {"action": "deny"})["in"] is None
