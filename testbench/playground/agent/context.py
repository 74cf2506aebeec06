"""The messages that a model is sent."""

import hashlib
import re
from collections.abc import Sequence

from registry.lib import jsontext
from registry.lib.jsontext import JsonObject
from testbench.playground.agent.turns import Answer, Reply, ToolCall, Turn

NO_RESULT = "Error: the call was interrupted, and its outcome is unknown."

_LEGAL_NAME = re.compile(r"[A-Za-z0-9_-]{1,64}")

Group = list[JsonObject]


def function_name(name: str) -> str:
    """One that every vendor takes. It depends on no other tool, so it never changes."""
    if _LEGAL_NAME.fullmatch(name):
        return name
    digest = hashlib.sha256(name.encode(errors="surrogatepass")).hexdigest()[:6]
    return f"{re.sub(r'[^A-Za-z0-9_-]', '_', name)[:57]}_{digest}"


def messages_for(
    past: Sequence[Turn], turn: Turn, answer: Answer, system_prompt: str, length: int
) -> list[JsonObject]:
    """At most `length` messages, but never fewer than the question and the newest reply need."""
    question, *rounds = _groups(turn, answer, answer.model)
    kept = _newest(rounds, length - 1) or rounds[-1:]
    earlier: list[Group] = []
    if len(kept) == len(rounds):
        groups = [
            g for each in past for g in _groups(each, each.answer_for(answer.model), answer.model)
        ]
        earlier = _newest(groups, length - 1 - sum(map(len, kept)))
        # Some vendors refuse a conversation that starts with the assistant.
        while earlier and earlier[0][0]["role"] != "user":
            del earlier[0]
    system = [{"role": "system", "content": system_prompt}] if system_prompt else []
    return system + [message for group in (*earlier, question, *kept) for message in group]


def _newest(groups: list[Group], room: int) -> list[Group]:
    count = 0
    for group in reversed(groups):
        if (room := room - len(group)) < 0:
            break
        count += 1
    return groups[len(groups) - count :]


def _groups(turn: Turn, answer: Answer | None, model: str) -> list[Group]:
    blocks = [f"[{each.kind}: {each.title}]\n{each.text}\n[end]" for each in turn.insertions]
    question = {"role": "user", "content": "\n\n".join(filter(None, [*blocks, turn.text]))}
    said = [reply for reply in (answer.replies if answer else []) if reply.text or reply.calls]
    is_own = answer is not None and answer.model == model
    return [[question], *(_group(reply, is_own=is_own) for reply in said)]


def _group(reply: Reply, *, is_own: bool) -> Group:
    message: JsonObject = {"role": "assistant", "content": reply.text or None}
    if reply.calls:
        message["tool_calls"] = [
            _call(call) | (call.extra if is_own else {}) for call in reply.calls
        ]
    results = [
        {"role": "tool", "tool_call_id": call.id, "content": call.for_model or NO_RESULT}
        for call in reply.calls
    ]
    return [message, *results]


def _call(call: ToolCall) -> JsonObject:
    # Some vendors refuse the whole conversation for one call whose arguments are no JSON object.
    try:
        is_object = isinstance(jsontext.parse(call.arguments_text), dict)
    except jsontext.InvalidJson:
        is_object = False
    arguments = call.arguments_text if is_object else "{}"
    function = {"name": function_name(call.function), "arguments": arguments}
    return {"id": call.id, "type": "function", "function": function}
