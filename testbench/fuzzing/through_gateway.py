"""Fuzzing on the call path, with the user's rights, policies and records.

The path has upstreams of its own. So a process that crashes or hangs is not one that agents use,
and the failures open none of their circuits.
"""

import asyncio

from gateway.callpath.factory import build_call_path
from gateway.callpath.path import CallPath, as_caller_of
from gateway.callpath.records import CallRecord
from gateway.callpath.sending import failure_message
from gateway.callpath.upstreams import Upstreams
from gateway.policies.steps import policy_steps
from registry.catalog.catalogs import Catalog
from registry.directory.published import PublishedBundle
from registry.lib.jsontext import JsonObject
from registry.outbound import Outbound
from registry.protocol import RpcError
from registry.protocol.failures import (
    HttpRefusal,
    InvalidReply,
    Overloaded,
    TimedOut,
    UpstreamFailure,
)
from registry.sources.base import Peer
from testbench.calls.calling import CALL_TOOL, call_upstream
from testbench.fuzzing.faults import Fault
from testbench.fuzzing.servers import FuzzedServer, Outcome, ServerGone, outcome_of_status

# The client's name in the records of the fuzzer's calls.
CLIENT_NAME = "Toolwharf fuzzer"


class GatewayServer(FuzzedServer):
    def __init__(self, shared: CallPath, outbound: Outbound, catalog: Catalog) -> None:
        self._catalog = catalog
        self._upstreams = Upstreams.through(outbound)
        self._path = build_call_path(
            self._upstreams,
            shared.tool_search,
            shared.record,
            rights=shared.rights,
            policy_steps=policy_steps(outbound),
            sandbox=shared.sandbox,
        )
        self._peer = Peer(owner=catalog.caller.id, name=CLIENT_NAME)
        # By the bundle's ID.
        self._gone: dict[str, ServerGone] = {}

    async def tools(self) -> list[JsonObject]:
        return self._catalog.tools.listed

    def objection_to(self, tool: JsonObject) -> str:
        entry = self._catalog.tools.exposed[tool["name"]]
        if not entry.may_need_approval:
            return ""
        return (
            "Its calls may need an approval. If the policy that asks for one is not meant for "
            "this tool, name its bundles or tools."
        )

    async def call(self, tool: JsonObject, arguments: JsonObject, seconds: float | None) -> Outcome:
        await self._require_running(self._catalog.tools.exposed[tool["name"]].bundle)
        params = {"name": tool["name"], "arguments": arguments}
        try:
            async with asyncio.timeout(seconds):
                call = await call_upstream(self._path, self._catalog, CALL_TOOL, params, self._peer)
        except TimeoutError:
            await self.close()
            return Fault("hang", "It gave no answer.")
        except RpcError as error:
            raise ServerGone(str(error)) from None
        if call.record and call.record.failure:
            await self.close()
            return _outcome_of(call.record, call.record.failure)
        return None if call.outcome == "denied" else call.response

    async def close(self) -> None:
        await self._upstreams.close()

    async def _require_running(self, bundle: PublishedBundle) -> None:
        """Raise ServerGone unless an MCP server answers tools/list after each (re)start.

        Otherwise a server that cannot start would turn every later input into a finding.
        """
        is_unknown = bundle.id not in self._upstreams.open and bundle.id not in self._gone
        if is_unknown and bundle.spec.kind == "mcp":
            peer = as_caller_of(self._peer, self._catalog, bundle)
            try:
                with self._upstreams.use(bundle) as upstream:
                    await upstream.request("tools/list", {}, peer, None)
            except UpstreamFailure as failure:
                self._gone[bundle.id] = ServerGone(failure_message(bundle, failure))
            except RpcError as error:
                self._gone[bundle.id] = ServerGone(f"It answered tools/list with: {error}")
        if bundle.id in self._gone:
            raise self._gone[bundle.id]


def _outcome_of(record: CallRecord, failure: UpstreamFailure) -> Outcome:
    message = failure_message(record.bundle, failure)
    if isinstance(failure, HttpRefusal) and failure.step != "authentication":
        return outcome_of_status(failure.status, message)
    if isinstance(failure, Overloaded):
        return None
    if not failure.was_sent or failure.step == "authentication":
        raise ServerGone(message)
    if isinstance(failure, TimedOut):
        return Fault("hang", message)
    return Fault("internal-error" if isinstance(failure, InvalidReply) else "crash", message)
