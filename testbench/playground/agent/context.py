"""Building the messages that a model is sent, trimmed to the conversation's context length."""

import hashlib
import re
from collections.abc import Collection, Sequence

from registry.lib import jsontext
from registry.lib.jsontext import JsonObject
from testbench.playground.agent.turns import Answer, Reply, ToolCall, Turn
from testbench.playground.agent.vendors import LEGAL_TOOL_NAME

NO_RESULT = "Error: the call was interrupted, and its outcome is unknown."

# Messages that are kept or trimmed together: the user's, or a reply with its calls' results.
MessageGroup = list[JsonObject]


def function_name(name: str) -> str:
    """Return a name for a tool that every vendor accepts.

    It depends on no other tool, so it stays the same from turn to turn.
    """
    if LEGAL_TOOL_NAME.fullmatch(name):
        return name
    legal_part = re.sub(r"[^A-Za-z0-9_-]", "_", name)[:57]
    digest = hashlib.sha256(name.encode(errors="surrogatepass")).hexdigest()[:6]
    return f"{legal_part}_{digest}"


def messages_for(
    past: Sequence[Turn],
    turn: Turn,
    answer: Answer,
    system_prompt: str,
    length: int,
    former_names: Collection[str] = (),
) -> list[JsonObject]:
    """Build the messages for the next request in an answer.

    The system prompt is followed by the newest `length` messages. The turn's own message and the
    newest reply are always sent, even if they need more than that. The model's earlier answers may
    be stored under its `former_names`.
    """
    model_names = {answer.model, *former_names}
    # The user's message takes one place.
    room = length - 1
    rounds = _reply_groups(answer, model_names)
    kept_rounds = _newest_that_fit(rounds, room) or rounds[-1:]
    groups = [[_user_message(turn)], *kept_rounds]
    if len(kept_rounds) == len(rounds):
        room -= sum(len(group) for group in kept_rounds)
        groups = _past_groups(past, model_names, room) + groups
    messages = [{"role": "system", "content": system_prompt}] if system_prompt else []
    for group in groups:
        messages.extend(group)
    return messages


def _past_groups(past: Sequence[Turn], model_names: set[str], room: int) -> list[MessageGroup]:
    groups = []
    for turn in past:
        groups.append([_user_message(turn)])
        if answer := turn.answer_for(model_names):
            groups.extend(_reply_groups(answer, model_names))
    kept = _newest_that_fit(groups, room)
    # Some vendors refuse a conversation that starts with the assistant.
    while kept and kept[0][0]["role"] != "user":
        del kept[0]
    return kept


def _newest_that_fit(groups: list[MessageGroup], room: int) -> list[MessageGroup]:
    """Return as many of the last groups as have at most `room` messages together."""
    kept = []
    for group in reversed(groups):
        room -= len(group)
        if room < 0:
            break
        kept.append(group)
    kept.reverse()
    return kept


def user_text(turn: Turn) -> str:
    """What the user has said, after the prompts and resources that they have inserted."""
    paragraphs = [
        f"[{insertion.kind}: {insertion.title}]\n{insertion.text}\n[end]"
        for insertion in turn.insertions
    ]
    if turn.text:
        paragraphs.append(turn.text)
    return "\n\n".join(paragraphs)


def _user_message(turn: Turn) -> JsonObject:
    return {"role": "user", "content": user_text(turn)}


def _reply_groups(answer: Answer, model_names: set[str]) -> list[MessageGroup]:
    """Turn an answer's replies into messages for a model, which may not be the one that gave it."""
    is_own = answer.model in model_names
    return [_reply_group(reply, is_own=is_own) for reply in answer.replies if not reply.is_empty]


def _reply_group(reply: Reply, *, is_own: bool) -> MessageGroup:
    message: JsonObject = {"role": "assistant", "content": reply.text or None}
    # Reasoning goes back only to the model that wrote it. Another may refuse it.
    if is_own:
        message |= reply.extra
        if reply.thinking:
            message["content"] = _content_with_thinking(reply)
    if reply.calls:
        message["tool_calls"] = [_tool_call_member(call, is_own=is_own) for call in reply.calls]
    results = [
        {"role": "tool", "tool_call_id": call.id, "content": call.for_model or NO_RESULT}
        for call in reply.calls
    ]
    return [message, *results]


def _content_with_thinking(reply: Reply) -> list[JsonObject]:
    thinking = {"type": "thinking", "thinking": [{"type": "text", "text": reply.thinking}]}
    return [thinking, {"type": "text", "text": reply.text}] if reply.text else [thinking]


def _tool_call_member(call: ToolCall, *, is_own: bool) -> JsonObject:
    # Some vendors refuse the whole conversation for one call whose arguments are no JSON object.
    try:
        is_object = isinstance(jsontext.parse(call.arguments_text), dict)
    except jsontext.InvalidJson:
        is_object = False
    arguments = call.arguments_text if is_object else "{}"
    function = {"name": function_name(call.function), "arguments": arguments}
    member = {"id": call.id, "type": "function", "function": function}
    # A vendor's extra members mean something only to the model that made the call.
    return member | call.extra if is_own else member
