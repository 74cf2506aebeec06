"""Making a recording from call records. It holds nothing that those do not."""

from collections import Counter
from collections.abc import Iterable
from functools import cache
from itertools import chain

from gateway.models import Call, CallQuerySet
from gateway.records.bodies import CUT
from registry.catalog.catalogs import Catalog
from registry.lib import limits
from registry.lib.jsontext import JsonObject, to_text
from registry.lib.schemas import SchemaCheck
from registry.masking.mask import MASKED
from registry.secrets.redaction import REDACTED
from testbench.history.comparison import without_modern_members
from testbench.history.recorded_calls import parse_body
from testbench.recordings.files import FORMAT, VERSION, CallKey, key_of, problems_of_call

# Records are read newest first, until either of these limits is reached.
MAX_RECORDS = 10_000
MAX_CHARACTERS = 16 * limits.MIB
# How many of a tool's newest calls an ask case searches for a recorded result.
MAX_RECORDS_OF_A_TOOL = 200

# The outcomes whose reply is the upstream's own final answer, and not the gateway's.
ANSWERED = (Call.Outcome.OK, Call.Outcome.TOOL_ERROR, Call.Outcome.ERROR)


class _Unusable(Exception):
    """The message completes "Calls that are left out, since …"."""


def recording_of(catalog: Catalog, batches: Iterable[list[Call]]) -> JsonObject:
    """`catalog` is the reader's at the bundle's own URL. The calls come newest first."""
    bundle = catalog.reachable[catalog.target.name]
    calls: dict[CallKey, JsonObject] = {}
    left_out = Counter[str]()
    notes = []
    characters = 0
    for count, call in enumerate(chain.from_iterable(batches)):
        if count >= MAX_RECORDS or characters >= MAX_CHARACTERS:
            oldest = f"{call.started_at:%F %T} UTC"
            notes.append(f"The recording is full, so it has no call from before {oldest}.")
            break
        try:
            _require_listed(call, catalog)
            entry = _entry_of(call)
        except _Unusable as reason:
            left_out[str(reason)] += 1
            continue
        # Of equal calls, the newest is kept.
        if (key := key_of(entry)) not in calls:
            calls[key] = entry
            characters += len(call.arguments) + len(call.reply)
    notes += [f"Calls that are left out, since {why}: {n:,}." for why, n in left_out.items()]
    tools = {tool["name"]: tool for tool in catalog.tools.listed}
    for name in _tools_with_masked_structure(tools, calls.values()):
        tools[name] = {key: value for key, value in tools[name].items() if key != "outputSchema"}
        notes.append(f"{name} has no outputSchema here, since its masked results would break it.")
    if masked := sum(_has_marker(arguments) for _, _, arguments in calls):
        notes.append(
            f"Calls whose arguments are masked, and so match only the masked text: {masked:,}."
        )
    return {
        "format": FORMAT,
        "version": VERSION,
        "name": bundle.id,
        "notes": notes,
        "instructions": bundle.contents.instructions,
        "tools": list(tools.values()),
        "prompts": catalog.prompts.listed,
        "resources": catalog.resources.listed,
        "resourceTemplates": catalog.resources.templates,
        # In a fixed order, so that a new download shows in git only what has changed.
        "calls": [calls[key] for key in sorted(calls)],
    }


def recorded_result(calls: CallQuerySet, tool: str, arguments: JsonObject) -> JsonObject | None:
    """Find what a tool last returned for equal arguments, among some calls of its bundle."""
    wanted = key_of({"name": tool, "arguments": arguments})
    of_tool = calls.filter(method="tools/call", name=tool, outcome=Call.Outcome.OK)
    for call in of_tool.order_by("-started_at")[:MAX_RECORDS_OF_A_TOOL]:
        try:
            entry = _entry_of(call)
        except _Unusable:
            continue
        if key_of(entry) == wanted:
            return dict(entry["result"])
    return None


def _has_marker(text: str) -> bool:
    return MASKED in text or REDACTED in text


def _tools_with_masked_structure(
    tools: dict[str, JsonObject], calls: Iterable[JsonObject]
) -> list[str]:
    """Find the tools whose recorded results have a marker where their schema allows none."""
    checks = cache(lambda name: SchemaCheck(tools[name].get("outputSchema") or {}))
    found: list[str] = []
    for call in calls:
        structured = call.get("result", {}).get("structuredContent")
        is_doubtful = call["method"] == "tools/call" and _has_marker(to_text(structured))
        if (
            is_doubtful
            and call["name"] not in found
            and checks(call["name"]).violations(structured)
        ):
            found.append(call["name"])
    return found


def _require_listed(call: Call, catalog: Catalog) -> None:
    names = {"tools/call": catalog.tools, "prompts/get": catalog.prompts}.get(call.method)
    if names is not None and call.name not in names.exposed:
        raise _Unusable("their tool or prompt is not listed now")


def _entry_of(call: Call) -> JsonObject:
    if not (call.arguments and call.reply):
        raise _Unusable("their bodies were not kept")
    if CUT.search(call.arguments) or CUT.search(call.reply):
        raise _Unusable("their records are cut")
    entry = {"method": call.method, "name": call.name, "arguments": parse_body(call.arguments)}
    member = "error" if call.outcome == Call.Outcome.ERROR else "result"
    entry[member] = without_modern_members(parse_body(call.reply))
    if any(problems_of_call(entry)):
        raise _Unusable("their answers break the protocol")
    return entry
