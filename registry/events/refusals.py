"""Logging why a sign-in or a registration was refused, so that no flood of them drowns the log."""

import logging
from collections.abc import Hashable

from registry.events.live_log import log, one_line
from registry.secrets.redaction import Redactor

# Lines a minute at one place, in each process. One client that retries cannot use up its
# address's share, and one address cannot use up everybody's.
MAX_EQUAL_LINES = 5
MAX_LINES_OF_ADDRESS = 30
MAX_LINES = 60

logger = logging.getLogger("toolwharf.refusals")
_patterns_only = Redactor()


def log_refusal(place: str, message: str, address: str = "") -> None:
    """Write to the live log and the process's log. `place` is one of a few fixed phrases."""
    line = f"{message} The request came from {address}." if address else message
    if written := write_within_limits(place, line, address):
        logger.warning("%s", one_line(written, _patterns_only))


def write_within_limits(place: str, line: str, address: str = "") -> str | None:
    """Write the line to the live log, or else once a minute that lines are left out.

    Returns what it has written.
    """
    is_within_limits = (
        _take_turn((place, hash(line)), MAX_EQUAL_LINES)
        and (not address or _take_turn((place, address), MAX_LINES_OF_ADDRESS))
        and _take_turn(place, MAX_LINES)
    )
    if not is_within_limits:
        if not log.once_a_minute(("refusals left out", place)):
            return None
        line = f"There are too many refusals at {place} to log each. One of them: {line}"
    log.write("WARN", "auth", line)
    return line


def log_refused_key(path: str, cause: str) -> None:
    """Write only to the live log, since every OAuth client's token is refused once an hour."""
    write_within_limits("the check of keys", f"Authentication failed at {path}: {cause}")


def _take_turn(subject: Hashable, turns_a_minute: int) -> bool:
    """Use one of the subject's turns for this minute. Returns False if none is left."""
    return any(log.once_a_minute(("refusal", subject, turn)) for turn in range(turns_a_minute))
