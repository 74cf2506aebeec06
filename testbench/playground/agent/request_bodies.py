"""Fitting a chat request to one model: its admin's options, and what it is known to reject."""

import re
from collections.abc import Collection

from registry.lib.jsontext import JsonObject, to_text
from registry.protocol import as_object
from registry.secrets.redaction import Redactor
from testbench.playground.agent import vendors
from testbench.playground.agent.turns import Controls

MAX_OPTIONS_LENGTH = 10_000
NO_REPLY = "(The answer ended here.)"
# Moonshot takes an empty text for a missing one.
NO_REASONING = " "

# The options that the portal can do without, each with its value unless a user chooses another.
DEFAULT_OPTIONS: JsonObject = {
    vendors.SEVERAL_CALLS: Controls.calls_at_once,
    vendors.TEMPERATURE: Controls.temperature,
    vendors.STREAM_OPTIONS: {"include_usage": True},
}

_USERS_CHOICE = "each user sets it below the message box"
_OWN_TOOLS = "the portal offers the tools, and the model chooses among them"
# What an admin cannot set, and why.
_RESERVED_OPTIONS = {
    "model": "the model's name sets it",
    "messages": "the conversation sets it",
    "stream": "the portal always streams",
    "stream_options": "the portal needs it to count tokens",
    "n": "the portal reads only one reply",
    "temperature": _USERS_CHOICE,
    "parallel_tool_calls": _USERS_CHOICE,
    "tools": _OWN_TOOLS,
    "tool_choice": _OWN_TOOLS,
    "functions": _OWN_TOOLS,
    "function_call": _OWN_TOOLS,
}
_OPTION_NAME = re.compile(r"[A-Za-z_][A-Za-z0-9_.-]{0,63}")


def options_fault(options: object) -> str | None:
    """Say why an admin's request options cannot be used. Returns None if they can."""
    if not isinstance(options, dict):
        return "The options must be names with values."
    if len(to_text(options)) > MAX_OPTIONS_LENGTH:
        return f"The options are over the limit of {MAX_OPTIONS_LENGTH:,} characters."
    # Some proxies lift the members of extra_body into the request.
    for name in (*options, *as_object(options.get("extra_body"))):
        if not _OPTION_NAME.fullmatch(name):
            return (
                f"{name[:80]!r} is not a valid name for an option. Use letters, digits, _, . and -."
            )
        # Servers that are written in Go read names in any case.
        if reason := _RESERVED_OPTIONS.get(name.lower()):
            return f"{name} cannot be set here: {reason}."
    for name, value in options.items():
        if Redactor().record({name: value}) != {name: value}:
            return f"{name} seems to hold a secret, and options are neither encrypted nor hidden."
    return None


def fitted(
    request: JsonObject, options: JsonObject, quirks: Collection[str], left_out: Collection[str]
) -> JsonObject:
    """Make the body that is sent. `left_out` names the functions that the model has refused."""
    body = {**options, **request}
    tools = [tool for tool in body.pop("tools", []) if tool["function"]["name"] not in left_out]
    if tools:
        body["tools"] = tools
        if vendors.TOOLS_WITH_REASONING in quirks:
            body.setdefault("reasoning_effort", "none")
    else:
        body.pop(vendors.SEVERAL_CALLS, None)
    for name in DEFAULT_OPTIONS:
        if name in quirks:
            body.pop(name, None)
    if vendors.MISSING_REPLY in quirks:
        body["messages"] = _with_every_reply(body["messages"])
    if vendors.RETURNED_REASONING in quirks:
        body["messages"] = [_without_reasoning(message) for message in body["messages"]]
    elif vendors.MISSING_REASONING in quirks:
        body["messages"] = [_with_reasoning(message) for message in body["messages"]]
    return body


def _with_every_reply(messages: list[JsonObject]) -> list[JsonObject]:
    """Put in a reply where an answer failed or was stopped."""
    filled: list[JsonObject] = []
    for message in messages:
        if message["role"] == "user" and filled and filled[-1]["role"] in ("user", "tool"):
            filled.append({"role": "assistant", "content": NO_REPLY})
        filled.append(message)
    return filled


def _with_reasoning(message: JsonObject) -> JsonObject:
    """Fill in blank reasoning where a reply has none, as when another model gave it."""
    if message["role"] != "assistant" or message.get("reasoning_content"):
        return message
    return message | {"reasoning_content": NO_REASONING}


def _without_reasoning(message: JsonObject) -> JsonObject:
    """Strip a message, or one of its calls."""
    returned = (*vendors.REASONING_TEXTS, vendors.REASONING_BLOCKS, vendors.SIGNATURE)
    bare = {name: value for name, value in message.items() if name not in returned}
    if "tool_calls" in bare:
        bare["tool_calls"] = [_without_reasoning(call) for call in bare["tool_calls"]]
    return bare
