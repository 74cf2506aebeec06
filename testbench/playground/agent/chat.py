"""Taking one turn of a conversation: a message goes to one or several agents at once."""

import asyncio
import time
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Protocol, Self

from registry.outbound.http import Http
from testbench.playground.agent.planner import Rule, RuleAgent
from testbench.playground.agent.specs import ModelSpec, ProviderFailure
from testbench.playground.agent.tool_runner import ToolRunner
from testbench.playground.agent.turns import PLANNER_NAME, Answer, Controls, Insertion, Turn
from testbench.refusals import Refused


class Agent(Protocol):
    """A model, or the rule-based planner."""

    async def answer(self, past: Sequence[Turn], turn: Turn, answer: Answer) -> None:
        """Fill in `answer` bit by bit, so that a page can show it as it grows."""


@dataclass(frozen=True)
class Chat:
    tools: ToolRunner
    # By the name that an answer is kept under.
    agents: dict[str, Agent]

    @classmethod
    def create(
        cls,
        http: Http,
        tools: ToolRunner,
        models: Sequence[ModelSpec | None],
        rules: Sequence[Rule],
        controls: Controls,
    ) -> Self:
        """Set up an agent for each model. None stands for the rule-based planner.

        Call this in a thread, since its slow import would hold up the event loop.
        """
        agents: dict[str, Agent] = {}
        for model in models:
            if model is None:
                agents[PLANNER_NAME] = RuleAgent(rules, tools)
            else:
                # This imports openai, which is slow to load and needed only once a model is used.
                from testbench.playground.agent.loop import ModelAgent

                agents[model.label] = ModelAgent(http, model, controls, tools)
        return cls(tools, agents)

    def new_turn(self, text: str, insertions: Sequence[Insertion] = ()) -> Turn:
        """Make a turn with an empty answer for each agent."""
        return Turn(text, list(insertions), [Answer(name) for name in self.agents])

    async def take_turn(self, past: Sequence[Turn], turn: Turn) -> None:
        """Have all agents answer at once. A failure goes into one answer, and stops no other."""
        try:
            await self.tools.toolbox.open()
            async with asyncio.TaskGroup() as group:
                for answer in turn.answers:
                    group.create_task(self._run_agent(past, turn, answer))
        except Refused as refusal:
            for answer in turn.answers:
                answer.error = self.tools.redactor.text(str(refusal))
                answer.duration_ms = 0
        finally:
            await self.tools.toolbox.close()

    async def _run_agent(self, past: Sequence[Turn], turn: Turn, answer: Answer) -> None:
        started = time.perf_counter()
        try:
            await self.agents[answer.model].answer(past, turn, answer)
        except ProviderFailure as failure:
            answer.error = str(failure)
            answer.has_timed_out = failure.has_timed_out
        except asyncio.CancelledError:
            answer.notices.append("Stopped.")
            raise
        finally:
            answer.duration_ms = (time.perf_counter() - started) * 1000
            self.tools.on_change()
