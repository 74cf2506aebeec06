"""The steps that use what is listed. No tool is called but the one that the user names."""

from difflib import get_close_matches

from mcp_types import INVALID_PARAMS, METHOD_NOT_FOUND

from registry import protocol
from registry.lib.jsontext import JsonObject
from registry.lib.schemas import SchemaCheck
from registry.protocol import as_list, as_object, first_text, tasks
from registry.protocol.routing_headers import mirrored_parameters
from testbench.checker.grading import CheckContext, Skip
from testbench.checker.lists import counted
from testbench.checker.tasks import call_as_task
from testbench.raw_client.channels import StreamableHttpChannel
from testbench.raw_client.client import RpcReply, quoted
from testbench.raw_client.task_calls import declares_tasks
from testbench.raw_client.violations import Violation

UNKNOWN_NAME = "toolwharf-no-such-thing"


def _check_result(context: CheckContext, method: str, reply: RpcReply) -> None:
    if reply.result.get("resultType") == "input_required":
        raise Skip("It asks for input, which the checker cannot give.")
    context.check_shape(method, reply.result)


def _count(result: JsonObject, member: str, noun: str) -> str:
    return counted(len(as_list(result.get(member))), noun)


async def tool_call(context: CheckContext) -> str:
    name = context.options.tool
    if not name:
        raise Skip("No tool was named to call.")
    tools = {tool["name"]: tool for tool in context.listed.get("tools", [])}
    schema = as_object(tools.get(name, {}).get("inputSchema"))
    has_headers = context.client.is_modern and isinstance(
        context.client.channel, StreamableHttpChannel
    )
    params = {"name": name, "arguments": context.options.arguments}
    mirrored = mirrored_parameters(schema) if has_headers else None
    was_task = False
    is_offered = context.client.is_modern or tasks.support_of(tools.get(name, {}))
    if declares_tasks(context.client) and is_offered and context.options.takes_task:
        reply, was_task = await call_as_task(context, params, mirrored)
    else:
        reply = await context.client.ask("tools/call", params, mirrored=mirrored)
    result = reply.result
    hint = _hint_if_unlisted(name, list(tools))
    if reply.is_error:
        raise Violation("tool-call", f"{name} gave {reply.summary}.{hint}")
    _check_result(context, "tools/call", reply)
    if result.get("isError"):
        raise Violation(
            "tool-call", f"{name} gave isError: {quoted(first_text(result), 500)}{hint}"
        )
    _check_structure(context, tools.get(name, {}).get("outputSchema"), result)
    summary = f"{name} gave {_count(result, 'content', 'block')}"
    return f"{summary}, as a task" if was_task else summary


def _hint_if_unlisted(name: str, listed: list[str]) -> str:
    if name in listed:
        return ""
    if similar := get_close_matches(name, listed, n=1):
        return f" It is not listed. Did you mean {similar[0]}?"
    return " It is not listed."


def _check_structure(context: CheckContext, schema: object, result: JsonObject) -> None:
    if "structuredContent" not in result:
        if isinstance(schema, dict):
            context.add_violation(
                "structured-content", "The tool has an outputSchema, but gave no structuredContent."
            )
        return
    for mismatch in SchemaCheck(as_object(schema)).violations(result["structuredContent"]):
        context.add_violation(
            "structured-content", f"It does not fit the outputSchema: {mismatch}."
        )
    blocks = as_list(result.get("content"))
    if not any(as_object(block).get("type") == "text" for block in blocks):
        context.add_violation(
            "structured-text", "The result has structuredContent, but no text block."
        )


async def resource_read(context: CheckContext) -> str:
    listed = context.listed.get("resources")
    if not listed:
        raise Skip("It lists no resources.")
    uri = listed[0]["uri"]
    reply = await context.client.ask("resources/read", {"uri": uri})
    if reply.is_error:
        raise Violation("listed-works", f"Reading {quoted(uri)} gave {reply.summary}.")
    _check_result(context, "resources/read", reply)
    missing = await context.probe(
        "unknown-resource", "resources/read", {"uri": f"{UNKNOWN_NAME}://here"}
    )
    code = protocol.not_found_code(context.client.era)
    if missing.code != code:
        context.add_violation(
            "unknown-resource", f"It answered an unknown URI with {missing.summary}."
        )
    return f"{uri[:200]} gave {_count(reply.result, 'contents', 'part')}"


def _argument_names(prompt: JsonObject, *, only_required: bool) -> list[str]:
    arguments = [as_object(each) for each in as_list(prompt.get("arguments"))]
    if only_required:
        arguments = [each for each in arguments if each.get("required")]
    return [each["name"] for each in arguments if isinstance(each.get("name"), str)]


async def prompt(context: CheckContext) -> str:
    listed = context.listed.get("prompts")
    if not listed:
        raise Skip("It lists no prompts.")
    simplest = min(listed, key=lambda each: len(_argument_names(each, only_required=True)))
    name = simplest["name"]
    made_up = dict.fromkeys(_argument_names(simplest, only_required=True), "1")
    reply = await context.client.ask("prompts/get", {"name": name, "arguments": made_up})
    if reply.is_error and made_up and reply.code != METHOD_NOT_FOUND:
        raise Skip(f"{quoted(name)} did not take made-up arguments: {reply.summary}.")
    if reply.is_error:
        raise Violation("listed-works", f"Getting {quoted(name)} gave {reply.summary}.")
    _check_result(context, "prompts/get", reply)
    missing = await context.probe("unknown-prompt", "prompts/get", {"name": UNKNOWN_NAME})
    if missing.code != INVALID_PARAMS:
        context.add_violation(
            "unknown-prompt", f"It answered an unknown name with {missing.summary}."
        )
    return f"{name[:200]} gave {_count(reply.result, 'messages', 'message')}"


def _completion_params(context: CheckContext) -> JsonObject | None:
    """Build a request to complete the first argument of any prompt. None if no prompt has one."""
    for listed in context.listed.get("prompts", []):
        if names := _argument_names(listed, only_required=False):
            reference = {"type": "ref/prompt", "name": listed["name"]}
            return {"ref": reference, "argument": {"name": names[0], "value": ""}}
    return None


async def other_capabilities(context: CheckContext) -> str:
    """Try logging and completions, if the server declares them."""
    # The method and the params for each capability.
    requests: dict[str, tuple[str, JsonObject]] = {}
    if context.declares("logging") and not context.client.is_modern:
        requests["logging"] = "logging/setLevel", {"level": "error"}
    completion = _completion_params(context)
    if context.declares("completions") and completion:
        requests["completions"] = "completion/complete", completion
    if not requests:
        raise Skip("It declares no logging or completions to try.")
    for capability, (method, params) in requests.items():
        reply = await context.client.ask(method, params)
        if reply.code == METHOD_NOT_FOUND:
            context.add_violation(
                "capability", f"It declares {capability}, but {method} gave {reply.summary}."
            )
        elif capability == "completions" and not reply.is_error:
            context.check_shape(method, reply.result)
    return ", ".join(requests)
