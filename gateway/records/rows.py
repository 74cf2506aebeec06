"""Turning a call's record into a row, and inserting many rows at once."""

from functools import cache
from typing import Any, NamedTuple

from django.db import connection, transaction

from gateway.callpath.records import CallRecord
from gateway.models import Call
from gateway.records import rollups
from gateway.records.bodies import has_gap, stored_body
from gateway.records.policy_notes import store_observations, stored_notes
from gateway.records.templates import stored_template
from registry.lib import jsontext
from registry.lib.jsontext import storable
from registry.masking.stored import with_masks
from registry.protocol import RpcError

NAME_CHARACTERS = 2000


class Row(NamedTuple):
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
    template: str | None
    user: str
    teams: str
    client: str
    policy: str | None
    policy_notes: str | None
    task_ticket: str | None
    parent_id: str | None


class Recorded(NamedTuple):
    row: Row
    # The digests of the policies in observe mode that would have acted.
    observers: tuple[str, ...]
    # A task's row may be stored already.
    is_task: bool


class EncodedRow(NamedTuple):
    id: str
    # A JSON array, which takes a third of the memory that its values would.
    text: bytes
    observers: tuple[str, ...] = ()
    is_task: bool = False


def recorded(call: CallRecord, *, with_bodies: bool = True) -> Recorded:
    # A task's observers are counted once, at its end.
    notes = () if call.is_unfinished else call.policy_notes
    observers = (
        tuple(note.policy.digest for note in notes if note.policy.is_observed) if notes else ()
    )
    is_task = bool(call.task_ticket) or call.is_resumed
    return Recorded(row_of(call, with_bodies=with_bodies), observers, is_task)


def row_of(call: CallRecord, *, with_bodies: bool = True) -> Row:
    redactor = call.redactor
    caller = call.caller
    of_arguments = with_masks(redactor, call.masks)
    of_names = of_arguments if call.is_named_by_caller else redactor
    name = exposed_name = storable(of_names.text(call.name)[:NAME_CHARACTERS])
    if call.exposed_name != call.name:
        exposed_name = storable(of_names.text(call.exposed_name)[:NAME_CHARACTERS])
    arguments = reply = ""
    is_replayable = False
    template = None
    keeps_bodies = with_bodies and call.bundle.records_bodies
    if keeps_bodies and not call.is_resumed:
        arguments, is_whole = stored_body(call.arguments, of_arguments)
        # Arguments that came with [REDACTED] or a cut's mark were most likely copied from a record.
        is_replayable = is_whole and name == call.name and not has_gap(arguments + name)
        if call.template or caller.secrets:
            template = stored_template(call)
    # The portal's own account of a failure holds nothing of the caller's.
    if call.reply is not None and (keeps_bodies or call.failure or call.is_unknown):
        masks = () if call.reply is call.masked_result else call.masks
        reply, _ = stored_body(reply_body(call), with_masks(redactor, masks, of_reply=True))
    return Row(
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
        template,
        caller.user_name,
        " ".join(caller.team_names),
        storable(call.client),
        call.policy.name if call.policy else None,
        stored_notes(call, with_details=keeps_bodies) if call.policy_notes else None,
        call.task_ticket or None,
        call.parent_id.hex if call.parent_id else None,
    )


def reply_body(call: CallRecord) -> Any:
    return call.reply.error if isinstance(call.reply, RpcError) else call.reply


@transaction.atomic
def insert(batch: list[EncodedRow]) -> None:
    """Store a batch, and count it in the roll-ups. Storing the same batch again does nothing."""
    _insert_new([row for row in batch if not row.is_task])
    for row in batch:
        if row.is_task and not _insert_new([row]):
            _update_task(row)


def _insert_new(batch: list[EncodedRow]) -> bool:
    """Returns False if the rows were stored before. They are stored together or not at all."""
    rows = b"[%b]" % b",".join(row.text for row in batch)
    with connection.cursor() as cursor:
        cursor.execute(_insert_statement(connection.vendor), [rows.decode()])
        if not cursor.rowcount:
            return False
    rollups.count_calls([row.id for row in batch])
    store_observations([(row.id, digest) for row in batch for digest in row.observers])
    return True


def _update_task(encoded: EncodedRow) -> None:
    """Bring a task's record up to date. The process that has started the task has the last word."""
    row = Row(*jsontext.parse(encoded.text))
    call = Call.objects.filter(pk=row.id)
    was_working = call.select_for_update().filter(outcome=Call.Outcome.WORKING).exists()
    # Only that process has a ticket to store, and knows what the policies did at the start.
    is_from_starter = row.task_ticket is not None
    if not was_working and (row.outcome == Call.Outcome.WORKING or not is_from_starter):
        return
    columns = ["outcome", "reply", "duration_ms"]
    if is_from_starter:
        columns += ["policy", "policy_notes", "task_ticket"]
    with rollups.recounting([row.id]):
        call.update(**{column: getattr(row, column) for column in columns})
    if was_working:
        store_observations([(row.id, digest) for digest in encoded.observers])


@cache
def _insert_statement(vendor: str) -> str:
    """Build the INSERT for a batch, which the database unpacks from one JSON parameter.

    The ORM would cost as much as the call itself.
    """
    fields: list[Any] = [Call._meta.get_field(name) for name in Row._fields]
    columns = ", ".join(map(connection.ops.quote_name, Row._fields))
    head = f"INSERT INTO {Call._meta.db_table} ({columns}) SELECT"
    if vendor == "sqlite":
        values = (f"json_extract(value, '$[{number}]')" for number in range(len(fields)))
        rows = "json_each(%s) WHERE true"
    else:
        values = (f"(value->>{n})::{field.db_type(connection)}" for n, field in enumerate(fields))
        rows = "jsonb_array_elements(%s::jsonb)"
    # A batch may be written twice, if the database went away while it confirmed the first.
    return f"{head} {', '.join(values)} FROM {rows} ON CONFLICT DO NOTHING"
