"""Running the cases of a suite, in order, on one connection."""

import asyncio
import time
from collections.abc import Awaitable, Callable, Collection, Sequence
from dataclasses import replace

from registry import protocol
from registry.lib.jsontext import JsonObject, JsonPath
from registry.lib.references import REFERENCE
from registry.protocol import EVERY_CAPABILITY, as_list, as_object
from registry.protocol.routing_headers import mirrored_parameters
from testbench.checker.rules import explained
from testbench.forms.shapes import shape_of
from testbench.fuzzing.faults import faults_in
from testbench.json_values import as_objects, leaves
from testbench.raw_client.channels import StreamableHttpChannel
from testbench.raw_client.client import RawClient, RpcReply
from testbench.raw_client.pagination import later_pages
from testbench.raw_client.servers import Connector, ServerSpec
from testbench.raw_client.task_calls import call_tool, declares_tasks
from testbench.raw_client.violations import Violation
from testbench.refusals import Refused
from testbench.suites.cases import Case
from testbench.suites.expectations import mismatches
from testbench.suites.reports import Mismatch, Result
from testbench.suites.scope import Scope
from testbench.variables import Variables, escaped

# After so many cases in a row with no answer, the remaining ones fail without being run.
MAX_UNANSWERED = 2

# Sends a method with its params on the suite's connection. Raises Violation.
Send = Callable[[str, JsonObject], Awaitable[RpcReply]]
# Runs a search case or an ask case.
Evaluate = Callable[[Case, Scope, Send], Awaitable[Result]]


async def run_suite(
    server: ServerSpec,
    cases: Sequence[Case],
    variables: Variables,
    report: Callable[[Result], None],
    skipped_tools: Collection[str] = (),
    *,
    evaluate: Evaluate | None = None,
    on_start: Callable[[str], None] = lambda progress: None,
    is_in_portal: bool = False,
) -> None:
    """Run each case, and report its result at once. Calls to `skipped_tools` are not made."""
    connector = Connector(server, EVERY_CAPABILITY)
    runner = _CaseRunner(connector, Scope(variables), skipped_tools, evaluate, is_in_portal)
    try:
        for number, case in enumerate(cases, 1):
            on_start(f"Case {number} of {len(cases)}: {case.name}")
            report(await runner.run(case))
    finally:
        await connector.close()


class _CaseRunner:
    """Runs one case after another, and keeps the connection and the variables between them."""

    def __init__(
        self,
        connector: Connector,
        scope: Scope,
        skipped_tools: Collection[str],
        evaluate: Evaluate | None,
        is_in_portal: bool,
    ) -> None:
        self._evaluate = evaluate
        self._is_in_portal = is_in_portal
        self._connector = connector
        self._scope = scope
        self._skipped_tools = skipped_tools
        self._client: RawClient | None = None
        # By the tool's name. They are listed when the first is needed.
        self._tools: dict[str, JsonObject] | None = None
        self._unanswered = 0
        self._has_given_up = False

    async def run(self, case: Case) -> Result:
        if self._has_given_up:
            return Result(case.name, "fail", "Not run, since the server does not answer.")
        started = time.monotonic()
        try:
            result = await self._send_and_check(case)
            self._unanswered = 0
        except Refused as refusal:
            result = Result(case.name, "fail", str(refusal))
        except Violation as violation:
            if violation.rule in ("timeout", "unreachable"):
                self._unanswered += 1
            is_lost = self._client is None or self._client.lost is not None
            self._has_given_up = is_lost or self._unanswered >= MAX_UNANSWERED
            detail = explained(violation.rule, str(violation), is_in_portal=self._is_in_portal)
            result = Result(case.name, "fail", detail)
            if "expect_orderly" in case.body and self._client:
                # Such a case is known to crash its server, and the next one is worth a new start.
                self._has_given_up, self._unanswered = False, 0
                await self._disconnect()
        return replace(result, seconds=time.monotonic() - started)

    async def _send_and_check(self, case: Case) -> Result:
        if case.kind != "request":
            if self._evaluate is None:
                raise Refused(f"This run cannot take a case of the kind {case.kind}.")
            return await self._evaluate(case, self._scope, self._send)
        request = case.body["request"]
        # As they are written, with their variables.
        raw_params = request.get("params") or {}
        if case.method == "tools/call" and self._tool_name(raw_params) in self._skipped_tools:
            reason = "The tool is marked destructive, and the suite does not allow such tools."
            return Result(case.name, "skip", reason)
        if case.is_notification:
            await self._notify(case.method, raw_params)
            return Result(case.name, "pass")
        if case.method == "initialize":
            reply, duration_ms = await self._initialize(raw_params)
        else:
            client = await self._client_for(case.method)
            reply, duration_ms = await self._ask(client, case.method, raw_params, request.get("id"))
        # In a thread, since a pattern or a schema may take long.
        failed = await asyncio.to_thread(
            mismatches, case.body, reply.message or {}, duration_ms, self._scope
        )
        if "expect_orderly" in case.body:
            failed += await self._fuzzer_faults(raw_params, reply)
        return Result(case.name, "fail" if failed else "pass", mismatches=failed)

    async def _fuzzer_faults(self, raw_params: JsonObject, reply: RpcReply) -> list[Mismatch]:
        """Judge a reply as the fuzzer does."""
        name = self._tool_name(raw_params)
        tool = await self._tool(await self._client_for("tools/list"), name)
        if not tool:
            # "Unknown tool" is an orderly error, so without this the case could never fail.
            return [Mismatch("The tools", f"also {name}", "no such tool")]
        faults = faults_in(reply.message or {}, tool, raw_params.get("arguments"))
        return [Mismatch("The reply", "an orderly one", str(fault)) for fault in faults]

    async def _send(self, method: str, params: JsonObject) -> RpcReply:
        reply, _ = await self._ask(await self._client_for(method), method, escaped(params), None)
        return reply

    async def _notify(self, method: str, raw_params: JsonObject) -> None:
        client = await self._client_for(method)
        # The handshake has sent that one already.
        if method != "notifications/initialized":
            await client.notify(method, self._scope.resolve(raw_params))

    async def _initialize(self, raw_params: JsonObject) -> tuple[RpcReply, float]:
        """Connect anew with the case's own handshake. Returns its reply and its milliseconds."""
        params = self._scope.resolve(raw_params)
        await self._disconnect()
        client, reply = await self._connector.open_legacy(params)
        if not reply.is_error:
            self._client = client
        return reply, client.latency * 1000

    async def _client_for(self, method: str) -> RawClient:
        """Return the open client, or open one. Only a modern one can send server/discover."""
        is_modern = self._client is not None and self._client.is_modern
        if method == "server/discover" and not is_modern:
            await self._disconnect()
            self._client = await self._connector.open_modern()
        if self._client is None:
            self._client = await self._connector.open_any()
        return self._client

    async def _disconnect(self) -> None:
        self._client = None
        await self._connector.close()

    async def _ask(
        self,
        client: RawClient,
        method: str,
        raw_params: JsonObject,
        request_id: protocol.RequestId | None,
    ) -> tuple[RpcReply, float]:
        """Send a request. Returns its reply and its milliseconds. A list gets all of its pages."""
        # A tool's schema says which arguments go into headers, and which type a variable takes.
        mirrors_headers = client.is_modern and isinstance(client.channel, StreamableHttpChannel)
        has_variables = any(REFERENCE.fullmatch(str(leaf)) for _, leaf in leaves(raw_params))
        tool = {}
        if method == "tools/call" and (mirrors_headers or has_variables or declares_tasks(client)):
            tool = await self._tool(client, self._tool_name(raw_params))
        schema = as_object(tool.get("inputSchema"))
        params = self._resolve_params(raw_params, schema)
        mirrored = mirrored_parameters(schema) if mirrors_headers else None

        # The time that a gateway spends on starting the upstream does not count against max_ms.
        time_starting = self._connector.server.time_starting
        starting_before = time_starting()
        # A case that asks for a task by itself wants to see it.
        if method == "tools/call" and "task" not in params:
            reply = await call_tool(self._connector, client, params, tool, mirrored, request_id)
        else:
            reply = await client.ask(method, params, request_id=request_id, mirrored=mirrored)
        starting_seconds = time_starting() - starting_before
        duration_ms = (client.latency - starting_seconds) * 1000

        member = protocol.LISTS.get(method, "")
        entries = reply.result.get(member)
        if isinstance(entries, list) and "cursor" not in params:
            async for page in later_pages(client, method, params, reply):
                entries.extend(as_list(page.get(member)))
        return reply, duration_ms

    def _tool_name(self, raw_params: JsonObject) -> str:
        return str(self._scope.resolve(raw_params.get("name")))

    def _resolve_params(self, raw_params: JsonObject, input_schema: JsonObject) -> JsonObject:
        shape = shape_of(input_schema)

        def takes_text(path: JsonPath) -> bool:
            is_in_arguments = len(path) >= 2 and path[0] == "arguments"
            return shape.takes_text_at(path[1:]) if is_in_arguments else True

        params: JsonObject = self._scope.resolve(raw_params, takes_text)
        return params

    async def _tool(self, client: RawClient, tool_name: str) -> JsonObject:
        if self._tools is None:
            reply, _ = await self._ask(client, "tools/list", {}, None)
            listed = as_objects(reply.result.get("tools"))
            self._tools = {str(tool.get("name")): tool for tool in listed}
        return self._tools.get(tool_name, {})
