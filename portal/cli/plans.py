"""Writing a plan as text. In a pull request it reads as a diff."""

import difflib
from collections import Counter
from collections.abc import Iterator
from typing import Any

from portal.policies.verbs import VERBS
from registry.lib.jsontext import JsonObject, to_indented_text, to_text

MAX_NAMES = 20
# A longer object is written on several lines, so that the diff shows which part changes.
MAX_CHARACTERS_ON_A_LINE = 100


def lines_of_plan(answer: JsonObject) -> Iterator[str]:
    for change in answer["changes"]:
        yield f"{change['action']} {change['kind']} {change['name']}"
        for field in change["fields"]:
            yield from _lines_of_field(field["path"], field["before"], field["after"])
        yield from (f"    {effect}" for effect in change.get("effects", ()))
        yield ""
    for loss in answer["losses"]:
        yield f"Callers that lose tools: {_listed(loss['callers'])}"
        yield f"-   {_listed(loss['tools'])}"
        yield ""
    for trial in answer["policyTrials"]:
        yield from _lines_of_trial(trial)
        yield ""


def total_of(answer: JsonObject, *, is_plan: bool) -> str:
    counts = Counter(change["action"] for change in answer["changes"])
    if not counts:
        return "No changes. The portal is as the file says."
    if is_plan:
        parts = (f"{counts[action]} to {action}" for action in ("create", "update", "delete"))
        return f"Plan: {', '.join(parts)}. Nothing has changed yet."
    parts = (f"{counts[action]} {action}d" for action in ("create", "update", "delete"))
    return f"Applied: {', '.join(parts)}."


def line_of_problem(file_name: str, problem: JsonObject) -> str:
    place = f"{file_name}:{problem['line']}" if problem["line"] else file_name
    entry = f"{problem['kind']} {problem['name']}: " if problem["kind"] else ""
    return f"{place}: {problem['severity']}: {entry}{problem['message']}"


def _lines_of_field(path: str, before: Any, after: Any) -> Iterator[str]:
    if before == after:
        yield f"+   {path}: another secret value"
        return
    old, new = _as_lines(before), _as_lines(after)
    if len(old) > 1 or len(new) > 1:
        yield f"    {path}:"
        # A unified diff starts with two lines that name files.
        for line in list(difflib.unified_diff(old, new, lineterm="", n=2))[2:]:
            yield "      …" if line.startswith("@@") else f"{line[0]}     {line[1:]}"
        return
    # An empty object says only that its key is there, as for a route's whole bundle.
    for sign, lines in (("-", old), ("+", new)):
        yield from (f"{sign}   {path}: {line}".removesuffix(": {}") for line in lines)


def _as_lines(value: Any) -> list[str]:
    if value is None:
        return []
    if isinstance(value, str):
        return value.splitlines()
    text = to_text(value)
    return [text] if len(text) <= MAX_CHARACTERS_ON_A_LINE else to_indented_text(value).splitlines()


def _lines_of_trial(trial: JsonObject) -> Iterator[str]:
    if "problem" in trial:
        yield f"The policy {trial['name']} was not tried on recent calls. {trial['problem']}"
        return
    yield (
        f"The policy {trial['name']} would have {VERBS[trial['action']]} "
        f"{trial['matched']:,} of the last week's {trial['examined']:,} calls."
    )
    if callers := [f"{caller['name']} ({caller['calls']:,})" for caller in trial["callers"]]:
        yield f"    Callers: {_listed(callers)}"
    if trial["undecided"]:
        yield f"    The records of {trial['undecided']:,} calls lack what it needs to decide."
    if trial["stoppedAt"]:
        yield f"    Time ran out, so calls after {trial['stoppedAt']} are not counted."


def _listed(names: list[str]) -> str:
    more = len(names) - MAX_NAMES
    return ", ".join(names[:MAX_NAMES]) + (f" and {more:,} more" if more > 0 else "")
