"""Writing call records in batches, off the call path."""

import logging
import math
import threading
from collections import deque
from collections.abc import Callable
from functools import cache
from typing import Any, NamedTuple

from django.db import DataError, Error, connection

from gateway.callpath.records import CallRecord
from gateway.models import Call
from gateway.records.bodies import has_gap, stored_body
from registry.lib import jsontext, limits
from registry.lib.jsontext import storable
from registry.models import AppKey
from registry.protocol import RpcError

logger = logging.getLogger(__name__)

FLUSH_SECONDS = 0.25
NAME_CHARACTERS = 2000
# While the database is down, the oldest records past either of these are dropped.
MAX_BUFFERED = 200_000
MAX_BUFFERED_BYTES = 128 * limits.MIB
BATCH = 1000


class _Row(NamedTuple):
    id: str
    started_at: str
    caller_id: str
    caller_name: str
    user_id: int | None
    team_id: int | None
    route_key: str
    bundle_id: str
    method: str
    name: str
    exposed_name: str
    duration_ms: float
    outcome: str
    arguments: str
    reply: str
    replayable: bool


class Recorder:
    """One thread turns records into text, and another waits for the database."""

    def __init__(self, count_dropped: Callable[[int], object] = lambda count: None) -> None:
        self._ended: deque[CallRecord] = deque()
        # Each a JSON array, which takes a third of the memory that its values would.
        self._unwritten: deque[bytes] = deque()
        self._bytes = 0
        self._batch: list[bytes] = []
        self._keys_used: dict[str, str] = {}
        self._count_dropped = count_dropped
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
        self._ended.append(call)

    def start(self) -> None:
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
        self._write()

    def _encode(self) -> None:
        with self._encoding:
            for _ in range(len(self._ended)):
                row = _row(self._ended.popleft())
                text = jsontext.encode(row)
                self._unwritten.append(text)
                self._bytes += len(text)
                self._keys_used[row.caller_id] = row.started_at
                while len(self._unwritten) > MAX_BUFFERED or self._bytes > MAX_BUFFERED_BYTES:
                    self._bytes -= len(self._unwritten.popleft())
                    self._count_dropped(1)

    def _write(self) -> None:
        with self._writing:
            try:
                # What ends meanwhile is left for the next time, or a busy gateway would never rest.
                batches = math.ceil(len(self._unwritten) / BATCH) + (1 if self._batch else 0)
                for _ in range(batches):
                    self._batch = self._batch or self._take_batch()
                    _insert(self._batch)
                    self._batch = []
                self._store_key_use()
                self._is_failing = False
            except Error as error:
                if not self._is_failing:
                    logger.warning("Call records wait for the database: %s", error)
                self._is_failing = True
                if isinstance(error, DataError):
                    # It would never go in, and would hold up all later ones.
                    self._count_dropped(len(self._batch))
                    self._batch = []
                connection.close()

    def _take_batch(self) -> list[bytes]:
        with self._encoding:
            batch = [self._unwritten.popleft() for _ in range(min(BATCH, len(self._unwritten)))]
            self._bytes -= sum(map(len, batch))
        return batch

    def _store_key_use(self) -> None:
        with self._encoding:
            used, self._keys_used = self._keys_used, {}
        for caller_id, used_at in used.items():
            kind, _, key_id = caller_id.partition(":")
            if kind == "key":
                AppKey.objects.filter(pk=key_id).update(last_used_at=f"{used_at}Z")

    def _keep_encoding(self) -> None:
        while not self._stop.wait(FLUSH_SECONDS):
            _log_errors(self._encode)
            self._is_due.set()

    def _keep_writing(self) -> None:
        while self._is_due.wait() and not self._stop.is_set():
            self._is_due.clear()
            _log_errors(self._write)
            if self._stop.is_set():
                break
        _log_errors(self.flush)
        connection.close()


def _log_errors(step: Callable[[], None]) -> None:
    try:
        step()
    except Exception:
        logger.exception("A call could not be recorded")


@cache
def _insert_statement(vendor: str) -> str:
    """Build the INSERT for a batch, which the database unpacks from one JSON parameter.

    The ORM would cost as much as the call itself.
    """
    fields: list[Any] = [Call._meta.get_field(name) for name in _Row._fields]
    head = f"INSERT INTO {Call._meta.db_table} ({', '.join(_Row._fields)}) SELECT"
    if vendor == "sqlite":
        values = (f"json_extract(value, '$[{number}]')" for number in range(len(fields)))
        rows = "json_each(%s) WHERE true"
    else:
        values = (f"(value->>{n})::{field.db_type(connection)}" for n, field in enumerate(fields))
        rows = "jsonb_array_elements(%s::jsonb)"
    # A batch may be written twice, if the database went away while it confirmed the first.
    return f"{head} {', '.join(values)} FROM {rows} ON CONFLICT DO NOTHING"


def _insert(rows: list[bytes]) -> None:
    with connection.cursor() as cursor:
        cursor.execute(_insert_statement(connection.vendor), [f"[{b','.join(rows).decode()}]"])


def _row(call: CallRecord) -> _Row:
    redactor = call.redactor
    caller = call.caller
    name = storable(redactor.text(call.name)[:NAME_CHARACTERS])
    exposed_name = storable(redactor.text(call.exposed_name)[:NAME_CHARACTERS])
    arguments = reply = ""
    is_replayable = False
    if call.bundle.records_bodies:
        arguments, is_whole = stored_body(call.arguments, redactor)
        # A marker that arrived as such is most likely a copy of a record.
        is_replayable = is_whole and name == call.name and not has_gap(arguments + name)
    # The portal's own account of a failure holds nothing of the caller's.
    if call.reply is not None and (call.bundle.records_bodies or call.failure):
        reply, _ = stored_body(
            call.reply.error if isinstance(call.reply, RpcError) else call.reply, redactor
        )
    return _Row(
        call.id.hex,
        # In UTC, as Django writes a time on SQLite and reads one on PostgreSQL.
        call.started_at.isoformat(" ").removesuffix("+00:00"),
        caller.id,
        caller.name,
        caller.user_id,
        caller.team_id,
        call.route_key,
        call.bundle.id,
        call.method,
        name,
        exposed_name,
        round(call.duration_ms, 2),
        call.outcome,
        arguments,
        reply,
        is_replayable,
    )
