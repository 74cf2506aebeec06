"""The live log's entries for the start and the end of a call."""

from functools import partial

from gateway.callpath.records import CallRecord
from registry.events.live_log import Entry, Level, log, one_line
from registry.lib import jsontext
from registry.protocol import RpcError

_ENDINGS: dict[str, tuple[Level, str]] = {
    "ok": ("INFO", "succeeded"),
    "input_required": ("INFO", "asked for input"),
    "cancelled": ("WARN", "was cancelled"),
    "tool_error": ("WARN", "returned an error"),
    "error": ("WARN", "was refused"),
    "failed": ("ERROR", "failed"),
    "timeout": ("ERROR", "timed out"),
}


def log_start(call: CallRecord) -> None:
    log.add_lazily(partial(_start, call))


def log_end(call: CallRecord) -> None:
    log.add_lazily(partial(_end, call))


def _start(call: CallRecord) -> Entry:
    shown = call.bundle.records_bodies and call.arguments
    arguments = f" with {jsontext.to_text(call.arguments)}" if shown else ""
    return _entry("INFO", call, f"started by {call.caller.name}{arguments}")


def _end(call: CallRecord) -> Entry:
    level, ending = _ENDINGS[call.outcome]
    is_told = isinstance(call.reply, RpcError) and call.bundle.records_bodies
    cause = call.failure or (call.reply if is_told else None)
    news = f"{ending} after {call.duration_ms:.0f} ms"
    return _entry(level, call, f"{news}: {cause}" if cause else news)


def _entry(level: Level, call: CallRecord, news: str) -> Entry:
    message = one_line(f"{call.method} {call.exposed_name} {news}", call.redactor)
    return Entry(level, "call", message, "", call.caller.id, call.bundle.id)
