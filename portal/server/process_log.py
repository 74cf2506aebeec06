"""What the process prints: its log, as text or JSON, and its notices at a start.

The log passes the redactor, tracebacks and libraries' messages included.
"""

import json
import logging
from collections.abc import Callable
from datetime import UTC, datetime
from functools import partial

from django.conf import settings

from registry.events.live_log import LEVELS, LOGGING_LEVELS, LogReader
from registry.lib.background import every, start_in_thread
from registry.secrets.redaction import Redactor

# Often enough to read as live, and seldom enough to cost nothing.
PRINT_SECONDS = 0.1
# The attributes of a live log entry that a JSON line has too, and their names there.
_JSON_MEMBERS = {"caller_id": "callerId", "bundle_id": "bundleId"}


class RedactingFormatter(logging.Formatter):
    # Replaced once the models are loaded, by one that knows the bundles' secrets.
    redactor: Callable[[], Redactor] = Redactor

    def format(self, record: logging.LogRecord) -> str:
        return RedactingFormatter.redactor().text(super().format(record))


class JsonFormatter(logging.Formatter):
    """Writes each record as a JSON object on one line."""

    def format(self, record: logging.LogRecord) -> str:
        redact = RedactingFormatter.redactor().text
        line = {
            "time": datetime.fromtimestamp(record.created, UTC).isoformat(timespec="milliseconds"),
            "level": record.levelname,
            "logger": record.name,
            "message": redact(record.getMessage()),
        }
        for attribute, member in _JSON_MEMBERS.items():
            if value := getattr(record, attribute, ""):
                line[member] = value
        # The event of a call, or of an audit entry, has further members.
        line |= getattr(record, "members", {})
        if record.exc_info:
            line["exception"] = redact(self.formatException(record.exc_info))
        return json.dumps(line)


def print_notice(*lines: str) -> None:
    """Print lines for whoever started the process. A link or a key in them is not redacted."""
    if settings.LOGS_AS_JSON:
        now = datetime.now(UTC).isoformat(timespec="milliseconds")
        common = {"time": now, "level": "INFO", "logger": "toolwharf"}
        lines = tuple(json.dumps(common | {"message": line}) for line in lines if line)
    print("\n".join(lines), flush=True)


def start_printing_live_log() -> None:
    """Start printing the live log, in a thread, so that a slow reader holds no call up."""
    # Logging is set up with this module, before any model can be imported.
    from gateway.records.call_events import call_events

    if settings.LOGS_AS_JSON:
        start_in_thread("event printer", every(PRINT_SECONDS, call_events.print_waiting))
    if settings.LIVE_LOG_LEVEL:
        print_new = partial(_print_entries, LogReader())
        start_in_thread("log printer", every(PRINT_SECONDS, print_new))


def _print_entries(reader: LogReader) -> None:
    levels = LEVELS[LEVELS.index(settings.LIVE_LOG_LEVEL) :]
    for entry in reader.read():
        # A call has an event instead, which holds no arguments.
        has_event = settings.LOGS_AS_JSON and entry.category == "call"
        if entry.level in levels and not entry.is_from_elsewhere and not has_event:
            logging.getLogger(f"toolwharf.{entry.category}").log(
                LOGGING_LEVELS[entry.level],
                "%s",
                entry.as_json(with_detail=True)["message"],
                extra={name: getattr(entry, name) for name in _JSON_MEMBERS},
            )
