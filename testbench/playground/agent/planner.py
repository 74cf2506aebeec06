"""Answering by rules, with no model. It never guesses an argument."""

from collections.abc import Sequence
from contextlib import suppress
from dataclasses import dataclass

import regex

from registry.lib import jsontext
from registry.lib.jsontext import JsonObject
from registry.protocol import as_object
from testbench.forms.shapes import Shape, shape_of
from testbench.playground.agent.tool_use import ToolUse
from testbench.playground.agent.turns import Answer, Reply, ToolCall, Turn, new_call_id

PATTERN_SECONDS = 0.05
MAX_MESSAGE_LENGTH = 2000
SUGGESTIONS = 3


@dataclass(frozen=True)
class Rule:
    name: str
    keywords: Sequence[str]
    tool: str
    # Each is an argument's name, a pattern and a value. A name's first row that matches counts.
    arguments: Sequence[Sequence[str]]

    def applies_to(self, message: str) -> bool:
        """A Latin keyword must be a whole word. Korean attaches particles, so others need not."""
        return any(
            regex.search(
                rf"(?<![a-z0-9]){regex.escape(keyword.casefold())}(?![a-z0-9])", message.casefold()
            )
            for keyword in self.keywords
        )

    def arguments_from(self, message: str, shape: Shape) -> JsonObject:
        found: JsonObject = {}
        for name, pattern, value in self.arguments:
            with suppress(TimeoutError):
                match = regex.search(pattern, message, regex.IGNORECASE, timeout=PATTERN_SECONDS)
                if name not in found and match:
                    text = value or next(filter(None, match.groups()), match[0]).strip()
                    found[name] = _typed(text, is_text=shape.takes_text_at((name,)))
        return found


def _typed(text: str, *, is_text: bool) -> object:
    with suppress(jsontext.InvalidJson):
        return text if is_text else jsontext.parse(text)
    return text


@dataclass(frozen=True)
class RuleAgent:
    rules: Sequence[Rule]
    tools: ToolUse

    async def answer(self, past: Sequence[Turn], turn: Turn, answer: Answer) -> None:
        message = turn.text[:MAX_MESSAGE_LENGTH]
        calls, lacks = self._plan(message)
        if calls:
            answer.replies.append(Reply(calls=list(calls.values())))
            await self.tools.run_all(list(calls.values()), answer.model, at_once=True)
        lines = [_account(rule, call) for rule, call in calls.items() if call.state != "pending"]
        text = "\n\n".join(lines + lacks) if calls or lacks else await self._suggest(message)
        answer.replies.append(Reply(text))

    def _plan(self, message: str) -> tuple[dict[str, ToolCall], list[str]]:
        """A call for each tool that a rule asks for, by the rule's name, and what is missing."""
        calls: dict[str, ToolCall] = {}
        lacks: dict[str, str] = {}
        for rule in self.rules:
            tool = self.tools.toolbox.find(rule.tool) if rule.applies_to(message) else None
            if tool is None or any(call.function == tool["name"] for call in calls.values()):
                continue
            shape = shape_of(as_object(tool.get("inputSchema")))
            arguments = rule.arguments_from(message, shape)
            if missing := [n for n in shape.members if shape.requires(n) and n not in arguments]:
                lacks[tool["name"]] = (
                    f"The rule “{rule.name}” would call `{tool['name']}`, but your message does "
                    f"not give its {' or '.join(missing)}."
                )
            else:
                lacks.pop(tool["name"], None)
                calls[rule.name] = ToolCall(
                    new_call_id(), tool["name"], jsontext.to_text(arguments)
                )
        return calls, list(lacks.values())

    async def _suggest(self, message: str) -> str:
        tools = (
            await self.tools.toolbox.suggestions(message, SUGGESTIONS) if message.strip() else []
        )
        if not tools:
            return "No rule matches this message, and a search finds no tool for it."
        lines = [
            f"- `{tool.name}`: {' '.join(tool.definition.get('description', '').split())[:200]}"
            for tool in tools
        ]
        return "\n".join(["No rule matches this message. These tools may fit:", "", *lines])


def _account(rule: str, call: ToolCall) -> str:
    fence = "`" * max(3, 1 + max(map(len, regex.findall("`+", call.for_model)), default=0))
    return f"By the rule “{rule}”, `{call.name}` says:\n\n{fence}\n{call.for_model}\n{fence}"
