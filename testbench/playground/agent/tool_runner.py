"""Running the tool calls of one reply: approval, the call itself, and what the model is told."""

import asyncio
from collections.abc import Awaitable, Callable
from dataclasses import dataclass
from difflib import get_close_matches
from typing import Literal

from gateway.callpath.meta_tools import EXECUTE
from gateway.records.bodies import stored_body
from registry import protocol
from registry.lib import jsontext
from registry.lib.jsontext import JsonObject
from registry.protocol import RpcError, apps
from registry.secrets.redaction import Redactor
from registry.sources.base import Peer
from testbench.playground.agent.context import function_name
from testbench.playground.agent.result_text import result_as_text
from testbench.playground.agent.toolboxes import ResolvedCall, Toolbox, ToolOutput
from testbench.playground.agent.turns import CallState, ToolCall

# A model gets about 5,000 tokens of a result.
MAX_RESULT_CHARACTERS = 20_000
STOPPED_BEFORE_START = "The answer was stopped before this call started. It was not run."

# A call that is left pending ends the answer. The chat API does that, since it cannot ask.
Approval = Literal["approved", "declined", "pending"]


@dataclass(frozen=True)
class ToolRunner:
    toolbox: Toolbox
    peer: Peer
    redactor: Redactor
    # Asked, with the model's name, before a tool runs that is not marked read-only.
    approve: Callable[[str, ResolvedCall], Awaitable[Approval]]
    on_change: Callable[[], None]
    # Whether the result that is kept with a call is cut to the size of a call's record.
    cuts_results: bool = True

    async def run_all(self, calls: list[ToolCall], model_name: str, *, at_once: bool) -> None:
        """Run the calls, and put each one's state and result into it."""
        try:
            if at_once:
                async with asyncio.TaskGroup() as group:
                    for call in calls:
                        group.create_task(self._run(call, model_name))
            else:
                for call in calls:
                    await self._run(call, model_name)
        finally:
            for call in calls:
                if call.state == "waiting":
                    self._refuse(call, STOPPED_BEFORE_START, "stopped")
                elif call.state == "running":
                    call.state = "stopped"

    async def _run(self, call: ToolCall, model_name: str) -> None:
        tool_names = {function_name(name): name for name in self.toolbox.offered}
        name = tool_names.get(call.function, call.function)
        call.exposed_name = call.name = name
        try:
            arguments = jsontext.parse(call.arguments_text.strip() or "{}")
        except jsontext.InvalidJson as error:
            self._refuse(call, f"The arguments are {error}: {call.arguments_text[:500]}")
            return
        if not isinstance(arguments, dict):
            self._refuse(call, "The arguments must be a JSON object.")
            return
        call.arguments = self.redactor.for_pages(arguments)

        try:
            await self.toolbox.renew()
        except RpcError as error:
            self._refuse(call, str(error))
            return
        resolved = self.toolbox.resolve(name, arguments)
        if resolved is None:
            self._refuse(call, self._unknown_tool_message(name, arguments))
            return
        call.exposed_name = resolved.exposed_name
        call.name = resolved.name
        call.arguments = self.redactor.for_pages(resolved.arguments)
        if not resolved.is_read_only:
            approval = await self.approve(model_name, resolved)
            if approval != "approved":
                self._refuse(call, "The user did not allow this call. It was not run.", approval)
                return

        call.state = "running"
        self.on_change()
        # Call the tool directly rather than by execute_tool, so the call can link to its record.
        if definition := self.toolbox.find(resolved.exposed_name):
            name = definition["name"]
            arguments = resolved.arguments
            call.has_app = apps.page_uri(definition) is not None
        self._finish(call, await self.toolbox.call(name, arguments, self.peer))

    def _unknown_tool_message(self, name: str, arguments: JsonObject) -> str:
        if name == EXECUTE:
            name = str(arguments.get("name"))
        name = name[:200]
        still_offered = filter(self.toolbox.find, self.toolbox.offered)
        known_names = [*still_offered, *self.toolbox.tools.exposed]
        similar = get_close_matches(name, {function_name(known) for known in known_names}, n=3)
        if similar:
            return f"Unknown tool: {name}. Did you mean: {', '.join(similar)}?"
        return f"Unknown tool: {name}."

    def _refuse(self, call: ToolCall, message: str, state: CallState = "error") -> None:
        """End a call without running it. The model gets the message as a tool error."""
        self._finish(call, ToolOutput(protocol.tool_error(message)))
        call.state = state

    def _finish(self, call: ToolCall, output: ToolOutput) -> None:
        result = self.redactor.for_pages(output.result)
        is_error = bool(result.get("isError"))
        text = result_as_text(result) or "(no content)"
        if is_error:
            text = f"Error: {text}"
        if len(text) > MAX_RESULT_CHARACTERS:
            call.is_cut = True
            text = (
                f"{text[:MAX_RESULT_CHARACTERS]}\n"
                f"[Cut: this is the first {MAX_RESULT_CHARACTERS:,} of {len(text):,} characters.]"
            )
        call.result = _cut_to_record_size(result) if self.cuts_results else result
        call.for_model = text
        call.state = "error" if is_error else "ok"
        call.duration_ms = output.duration_ms
        call.record_id = output.record_id
        self.on_change()


def _cut_to_record_size(result: JsonObject) -> object:
    """Cut a result as a call's record would. It becomes text if it cannot stay JSON."""
    text, _ = stored_body(result, Redactor())
    try:
        return jsontext.parse(text)
    except jsontext.InvalidJson:
        return text
