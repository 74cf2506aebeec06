"""The steps that read the lists, and judge what the tools' definitions say."""

import asyncio
import re
from collections import Counter

from mcp_types import INVALID_PARAMS, METHOD_NOT_FOUND

from registry import protocol
from registry.lib import jsontext
from registry.lib.jsontext import JsonObject
from registry.lib.schemas import loose_references, schema_fault
from testbench.checker.grading import Examination, Skip
from testbench.raw_client.client import quoted
from testbench.raw_client.faults import Fault
from testbench.raw_client.pages import later_pages

VENDOR_NAME = re.compile(r"[A-Za-z0-9_-]{1,64}")
# About 2,500 tokens.
LARGE_TOOL_BYTES = 10_000

_KEYS = {"resources": "uri", "resourceTemplates": "uriTemplate"}


def counted(number: int, noun: str) -> str:
    return f"{number:,} {noun}{'s' * (number != 1)}"


async def tools(exam: Examination) -> str:
    return await _read_list(exam, "tools/list", "tool")


async def prompts(exam: Examination) -> str:
    return await _read_list(exam, "prompts/list", "prompt")


async def resources(exam: Examination) -> str:
    summary = await _read_list(exam, "resources/list", "resource")
    if exam.declares("resources"):
        summary += f"; {await _read_list(exam, 'resources/templates/list', 'template')}"
    return summary


async def _read_list(exam: Examination, method: str, noun: str) -> str:
    member, capability = protocol.LISTS[method], method.partition("/")[0]
    if not exam.declares(capability):
        return await _try_undeclared(exam, method, noun)
    first = await exam.client.ask(method)
    if first.is_error and noun == "template" and first.code == METHOD_NOT_FOUND:
        return counted(0, noun)
    if first.is_error:
        raise Fault("capability", f"It declares {capability}, but {method} gave {first.summary}.")
    pages = [first.result, *[page async for page in later_pages(exam.client, method, {}, first)]]
    entries = exam.listed[member] = []
    for page in pages:
        await asyncio.to_thread(exam.check_shape, method, page)
        entries += _entries(page, member)
    for name, times in Counter(each[_KEYS.get(member, "name")] for each in entries).items():
        if times > 1:
            exam.find("unique-names", f"{quoted(name)} is listed {times} times.")
    if len(pages) == 1:
        return counted(len(entries), noun)
    reply = await exam.probe("invalid-cursor", method, {"cursor": "toolwharf-no-such-cursor"})
    if reply.code != INVALID_PARAMS:
        exam.find("invalid-cursor", f"It answered a made-up cursor with {reply.summary}.")
    return f"{counted(len(entries), noun)} on {len(pages):,} pages"


async def _try_undeclared(exam: Examination, method: str, noun: str) -> str:
    member = protocol.LISTS[method]
    try:
        entries = _entries((await exam.probe("silence", method)).result, member)
    except Fault as fault:
        if fault.rule != "silence":
            raise
        entries = []
    if not entries:
        return f"no {noun}s, as it declares"
    exam.listed[member] = entries
    exam.find("capability", f"It lists {member}, but does not declare that capability.")
    return counted(len(entries), noun)


def _entries(page: JsonObject, member: str) -> list[JsonObject]:
    """Those that have a name to go by."""
    listed, key = page.get(member), _KEYS.get(member, "name")
    entries = map(protocol.as_object, listed if isinstance(listed, list) else [])
    return [entry for entry in entries if isinstance(entry.get(key), str)]


def _listed_tools(exam: Examination) -> list[JsonObject]:
    if listed := exam.listed.get("tools"):
        return listed
    raise Skip("It lists no tools.")


async def schemas(exam: Examination) -> str:
    listed = _listed_tools(exam)

    def check_all() -> None:
        for tool in listed:
            _check_schema(exam, tool, "inputSchema", "input-schema", must_be_object=True)
            if "outputSchema" in tool:
                is_legacy = not exam.client.is_modern
                _check_schema(exam, tool, "outputSchema", "output-schema", must_be_object=is_legacy)

    await asyncio.to_thread(check_all)
    return (
        f"{len(listed):,} for input, {sum('outputSchema' in tool for tool in listed):,} for output"
    )


def _check_schema(
    exam: Examination, tool: JsonObject, member: str, rule: str, *, must_be_object: bool
) -> None:
    schema, whose = tool.get(member), f"The {member} of {quoted(tool['name'])}"
    if not isinstance(schema, dict):
        exam.find(rule, f"{whose} is {quoted(schema) if member in tool else 'missing'}.")
    elif fault := schema_fault(schema):
        exam.find(rule, f"{whose} is not a valid schema: {fault}.")
    elif loose := [each for each in loose_references(schema) if each.startswith("#")]:
        exam.find(rule, f"{whose} refers to {quoted(loose[0])}, which is not there.")
    elif must_be_object and schema.get("type") != "object":
        exam.find(rule, f'{whose} has the type {quoted(schema.get("type"))}, not "object".')


async def advice(exam: Examination) -> str:
    listed, total = _listed_tools(exam), 0
    for tool in listed:
        name, size = quoted(tool["name"]), len(jsontext.encode(tool))
        total += size
        if not VENDOR_NAME.fullmatch(tool["name"]):
            exam.find("tool-name", f"Some vendors reject the name {name}.")
        if not str(tool.get("description") or "").strip():
            exam.find("tool-description", f"{name} has no description.")
        if size > LARGE_TOOL_BYTES:
            exam.find("tool-size", f"The definition of {name} has {size:,} bytes.")
    return f"{total:,} bytes of definitions"
