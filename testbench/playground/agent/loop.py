"""The agent loop: asking a model, running its tool calls, and asking it again."""

from collections.abc import Sequence
from dataclasses import dataclass

from registry.lib.jsontext import JsonObject, to_text
from registry.outbound.http import Http
from registry.protocol import as_object
from testbench.playground.agent import providers
from testbench.playground.agent.context import function_name, messages_for
from testbench.playground.agent.specs import ModelSpec
from testbench.playground.agent.tool_runner import ToolRunner
from testbench.playground.agent.turns import Answer, Controls, Reply, Turn

MAX_ROUNDS = 20

_NOTICE_IF_REJECTED = {
    "parallel_tool_calls": "This model rejects several tool calls in one reply, so that is off.",
    "temperature": "This model rejects the temperature, so it was left out.",
}


@dataclass(frozen=True)
class ModelAgent:
    http: Http
    model: ModelSpec
    controls: Controls
    tools: ToolRunner

    async def answer(self, past: Sequence[Turn], turn: Turn, answer: Answer) -> None:
        """Ask until the model makes no more calls, or one of them is left pending.

        Raises ProviderFailure. What the model has said until then stays in the answer.
        """
        for _ in range(MAX_ROUNDS):
            request = self._build_request(past, turn, answer)
            reply = Reply()
            answer.replies.append(reply)
            try:
                finish_reason = await providers.complete(
                    self.http, self.model, request, reply, self.tools.on_change
                )
            finally:
                answer.notices = self._rejection_notices(request)
            if finish_reason in ("length", "content_filter"):
                answer.notices.append(f"The model stopped early, for the reason {finish_reason}.")
            accepts_several = "parallel_tool_calls" not in self.model.rejected
            at_once = self.controls.calls_at_once and accepts_several
            await self.tools.run_all(reply.calls, answer.model, at_once=at_once)
            if not reply.calls or any(call.state == "pending" for call in reply.calls):
                return
        answer.notices.append(f"It was stopped after {MAX_ROUNDS} rounds of tool calls.")

    def _build_request(self, past: Sequence[Turn], turn: Turn, answer: Answer) -> JsonObject:
        controls = self.controls
        messages = messages_for(
            past,
            turn,
            answer,
            controls.system_prompt,
            controls.context_length,
            self.model.former_labels,
        )
        request = {"messages": messages, "temperature": controls.temperature}
        if offered := self.tools.toolbox.offered:
            request["tools"] = [_as_function(tool) for tool in offered.values()]
            request["parallel_tool_calls"] = controls.calls_at_once
        return request

    def _rejection_notices(self, request: JsonObject) -> list[str]:
        notices = []
        for option, notice in _NOTICE_IF_REJECTED.items():
            if option not in request:
                continue
            if option in self.model.rejected:
                notices.append(notice)
            elif option in self.model.refused_now:
                reason = self.tools.redactor.text(self.model.refused_now[option])
                notices.append(
                    f"This model refused {option} = {to_text(request[option])}, so that was left "
                    f"out of this answer. It said: {reason}"
                )
        return notices


def _as_function(tool: JsonObject) -> JsonObject:
    """Describe an MCP tool as OpenAI's API describes a function."""
    # Vendors refuse a schema that lacks `properties` or `type`.
    parameters = {"properties": {}, **as_object(tool.get("inputSchema")), "type": "object"}
    function = {
        "name": function_name(tool["name"]),
        "description": str(tool.get("description") or tool.get("title") or ""),
        "parameters": parameters,
    }
    return {"type": "function", "function": function}
