"""Running the cases of a suite, in order, on one connection."""

import asyncio
import time
from collections.abc import Callable, Collection, Sequence
from dataclasses import replace

from registry import protocol
from registry.lib.jsontext import JsonObject, JsonPath
from registry.protocol import EVERY_CAPABILITY, as_object
from registry.protocol.routing_headers import mirrored_parameters
from testbench.checker.rules import explained
from testbench.forms.shapes import shape_of
from testbench.forms.values import leaves
from testbench.raw_client.channels import StreamableChannel
from testbench.raw_client.client import Client, Reply
from testbench.raw_client.faults import Fault
from testbench.raw_client.pages import later_pages
from testbench.raw_client.servers import Dialler, Server
from testbench.refusals import Refused
from testbench.suites.cases import Case
from testbench.suites.expectations import mismatches
from testbench.suites.reports import Result
from testbench.suites.scope import Scope
from testbench.variables import REFERENCE, Variables

MAX_SILENCES = 2


async def run_suite(
    server: Server,
    cases: Sequence[Case],
    variables: Variables,
    report: Callable[[Result], None],
    spared_tools: Collection[str] = (),
) -> None:
    runner = _Runner(Dialler(server, EVERY_CAPABILITY), Scope(variables), spared_tools)
    try:
        for case in cases:
            report(await runner.run(case))
    finally:
        await runner.dialler.close()


class _Runner:
    def __init__(self, dialler: Dialler, scope: Scope, spared_tools: Collection[str]) -> None:
        self._spared_tools = spared_tools
        self.dialler = dialler
        self._scope = scope
        self._client: Client | None = None
        self._schemas: dict[str, JsonObject] | None = None
        self._silences = 0
        self._has_gone = False

    async def run(self, case: Case) -> Result:
        if self._has_gone:
            return Result(case.name, "fail", "Not run, since the server does not answer.")
        started = time.monotonic()
        try:
            result = await self._run(case)
            self._silences = 0
        except Refused as refusal:
            result = Result(case.name, "fail", str(refusal))
        except Fault as fault:
            self._silences += fault.rule in ("timeout", "unreachable")
            is_lost = self._client is None or self._client.lost is not None
            self._has_gone = is_lost or self._silences >= MAX_SILENCES
            result = Result(case.name, "fail", explained(fault.rule, str(fault)))
        return replace(result, seconds=time.monotonic() - started)

    async def _run(self, case: Case) -> Result:
        request = case.body["request"]
        typed = request.get("params") or {}
        if (
            case.method == "tools/call"
            and str(self._scope.resolve(typed.get("name"))) in self._spared_tools
        ):
            return Result(
                case.name, "skip", "The tool is destructive, and the suite has not opted in."
            )
        if case.method == "initialize":
            params, self._client = self._scope.resolve(typed), None
            await self.dialler.close()
            client, reply = await self.dialler.legacy(params)
            self._client, ms = None if reply.is_error else client, client.latency * 1000
        else:
            client = await self._opened(case.method)
            if case.is_notification:
                # The handshake has sent that one.
                if case.method != "notifications/initialized":
                    await client.notify(case.method, self._scope.resolve(typed))
                return Result(case.name, "pass")
            reply, ms = await self._ask(client, case.method, typed, request.get("id"))
        found = await asyncio.to_thread(mismatches, case.body, reply.message or {}, ms, self._scope)
        return Result(case.name, "fail" if found else "pass", mismatches=found)

    async def _opened(self, method: str) -> Client:
        if method == "server/discover" and not (self._client and self._client.is_modern):
            await self.dialler.close()
            self._client = None
            self._client = await self.dialler.modern()
        self._client = self._client or await self.dialler.either()
        return self._client

    async def _ask(
        self, client: Client, method: str, typed: JsonObject, request_id: protocol.RequestId | None
    ) -> tuple[Reply, float]:
        """A list comes with the entries of all its pages."""
        has_headers = client.is_modern and isinstance(client.channel, StreamableChannel)
        has_variables = any(REFERENCE.fullmatch(str(leaf)) for _, leaf in leaves(typed))
        schema = {}
        if method == "tools/call" and (has_headers or has_variables):
            schema = await self._schema_of(client, self._scope.resolve(typed.get("name")))
        shape = shape_of(schema)

        def takes_text(path: JsonPath) -> bool:
            return len(path) < 2 or path[0] != "arguments" or shape.takes_text_at(path[1:])

        params = self._scope.resolve(typed, takes_text)
        mirrored = mirrored_parameters(schema) if has_headers else None
        before = (time_starting := self.dialler.server.time_starting)()
        reply = await client.ask(method, params, request_id=request_id, mirrored=mirrored)
        ms = (client.latency - (time_starting() - before)) * 1000
        member = protocol.LISTS.get(method, "")
        if isinstance(entries := reply.result.get(member), list) and "cursor" not in params:
            async for page in later_pages(client, method, params, reply):
                entries += more if isinstance(more := page.get(member), list) else []
        return reply, ms

    async def _schema_of(self, client: Client, name: object) -> JsonObject:
        if self._schemas is None:
            listed = (await self._ask(client, "tools/list", {}, None))[0].result.get("tools")
            self._schemas = {
                str(tool.get("name")): as_object(tool.get("inputSchema"))
                for tool in map(as_object, listed if isinstance(listed, list) else [])
            }
        return self._schemas.get(str(name), {})
