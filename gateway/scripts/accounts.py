"""The part of a script's error that lists the calls which had run."""

from collections import Counter

from registry.sources.base import ScriptCall

# So many calls are listed with the start of their arguments. Further ones are only counted.
MAX_CALLS_LISTED = 30
LISTED_ARGUMENTS_CHARACTERS = 100


def account_of(calls: list[ScriptCall], *, with_arguments: bool) -> str:
    """List the calls that have run, so that the agent does not repeat one by mistake."""
    calls = [call for call in calls if call.may_have_run]
    if not calls:
        return "No call has run."
    lines = ["These calls have run already. Do not repeat one that changes something:"]
    listed = MAX_CALLS_LISTED if with_arguments else 0
    for call in calls[:listed]:
        is_cut = len(call.arguments) > LISTED_ARGUMENTS_CHARACTERS
        arguments = call.arguments[:LISTED_ARGUMENTS_CHARACTERS] + "…" * is_cut
        lines.append(f"- {call.name} {arguments}: {_ending_of(call)}")
    counts = Counter((call.name, _ending_of(call)) for call in calls[listed:])
    for (name, ending), count in counts.items():
        lines.append(f"- {name}{f', {count} times' if count > 1 else ''}: {ending}")
    return "\n".join(lines)


def _ending_of(call: ScriptCall) -> str:
    if call.outcome in ("tool_error", "error"):
        return "failed"
    return "ok" if call.outcome == "ok" else "outcome unknown"
