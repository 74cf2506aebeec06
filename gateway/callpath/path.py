"""Finding what a request names, calling it, and recording the call."""

import time
from collections.abc import Callable

from mcp_types import INTERNAL_ERROR, INVALID_PARAMS

from gateway.callpath.clock import Clock
from gateway.callpath.records import CallRecord
from gateway.callpath.upstreams import Upstreams
from registry import protocol
from registry.catalog import Catalog, Names
from registry.exposure import Exposed
from registry.failures import UpstreamFailure
from registry.jsontext import JsonObject
from registry.protocol import RpcError
from registry.sources.base import Item, Peer


class UnknownName(RpcError):
    """Missing or hidden, which must look the same."""

    def __init__(self, message: str) -> None:
        super().__init__(INVALID_PARAMS, message)


def find(names: Names, kind: str, name: object) -> Exposed:
    if not isinstance(name, str):
        raise RpcError(INVALID_PARAMS, f"params.name must be the name of a {kind}")
    match names.matches(name):
        case [entry]:
            return entry
        case []:
            raise UnknownName(f"Unknown {kind}: {name[:200]}")
        case several:
            choices = ", ".join(entry.name for entry in several)
            raise UnknownName(f"The {kind} name {name[:200]} is ambiguous. Use one of: {choices}")


class CallPath:
    def __init__(self, upstreams: Upstreams, record: Callable[[CallRecord], None]) -> None:
        self.upstreams = upstreams
        self._record = record

    async def call_tool(self, catalog: Catalog, params: JsonObject, peer: Peer) -> CallRecord:
        """Raises RpcError if there is nothing to call. Every other ending is in the record."""
        tool = find(catalog.tools, "tool", params.get("name"))
        arguments = params.get("arguments")
        if not isinstance(arguments, dict | None):
            raise RpcError(INVALID_PARAMS, "params.arguments must be an object")
        call = CallRecord(
            catalog.caller,
            catalog.target.route_key,
            tool.bundle,
            "tools/call",
            tool.item.name,
            tool.name,
            arguments or {},
        )
        await self._run(call, {**params, "name": tool.item.name}, peer, tool.item)
        return call

    async def _run(self, call: CallRecord, params: JsonObject, peer: Peer, item: Item) -> None:
        started = time.perf_counter()
        seconds = call.bundle.spec.timeout
        clock = Clock(min(seconds, item.timeout or seconds))
        try:
            with self.upstreams.use(call.bundle) as upstream:
                async with clock.running():
                    call.reply = await upstream.source.request(call.method, params, peer, item)
        except RpcError as error:
            call.reply = error
        except UpstreamFailure as failure:
            call.failure = failure
            cause = call.bundle.spec.redactor.text(str(failure))
            message = f"The bundle '{call.bundle.id}' failed: {cause}."
            is_tool = call.method == "tools/call"
            call.reply = (
                protocol.tool_error(message) if is_tool else RpcError(INTERNAL_ERROR, message)
            )
        finally:
            call.duration_ms = (time.perf_counter() - started) * 1000
            self._record(call)
