"""The live log's entries for the start and the end of a call."""

from gateway.callpath.records import CallRecord
from registry import jsontext
from registry.activity import Level, log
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
    shown = call.bundle.records_bodies and call.arguments
    arguments = f" with {jsontext.to_text(call.arguments)}" if shown else ""
    _write("INFO", call, f"started by {call.caller.name}{arguments}")


def log_end(call: CallRecord) -> None:
    level, ending = _ENDINGS[call.outcome]
    is_told = isinstance(call.reply, RpcError) and call.bundle.records_bodies
    cause = call.failure or (call.reply if is_told else None)
    _write(
        level, call, f"{ending} after {call.duration_ms:.0f} ms" + (f": {cause}" if cause else "")
    )


def _write(level: Level, call: CallRecord, news: str) -> None:
    log.write(
        level,
        "call",
        f"{call.method} {call.exposed_name} {news}",
        caller_id=call.caller.id,
        bundle_id=call.bundle.id,
        redactor=call.redactor,
    )
