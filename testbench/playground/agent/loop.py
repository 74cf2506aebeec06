"""The agent loop: asking a model, running its tool calls, and asking it again."""

from collections.abc import Sequence
from dataclasses import dataclass

from registry.lib.jsontext import JsonObject, to_text
from registry.lib.model_schemas import for_vendors
from registry.outbound.http import Http
from registry.protocol import as_object
from testbench.playground.agent import providers, vendors
from testbench.playground.agent.context import function_name, messages_for
from testbench.playground.agent.request_bodies import DEFAULT_OPTIONS
from testbench.playground.agent.specs import ModelSpec
from testbench.playground.agent.tool_runner import ToolRunner
from testbench.playground.agent.turns import Answer, Controls, Reply, Turn

MAX_ROUNDS = 20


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
        functions = [_as_function(tool) for tool in self.tools.toolbox.offered.values()]
        for _ in range(MAX_ROUNDS):
            request = self._build_request(past, turn, answer, functions)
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
            elif reply.is_empty:
                answer.notices.append("The model's reply was empty.")
            accepts_several = vendors.SEVERAL_CALLS not in self.model.rejected
            at_once = self.controls.calls_at_once and accepts_several
            await self.tools.run_all(reply.calls, answer.model, at_once=at_once)
            if not reply.calls or any(call.state == "pending" for call in reply.calls):
                return
        answer.notices.append(f"It was stopped after {MAX_ROUNDS} rounds of tool calls.")

    def _build_request(
        self, past: Sequence[Turn], turn: Turn, answer: Answer, functions: list[JsonObject]
    ) -> JsonObject:
        controls = self.controls
        messages = messages_for(
            past,
            turn,
            answer,
            controls.system_prompt,
            controls.context_length,
            self.model.former_labels,
        )
        request = {**DEFAULT_OPTIONS, "messages": messages, "temperature": controls.temperature}
        return request | {"tools": functions, "parallel_tool_calls": controls.calls_at_once}

    def _rejection_notices(self, request: JsonObject) -> list[str]:
        """Tell the user where the model was asked in another way than they chose."""
        model = self.model
        # Only the quirks that can have changed this answer.
        quirks = [vendors.TEMPERATURE]
        if request["tools"]:
            quirks.append(vendors.SEVERAL_CALLS)
            if "reasoning_effort" not in model.options:
                quirks.append(vendors.TOOLS_WITH_REASONING)
        notices = []
        for quirk in quirks:
            if quirk in request and quirk in model.refused_now:
                notices.append(
                    f"This model refused {quirk} = {to_text(request[quirk])}, so that was left "
                    f"out of this answer. It said: {model.refused_now[quirk]}"
                )
            elif quirk in model.quirks:
                notices.append(vendors.QUIRKS[quirk].notice)
        for name, reason in model.refused_tools.items():
            notices.append(
                f"This model refused the tool {name}, so that was left out of this answer. "
                f"It said: {reason}"
            )
        return [self.tools.redactor.text(notice) for notice in notices]


def _as_function(tool: JsonObject) -> JsonObject:
    """Describe an MCP tool as OpenAI's API describes a function."""
    function = {
        "name": function_name(tool["name"]),
        "description": str(tool.get("description") or tool.get("title") or ""),
        "parameters": for_vendors(as_object(tool.get("inputSchema"))),
    }
    return {"type": "function", "function": function}
