"""The entries of a custom bundle: as rows to edit, and as files to upload."""

import json
import mimetypes
import re
from base64 import b64encode
from collections.abc import Callable
from contextlib import suppress
from dataclasses import dataclass
from itertools import zip_longest
from pathlib import PurePath
from typing import Any
from urllib.parse import quote

from django import forms
from django.core.exceptions import ValidationError
from django.core.files.uploadedfile import UploadedFile

from registry.forms.fields import Row
from registry.forms.widgets import ControlGroup
from registry.lib import jsontext
from registry.lib.documents import InvalidDocument, decode_text, read_document
from registry.lib.jsontext import JsonObject, storable
from registry.lib.newlines import with_unix_newlines
from registry.protocol import as_object


@dataclass(frozen=True)
class Cell:
    """One input of an entry's row, which edits one member of the entry."""

    member: str
    label: str
    lines: int = 1
    # Turns the typed text into the member's value.
    read: Callable[[str], Any] = str.strip
    # Turns the value into plain text. That is shown only if it reads back as the same value.
    to_plain: Callable[[Any], Any] = str
    takes_json: bool = False

    def show(self, value: Any) -> str | None:
        """Write a value as the cell's text. Returns None if the cell cannot hold it."""
        with suppress(LookupError, TypeError, ValueError):
            text = self.to_plain(value)
            if self._can_hold(text) and self.read(text) == value:
                return str(text)
        return jsontext.to_indented_text(value) if self.takes_json else None

    def _can_hold(self, text: Any) -> bool:
        """Whether a browser would send this text back unchanged."""
        if not isinstance(text, str) or not text.strip():
            return False
        if storable(text) != text or "\r" in text:
            return False
        return self.lines > 1 or "\n" not in text


def _read_arguments(text: str) -> Any:
    if text.lstrip().startswith("["):
        return jsontext.parse(text)
    names = re.findall(r"[^,\s]+", text)
    return [{"name": name.removesuffix("?"), "required": not name.endswith("?")} for name in names]


def _plain_arguments(arguments: Any) -> str:
    names = [each["name"] if each["required"] else each["name"] + "?" for each in arguments]
    return ", ".join(names)


def _read_messages(text: str) -> Any:
    if re.match(r'\s*\[\s*(\]|\{\s*")', text):
        return jsontext.parse(text)
    return [{"role": "user", "content": {"type": "text", "text": text}}]


def _plain_messages(messages: Any) -> Any:
    return messages[0]["content"]["text"]


PROMPT_CELLS = (
    Cell("name", "Name"),
    Cell("description", "Description"),
    Cell(
        "arguments",
        "Arguments: topic, length?",
        lines=2,
        read=_read_arguments,
        to_plain=_plain_arguments,
        takes_json=True,
    ),
    Cell(
        "messages",
        "Text with {{topic}}, or a JSON list of messages",
        lines=5,
        read=_read_messages,
        to_plain=_plain_messages,
        takes_json=True,
    ),
)
RESOURCE_CELLS = (
    Cell("uri", "URI, such as docs://guide"),
    Cell("name", "Name"),
    Cell("mimeType", "MIME type"),
    Cell("text", "Text", lines=5, read=str),
)
TOOL_CELLS = (
    Cell("name", "Name"),
    Cell("description", "Description"),
    Cell("endpoint", "URL to POST the arguments to"),
    Cell(
        "inputSchema",
        "Input schema, as JSON",
        lines=5,
        read=jsontext.parse,
        to_plain=lambda schema: None,
        takes_json=True,
    ),
    Cell("code", "Or a Python script, in place of the URL", lines=5, read=str),
)


class EntriesWidget(ControlGroup):
    """Each row ends in a hidden cell, which carries the members that the others do not show."""

    template_name = "registry/widgets/entries.html"

    def __init__(self, cells: tuple[Cell, ...]) -> None:
        super().__init__()
        self.cells = cells

    def get_context(self, name: str, value: Any, attrs: dict[str, Any] | None) -> dict[str, Any]:
        empty_row = [""] * (len(self.cells) + 1)
        rows = [
            {
                "cells": list(zip(self.cells, row, strict=False)),
                "rest": row[-1],
                "kept": list(_hidden_members(row)),
            }
            for row in value or [empty_row]
        ]
        return {"name": name, "rows": rows, "rest_column": len(self.cells)}

    def value_from_datadict(self, data: Any, files: Any, name: str) -> list[Row]:
        columns = [data.getlist(f"{name}_{number}") for number in range(len(self.cells) + 1)]
        rows = zip_longest(*columns, fillvalue="")
        return [[with_unix_newlines(cell) for cell in row] for row in rows if "".join(row).strip()]


def _hidden_members(row: Row) -> JsonObject:
    with suppress(jsontext.InvalidJson):
        return as_object(jsontext.parse(row[-1]))
    return {}


class EntriesField(forms.Field):
    def __init__(self, cells: tuple[Cell, ...], **kwargs: Any) -> None:
        super().__init__(required=False, widget=EntriesWidget(cells), **kwargs)
        self.cells = cells

    def row_of(self, entry: JsonObject) -> Row:
        shown = {
            cell.member: cell.show(entry[cell.member])
            for cell in self.cells
            if cell.member in entry
        }
        rest = {member: value for member, value in entry.items() if shown.get(member) is None}
        return [
            *(shown.get(cell.member) or "" for cell in self.cells),
            json.dumps(rest) if rest else "",
        ]

    def prepare_value(self, value: Any) -> list[Row]:
        return [self.row_of(entry) if isinstance(entry, dict) else entry for entry in value or []]

    def to_python(self, value: Any) -> list[JsonObject]:
        return [self._entry_of(row) for row in value or []]

    def has_changed(self, initial: Any, data: Any) -> bool:
        return bool(self.prepare_value(initial) != data)

    def _entry_of(self, row: Row) -> JsonObject:
        entry: JsonObject = {}
        for cell, text in zip(self.cells, row, strict=False):
            if not text.strip():
                continue
            try:
                entry[cell.member] = cell.read(text)
            except jsontext.InvalidJson as error:
                raise ValidationError(f"{row[0]}: {cell.member} is {error}.") from None
        hidden = _hidden_members(row)
        if "text" in entry:
            # Typed text replaces an uploaded binary file.
            hidden.pop("blob", None)
        return entry | {member: value for member, value in hidden.items() if member not in entry}


class MultipleFileInput(forms.FileInput):
    allow_multiple_selected = True


class _UploadField(forms.Field):
    def has_changed(self, initial: Any, data: Any) -> bool:
        """With no file its value is [], which Django would take for a change."""
        return bool(data)


def upload_field(label: str, help_text: str) -> forms.Field:
    """Make a file input. The form turns its files into rows, so the field itself has no value."""
    return _UploadField(label=label, help_text=help_text, required=False, widget=MultipleFileInput)


def definitions_in(upload: "UploadedFile[bytes]", member: str) -> list[JsonObject]:
    """Read a file with one definition, a list of them, or an object with such a list."""
    try:
        document = read_document(upload.read(), allow_yaml=False)
    except InvalidDocument as error:
        raise ValidationError(f"{upload.name} is {error}.") from None
    entries = as_object(document).get(member, document)
    if isinstance(entries, dict):
        return [{"name": PurePath(upload.name or "").stem, **entries}]
    if not isinstance(entries, list) or not all(isinstance(entry, dict) for entry in entries):
        raise ValidationError(f"{upload.name} must hold a JSON object, or a list of objects.")
    return entries


def resource_in(upload: "UploadedFile[bytes]") -> JsonObject:
    """Make a resource of any file: with its text if it has any, or else as a blob."""
    name = upload.name or "file"
    raw = upload.read()
    media_type = "text/markdown" if name.endswith(".md") else mimetypes.guess_type(name)[0]
    resource = {"uri": f"file:///{quote(name)}", "name": name}
    text = None if media_type == "application/pdf" else _text_of(raw)
    if text is not None:
        return resource | {"mimeType": media_type or "text/plain", "text": text}
    blob = b64encode(raw).decode()
    return resource | {"mimeType": media_type or "application/octet-stream", "blob": blob}


def _text_of(raw: bytes) -> str | None:
    """Decode a file. Returns None if it is binary, even if its first bytes look like UTF-16."""
    try:
        text = decode_text(raw)
    except InvalidDocument:
        return None
    if b"\x00" in raw[:2] or "\x00" in text:
        return None
    return with_unix_newlines(text)
