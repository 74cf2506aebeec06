"""Whatever the process logs passes the redactor, tracebacks and libraries' messages included."""

import json
import logging
from collections.abc import Callable
from datetime import UTC, datetime
from functools import partial

from django.conf import settings

from registry.events.live_log import LEVELS, LogReader
from registry.lib.background import every, start_in_thread
from registry.secrets.redaction import Redactor

PRINT_SECONDS = 0.1
_NUMBERS = {"INFO": logging.INFO, "WARN": logging.WARNING, "ERROR": logging.ERROR}
_FACTS = {"caller_id": "callerId", "bundle_id": "bundleId"}


class RedactingFormatter(logging.Formatter):
    # Replaced once the models are loaded, by one that knows the bundles' secrets.
    redactor: Callable[[], Redactor] = Redactor

    def format(self, record: logging.LogRecord) -> str:
        return RedactingFormatter.redactor().text(super().format(record))


class JsonFormatter(logging.Formatter):
    """One object a line."""

    def format(self, record: logging.LogRecord) -> str:
        hide = RedactingFormatter.redactor().text
        line = {
            "time": datetime.fromtimestamp(record.created, UTC).isoformat(timespec="milliseconds"),
            "level": record.levelname,
            "logger": record.name,
            "message": hide(record.getMessage()),
            **{key: value for name, key in _FACTS.items() if (value := getattr(record, name, ""))},
        }
        if record.exc_info:
            line["exception"] = hide(self.formatException(record.exc_info))
        return json.dumps(line)


def say(*lines: str) -> None:
    """What a start tells the person who made it. A link or a key in it is meant to be read."""
    if settings.LOGS_AS_JSON:
        now = datetime.now(UTC).isoformat(timespec="milliseconds")
        about = {"time": now, "level": "INFO", "logger": "toolwharf"}
        lines = tuple(json.dumps(about | {"message": line}) for line in lines if line)
    print("\n".join(lines), flush=True)


def print_live_log() -> None:
    """In a thread, so that a slow reader of the output holds no call up."""
    if settings.LIVE_LOG_LEVEL:
        print_new = partial(_print_entries, LogReader())
        start_in_thread("log printer", every(PRINT_SECONDS, print_new))


def _print_entries(reader: LogReader) -> None:
    levels = LEVELS[LEVELS.index(settings.LIVE_LOG_LEVEL) :]
    for entry in reader.read():
        if entry.level in levels and not entry.is_from_elsewhere:
            logging.getLogger(f"toolwharf.{entry.category}").log(
                _NUMBERS[entry.level],
                "%s",
                entry.as_json(with_detail=True)["message"],
                extra={name: getattr(entry, name) for name in _FACTS},
            )
