"""Asking a model, running its calls, and asking again."""

from collections.abc import Sequence
from dataclasses import dataclass

from registry.lib.jsontext import JsonObject
from registry.outbound.http import Http
from registry.protocol import as_object
from testbench.playground.agent import providers
from testbench.playground.agent.context import function_name, messages_for
from testbench.playground.agent.specs import ModelSpec
from testbench.playground.agent.tool_use import ToolUse
from testbench.playground.agent.turns import Answer, Controls, Reply, Turn

MAX_ROUNDS = 20

_NOTICES = {
    "parallel_tool_calls": "This model rejects several tool calls in one reply, so that is off.",
    "temperature": "This model rejects the temperature, so it was left out.",
}


@dataclass(frozen=True)
class ModelAgent:
    http: Http
    model: ModelSpec
    controls: Controls
    tools: ToolUse

    async def answer(self, past: Sequence[Turn], turn: Turn, answer: Answer) -> None:
        """Raises ProviderFailure. What was said until then stays in the answer."""
        for _ in range(MAX_ROUNDS):
            request = self._request(past, turn, answer)
            answer.replies.append(reply := Reply())
            try:
                ending = await providers.complete(
                    self.http, self.model, request, reply, self.tools.on_change
                )
            finally:
                rejected = self.model.rejected & request.keys() & _NOTICES.keys()
                answer.notices = [_NOTICES[name] for name in sorted(rejected)]
            if ending in ("length", "content_filter"):
                answer.notices.append(f"The model stopped early, for the reason {ending}.")
            is_possible = "parallel_tool_calls" not in self.model.rejected
            at_once = self.controls.calls_at_once and is_possible
            await self.tools.run_all(reply.calls, answer.model, at_once=at_once)
            if not reply.calls or any(call.state == "pending" for call in reply.calls):
                return
        answer.notices.append(f"It was stopped after {MAX_ROUNDS} rounds of tool calls.")

    def _request(self, past: Sequence[Turn], turn: Turn, answer: Answer) -> JsonObject:
        controls = self.controls
        messages = messages_for(past, turn, answer, controls.system_prompt, controls.context_length)
        request = {"messages": messages, "temperature": controls.temperature}
        if offered := self.tools.toolbox.offered.values():
            request["tools"] = list(map(_function, offered))
            request["parallel_tool_calls"] = controls.calls_at_once
        return request


def _function(tool: JsonObject) -> JsonObject:
    # Vendors refuse a schema that lacks these.
    parameters = {"properties": {}, **as_object(tool.get("inputSchema")), "type": "object"}
    about = {"description": str(tool.get("description") or tool.get("title") or "")}
    function = {"name": function_name(tool["name"]), **about, "parameters": parameters}
    return {"type": "function", "function": function}
