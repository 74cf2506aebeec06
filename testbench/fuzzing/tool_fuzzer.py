"""Fuzzing one tool: sending its inputs, and shrinking the first that causes each kind of fault."""

import asyncio
import time
from collections.abc import Callable, Collection

from registry.lib.jsontext import JsonObject, canonical
from registry.protocol import as_object
from testbench.fuzzing.faults import Fault, Kind, faults_in
from testbench.fuzzing.findings import Finding
from testbench.fuzzing.schemas import InputSchema
from testbench.fuzzing.servers import FuzzedServer
from testbench.fuzzing.shrinking import shrink

# No further input is sent after this long, or after so many crashes and hangs.
MAX_SECONDS = 300
MAX_RESTARTS = 5
# The limits on shrinking one finding.
MAX_SHRINK_SECONDS = 60
MAX_SHRINK_CALLS = 300
# Once a tool is known to hang, a call gets this many times as long as its slowest answer took.
PATIENCE_FACTOR = 10
MIN_PATIENCE_SECONDS = 1


class ToolFuzzer:
    """Fuzzes one tool. If it raises ServerGone, `findings` keeps what was found before that."""

    def __init__(
        self,
        server: FuzzedServer,
        tool: JsonObject,
        schema: InputSchema,
        ignored: Collection[str],
        on_progress: Callable[[str], None],
    ) -> None:
        self._server = server
        self._tool = tool
        self._ignored = ignored
        self._on_progress = on_progress
        self._schema = schema
        self._slowest_seconds = 0.0
        self._restarts = 0
        self.findings: dict[Kind, Finding] = {}
        # How many inputs were sent, how many got a result, and how many never reached the tool.
        self.sent = self.succeeded = self.turned_away = 0

    async def send_all(self, inputs: list[JsonObject]) -> None:
        deadline = time.monotonic() + MAX_SECONDS
        for arguments in inputs:
            if self._restarts >= MAX_RESTARTS or time.monotonic() > deadline:
                return
            self.sent += 1
            self._on_progress(f"input {self.sent} of {len(inputs)}")
            await self._send(arguments)

    async def _send(self, arguments: JsonObject) -> None:
        started = time.monotonic()
        outcome = await self._server.call(self._tool, arguments, self._patience)
        if outcome is None:
            self.turned_away += 1
        elif isinstance(outcome, Fault):
            if outcome.kind in ("crash", "hang"):
                self._restarts += 1
        else:
            self._slowest_seconds = max(self._slowest_seconds, time.monotonic() - started)
            if "result" in outcome and not as_object(outcome["result"]).get("isError"):
                self.succeeded += 1
        fault = await self._fault_in(outcome, arguments)
        if fault and fault.kind not in self.findings:
            self.findings[fault.kind] = Finding(self._tool["name"], fault, arguments)
            await self._shrink(fault, arguments)

    @property
    def _patience(self) -> float | None:
        """The seconds to wait for an answer. None stands for the usual time-out."""
        if "hang" not in self.findings:
            return None
        return max(MIN_PATIENCE_SECONDS, PATIENCE_FACTOR * self._slowest_seconds)

    async def _fault_in(self, outcome: JsonObject | Fault | None, sent: JsonObject) -> Fault | None:
        faults = [outcome] if isinstance(outcome, Fault) else []
        if isinstance(outcome, dict):
            # In a thread, since a schema may take long.
            faults = await asyncio.to_thread(list, faults_in(outcome, self._tool, sent))
        return next((fault for fault in faults if fault.kind not in self._ignored), None)

    async def _try(self, arguments: JsonObject, kind: Kind, seconds: float | None) -> Fault | None:
        outcome = await self._server.call(self._tool, arguments, seconds)
        fault = await self._fault_in(outcome, arguments)
        return fault if fault and fault.kind == kind else None

    async def _shrink(self, fault: Fault, arguments: JsonObject) -> None:
        kind = fault.kind
        # A fault on valid arguments is the more serious kind, so shrinking keeps them valid.
        must_be_valid = self._schema.allows(arguments)
        deadline = time.monotonic() + MAX_SHRINK_SECONDS
        tried = {canonical(arguments): True}

        async def fails(candidate: JsonObject) -> bool:
            text = canonical(candidate)
            if text not in tried:
                is_over = len(tried) > MAX_SHRINK_CALLS or time.monotonic() > deadline
                if is_over or (must_be_valid and not self._schema.allows(candidate)):
                    return False
                self._on_progress(f"{kind} found, shrinking its input, call {len(tried)}")
                found = await self._try(candidate, kind, self._patience)
                tried[text] = found is not None
                # Keep each step, in case the run is cancelled. A hang is first confirmed below.
                if found and kind != "hang":
                    self.findings[kind] = Finding(self._tool["name"], found, candidate)
            return tried[text]

        smallest = await shrink(arguments, fails)
        if kind == "hang" and smallest == arguments:
            return
        # Once more, and with the whole time-out, so that what is reported was seen in full.
        if confirmed := await self._try(smallest, kind, None):
            self.findings[kind] = Finding(self._tool["name"], confirmed, smallest)
        elif kind != "hang":
            self.findings[kind] = Finding(self._tool["name"], fault, arguments, recurs=False)
