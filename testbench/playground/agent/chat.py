"""One turn: a question to one or several agents at once."""

import asyncio
import time
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Protocol

from registry.outbound.http import Http
from testbench.playground.agent.planner import Rule, RuleAgent
from testbench.playground.agent.specs import ModelSpec, ProviderFailure
from testbench.playground.agent.tool_use import ToolUse
from testbench.playground.agent.turns import RULES, Answer, Controls, Insertion, Turn
from testbench.refusals import Refused


class Agent(Protocol):
    async def answer(self, past: Sequence[Turn], turn: Turn, answer: Answer) -> None: ...


@dataclass(frozen=True)
class Chat:
    tools: ToolUse
    # By the name that an answer is kept under.
    agents: dict[str, Agent]

    @classmethod
    def of(
        cls,
        http: Http,
        tools: ToolUse,
        models: Sequence[ModelSpec | None],
        rules: Sequence[Rule],
        controls: Controls,
    ) -> "Chat":
        """None stands for the rule-based planner. Not for the event loop, since it imports."""
        agents: dict[str, Agent] = {}
        for model in models:
            if model is None:
                agents[RULES] = RuleAgent(rules, tools)
            else:
                from testbench.playground.agent.loop import ModelAgent

                agents[model.label] = ModelAgent(http, model, controls, tools)
        return cls(tools, agents)

    def turn_for(self, text: str, insertions: Sequence[Insertion] = ()) -> Turn:
        return Turn(text, list(insertions), [Answer(name) for name in self.agents])

    async def take(self, past: Sequence[Turn], turn: Turn) -> None:
        """One agent's failure is its own answer's, and stops no other."""
        try:
            await self.tools.toolbox.open()
            async with asyncio.TaskGroup() as group:
                for answer in turn.answers:
                    group.create_task(self._answer(past, turn, answer))
        except Refused as refusal:
            for answer in turn.answers:
                answer.error, answer.duration_ms = self.tools.redactor.text(str(refusal)), 0
        finally:
            await self.tools.toolbox.close()

    async def _answer(self, past: Sequence[Turn], turn: Turn, answer: Answer) -> None:
        started = time.perf_counter()
        try:
            await self.agents[answer.model].answer(past, turn, answer)
        except ProviderFailure as failure:
            answer.error, answer.has_timed_out = str(failure), failure.has_timed_out
        except asyncio.CancelledError:
            answer.notices.append("Stopped.")
            raise
        finally:
            answer.duration_ms = (time.perf_counter() - started) * 1000
            self.tools.on_change()
