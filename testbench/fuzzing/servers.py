"""The server that is fuzzed: how a call reaches it, and how it is started again."""

from abc import ABC, abstractmethod

from registry.lib.jsontext import JsonObject
from registry.protocol import as_object
from registry.protocol.routing_headers import mirrored_parameters
from testbench.fuzzing.faults import Fault
from testbench.raw_client.client import RawClient
from testbench.raw_client.pagination import list_tools
from testbench.raw_client.servers import Connector, ServerSpec
from testbench.raw_client.task_calls import call_tool
from testbench.raw_client.violations import Violation

# A JSON-RPC response, or the fault that kept one from coming. None if the call was turned away
# before it reached the tool, as by a policy or a rate limit.
Outcome = JsonObject | Fault | None


class ServerGone(Exception):
    """The server cannot be reached or started again. The message says why, in sentences."""


class FuzzedServer(ABC):
    @abstractmethod
    async def tools(self) -> list[JsonObject]:
        """List the definitions of the tools. Raises ServerGone."""

    @abstractmethod
    async def call(self, tool: JsonObject, arguments: JsonObject, seconds: float | None) -> Outcome:
        """Call a tool, and wait `seconds` if that is less than usual. Raises ServerGone."""

    @abstractmethod
    async def close(self) -> None: ...

    def objection_to(self, tool: JsonObject) -> str:
        """Say why a tool cannot be fuzzed even if it is named, or else nothing."""
        return ""


def outcome_of_status(status: int, detail: str) -> Outcome:
    """Judge an HTTP error that holds no JSON-RPC response. Only a 5xx is a fault."""
    return Fault("internal-error", detail) if status >= 500 else None


class BareServer(FuzzedServer):
    """A server that the raw client calls directly, with no portal between."""

    def __init__(self, spec: ServerSpec) -> None:
        self._spec = spec
        self._connector = Connector(spec, {})
        self._client: RawClient | None = None
        self._gone: ServerGone | None = None

    async def tools(self) -> list[JsonObject]:
        try:
            return await list_tools(await self._open())
        except Violation as violation:
            raise ServerGone(str(violation)) from None

    async def call(self, tool: JsonObject, arguments: JsonObject, seconds: float | None) -> Outcome:
        client = await self._open()
        client.seconds = min(seconds or self._spec.seconds, self._spec.seconds)
        params = {"name": tool["name"], "arguments": arguments}
        mirrored = mirrored_parameters(as_object(tool.get("inputSchema")))
        try:
            reply = await call_tool(self._connector, client, params, tool, mirrored)
        except Violation as violation:
            if violation.rule == "credentials":
                raise ServerGone(str(violation)) from None
            if violation.http_status >= 400:
                return outcome_of_status(violation.http_status, str(violation))
            await self.close()
            return _fault_of(violation)
        return reply.message

    async def close(self) -> None:
        self._client = None
        await self._connector.close()

    async def _open(self) -> RawClient:
        if self._gone:
            raise self._gone
        # A client whose server died after its last answer is kept, so the next call reports that.
        if self._client is None:
            # A new connector, so that the server gets its time to start anew.
            self._connector = Connector(self._spec, {})
            try:
                self._client = await self._connector.open_any()
            except Violation as violation:
                self._gone = ServerGone(str(violation))
                raise self._gone from None
        return self._client


def _fault_of(violation: Violation) -> Fault:
    if violation.rule == "timeout":
        return Fault("hang", str(violation))
    is_lost = violation.rule in ("process-exit", "unreachable", "no-response")
    has_ended = is_lost and not violation.http_status
    return Fault("crash" if has_ended else "internal-error", str(violation))
