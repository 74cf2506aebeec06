"""Streaming any number of rows as JSON Lines or CSV, one batch at a time."""

import csv
import io
import re
from collections.abc import AsyncIterator, Iterator, Sequence
from typing import Any

from django.http import StreamingHttpResponse
from drf_spectacular.utils import OpenApiParameter
from rest_framework import exceptions
from rest_framework.request import Request

from registry.access.callers import ADMIN, Caller
from registry.directory.live import live
from registry.lib import jsontext
from registry.lib.jsontext import JsonObject, storable
from registry.lib.threads import in_thread

Batches = Iterator[list[JsonObject]]

_MEDIA_TYPES = {"jsonl": "application/x-ndjson", "csv": "text/csv; charset=utf-8"}
FORMAT_PARAMETER = OpenApiParameter(
    "format",
    enum=list(_MEDIA_TYPES),
    description="Stream every matching row in this format, in place of one page.",
)
# Where a cell may start: some locales split at a semicolon, whatever the quotes say.
_FORMULA = re.compile(r"""(^|[;\t\r\n])(?=[\s"]*[=+\-@\uff1d\uff0b\uff0d\uff20])""")


def export_format(request: Request) -> str | None:
    """Returns None if the request asks for a page."""
    name = request.query_params.get("format") or "json"
    if name != "json" and name not in _MEDIA_TYPES:
        raise exceptions.ValidationError({"format": "Use jsonl or csv, or leave it out."})
    return None if name == "json" else name


def export_response(
    name: str, format_name: str, columns: Sequence[str], batches: Batches, caller: Caller
) -> StreamingHttpResponse:
    """`batches` is read in threads, and must hold no cursor between two batches."""
    return StreamingHttpResponse(
        _chunks(format_name, columns, batches, caller),
        content_type=_MEDIA_TYPES[format_name],
        headers={"Content-Disposition": f'attachment; filename="{name}.{format_name}"'},
    )


async def _chunks(
    format_name: str, columns: Sequence[str], batches: Batches, caller: Caller
) -> AsyncIterator[bytes]:
    def next_chunk() -> bytes:
        if not _keeps_rights(caller):
            # This breaks the connection off, so the client knows that its file is incomplete.
            raise PermissionError(f"{caller.label} has lost a right during an export.")
        rows = next(batches, [])
        if format_name == "csv":
            return _csv_lines(columns, rows)
        return b"".join(jsontext.encode_line(row) + b"\n" for row in rows)

    if format_name == "csv":
        # Without the byte-order mark, Excel does not take it for UTF-8.
        yield f"\ufeff{','.join(columns)}\r\n".encode()
    while chunk := await in_thread(next_chunk):
        yield chunk


def _keeps_rights(earlier: Caller) -> bool:
    now = live.current.caller_named(earlier.id)
    return now is not None and _rights(now) >= _rights(earlier)


def _rights(caller: Caller) -> set[object]:
    """The scopes and teams that decide which rows the caller may export."""
    rights: set[object] = set()
    for holder in (caller, *caller.ceilings):
        rights |= {(holder.id, scope) for scope in (ADMIN, "audit") if scope in holder.scopes}
        rights |= {(holder.id, team_id) for team_id, role in holder.roles if role != "member"}
    return rights


def _csv_lines(columns: Sequence[str], rows: list[JsonObject]) -> bytes:
    text = io.StringIO()
    writer = csv.writer(text, quoting=csv.QUOTE_ALL)
    writer.writerows([as_cell(row[column]) for column in columns] for row in rows)
    return text.getvalue().encode()


def as_cell(value: Any) -> str:
    """Put an apostrophe before whatever a spreadsheet would otherwise run as a formula."""
    if value is None:
        return ""
    return _FORMULA.sub(
        r"\1'", storable(value) if isinstance(value, str) else jsontext.to_text(value)
    )
