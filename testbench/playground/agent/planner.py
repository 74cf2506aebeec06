"""The rule-based planner, which answers with no model. It never guesses an argument."""

from collections.abc import Sequence
from contextlib import suppress
from dataclasses import dataclass

import regex

from registry.lib import jsontext
from registry.lib.jsontext import JsonObject
from registry.protocol import as_object
from testbench.forms.shapes import Shape, shape_of
from testbench.playground.agent.tool_runner import ToolRunner
from testbench.playground.agent.turns import Answer, Reply, ToolCall, Turn, new_call_id

# An admin's pattern runs on the event loop, which a slow one must not hold up.
PATTERN_SECONDS = 0.05
MAX_MESSAGE_LENGTH = 2000
MAX_SUGGESTIONS = 3


@dataclass(frozen=True)
class Rule:
    name: str
    keywords: Sequence[str]
    tool: str
    # Rows of an argument's name, a pattern and a value. A name's first row that matches counts.
    arguments: Sequence[Sequence[str]]

    def applies_to(self, message: str) -> bool:
        """Whether the message has one of the keywords, in any case."""
        for keyword in self.keywords:
            # A Latin keyword must be a whole word. Korean attaches particles, so others need not.
            pattern = rf"(?<![a-z0-9]){regex.escape(keyword.casefold())}(?![a-z0-9])"
            if regex.search(pattern, message.casefold()):
                return True
        return False

    def arguments_from(self, message: str, shape: Shape) -> JsonObject:
        """Take the tool's arguments from the message, each with the type that the shape wants."""
        arguments: JsonObject = {}
        for name, pattern, value in self.arguments:
            if name in arguments:
                continue
            matched_text = _search(pattern, message)
            if matched_text is not None:
                text = value or matched_text
                arguments[name] = text if shape.takes_text_at((name,)) else _json_or_text(text)
        return arguments


def _search(pattern: str, message: str) -> str | None:
    """Return the first group that matched anything, or else the whole match. None if no match."""
    try:
        match = regex.search(pattern, message, regex.IGNORECASE, timeout=PATTERN_SECONDS)
    except TimeoutError:
        return None
    if match is None:
        return None
    groups = [group for group in match.groups() if group]
    text: str = groups[0] if groups else match[0]
    return text.strip()


def _json_or_text(text: str) -> object:
    with suppress(jsontext.InvalidJson):
        return jsontext.parse(text)
    return text


@dataclass(frozen=True)
class RuleAgent:
    rules: Sequence[Rule]
    tools: ToolRunner

    async def answer(self, past: Sequence[Turn], turn: Turn, answer: Answer) -> None:
        """Run the tools of the rules that apply. If none applies, suggest tools by a search."""
        message = turn.text[:MAX_MESSAGE_LENGTH]
        calls, missing_notices = self._plan(message)
        if not (calls or missing_notices):
            answer.replies.append(Reply(await self._suggest_tools(message)))
            return
        if calls:
            answer.replies.append(Reply(calls=list(calls.values())))
            await self.tools.run_all(list(calls.values()), answer.model, at_once=True)
        results = [
            _describe_result(rule_name, call)
            for rule_name, call in calls.items()
            if call.state != "pending"
        ]
        answer.replies.append(Reply("\n\n".join(results + missing_notices)))

    def _plan(self, message: str) -> tuple[dict[str, ToolCall], list[str]]:
        """Plan at most one call to each tool.

        Returns the calls by their rules' names, and a notice for each tool that lacks arguments.
        """
        calls: dict[str, ToolCall] = {}
        notices_by_tool: dict[str, str] = {}
        for rule in self.rules:
            tool = self.tools.toolbox.find(rule.tool) if rule.applies_to(message) else None
            if tool is None or any(call.function == tool["name"] for call in calls.values()):
                continue
            tool_name = tool["name"]
            shape = shape_of(as_object(tool.get("inputSchema")))
            arguments = rule.arguments_from(message, shape)
            missing = [
                name for name in shape.members if shape.requires(name) and name not in arguments
            ]
            if missing:
                notices_by_tool[tool_name] = (
                    f"The rule “{rule.name}” would call `{tool_name}`, but your message does "
                    f"not give its {' or '.join(missing)}."
                )
            else:
                notices_by_tool.pop(tool_name, None)
                calls[rule.name] = ToolCall(new_call_id(), tool_name, jsontext.to_text(arguments))
        return calls, list(notices_by_tool.values())

    async def _suggest_tools(self, message: str) -> str:
        tools = await self.tools.toolbox.search(message, MAX_SUGGESTIONS) if message.strip() else []
        reason = "No rule matches this message"
        if any(rule.applies_to(message) for rule in self.rules):
            # It is not named, since it may be another team's.
            reason = "The tool of the rule that matches this message is not available here"
        if not tools:
            return f"{reason}, and a search finds no tool for it."
        lines = [f"{reason}. These tools may fit:", ""]
        for tool in tools:
            description = " ".join(tool.definition.get("description", "").split())
            lines.append(f"- `{tool.name}`: {description[:200]}")
        return "\n".join(lines)


def _describe_result(rule_name: str, call: ToolCall) -> str:
    """Quote a call's result in Markdown."""
    # The fence must be longer than any run of backticks within it.
    longest = max((len(ticks) for ticks in regex.findall("`+", call.for_model)), default=0)
    fence = "`" * max(3, longest + 1)
    return f"By the rule “{rule_name}”, `{call.name}` says:\n\n{fence}\n{call.for_model}\n{fence}"
