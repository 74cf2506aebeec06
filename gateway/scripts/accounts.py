"""Telling an agent which of a script's calls had run, so that it repeats no write by mistake."""

from collections import Counter
from itertools import islice
from typing import Any

from registry.lib.large_json.writing import start_of
from registry.protocol import as_object
from registry.sources.base import ScriptCall

# Up to this many calls are listed with their arguments. Further ones are only counted.
MAX_CALLS_LISTED = 30
MAX_ARGUMENTS_LISTED = 8
VALUE_CHARACTERS = 100

_ADVICE = "Do not repeat one that changes something:"
_SAVED_ADVICE = (
    "Calling this tool again starts it from the beginning, and repeats them. "
    "If one of them changes something, ask your user before you do:"
)


def summary_of(arguments: Any) -> str:
    """Each value is cut by itself, so that a file's content leaves room for its path."""
    members = islice(as_object(arguments).items(), MAX_ARGUMENTS_LISTED)
    return "{" + ",".join(f"{_start(name)}:{_start(value)}" for name, value in members) + "}"


def _start(value: Any) -> str:
    text = start_of(value, VALUE_CHARACTERS + 1)
    return text if len(text) <= VALUE_CHARACTERS else f"{text[:VALUE_CHARACTERS]}…"


def account_of(calls: list[ScriptCall], *, is_saved: bool) -> str:
    """The caller of a saved tool can neither see its code, nor leave out a part of it."""
    calls = [call for call in calls if call.may_have_run]
    if not calls:
        return "No call has run."
    listed = [] if is_saved else calls
    if len(listed) > MAX_CALLS_LISTED:
        listed = [call for call in listed if not call.is_read_only][:MAX_CALLS_LISTED]
    lines = [f"These calls have run already. {_SAVED_ADVICE if is_saved else _ADVICE}"]
    lines += [f"- {call.name} {call.arguments}: {_ending_of(call)}" for call in listed]
    counts = Counter((call.name, _ending_of(call)) for call in calls if call not in listed)
    for (name, ending), count in counts.items():
        times = f", {count} times" if count > 1 else ""
        lines.append(f"- {name}{times}: {ending}")
    return "\n".join(lines)


def _ending_of(call: ScriptCall) -> str:
    if call.outcome in ("tool_error", "error"):
        return "failed"
    return "ok" if call.outcome == "ok" else "outcome unknown"
