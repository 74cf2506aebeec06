"""One run of a script: its calls through the call path, and its result or its error."""

import asyncio
import logging
from contextlib import AbstractAsyncContextManager
from dataclasses import replace
from typing import Any

from gateway.callpath import named_tools
from gateway.callpath.interceptors import CallRequest
from gateway.callpath.interceptors.bundle_masks import masks_before_policies
from gateway.callpath.path import CallPath
from gateway.scripts.accounts import account_of, summary_of
from gateway.scripts.sandbox import (
    MAX_CALLS,
    MAX_DEPTH,
    MAX_RESULT_CHARACTERS,
    Finished,
    ScriptError,
)
from gateway.scripts.values import as_json_value, as_text
from registry.access.rate_limits import RateLimited, count_request_on_loop
from registry.catalog.catalogs import Catalog, Target
from registry.catalog.exposure import Exposed
from registry.catalog.names import META_TOOLS
from registry.lib import jsontext, limits
from registry.lib.documents import InvalidDocument
from registry.lib.jsontext import JsonObject, storable
from registry.lib.large_json.reading import parse, unpack
from registry.lib.script_source import source_of
from registry.policies.quotas import holder_of
from registry.protocol import RpcError, as_object, tool_error
from registry.protocol.hints import is_read_only
from registry.protocol.progress import PROGRESS, OwnProgress
from registry.protocol.results import text_blocks, text_of, value_as_json
from registry.sources.base import CallingScript, ScriptCall

logger = logging.getLogger(__name__)

MAX_CALLS_AT_ONCE = 16
# Calls that are under way when their script fails get this long, so that their outcome is known.
GRACE_SECONDS = 5
# For the arguments of all of one script's calls together, since they wait in memory.
MAX_ARGUMENTS_CHARACTERS = 32 * limits.MIB
MAX_MESSAGE_CHARACTERS = 3000


class Script:
    """`request` is the call of run_code, or of a saved tool. A script has no rights of its own."""

    def __init__(self, path: CallPath, request: CallRequest, *, is_saved: bool) -> None:
        self._path = path
        self._request = request
        self._is_saved = is_saved
        self._context = CallingScript(request.record.id, request.peer.script, request.peer.task)
        self._progress = OwnProgress(request.peer.notify, request.params)
        self._peer = request.peer._replace(
            script=self._context, task=None, notify=self._on_notification
        )
        self._slots = asyncio.Semaphore(MAX_CALLS_AT_ONCE)
        self._under_way: set[asyncio.Task[str]] = set()
        self._arguments_characters = 0
        # By the message of each failed call, the _meta of its result.
        self._failures: dict[str, JsonObject] = {}
        self._has_ended = False

    async def run(self, code: str, arguments: JsonObject) -> JsonObject:
        self._progress.tell("The script has started.")
        telling = asyncio.create_task(self._progress.keep_telling())
        try:
            code = _source_of(code)
            value, printed = await self._run_in_sandbox(code, arguments)
            value = as_json_value(value)
        except ScriptError as error:
            await self._end_calls(GRACE_SECONDS)
            return self._error_result(error, code)
        else:
            await self._end_calls(GRACE_SECONDS)
        finally:
            telling.cancel()
            await self._end_calls(0)
        texts = [as_text(value)]
        if value is None and printed:
            texts = [_start_of_printed(printed)]
        elif value is None and not self._is_saved:
            # Else a model that has forgotten the last expression would run its writes again.
            account = account_of(self._context.calls, is_saved=False)
            texts.append(f"\nThe script's last statement has no value. {account}")
        return {"content": text_blocks(texts), "structuredContent": {"result": value}}

    async def _run_in_sandbox(self, code: str, arguments: JsonObject) -> Finished:
        sandbox = self._path.sandbox
        if len(self._context.chain) > MAX_DEPTH:
            raise ScriptError(f"Scripts can call one another only {MAX_DEPTH} levels deep.")
        # An inner script shares the outer one's place in the sandbox, or the two could deadlock.
        turn: AbstractAsyncContextManager[Any] = (
            self._context.outer.inner_script
            if self._context.outer
            else sandbox.turn_of(holder_of(self._request.catalog.caller).id)
        )
        async with turn:
            return await sandbox.run(code, jsontext.to_text(arguments), self._call_tool)

    async def _call_tool(self, name: Any, arguments_json: str) -> str:
        """The sandbox does not cancel what it has started, so each call is a task of ours."""
        self._arguments_characters += len(arguments_json)
        if self._arguments_characters > MAX_ARGUMENTS_CHARACTERS:
            size = MAX_ARGUMENTS_CHARACTERS // limits.MIB
            raise RuntimeError(f"A script can send at most {size} MiB of arguments.")
        if len(self._context.chain[0].calls) >= MAX_CALLS:
            raise RuntimeError(f"A script can make at most {MAX_CALLS} calls.")
        if self._has_ended:
            raise RuntimeError("The script has ended.")
        call = ScriptCall(str(name)[:200])
        for script in self._context.chain:
            script.calls.append(call)
        task = asyncio.create_task(self._call_in_turn(call, arguments_json))
        self._under_way.add(task)
        task.add_done_callback(self._under_way.discard)
        return await task

    async def _call_in_turn(self, call: ScriptCall, arguments_json: str) -> str:
        try:
            async with self._slots:
                if self._has_ended:
                    raise named_tools.InvalidCall("The script has ended.")
                result = await self._make_call(call, arguments_json)
        except (named_tools.InvalidCall, RateLimited, RpcError) as error:
            if call.outcome == "running":
                call.outcome = "denied"
            raise RuntimeError(storable(str(error))) from None
        except Exception:
            logger.exception("A script's call failed unexpectedly")
            raise RuntimeError("The portal hit an internal error.") from None
        finally:
            if call.outcome == "running":
                call.outcome = "cancelled"
            self._peer.on_script_call(call)
        if result.get("isError"):
            message = storable(text_of(result) or "The tool has failed.")
            self._failures[message[:MAX_MESSAGE_CHARACTERS]] = as_object(result.get("_meta"))
            raise RuntimeError(message)
        return await value_as_json(result)

    async def _make_call(self, call: ScriptCall, arguments_json: str) -> JsonObject:
        try:
            given = await parse(arguments_json.encode())
        except jsontext.InvalidJson as error:
            raise named_tools.InvalidCall(f"The arguments are {error}.") from None
        call.arguments = summary_of(given)
        catalog = await self._catalog_with(call.name)
        for entry in catalog.tools.for_models.matches(call.name):
            self._protect_record(catalog, entry)
        if call.name in META_TOOLS and not catalog.tools.matches(call.name):
            raise named_tools.InvalidCall(
                f"A script cannot call {call.name}. Call it yourself, outside the script."
            )
        named = {"name": call.name, "arguments": given}
        tool, arguments = await named_tools.resolve(self._path, catalog, named, self._peer)
        # The request that has started the script counts for its first call.
        if call is not self._context.chain[0].calls[0]:
            await count_request_on_loop(catalog.caller)
        meta = as_object(self._request.params.get("_meta"))
        if "progressToken" in meta:
            meta = meta | {"progressToken": f"{self._context.record_id}-{id(call)}"}
        params = {"name": tool.name, "arguments": arguments} | ({"_meta": meta} if meta else {})
        self._progress.tell(f"The script calls {tool.name}.")
        hints = as_object(tool.item.definition.get("annotations"))
        call.is_read_only = is_read_only(hints)
        call.may_have_run = True
        self._peer.on_script_call(call)
        try:
            record = await self._path.call_tool(catalog, params, self._peer)
        except RpcError:
            call.may_have_run = False
            raise
        call.outcome = record.outcome
        call.may_have_run = record.was_sent
        call.record_id = record.id
        call.duration_ms = record.duration_ms
        result: JsonObject = await unpack(record.result(), keep={"structuredContent"})
        return result

    async def _catalog_with(self, name: str) -> Catalog:
        """A saved tool is offered at many URLs, so it may use all that its caller has at /mcp."""
        catalog = await self._path.rights.renew(self._request.catalog)
        if self._is_saved and not catalog.tools.for_models.matches(name):
            return await catalog.renewed(target=Target()) or catalog
        return catalog

    def _protect_record(self, catalog: Catalog, tool: Exposed) -> None:
        """The script's text and result may hold whatever its calls' arguments and results do."""
        record = self._request.record
        like_its_call = replace(record, bundle=tool.bundle, name=tool.item.name)
        masks = masks_before_policies(catalog, like_its_call)
        record.masks = tuple(dict.fromkeys([*record.masks, *masks]))
        if record.bundle.records_bodies and not tool.bundle.records_bodies:
            record.bundle = replace(record.bundle, records_bodies=False)

    def _on_notification(self, method: str, params: JsonObject) -> None:
        if method != PROGRESS:
            self._request.peer.notify(method, params)
        else:
            # Progress must rise, and the figures of several calls would not. So they become text.
            figures = " of ".join(str(params[n]) for n in ("progress", "total") if n in params)
            self._progress.tell(str(params.get("message") or f"A call is at {figures}."))

    async def _end_calls(self, seconds: float) -> None:
        self._has_ended = True
        if self._under_way and seconds:
            await asyncio.wait(self._under_way, timeout=seconds)
        if unfinished := [task for task in self._under_way if task.cancel()]:
            await asyncio.wait(unfinished)

    def _error_result(self, error: ScriptError, code: str) -> JsonObject:
        place = f" at line {error.line}" if error.line else ""
        # Only admins may see a saved tool's code.
        if error.line and not self._is_saved:
            source = "".join(code.split("\n")[error.line - 1 : error.line])
            place += f" (`{source.strip()[:200]}`)"
        message = str(error).removeprefix("RuntimeError: ")[:MAX_MESSAGE_CHARACTERS]
        text = f"The script failed{place}: {str(error)[:MAX_MESSAGE_CHARACTERS]}"
        if error.printed and not self._is_saved:
            text += f"\n\nIt had printed: {error.printed[-MAX_MESSAGE_CHARACTERS:].strip()}"
        account = account_of(self._context.calls, is_saved=self._is_saved)
        result = tool_error(f"{text}\n\n{account}")
        # The failed call's policy, approval or time to wait goes into _meta, as for a direct call.
        meta = self._failures.get(message, {})
        own = {name: value for name, value in meta.items() if name.startswith("toolwharf/")}
        return result | ({"_meta": own} if own else {})


def _source_of(code: str) -> str:
    try:
        return source_of(code)
    except InvalidDocument as error:
        raise ScriptError(f"It is {error}.") from None


def _start_of_printed(printed: str) -> str:
    if len(printed) <= MAX_RESULT_CHARACTERS:
        return printed
    note = "\n[Cut: it printed more than a script's result may have.]"
    return printed[: MAX_RESULT_CHARACTERS - len(note)] + note
