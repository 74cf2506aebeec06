"""The live log: a bounded stream in memory, which any thread can write and nobody can hold up."""

import logging
import threading
import time
from collections import OrderedDict, deque
from collections.abc import Callable, Hashable, Iterable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from datetime import UTC, datetime
from itertools import takewhile
from typing import Literal, get_args

from registry.access.callers import Caller
from registry.access.decisions import Access
from registry.lib.jsontext import JsonObject, storable
from registry.secrets.redaction import Redactor

Level = Literal["INFO", "WARN", "ERROR"]
Category = Literal["auth", "connection", "call", "sync", "health", "upstream", "search", "suite"]

LEVELS: tuple[Level, ...] = get_args(Level)
LOGGING_LEVELS = {"INFO": logging.INFO, "WARN": logging.WARNING, "ERROR": logging.ERROR}
MAX_ENTRIES = 2000
MAX_PENDING_ENTRIES = 100
MAX_MESSAGE_LENGTH = 1000
# This much of a text is redacted before it is cut, so that the cut leaves no half of a secret.
READ_LENGTH = 8 * MAX_MESSAGE_LENGTH
# What happens with every request, such as a key's authentication, is logged this often.
REPEAT_SECONDS = 60
# Each active caller has a few such events. Past this many, the oldest is forgotten early.
MAX_REPEATING_EVENTS = 50_000


@dataclass
class Entry:
    level: Level
    category: Category
    message: str
    # For admins only: it may name hosts, or tools that other callers cannot see.
    detail: str = ""
    caller_id: str = ""
    bundle_id: str = ""
    time: float = 0
    id: int = 0
    # Another of the portal's processes wrote it.
    is_from_elsewhere: bool = False

    def is_visible(self, access: Access) -> bool:
        if access.caller.is_admin or self.caller_id == access.caller.id:
            return True
        return self.category in ("sync", "health") and bool(access.may_see_bundle(self.bundle_id))

    def as_json(self, *, with_detail: bool) -> JsonObject:
        moment = datetime.fromtimestamp(self.time, UTC).isoformat(timespec="milliseconds")
        message = f"{self.message} {self.detail}" if with_detail else self.message
        return {
            "id": self.id,
            "timestamp": moment.replace("+00:00", "Z"),
            "level": self.level,
            "category": self.category,
            "message": message.strip(),
        }


def visible_entries(
    access: Access, entries: Iterable[Entry], lowest: Level = "INFO"
) -> list[JsonObject]:
    levels = LEVELS[LEVELS.index(lowest) :]
    return [
        entry.as_json(with_detail=access.caller.is_admin)
        for entry in entries
        if entry.level in levels and entry.is_visible(access)
    ]


class LogStream:
    """The newest entries, in the order of their IDs. Readers ask for those after an ID."""

    def __init__(self) -> None:
        self._entries: deque[Entry] = deque(maxlen=MAX_ENTRIES)
        self._pending: deque[tuple[float, Callable[[], Entry]]] = deque()
        self._lock = threading.Lock()
        self._last_id = 0
        self._logged_at: OrderedDict[Hashable, float] = OrderedDict()
        self._listeners: tuple[Callable[[], object], ...] = ()
        self._patterns_only = Redactor()
        self.on_clear: Callable[[], object] = lambda: None

    def write(
        self,
        level: Level,
        category: Category,
        message: str,
        *,
        detail: str = "",
        caller_id: str = "",
        bundle_id: str = "",
        redactor: Redactor | None = None,
    ) -> None:
        redactor = redactor or self._patterns_only
        message = one_line(message, redactor)
        if detail:
            detail = one_line(detail, redactor)
        self.add(Entry(level, category, message, detail, caller_id, bundle_id))

    def add(self, entry: Entry) -> None:
        self.add_lazily(lambda: entry)
        self.flush()

    def add_lazily(self, build_entry: Callable[[], Entry]) -> None:
        """Add an entry that is built later, but before anybody reads the log.

        Building many entries in a row is much quicker than one at a time.
        """
        self._pending.append((time.time(), build_entry))
        if len(self._pending) >= MAX_PENDING_ENTRIES:
            self.flush()
        for wake in self._listeners:
            wake()

    def flush(self) -> None:
        with self._lock:
            while self._pending:
                added_at, build_entry = self._pending.popleft()
                entry = build_entry()
                entry.time = entry.time or added_at
                # From the clock, so that a reader can resume after a restart of the portal.
                self._last_id = max(self._last_id + 1, int(added_at * 1e6))
                entry.id = self._last_id
                self._entries.append(entry)

    def once_a_minute(self, event: Hashable) -> bool:
        """Tell whether to log an event that repeats. True at most once a minute for each event."""
        now = time.monotonic()
        with self._lock:
            logged_at = self._logged_at.get(event)
            if logged_at is not None and now - logged_at < REPEAT_SECONDS:
                return False
            self._logged_at[event] = now
            self._logged_at.move_to_end(event)
            while self._is_oldest_event_stale(now):
                self._logged_at.popitem(last=False)
        return True

    def _is_oldest_event_stale(self, now: float) -> bool:
        logged_at = next(iter(self._logged_at.values()))
        return now - logged_at >= REPEAT_SECONDS or len(self._logged_at) > MAX_REPEATING_EVENTS

    def after(self, entry_id: int = 0) -> list[Entry]:
        """The entries with a higher ID, oldest first."""
        self.flush()
        with self._lock:
            newer = list(takewhile(lambda entry: entry.id > entry_id, reversed(self._entries)))
        return newer[::-1]

    def clear(self, *, everywhere: bool = True) -> None:
        with self._lock:
            self._pending.clear()
            self._entries.clear()
            self._logged_at.clear()
        if everywhere:
            self.on_clear()

    @contextmanager
    def listening(self, wake: Callable[[], object]) -> Iterator[None]:
        """Have `wake` called after each new entry, in the writer's thread. It must not block."""
        with self._lock:
            self._listeners += (wake,)
        try:
            yield
        finally:
            with self._lock:
                self._listeners = tuple(other for other in self._listeners if other is not wake)


def one_line(text: str, redactor: Redactor) -> str:
    """Redact a text, and fit it on one line of the log."""
    text = redactor.text(text[:READ_LENGTH]).strip()
    if "  " in text or not text.isprintable():
        text = storable(" ".join(text.split()))
    return text if len(text) <= MAX_MESSAGE_LENGTH else f"{text[:MAX_MESSAGE_LENGTH]}…"


log = LogStream()


class LogReader:
    """Remembers its position in the log. A slow reader only misses what has rolled off."""

    def __init__(self, after_id: int = 0) -> None:
        self._position = after_id

    def read(self) -> list[Entry]:
        """The entries since the last read, oldest first."""
        entries = log.after(self._position)
        if entries:
            self._position = entries[-1].id
        return entries


def log_accepted_key(caller: Caller) -> None:
    if log.once_a_minute(("authenticated", caller.id)):
        holder = "".join(f" for {ceiling.phrase}" for ceiling in caller.ceilings)
        how = " by OAuth" if caller.audience else ""
        log.write(
            "INFO", "auth", f"{caller.label} authenticated{how}{holder}.", caller_id=caller.id
        )
