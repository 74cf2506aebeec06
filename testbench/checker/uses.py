"""The steps that use what is listed. No tool is called but the one that the user names."""

from difflib import get_close_matches

from mcp_types import INVALID_PARAMS, METHOD_NOT_FOUND

from registry import protocol
from registry.lib.jsontext import JsonObject
from registry.lib.schemas import SchemaCheck
from registry.protocol import as_object, first_text
from registry.protocol.routing_headers import mirrored_parameters
from testbench.checker.grading import Examination, Skip
from testbench.checker.lists import counted
from testbench.raw_client.channels import StreamableChannel
from testbench.raw_client.client import Reply, quoted
from testbench.raw_client.faults import Fault

NOTHING = "toolwharf-no-such-thing"


def _check_complete(exam: Examination, method: str, reply: Reply) -> None:
    if reply.result.get("resultType") == "input_required":
        raise Skip("It asks for input, which the checker cannot give.")
    exam.check_shape(method, reply.result)


def _count(result: JsonObject, member: str, noun: str) -> str:
    return counted(len(found) if isinstance(found := result.get(member), list) else 0, noun)


async def tool_call(exam: Examination) -> str:
    if not (name := exam.options.tool):
        raise Skip("No tool was named to call.")
    tools = {tool["name"]: tool for tool in exam.listed.get("tools", [])}
    schema = as_object(tools.get(name, {}).get("inputSchema"))
    has_headers = exam.client.is_modern and isinstance(exam.client.channel, StreamableChannel)
    reply = await exam.client.ask(
        "tools/call",
        {"name": name, "arguments": exam.options.arguments},
        mirrored=mirrored_parameters(schema) if has_headers else None,
    )
    result, near = reply.result, get_close_matches(name, tools, n=1)
    unlisted = (
        "" if name in tools else " It is not listed." + "".join(f" Did you mean {n}?" for n in near)
    )
    if reply.is_error:
        raise Fault("tool-call", f"{name} gave {reply.summary}.{unlisted}")
    _check_complete(exam, "tools/call", reply)
    if result.get("isError"):
        raise Fault(
            "tool-call", f"{name} gave isError: {quoted(first_text(result), 500)}{unlisted}"
        )
    _check_structure(exam, tools.get(name, {}).get("outputSchema"), result)
    return f"{name} gave {_count(result, 'content', 'block')}"


def _check_structure(exam: Examination, schema: object, result: JsonObject) -> None:
    if "structuredContent" not in result:
        if isinstance(schema, dict):
            exam.find(
                "structured-content", "The tool has an outputSchema, but gave no such content."
            )
        return
    for violation in SchemaCheck(as_object(schema)).violations(result["structuredContent"]):
        exam.find("structured-content", f"It does not fit the outputSchema: {violation}.")
    blocks = result["content"] if isinstance(result.get("content"), list) else []
    if not any(as_object(block).get("type") == "text" for block in blocks):
        exam.find("structured-text", "The result has structuredContent, but no text block.")


async def resource_read(exam: Examination) -> str:
    if not (listed := exam.listed.get("resources")):
        raise Skip("It lists no resources.")
    uri = listed[0]["uri"]
    reply = await exam.client.ask("resources/read", {"uri": uri})
    if reply.is_error:
        raise Fault("listed-works", f"Reading {quoted(uri)} gave {reply.summary}.")
    _check_complete(exam, "resources/read", reply)
    missing = await exam.probe("unknown-resource", "resources/read", {"uri": f"{NOTHING}://here"})
    code = INVALID_PARAMS if exam.client.is_modern else protocol.RESOURCE_NOT_FOUND
    if missing.code != code:
        exam.find("unknown-resource", f"It answered an unknown URI with {missing.summary}.")
    return f"{uri[:200]} gave {_count(reply.result, 'contents', 'part')}"


def _arguments(prompt: JsonObject, *, only_required: bool) -> list[str]:
    stated = prompt["arguments"] if isinstance(prompt.get("arguments"), list) else []
    wanted = (each for each in map(as_object, stated) if each.get("required") or not only_required)
    return [each["name"] for each in wanted if isinstance(each.get("name"), str)]


async def prompt(exam: Examination) -> str:
    if not (listed := exam.listed.get("prompts")):
        raise Skip("It lists no prompts.")
    simplest = min(listed, key=lambda each: len(_arguments(each, only_required=True)))
    name, made_up = simplest["name"], dict.fromkeys(_arguments(simplest, only_required=True), "1")
    reply = await exam.client.ask("prompts/get", {"name": name, "arguments": made_up})
    if reply.is_error and made_up and reply.code != METHOD_NOT_FOUND:
        raise Skip(f"{quoted(name)} did not take made-up arguments: {reply.summary}.")
    if reply.is_error:
        raise Fault("listed-works", f"Getting {quoted(name)} gave {reply.summary}.")
    _check_complete(exam, "prompts/get", reply)
    missing = await exam.probe("unknown-prompt", "prompts/get", {"name": NOTHING})
    if missing.code != INVALID_PARAMS:
        exam.find("unknown-prompt", f"It answered an unknown name with {missing.summary}.")
    return f"{name[:200]} gave {_count(reply.result, 'messages', 'message')}"


async def other_capabilities(exam: Examination) -> str:
    tries: dict[str, tuple[str, JsonObject]] = {}
    if exam.declares("logging") and not exam.client.is_modern:
        tries["logging"] = "logging/setLevel", {"level": "error"}
    for each in exam.listed.get("prompts", []) if exam.declares("completions") else ():
        for argument in _arguments(each, only_required=False)[:1]:
            reference = {"type": "ref/prompt", "name": each["name"]}
            params = {"ref": reference, "argument": {"name": argument, "value": ""}}
            tries.setdefault("completions", ("completion/complete", params))
    if not tries:
        raise Skip("It declares no logging or completions to try.")
    for capability, (method, params) in tries.items():
        reply = await exam.client.ask(method, params)
        if reply.code == METHOD_NOT_FOUND:
            exam.find("capability", f"It declares {capability}, but {method} gave {reply.summary}.")
        elif capability == "completions" and not reply.is_error:
            exam.check_shape(method, reply.result)
    return ", ".join(tries)
