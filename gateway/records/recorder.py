"""Writing call records in batches, off the call path."""

import logging
import threading
import time
from collections import deque
from collections.abc import Callable
from weakref import WeakSet

from django.db import DataError, Error, connection

from gateway.callpath.records import CallRecord
from gateway.records import rollups
from gateway.records.call_events import call_events
from gateway.records.key_use import store_key_use
from gateway.records.refusal_cap import RefusalCap
from gateway.records.rows import EncodedRow, Recorded, insert, recorded, reply_body
from registry.lib import jsontext, limits
from registry.lib.large_json.sizes import estimated_bytes

logger = logging.getLogger(__name__)

FLUSH_SECONDS = 0.25
# Whole arguments and replies wait to be cut to size. Past this, a call is recorded without them.
MAX_UNCUT_BYTES = 512 * limits.MIB
# While the database is down, the oldest records past either of these are dropped.
MAX_BUFFERED = 200_000
MAX_BUFFERED_BYTES = 128 * limits.MIB
BATCH = 1000
BATCH_BYTES = 4 * limits.MIB
# Readers add up the fresh roll-ups, so those should be few. Folding less often costs less.
FOLD_SECONDS = 60
# The more callers there are, the less often the times of their last calls are stored.
KEY_USES_PER_SECOND = 200


class Recorder:
    """One thread turns records into text, and another waits for the database."""

    def __init__(self, count_dropped: Callable[[int], object] = lambda count: None) -> None:
        # Each with the estimated size of its bodies.
        self._ended: deque[tuple[CallRecord | Recorded, int]] = deque()
        # Two totals, so that each is written by one thread and needs no lock.
        self._uncut_bytes_added = 0
        self._uncut_bytes_taken = 0
        self._unwritten: deque[EncodedRow] = deque()
        self._bytes = 0
        self._batch: list[EncodedRow] = []
        self._last_calls: dict[str, str] = {}
        self._key_use_due_at = 0.0
        # None while nothing was written since the last fold.
        self._fold_due_at: float | None = None
        self._count_dropped = count_dropped
        self._refusal_cap = RefusalCap()
        self._stop = threading.Event()
        self._is_due = threading.Event()
        self._encoder = threading.Thread(target=self._keep_encoding, name="recorder", daemon=True)
        self._writer = threading.Thread(target=self._keep_writing, name="recorder", daemon=True)
        self._is_failing = False
        self._encoding = threading.Lock()
        self._writing = threading.Lock()

    @property
    def waiting(self) -> int:
        return len(self._ended) + len(self._unwritten) + len(self._batch)

    def add(self, call: CallRecord) -> None:
        if self._uncut_bytes_added - self._uncut_bytes_taken > MAX_UNCUT_BYTES:
            self._ended.append((recorded(call, with_bodies=False), 0))
            return
        size = estimated_bytes(call.arguments) + estimated_bytes(reply_body(call))
        self._uncut_bytes_added += size
        self._ended.append((call, size))

    def start(self) -> None:
        _started.add(self)
        self._encoder.start()
        self._writer.start()

    def stop(self, seconds: float) -> None:
        """Write what is left, and end the threads."""
        self._stop.set()
        self._is_due.set()
        if self._writer.is_alive():
            self._writer.join(seconds)

    def flush(self) -> None:
        """Write all records now. Whoever is about to read the history calls this first."""
        self._encode()
        self._write(self._store_records, self._store_key_use)

    def _encode(self) -> None:
        without_bodies = 0
        with self._encoding:
            for _ in range(len(self._ended)):
                call, size = self._ended.popleft()
                self._uncut_bytes_taken += size
                if isinstance(call, Recorded):
                    without_bodies += 1
                    self._buffer(call)
                else:
                    self._buffer(recorded(call))
        if without_bodies:
            logger.warning(
                "%d calls are recorded without arguments and replies, "
                "since too many large records were waiting to be stored.",
                without_bodies,
            )

    def _buffer(self, call: Recorded) -> None:
        row = call.row
        text = jsontext.encode(row)
        is_admitted = call.is_task or self._refusal_cap.admits(row, len(text))
        call_events.add(row, is_recorded=is_admitted)
        if not is_admitted:
            return
        self._unwritten.append(EncodedRow(row.id, text, call.observers, call.is_task))
        self._bytes += len(text)
        self._last_calls[row.caller_id] = row.started_at
        while len(self._unwritten) > MAX_BUFFERED or self._bytes > MAX_BUFFERED_BYTES:
            self._bytes -= len(self._unwritten.popleft().text)
            self._count_dropped(1)

    def _write_what_is_due(self) -> None:
        now = time.monotonic()
        steps = [self._store_records]
        if now >= self._key_use_due_at:
            steps.append(self._store_key_use)
        if self._fold_due_at is not None and now >= self._fold_due_at:
            steps.append(self._fold)
        self._write(*steps)

    def _write(self, *steps: Callable[[], None]) -> None:
        with self._writing:
            try:
                for step in steps:
                    step()
                self._is_failing = False
            except Error as error:
                if not self._is_failing:
                    logger.warning(
                        "Call records wait for the database, which cannot store them now: %s", error
                    )
                self._is_failing = True
                if isinstance(error, DataError):
                    # It would never go in, and would hold up all later ones.
                    self._count_dropped(len(self._batch))
                    self._batch = []
                connection.close()

    def _store_records(self) -> None:
        # What ends meanwhile is left for the next time, or a busy gateway would never rest.
        left = len(self._unwritten) + len(self._batch)
        while left > 0:
            self._batch = self._batch or self._take_batch()
            if not self._batch:
                return
            insert(self._batch)
            left -= len(self._batch)
            self._batch = []
            if self._fold_due_at is None:
                self._fold_due_at = time.monotonic() + FOLD_SECONDS

    def _take_batch(self) -> list[EncodedRow]:
        batch: list[EncodedRow] = []
        size = 0
        with self._encoding:
            while self._unwritten and len(batch) < BATCH and size < BATCH_BYTES:
                batch.append(self._unwritten.popleft())
                size += len(batch[-1].text)
            self._bytes -= size
        return batch

    def _store_key_use(self) -> None:
        with self._encoding:
            last_calls, self._last_calls = self._last_calls, {}
        self._key_use_due_at = time.monotonic() + len(last_calls) / KEY_USES_PER_SECOND
        store_key_use(last_calls)

    def _fold(self) -> None:
        self._fold_due_at = None
        rollups.fold()

    def _keep_encoding(self) -> None:
        while not self._stop.wait(FLUSH_SECONDS):
            _log_errors(self._encode)
            self._is_due.set()

    def _keep_writing(self) -> None:
        while self._is_due.wait() and not self._stop.is_set():
            self._is_due.clear()
            _log_errors(self._write_what_is_due)
            if self._stop.is_set():
                break
        _log_errors(self.flush)
        call_events.print_waiting()
        connection.close()


_started: WeakSet[Recorder] = WeakSet()


def flush_records() -> None:
    """Write the records that wait in this process, for a reader that has no recorder at hand."""
    for recorder in list(_started):
        recorder.flush()


def _log_errors(step: Callable[[], None]) -> None:
    try:
        step()
    except Exception:
        logger.exception("A call could not be recorded")
