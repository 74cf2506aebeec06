"""The two ways to start a script: the tool run_code, and a custom tool that has `code`."""

from collections.abc import Callable
from dataclasses import dataclass

from gateway.callpath.interceptors import CallRequest, Handler, Reply
from gateway.callpath.interceptors.bundle_masks import masks_before_policies
from gateway.callpath.interceptors.recording import RecordCall
from gateway.callpath.named_tools import InvalidCall, as_arguments
from gateway.callpath.path import CallPath
from gateway.callpath.records import CallRecord
from gateway.scripts.running import MAX_CALLS_AT_ONCE, Script
from gateway.scripts.sandbox import CPU_SECONDS, MAX_CALLS, MAX_RESULT_CHARACTERS, MODULES
from registry.catalog.catalogs import Catalog
from registry.directory.published import PublishedBundle
from registry.lib.jsontext import JsonObject
from registry.lib.schemas import SchemaCheck
from registry.protocol import as_object, tool_error
from registry.sources.base import Item, Peer
from registry.sources.spec import BundleSpec

RUN_CODE = "run_code"
DEFINITION = {
    "name": RUN_CODE,
    "description": (
        "Run a Python script that calls tools; find them with search_tools first. You get only its "
        "last expression, as JSON, so loop and filter in the script.\n"
        '`await call("tool", {"argument": 1})` gives the structured result, else parsed JSON, else '
        "text, and raises RuntimeError if the tool fails. `await asyncio.gather(...)` makes up to "
        f"{MAX_CALLS_AT_ONCE} calls at once; it has no options. Modules: {MODULES}. "
        "No files or network, and nothing is kept between scripts. "
        f"Limits: {CPU_SECONDS} s of CPU, {MAX_CALLS} calls, a result of "
        f"{MAX_RESULT_CHARACTERS:,} characters."
    ),
    "inputSchema": {
        "type": "object",
        "properties": {"code": {"type": "string"}},
        "required": ["code"],
    },
}

# No policy applies to run_code, which has no bundle. Each of its calls meets its own.
_NO_BUNDLE = PublishedBundle(BundleSpec("", "custom"))


async def run_code(path: CallPath, catalog: Catalog, params: JsonObject, peer: Peer) -> CallRecord:
    """Raises InvalidCall. Besides `code` it takes `args`, with which a saved tool is tried."""
    arguments = as_arguments(params.get("arguments"))
    code = arguments.get("code")
    if not isinstance(code, str) or not code.strip():
        raise InvalidCall("code must be a Python script.")
    script_arguments = as_arguments(arguments.get("args"))
    route_key = catalog.target.route_key
    record = CallRecord(
        catalog.caller, route_key, _NO_BUNDLE, "tools/call", RUN_CODE, RUN_CODE, arguments
    )
    record.client = peer.name or catalog.caller.client_name
    record.masks = masks_before_policies(catalog, record)

    async def run(request: CallRequest) -> Reply:
        return await Script(path, request, is_saved=False).run(code, script_arguments)

    await RecordCall(path.record)(CallRequest(catalog, record, params, peer, None), run)
    return record


@dataclass
class RunSavedScripts:
    """The interceptor that answers for a tool with `code`, in place of an upstream."""

    # The path is made after its interceptors.
    path: Callable[[], CallPath]

    async def __call__(self, request: CallRequest, proceed: Handler) -> Reply:
        tool = request.item
        if tool is None or "code" not in tool.body or request.record.is_resumed:
            return await proceed(request)
        arguments = _defaults_of(tool) | (request.params.get("arguments") or {})
        if violations := tool.argument_check.violations(arguments):
            return tool_error(f"Invalid arguments: {'; '.join(violations)}.")
        request.record.was_sent = True
        result = await Script(self.path(), request, is_saved=True).run(tool.body["code"], arguments)
        return _fitted_to_output_schema(tool, result)


def _defaults_of(tool: Item) -> JsonObject:
    properties = as_object(tool.definition["inputSchema"].get("properties"))
    return {
        name: each["default"] for name, each in properties.items() if "default" in as_object(each)
    }


def _fitted_to_output_schema(tool: Item, result: JsonObject) -> JsonObject:
    """A schema that has no member `result` describes the script's value itself."""
    schema = as_object(tool.definition.get("outputSchema"))
    value = as_object(result.get("structuredContent")).get("result")
    if schema and isinstance(value, dict) and "result" not in as_object(schema.get("properties")):
        result = result | {"structuredContent": value}
    is_checked = schema and not result.get("isError")
    if is_checked and (violations := SchemaCheck(schema).violations(result["structuredContent"])):
        faults = "; ".join(violations)
        return tool_error(f"The script has run, but its result breaks its outputSchema: {faults}.")
    return result
