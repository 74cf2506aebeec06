"""Servers that each break one rule."""

import re

import pytest
from mcp_types import version

from registry import protocol
from testbench.checker.check import check
from testbench.checker.grading import Options
from testbench.checker.rules import RULES
from testbench.raw_client.servers import Connector, ServerSpec
from testbench.raw_client.violations import Violation
from tests.servers import faulty
from tests.servers.scripted import tool
from tests.servers.web import Reply
from tests.support.processes import is_alive, reserved_port
from tests.testbench.checker.oauth_faults import OAUTH_FAULTS
from tests.testbench.checker.task_faults import APP_FAULTS, TASK_FAULTS

ON_STDIO = {
    "banner": "json-only",
    "no-jsonrpc": "jsonrpc",
    "text-ids": "id-echo",
    "constant-id": "id-echo",
    "twice": "one-response",
    "answers-notifications": "notification-reply",
    "asks": "server-request",
    "any-revision": "version-negotiation",
    "any-envelope": "unsupported-version",
    "wrong-code": "unknown-method",
    "knows-all": "unknown-method",
    "no-ping": "ping",
    "no-prompts": "capability",
    "undeclared": "capability",
    "no-logging": "capability",
    "stuck-cursor": "pagination",
    "page-fails": "pagination",
    "nameless": "result-shape",
    "unstamped": "result-shape",
    "block-without-text": "result-shape",
    "bad-blob": "result-shape",
    "system-role": "result-shape",
    "invalid-input": "input-schema",
    "loose-ref": "input-schema",
    "array-input": "input-schema",
    "invalid-output": "output-schema",
    "misfit": "structured-content",
    "unstructured": "structured-content",
    "unreadable": "listed-works",
    "anonymous": "server-info",
    "repeated-name": "unique-names",
    "any-cursor": "invalid-cursor",
    "missing-resource": "unknown-resource",
    "missing-prompt": "unknown-prompt",
    "no-text": "structured-text",
    "dotted-name": "tool-name",
    "no-description": "tool-description",
    "huge-tool": "tool-size",
    "fails": "tool-call",
    "crash-on-call": "process-exit",
    "future legacy-only": "version",
    "legacy-only modern-only": "handshake",
    "floods": "flood",
    "one-line": "flood",
}
# These are told by silence, so they are checked with a short time-out.
SILENCES = {"ignores": "unknown-method", "zero-is-no-id": "id-echo", "buffers": "timeout"}
OVER_HTTP = {
    "plain-text": "http-content-type",
    "accepts-with-200": "http-notification",
    "answers-notifications": "notification-reply",
    "spaced-session": "http-session-id",
    "forgets-badly": "http-session-end",
    "any-version-header": "http-version-header",
    "get-is-missing": "http-get",
    "any-origin": "http-origin",
    "any-method-header": "http-header-mismatch",
    "always-200": "http-status",
    "sessionless": "http-session-required",
    "chokes": "http-parse-error",
}


async def results_of(server, **options):
    results = []
    await check(server, Options(**{"tool": "add", **options}), results.append)
    return results


def assert_breaks_only(results, rule):
    details = "\n".join(result.detail for result in results)
    assert set(re.findall(r"^\[(?:\w+ )?([\w-]+)\]", details, re.MULTILINE)) == {rule}, details
    assert f"Fix: {RULES[rule].fix}" in details
    worst = {result.status for result in results} - {"pass", "skip"}
    assert worst == {"fail" if RULES[rule].fails else "warn"}


def test_every_rule_has_a_server_that_breaks_it():
    others = {"process-start", "unreachable", "credentials", "endpoint", "no-response"}
    others |= {rule for rule, *_ in (*OAUTH_FAULTS, *TASK_FAULTS, *APP_FAULTS)}
    assert {*ON_STDIO.values(), *SILENCES.values(), *OVER_HTTP.values(), *others} == RULES.keys()


def test_the_revisions_are_the_sdks():
    assert (*protocol.LEGACY_REVISIONS, protocol.MODERN) == version.KNOWN_PROTOCOL_VERSIONS


@pytest.mark.parametrize(
    ("faults", "revisions"),
    [
        ((), "2025-06-18, 2025-11-25, 2026-07-28"),
        (("legacy-only",), "2025-06-18, 2025-11-25"),
        (("modern-only",), "2026-07-28"),
    ],
)
async def test_a_sound_server_passes_and_its_revisions_are_found(web, over_http, faults, revisions):
    server = faulty.Faulty(*faults)
    web.routes["/mcp"] = server.serve_http
    for target in (ServerSpec(command=faulty.command(*faults)), over_http(f"{web.origin}/mcp")):
        results = await results_of(target, is_strict=True)
        assert [result for result in results if result.status not in ("pass", "skip")] == []
        assert results[0].detail.startswith("faulty 1.2, over ")
        assert (results[1].detail, results[-1].detail) == ("2 tools on 2 pages", revisions)
    assert (server.calls, server.sessions) == (["add"], set())


@pytest.mark.parametrize(("faults", "rule"), [*ON_STDIO.items(), *SILENCES.items()])
@pytest.mark.slow
async def test_it_names_the_rule_on_stdio(faults, rule, tmp_path):
    command, env = faulty.command(*faults.split()), {"PID_FOLDER": str(tmp_path)}
    server = ServerSpec(command=command, env=env, seconds=1.5 if faults in SILENCES else 30)
    assert_breaks_only(await results_of(server), rule)
    assert not [path for path in tmp_path.iterdir() if is_alive(int(path.name))]


@pytest.mark.parametrize(("fault", "rule"), OVER_HTTP.items())
async def test_it_names_the_rule_over_http(web, over_http, fault, rule):
    web.routes["/mcp"] = faulty.Faulty(fault).serve_http
    assert_breaks_only(await results_of(over_http(f"{web.origin}/mcp")), rule)


async def test_it_diagnoses_what_keeps_it_from_a_server(web, over_http):
    page = Reply(b"<html>Hello</html>", 200, {"Content-Type": "text/html"})
    web.routes |= {"/locked": Reply(b"", 401), "/page": page, "/broken": Reply(b"Oops", 500)}
    for server, rule in [
        (ServerSpec(command=["no-such-program-here"]), "process-start"),
        (over_http(f"http://127.0.0.1:{reserved_port()}/mcp"), "unreachable"),
        (over_http(f"{web.origin}/locked"), "credentials"),
        (over_http(f"{web.origin}/elsewhere"), "endpoint"),
        (over_http(f"{web.origin}/page"), "endpoint"),
        (over_http(f"{web.origin}/broken"), "no-response"),
    ]:
        assert_breaks_only(await results_of(server), rule)


@pytest.mark.parametrize("habit", ["locks", "waits-for-lock"])
@pytest.mark.slow
async def test_a_server_that_bears_one_process_is_examined_in_turn(habit, tmp_path):
    server = ServerSpec(command=faulty.command(habit), env={"LOCK": str(tmp_path / "lock")})
    results = await results_of(server, is_strict=True)
    assert {result.status for result in results} == {"pass", "skip"}
    assert results[-1].detail == "2025-06-18, 2025-11-25, 2026-07-28"


async def test_output_that_is_never_json_is_named_as_that():
    server = ServerSpec(command=["sh", "-c", "echo \"{'id': 1}\"; cat > /dev/null"], seconds=1)
    [result] = await results_of(server)
    assert result.detail.startswith("[MUST json-only]")


async def test_without_a_named_tool_none_is_called(web, over_http):
    server = faulty.Faulty()
    web.routes["/mcp"] = server.serve_http
    results = await results_of(over_http(f"{web.origin}/mcp"), tool="")
    [step] = [result for result in results if result.name.startswith("Tool call")]
    assert (step.status, step.detail, server.calls) == ("skip", "No tool was named to call.", [])


async def test_it_waits_for_a_server_that_is_starting(web, over_http):
    refusals, server = [Reply(b"", 503)] * 3, faulty.Faulty()
    web.routes["/mcp"] = lambda request: refusals.pop() if refusals else server.serve_http(request)
    results = await results_of(over_http(f"{web.origin}/mcp", start_seconds=30))
    assert results[-1].detail.endswith("2025-11-25, 2026-07-28")


async def test_a_tuple_in_a_draft_7_schema_is_checked_like_any_other(new_upstream, over_http):
    pair = {"type": "array", "items": [{"type": "number"}, {"$ref": "#/properties/at/items/0"}]}
    schema = {
        "$schema": "http://json-schema.org/draft-07/schema#",
        "type": "object",
        "properties": {"at": pair},
    }
    upstream = new_upstream("legacy")
    upstream.offer(tool("locate", inputSchema=schema))
    results = await results_of(over_http(upstream.url), tool="")
    assert {each.status for each in results if each.name.startswith("Tool schemas")} == {"pass"}


async def test_a_process_is_not_started_again_for_what_its_stderr_says(tmp_path):
    starts = tmp_path / "starts"
    script = 'echo >> "$0"; echo "Login failed with HTTP 503" >&2; exit 1'
    connector = Connector(
        ServerSpec(command=["sh", "-c", script, str(starts)], start_seconds=2), {}
    )
    with pytest.raises(Violation, match="exited with code 1"):
        await connector.open_legacy()
    await connector.close()
    assert starts.read_text() == "\n"
