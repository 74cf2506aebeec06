"""Running the calls of one reply: approval, the call itself, and what the model is told."""

import asyncio
from collections.abc import Awaitable, Callable
from dataclasses import dataclass
from difflib import get_close_matches

from gateway.callpath.meta_tools import EXECUTE
from gateway.records.bodies import stored_body
from registry import protocol
from registry.lib import jsontext
from registry.lib.jsontext import JsonObject
from registry.protocol import as_object
from registry.secrets.redaction import Redactor
from registry.sources.base import Peer
from testbench.playground.agent.context import function_name
from testbench.playground.agent.toolboxes import Outcome, ResolvedCall, Toolbox
from testbench.playground.agent.turns import CallState, ToolCall

# About 5,000 tokens.
RESULT_CHARACTERS = 20_000

# True runs the tool and False declines. None leaves it pending, which ends the answer.
Approve = Callable[[str, ResolvedCall], Awaitable[bool | None]]


@dataclass(frozen=True)
class ToolUse:
    toolbox: Toolbox
    peer: Peer
    redactor: Redactor
    approve: Approve
    on_change: Callable[[], None]
    # Whether a result is cut to the size of a call's record.
    cuts_results: bool = True

    async def run_all(self, calls: list[ToolCall], model: str, *, at_once: bool) -> None:
        try:
            if at_once:
                async with asyncio.TaskGroup() as group:
                    for call in calls:
                        group.create_task(self._run(call, model))
            else:
                for call in calls:
                    await self._run(call, model)
        finally:
            for call in calls:
                call.state = "stopped" if call.state in ("waiting", "running") else call.state

    async def _run(self, call: ToolCall, model: str) -> None:
        names = {function_name(name): name for name in self.toolbox.offered}
        call.exposed_name = call.name = name = names.get(call.function, call.function)
        try:
            arguments = jsontext.parse(call.arguments_text.strip() or "{}")
        except jsontext.InvalidJson as error:
            return self._refuse(call, f"The arguments are {error}: {call.arguments_text[:500]}")
        if not isinstance(arguments, dict):
            return self._refuse(call, "The arguments must be a JSON object.")
        call.arguments = self.redactor.known(arguments)
        if (meant := self.toolbox.meant(name, arguments)) is None:
            return self._refuse(call, self._unknown(name, arguments))
        call.exposed_name, call.name = meant.exposed_name, meant.name
        call.arguments = self.redactor.known(meant.arguments)
        if not meant.is_read_only and not (is_approved := await self.approve(model, meant)):
            state: CallState = "pending" if is_approved is None else "declined"
            return self._refuse(call, "The user did not allow this call. It was not run.", state)
        call.state = "running"
        self.on_change()
        # Directly where that can be done, so that the call is known by its record.
        if direct := self.toolbox.find(meant.exposed_name):
            name, arguments = direct["name"], meant.arguments
        return self._end(call, await self.toolbox.call(name, arguments, self.peer))

    def _unknown(self, name: str, arguments: JsonObject) -> str:
        wanted = str(arguments.get("name")) if name == EXECUTE else name
        known = [*self.toolbox.offered, *self.toolbox.catalog.tools.exposed]
        near = get_close_matches(wanted[:200], set(map(function_name, known)), n=3)
        return f"Unknown tool: {wanted[:200]}." + f" Did you mean: {', '.join(near)}?" * bool(near)

    def _refuse(self, call: ToolCall, message: str, state: CallState = "error") -> None:
        self._end(call, Outcome(protocol.tool_error(message)))
        call.state = state

    def _end(self, call: ToolCall, outcome: Outcome) -> None:
        result = self.redactor.known(outcome.result)
        text = "Error: " * bool(result.get("isError")) + (as_text(result) or "(no content)")
        if len(text) > RESULT_CHARACTERS:
            call.is_cut = True
            mark = f"[Cut: this is the first {RESULT_CHARACTERS:,} of {len(text):,} characters.]"
            text = f"{text[:RESULT_CHARACTERS]}\n{mark}"
        call.result = _kept(result) if self.cuts_results else result
        call.for_model, call.state = text, "error" if result.get("isError") else "ok"
        call.duration_ms, call.record_id = outcome.duration_ms, outcome.record_id
        self.on_change()


def _kept(result: JsonObject) -> object:
    text, _ = stored_body(result, Redactor())
    try:
        return jsontext.parse(text)
    except jsontext.InvalidJson:
        return text


def as_text(result: JsonObject) -> str:
    """Of a tool's result, a resource's contents, or a prompt's messages."""
    lines = []
    for member in ("content", "contents", "messages"):
        for entry in map(
            as_object, listed if isinstance(listed := result.get(member), list) else []
        ):
            role = f"{entry.get('role')}: " * (member == "messages")
            lines.append(role + _block_text(as_object(entry.get("content", entry))))
    has_text = protocol.first_text(result) is not None
    if "structuredContent" in result and not has_text:
        lines.append(jsontext.to_text(result["structuredContent"]))
    return "\n".join(lines)


def _block_text(block: JsonObject) -> str:
    inner = as_object(block.get("resource")) or block
    if isinstance(inner.get("text"), str):
        return str(inner["text"])
    facts = (block.get("type", "binary content"), inner.get("uri"), inner.get("mimeType"))
    return f"[{' '.join(str(fact) for fact in facts if fact)}]"
