"""The live log's entries for the start and the end of a call."""

from functools import partial

from gateway.callpath.records import CallRecord
from registry.events.live_log import READ_LENGTH, Entry, Level, log, one_line
from registry.lib.large_json.writing import start_of
from registry.masking.stored import with_masks
from registry.protocol import RpcError

OUTCOMES: dict[str, tuple[Level, str]] = {
    "ok": ("INFO", "succeeded"),
    "input_required": ("INFO", "asked for input"),
    "working": ("INFO", "was left to go on as a task"),
    "cancelled": ("WARN", "was cancelled"),
    "tool_error": ("WARN", "returned an error"),
    "error": ("WARN", "was refused"),
    "denied": ("WARN", "was denied"),
    "unknown": ("WARN", "was refused as unknown to this caller"),
    "failed": ("ERROR", "failed"),
    "timeout": ("ERROR", "timed out"),
}


def log_start(call: CallRecord) -> None:
    log.add_lazily(partial(_start, call))


def log_end(call: CallRecord) -> None:
    log.add_lazily(partial(_end, call))


def _start(call: CallRecord) -> Entry:
    event = f"{'resumed for' if call.is_resumed else 'started by'} {call.caller.name}"
    # A script has no bundle, and its masks are not known until it has made its calls.
    if call.bundle.id and call.bundle.records_bodies and call.arguments and not call.masks:
        event += f" with {start_of(call.arguments, READ_LENGTH)}"
    return _entry("INFO", call, event)


def _end(call: CallRecord) -> Entry:
    level, outcome = OUTCOMES[call.outcome]
    event = f"{outcome} after {call.duration_ms:.0f} ms"
    if call.refused_by:
        event += f" by the policy {call.refused_by.name}"
    elif call.failure:
        event += f": {_masked(call, str(call.failure))}"
    elif isinstance(call.reply, RpcError) and call.bundle.records_bodies:
        event += f": {_masked(call, str(call.reply)[:READ_LENGTH])}"
    return _entry(level, call, event)


def _entry(level: Level, call: CallRecord, event: str) -> Entry:
    name = call.exposed_name
    if call.is_named_by_caller:
        name = _masked(call, name[:READ_LENGTH])
    message = one_line(f"{call.method} {name} {event}", call.redactor)
    return Entry(level, "call", message, caller_id=call.caller.id, bundle_id=call.bundle.id)


def _masked(call: CallRecord, text: str) -> str:
    return with_masks(call.redactor, call.masks).text(text) if call.masks else text
