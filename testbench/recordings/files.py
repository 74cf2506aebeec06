"""The file of a recording: its format, and reading one that a person may have edited."""

from collections.abc import Iterator
from dataclasses import dataclass
from difflib import SequenceMatcher
from functools import cached_property
from typing import Any

import mcp_types
from pydantic import BaseModel, ValidationError

from registry.lib import jsontext, limits
from registry.lib.documents import InvalidDocument, lines_in, read_document
from registry.lib.jsontext import JsonObject, JsonPath
from registry.protocol import as_object, is_error
from registry.sources import definitions
from testbench.refusals import Refused

FORMAT = "toolwharf-recording"
VERSION = 1
MAX_FILE_BYTES = 128 * limits.MIB
MAX_PROBLEMS = 20
# Comparing texts takes the square of their length.
MAX_COMPARED_LENGTH = 500

# By the member that lists them, the kind of each definition.
LISTS = {
    "tools": "tool",
    "prompts": "prompt",
    "resources": "resource",
    "resourceTemplates": "template",
}
_MEMBERS = ("format", "version", "name", "instructions", "notes", *LISTS, "calls")
_CALL_MEMBERS = ("method", "name", "arguments", "result", "error")
_RESULT_MODELS: dict[str, type[BaseModel]] = {
    "tools/call": mcp_types.CallToolResult,
    "prompts/get": mcp_types.GetPromptResult,
    "resources/read": mcp_types.ReadResourceResult,
}
METHODS = tuple(_RESULT_MODELS)

# A method, a name or a URI, and the text of the arguments.
CallKey = tuple[str, str, str]
Problem = tuple[JsonPath, str]


def key_of(call: JsonObject) -> CallKey:
    """Make the key under which a call is found. It ignores key order, and takes 1.0 for 1."""
    arguments = jsontext.canonical(_with_whole_numbers(call.get("arguments") or {}))
    return call.get("method", "tools/call"), call["name"], arguments


def _with_whole_numbers(value: Any) -> Any:
    if isinstance(value, dict):
        return {name: _with_whole_numbers(member) for name, member in value.items()}
    if isinstance(value, list):
        return list(map(_with_whole_numbers, value))
    return int(value) if isinstance(value, float) and value.is_integer() else value


@dataclass(frozen=True)
class Recording:
    document: JsonObject

    @cached_property
    def calls(self) -> dict[CallKey, JsonObject]:
        return {key_of(call): call for call in self.document.get("calls", [])}

    def listed(self, member: str) -> list[JsonObject]:
        """The definitions in one of the LISTS, as a sync would store them."""
        return self._normalized_lists[member]

    @cached_property
    def _normalized_lists(self) -> dict[str, list[JsonObject]]:
        return {
            member: [
                definitions.normalized(kind, each, []) for each in self.document.get(member, [])
            ]
            for member, kind in LISTS.items()
        }

    def find(
        self, method: str, name: str, arguments: JsonObject | None = None
    ) -> JsonObject | None:
        return self.calls.get(key_of({"method": method, "name": name, "arguments": arguments}))

    def nearest(
        self, method: str, name: str, arguments: JsonObject, count: int
    ) -> list[JsonObject]:
        """The recorded arguments of a tool or a prompt that are most like these."""
        *_, wanted = key_of({"method": method, "name": name, "arguments": arguments})
        matcher = SequenceMatcher(b=wanted[:MAX_COMPARED_LENGTH], autojunk=False)

        def likeness(key: CallKey) -> tuple[int, float]:
            recorded = self.calls[key].get("arguments") or {}
            equal = sum(recorded[each] == arguments[each] for each in recorded.keys() & arguments)
            matcher.set_seq1(key[2][:MAX_COMPARED_LENGTH])
            return equal, matcher.ratio()

        keys = [key for key in self.calls if key[:2] == (method, name)]
        best = sorted(keys, key=likeness, reverse=True)[:count]
        return [self.calls[key].get("arguments") or {} for key in best]


def read_recording(text: str, file_name: str) -> Recording:
    """Raises Refused, with a line for each problem."""
    try:
        document = read_document(text, unique_keys=True)
    except InvalidDocument as error:
        raise Refused(f"{file_name}: It is {error}.") from None
    if as_object(document).get("format") != FORMAT:
        raise Refused(f'{file_name}: It is not a recording, since it lacks "format": "{FORMAT}".')
    if problems := list(_problems_of(document)):
        shown = problems[:MAX_PROBLEMS]
        line_numbers = lines_in(text, [path for path, _ in shown])
        lines = []
        for (path, cause), number in zip(shown, line_numbers, strict=True):
            place = f"{file_name}, line {number}" if number else file_name
            lines.append(f"{place}: {_path_as_text(path)} {cause}.")
        if more := len(problems) - len(shown):
            lines.append(f"There are {more:,} more problems.")
        raise Refused("\n".join(lines))
    return Recording(document)


def _path_as_text(path: JsonPath) -> str:
    steps = (f"[{step}]" if isinstance(step, int) else f".{step[:100]}" for step in path)
    return "".join(steps).removeprefix(".")


def _problems_of(document: JsonObject) -> Iterator[Problem]:
    if document.get("version") != VERSION:
        yield ("version",), f"must be {VERSION}. A newer recording needs a newer Toolwharf"
        return
    yield from _unknown_members(document, _MEMBERS)
    for member in ("name", "instructions"):
        if not isinstance(document.get(member, ""), str):
            yield (member,), "must be a string"
    not_lists = [each for each in (*LISTS, "calls") if not isinstance(document.get(each, []), list)]
    if not_lists:
        yield from (((member,), "must be a list") for member in not_lists)
        return
    names: dict[str, set[str | None]] = {kind: set() for kind in LISTS.values()}
    for member, kind in LISTS.items():
        for position, entry in enumerate(document.get(member, [])):
            name = definitions.identifier(kind, entry)
            if faults := definitions.faults(kind, entry):
                yield (member, position), f"is not a valid {kind}: {'; '.join(faults)}"
            elif name in names[kind]:
                yield (member, position), f"lists {name} a second time"
            names[kind].add(name)
    yield from _problems_of_calls(document.get("calls", []), names)


def _problems_of_calls(calls: list[Any], names: dict[str, set[str | None]]) -> Iterator[Problem]:
    first_places: dict[CallKey, int] = {}
    for position, call in enumerate(calls):
        place = ("calls", position)
        if problems := list(problems_of_call(call)):
            yield from (((*place, *path), cause) for path, cause in problems)
            continue
        key = method, name, _ = key_of(call)
        kind = {"tools/call": "tool", "prompts/get": "prompt"}.get(method)
        if kind and name not in names[kind]:
            yield (*place, "name"), f"is {name[:200]}, and the recording lists no such {kind}"
        elif (first := first_places.setdefault(key, position)) != position:
            yield place, f"has the same arguments as calls[{first}]. Keep one of them"


def problems_of_call(call: Any) -> Iterator[Problem]:
    if not isinstance(call, dict):
        yield (), "must be an object"
        return
    yield from _unknown_members(call, _CALL_MEMBERS)
    method = call.get("method", "tools/call")
    if not isinstance(call.get("name"), str):
        yield ("name",), "must be the name of a tool or a prompt, or a resource's URI"
    if not isinstance(call.get("arguments", {}), dict):
        yield ("arguments",), "must be an object"
    if method not in METHODS:
        yield ("method",), f"must be one of {', '.join(METHODS)}"
    elif ("result" in call) == ("error" in call):
        yield (), "must have either a result or an error"
    elif "error" in call and not is_error(call["error"]):
        yield ("error",), "must have an integer code and a message"
    elif "result" in call:
        yield from _problems_of_result(method, call["result"])


def _problems_of_result(method: str, result: Any) -> Iterator[Problem]:
    if not isinstance(result, dict):
        yield ("result",), "must be an object"
        return
    # A result that is only structured may lack content.
    defaults: JsonObject = {"content": []} if "structuredContent" in result else {}
    try:
        _RESULT_MODELS[method].model_validate(defaults | result, strict=True, by_name=False)
    except ValidationError as error:
        first = error.errors()[0]
        # Below a list's item, the place would name the model of each alternative.
        yield ("result", *first["loc"][:2]), f"is not valid for {method}: {_cause_of(first)}"


def _cause_of(detail: Any) -> str:
    inner = "".join(f"{step}: " for step in detail["loc"][3:])
    return f"{inner}{detail['msg'].lower()}"


def _unknown_members(members: JsonObject, known: tuple[str, ...]) -> Iterator[Problem]:
    for name in members:
        if name not in known:
            yield (name,), f"is not a known member. Use: {', '.join(known)}"
