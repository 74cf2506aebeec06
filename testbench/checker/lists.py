"""The steps that read the lists, and judge what the tools' definitions say."""

import asyncio
from collections import Counter

from mcp_types import INVALID_PARAMS, METHOD_NOT_FOUND

from registry import protocol
from registry.lib import jsontext
from registry.lib.jsontext import JsonObject
from registry.lib.schemas import loose_references, schema_fault
from testbench.checker.grading import CheckContext, Skip
from testbench.playground.agent.vendors import LEGAL_TOOL_NAME
from testbench.raw_client.client import quoted
from testbench.raw_client.pagination import later_pages
from testbench.raw_client.violations import Violation

# About 2,500 tokens.
LARGE_TOOL_BYTES = 10_000

# The member that identifies an entry of each list, where it is not "name".
_KEYS = {"resources": "uri", "resourceTemplates": "uriTemplate"}


def counted(number: int, noun: str) -> str:
    return f"1 {noun}" if number == 1 else f"{number:,} {noun}s"


async def tools(context: CheckContext) -> str:
    return await _read_list(context, "tools/list", "tool")


async def prompts(context: CheckContext) -> str:
    return await _read_list(context, "prompts/list", "prompt")


async def resources(context: CheckContext) -> str:
    summary = await _read_list(context, "resources/list", "resource")
    if context.declares("resources"):
        templates = await _read_list(context, "resources/templates/list", "template")
        summary += f"; {templates}"
    return summary


async def _read_list(context: CheckContext, method: str, noun: str) -> str:
    """Read and check a list, keep its entries for later steps, and return a summary."""
    member = protocol.LISTS[method]
    capability = method.partition("/")[0]
    if not context.declares(capability):
        return await _try_undeclared(context, method, noun)
    first = await context.client.ask(method)
    if first.is_error and noun == "template" and first.code == METHOD_NOT_FOUND:
        return counted(0, noun)
    if first.is_error:
        raise Violation(
            "capability", f"It declares {capability}, but {method} gave {first.summary}."
        )
    pages = [first.result]
    async for page in later_pages(context.client, method, {}, first):
        pages.append(page)
    entries: list[JsonObject] = []
    context.listed[member] = entries
    for page in pages:
        await asyncio.to_thread(context.check_shape, method, page)
        entries += _entries(page, member)
    key = _KEYS.get(member, "name")
    for name, times in Counter(entry[key] for entry in entries).items():
        if times > 1:
            context.add_violation("unique-names", f"{quoted(name)} is listed {times} times.")
    if len(pages) == 1:
        return counted(len(entries), noun)
    reply = await context.probe("invalid-cursor", method, {"cursor": "toolwharf-no-such-cursor"})
    if reply.code != INVALID_PARAMS:
        context.add_violation(
            "invalid-cursor", f"It answered a made-up cursor with {reply.summary}."
        )
    return f"{counted(len(entries), noun)} on {len(pages):,} pages"


async def _try_undeclared(context: CheckContext, method: str, noun: str) -> str:
    """Ask for a list that the server does not declare. It may refuse, or not answer at all."""
    member = protocol.LISTS[method]
    try:
        reply = await context.probe("silence", method)
        entries = _entries(reply.result, member)
    except Violation as violation:
        if violation.rule != "silence":
            raise
        entries = []
    if not entries:
        return f"no {noun}s, as it declares"
    context.listed[member] = entries
    context.add_violation("capability", f"It lists {member}, but does not declare that capability.")
    return counted(len(entries), noun)


def _entries(page: JsonObject, member: str) -> list[JsonObject]:
    """Get the entries of a page that have a name or a URI."""
    key = _KEYS.get(member, "name")
    entries = map(protocol.as_object, protocol.as_list(page.get(member)))
    return [entry for entry in entries if isinstance(entry.get(key), str)]


def _listed_tools(context: CheckContext) -> list[JsonObject]:
    if listed := context.listed.get("tools"):
        return listed
    raise Skip("It lists no tools.")


async def schemas(context: CheckContext) -> str:
    listed = _listed_tools(context)

    def check_all() -> None:
        for tool in listed:
            _check_schema(context, tool, "inputSchema", "input-schema", must_be_object=True)
            if "outputSchema" in tool:
                is_legacy = not context.client.is_modern
                _check_schema(
                    context, tool, "outputSchema", "output-schema", must_be_object=is_legacy
                )

    await asyncio.to_thread(check_all)
    with_output = [tool for tool in listed if "outputSchema" in tool]
    return f"{len(listed):,} for input, {len(with_output):,} for output"


def _check_schema(
    context: CheckContext, tool: JsonObject, member: str, rule: str, *, must_be_object: bool
) -> None:
    schema = tool.get(member)
    whose = f"The {member} of {quoted(tool['name'])}"
    if not isinstance(schema, dict):
        context.add_violation(
            rule, f"{whose} is {quoted(schema) if member in tool else 'missing'}."
        )
    elif problem := schema_fault(schema):
        context.add_violation(rule, f"{whose} is not a valid schema: {problem}.")
    elif loose := [each for each in loose_references(schema) if each.startswith("#")]:
        context.add_violation(rule, f"{whose} refers to {quoted(loose[0])}, which is not there.")
    elif must_be_object and schema.get("type") != "object":
        context.add_violation(
            rule, f'{whose} has the type {quoted(schema.get("type"))}, not "object".'
        )


async def advice(context: CheckContext) -> str:
    """Check that the tools' names, descriptions and sizes suit an agent."""
    total = 0
    for tool in _listed_tools(context):
        name = quoted(tool["name"])
        size = len(jsontext.encode(tool))
        total += size
        if not LEGAL_TOOL_NAME.fullmatch(tool["name"]):
            context.add_violation("tool-name", f"Some vendors reject the name {name}.")
        if not str(tool.get("description") or "").strip():
            context.add_violation("tool-description", f"{name} has no description.")
        if size > LARGE_TOOL_BYTES:
            context.add_violation("tool-size", f"The definition of {name} has {size:,} bytes.")
    return f"{total:,} bytes of definitions"
