"""The live log: a bounded stream in memory, which any thread can write and nobody can hold up."""

import threading
import time
from collections import deque
from collections.abc import Callable, Hashable, Iterable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from datetime import UTC, datetime
from itertools import takewhile
from typing import Literal

from registry.access.callers import Caller
from registry.access.decisions import Access
from registry.lib.jsontext import JsonObject, storable
from registry.secrets.redaction import Redactor

Level = Literal["INFO", "WARN", "ERROR"]
Category = Literal["auth", "connection", "call", "sync", "health", "upstream", "search", "suite"]

LEVELS: tuple[Level, ...] = ("INFO", "WARN", "ERROR")
MAX_ENTRIES = 2000
MAX_PENDING_ENTRIES = 100
MAX_MESSAGE_LENGTH = 1000
# What happens with every request, such as a key's authentication, is logged this often.
REPEAT_SECONDS = 60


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
    is_from_elsewhere: bool = False

    def is_visible(self, access: Access) -> bool:
        if access.caller.is_admin or self.caller_id == access.caller.id:
            return True
        return self.category in ("sync", "health") and bool(access.may_see_bundle(self.bundle_id))

    def as_json(self, *, with_detail: bool) -> JsonObject:
        moment = datetime.fromtimestamp(self.time, UTC).isoformat(timespec="milliseconds")
        return {
            "id": self.id,
            "timestamp": moment.replace("+00:00", "Z"),
            "level": self.level,
            "category": self.category,
            "message": f"{self.message} {self.detail * with_detail}".strip(),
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
    def __init__(self) -> None:
        self._entries: deque[Entry] = deque(maxlen=MAX_ENTRIES)
        self._unworded: deque[tuple[float, Callable[[], Entry]]] = deque()
        self._lock = threading.Lock()
        self._last_id = 0
        self._logged_at: dict[Hashable, float] = {}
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
        message, detail = one_line(message, redactor), detail and one_line(detail, redactor)
        self.add(Entry(level, category, message, detail, caller_id, bundle_id))

    def add(self, entry: Entry) -> None:
        self.add_lazily(lambda: entry)
        self.flush()

    def add_lazily(self, word: Callable[[], Entry]) -> None:
        """Wording many entries in a row is much quicker than one by one. No reader misses any."""
        self._unworded.append((time.time(), word))
        if len(self._unworded) >= MAX_PENDING_ENTRIES:
            self.flush()
        for wake in self._listeners:
            wake()

    def flush(self) -> None:
        with self._lock:
            while self._unworded:
                now, word = self._unworded.popleft()
                entry = word()
                entry.time = entry.time or now
                # From the clock, so that a reader can resume after a restart of the portal.
                entry.id = self._last_id = max(self._last_id + 1, int(now * 1e6))
                self._entries.append(entry)

    def once_a_minute(self, event: Hashable) -> bool:
        """True at most once a minute for each event."""
        now = time.monotonic()
        with self._lock:
            if now - self._logged_at.get(event, -REPEAT_SECONDS) < REPEAT_SECONDS:
                return False
            if len(self._logged_at) >= MAX_ENTRIES:
                self._logged_at.clear()
            self._logged_at[event] = now
        return True

    def after(self, entry_id: int = 0) -> list[Entry]:
        """Oldest first."""
        self.flush()
        with self._lock:
            newer = list(takewhile(lambda entry: entry.id > entry_id, reversed(self._entries)))
        return newer[::-1]

    def clear(self, *, everywhere: bool = True) -> None:
        with self._lock:
            self._unworded.clear()
            self._entries.clear()
            self._logged_at.clear()
        if everywhere:
            self.on_clear()

    @contextmanager
    def listening(self, wake: Callable[[], object]) -> Iterator[None]:
        """`wake` is called after each new entry, in the writer's thread. It must not block."""
        with self._lock:
            self._listeners += (wake,)
        try:
            yield
        finally:
            with self._lock:
                self._listeners = tuple(other for other in self._listeners if other is not wake)


def one_line(text: str, redactor: Redactor) -> str:
    # Redacted with a margin, so that the cut cannot leave half a secret behind.
    text = redactor.text(text[: 8 * MAX_MESSAGE_LENGTH]).strip()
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
        how = " by OAuth" * bool(caller.audience)
        log.write(
            "INFO", "auth", f"{caller.label} authenticated{how}{holder}.", caller_id=caller.id
        )


def log_refused_key(path: str) -> None:
    log.write(
        "WARN", "auth", f"Authentication failed at {path}: the key is unknown, expired or revoked."
    )
