"""Writing call records in batches, off the call path."""

import logging
import threading
from collections import deque
from itertools import islice

from django.db import Error, connection

from gateway.bodies import has_gap, stored_body
from gateway.callpath.records import CallRecord
from gateway.models import Call
from registry.jsontext import storable
from registry.models import AppKey
from registry.protocol import RpcError

logger = logging.getLogger(__name__)

FLUSH_SECONDS = 0.25
NAME_CHARACTERS = 2000
# While the database is down, the oldest records past this are dropped.
MOST_BUFFERED = 50_000
BATCH = 500


class Recorder:
    def __init__(self) -> None:
        self._ended: deque[CallRecord] = deque(maxlen=MOST_BUFFERED)
        self._unwritten: deque[Call] = deque(maxlen=MOST_BUFFERED)
        self._stop = threading.Event()
        self._thread = threading.Thread(target=self._run, name="recorder", daemon=True)
        self._is_failing = False
        self._flushing = threading.Lock()

    def add(self, call: CallRecord) -> None:
        self._ended.append(call)

    def start(self) -> None:
        self._thread.start()

    def stop(self, seconds: float) -> None:
        """Writes what is left first."""
        self._stop.set()
        if self._thread.is_alive():
            self._thread.join(seconds)

    def flush(self) -> None:
        """Whoever is about to read the history calls this too."""
        with self._flushing:
            self._flush()

    def _flush(self) -> None:
        for _ in range(len(self._ended)):
            self._unwritten.append(_row(self._ended.popleft()))
        try:
            while self._unwritten:
                batch = list(islice(self._unwritten, BATCH))
                _write(batch)
                for _ in batch:
                    self._unwritten.popleft()
            self._is_failing = False
        except Error as error:
            if not self._is_failing:
                logger.warning("Call records wait for the database: %s", error)
            self._is_failing = True
            connection.close()

    def _run(self) -> None:
        is_last = False
        while not is_last:
            is_last = self._stop.wait(FLUSH_SECONDS)
            try:
                self.flush()
            except Exception:
                logger.exception("A call could not be recorded")
        connection.close()


def _write(calls: list[Call]) -> None:
    # A batch may be written twice, if the database went away while it confirmed the first.
    Call.objects.bulk_create(calls, ignore_conflicts=True)
    for caller_id, used_at in {call.caller_id: call.started_at for call in calls}.items():
        kind, _, key_id = caller_id.partition(":")
        if kind == "key":
            AppKey.objects.filter(pk=key_id).update(last_used_at=used_at)


def _row(call: CallRecord) -> Call:
    redactor = call.redactor
    row = Call(
        id=call.id,
        started_at=call.started_at,
        caller_id=call.caller.id,
        caller_name=call.caller.name,
        user_id=call.caller.user_id,
        team_id=call.caller.team_id,
        route_key=call.route_key,
        bundle_id=call.bundle.id,
        method=call.method,
        name=storable(redactor.text(call.name)[:NAME_CHARACTERS]),
        exposed_name=storable(redactor.text(call.exposed_name)[:NAME_CHARACTERS]),
        duration_ms=round(call.duration_ms, 2),
        outcome=call.outcome,
        replayable=False,
    )
    if call.bundle.records_bodies:
        row.arguments, is_whole = stored_body(call.arguments, redactor)
        # A marker that arrived as such is most likely a copy of a record.
        row.replayable = (
            is_whole and row.name == call.name and not has_gap(row.arguments + row.name)
        )
    # The portal's own account of a failure holds nothing of the caller's.
    if call.reply is not None and (call.bundle.records_bodies or call.failure):
        reply = call.reply.error if isinstance(call.reply, RpcError) else call.reply
        row.reply, _ = stored_body(reply, redactor)
    return row
