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

from registry.lib import jsontext
from registry.lib.documents import InvalidDocument, decode_text, read_document
from registry.lib.jsontext import JsonObject, storable
from registry.protocol import as_object

Row = list[str]


@dataclass(frozen=True)
class Cell:
    member: str
    label: str
    lines: int = 1
    read: Callable[[str], Any] = str.strip
    # The plain text that reads back as the value, if there is any.
    plain: Callable[[Any], Any] = str
    takes_json: bool = False

    def show(self, value: Any) -> str | None:
        """None if the cell cannot hold the value."""
        with suppress(LookupError, TypeError, ValueError):
            text = self.plain(value)
            is_typable = (
                isinstance(text, str)
                and text.strip()
                and storable(text) == text
                and "\r" not in text
            )
            if is_typable and (self.lines > 1 or "\n" not in text) and self.read(text) == value:
                return str(text)
        return jsontext.to_indented_text(value) if self.takes_json else None


def _read_arguments(text: str) -> Any:
    if text.lstrip().startswith("["):
        return jsontext.parse(text)
    names = re.findall(r"[^,\s]+", text)
    return [{"name": name.removesuffix("?"), "required": not name.endswith("?")} for name in names]


def _plain_arguments(arguments: Any) -> str:
    return ", ".join(each["name"] + "?" * (not each["required"]) for each in arguments)


def _read_messages(text: str) -> Any:
    if re.match(r'\s*\[\s*(\]|\{\s*")', text):
        return jsontext.parse(text)
    return [{"role": "user", "content": {"type": "text", "text": text}}]


PROMPT_CELLS = (
    Cell("name", "Name"),
    Cell("description", "Description"),
    Cell("arguments", "Arguments: topic, length?", 2, _read_arguments, _plain_arguments, True),
    Cell(
        "messages",
        "Text with {{topic}}, or a JSON list of messages",
        5,
        _read_messages,
        lambda messages: messages[0]["content"]["text"],
        True,
    ),
)
RESOURCE_CELLS = (
    Cell("uri", "URI, such as docs://guide"),
    Cell("name", "Name"),
    Cell("mimeType", "MIME type"),
    Cell("text", "Text", 5, str),
)
TOOL_CELLS = (
    Cell("name", "Name"),
    Cell("description", "Description"),
    Cell("endpoint", "URL to POST the arguments to"),
    Cell("inputSchema", "Input schema, as JSON", 5, jsontext.parse, lambda schema: None, True),
)


class EntriesWidget(forms.Widget):
    """Each row ends in a hidden cell, which carries the members that the others do not show."""

    template_name = "registry/widgets/entries.html"

    def __init__(self, cells: tuple[Cell, ...]) -> None:
        super().__init__()
        self.cells = cells

    def get_context(self, name: str, value: Any, attrs: dict[str, Any] | None) -> dict[str, Any]:
        rows = [
            {
                "cells": list(zip(self.cells, row, strict=False)),
                "rest": row[-1],
                "kept": list(_rest_of(row)),
            }
            for row in value or [[""] * (len(self.cells) + 1)]
        ]
        return {"name": name, "rows": rows, "rest_column": len(self.cells)}

    def value_from_datadict(self, data: Any, files: Any, name: str) -> list[Row]:
        columns = [data.getlist(f"{name}_{number}") for number in range(len(self.cells) + 1)]
        rows = zip_longest(*columns, fillvalue="")
        return [
            [cell.replace("\r\n", "\n") for cell in row] for row in rows if "".join(row).strip()
        ]

    def value_omitted_from_data(self, data: Any, files: Any, name: str) -> bool:
        return False

    def id_for_label(self, id_: str) -> str:
        return ""


def _rest_of(row: Row) -> JsonObject:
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
            try:
                entry |= {cell.member: cell.read(text)} if text.strip() else {}
            except jsontext.InvalidJson as error:
                raise ValidationError(f"{row[0]}: {cell.member} is {error}.") from None
        replaced = {*entry, *(["blob"] if "text" in entry else [])}
        return entry | {
            member: value for member, value in _rest_of(row).items() if member not in replaced
        }


class ManyFiles(forms.FileInput):
    allow_multiple_selected = True


def upload_field(label: str, help_text: str) -> forms.Field:
    """The form turns its files into rows, so the field itself has no value."""
    return forms.Field(label=label, help_text=help_text, required=False, widget=ManyFiles)


def definitions_in(upload: "UploadedFile[bytes]", member: str) -> list[JsonObject]:
    """A JSON file holds one definition, a list of them, or an object with such a list."""
    try:
        document = read_document(upload.read())
    except InvalidDocument as error:
        raise ValidationError(f"{upload.name} is {error}.") from None
    entries = as_object(document).get(member, document)
    if isinstance(entries, dict):
        return [{"name": PurePath(upload.name or "").stem, **entries}]
    if not isinstance(entries, list) or not all(isinstance(entry, dict) for entry in entries):
        raise ValidationError(f"{upload.name} must hold a JSON object, or a list of objects.")
    return entries


def resource_in(upload: "UploadedFile[bytes]") -> JsonObject:
    name, raw = upload.name or "file", upload.read()
    media_type = "text/markdown" if name.endswith(".md") else mimetypes.guess_type(name)[0]
    resource = {"uri": f"file:///{quote(name)}", "name": name}
    if media_type != "application/pdf" and (text := _text_of(raw)) is not None:
        return resource | {"mimeType": media_type or "text/plain", "text": text}
    blob = b64encode(raw).decode()
    return resource | {"mimeType": media_type or "application/octet-stream", "blob": blob}


def _text_of(raw: bytes) -> str | None:
    """None for a binary file, even one whose first bytes could pass for UTF-16."""
    try:
        text = decode_text(raw)
    except InvalidDocument:
        return None
    if b"\x00" in raw[:2] or "\x00" in text:
        return None
    return text.replace("\r\n", "\n")
