"""Saying in sentences what an import changes in a stored bundle or route, without its secrets."""

from collections.abc import Iterator, Mapping
from copy import copy
from typing import Any

from django.utils.text import Truncator, capfirst

from registry.lib.jsontext import storable, to_text
from registry.models import Bundle, Route
from registry.transfer.commands import masked_command

SHOWN_CHARACTERS = 200
# Lists of definitions, and the member that identifies an entry of each.
_IDENTIFIERS = {"custom_tools": "name", "custom_prompts": "name", "custom_resources": "uri"}


def of_rows(before: Bundle | Route, after: Bundle | Route) -> Iterator[str]:
    shown_before, shown_after = _masked(before), _masked(after)
    for column in before._meta.fields:
        if not column.editable:
            continue
        label = capfirst(str(column.verbose_name))
        values = [getattr(row, column.name) for row in (before, after, shown_before, shown_after)]
        if identifier := _IDENTIFIERS.get(column.name):
            values = [{entry[identifier]: entry for entry in value} for value in values]
        if isinstance(values[0], dict):
            yield from of_mappings(label, *values)
        elif values[0] != values[1]:
            yield _change(label, values[2], values[3])


def of_mappings(
    label: str,
    before: Mapping[str, Any],
    after: Mapping[str, Any],
    shown_before: Mapping[str, Any],
    shown_after: Mapping[str, Any],
) -> Iterator[str]:
    """The last two are the first two as they may be shown."""
    for name in {**before, **after}:
        subject = f"{label}: {_quoted(name)}"
        if name not in after:
            yield f"{subject} is removed."
        elif name not in before:
            value = shown_after[name]
            yield f"{subject} is added, with {_quoted(value)}." if value else f"{subject} is added."
        elif before[name] != after[name]:
            yield _change(subject, shown_before[name], shown_after[name])


def _masked(row: Bundle | Route) -> Any:
    shown: Any = copy(row)
    shown.mask_secrets()
    if isinstance(row, Bundle) and row.command:
        shown.command = masked_command(row.command, row.spec(portal_timeout=0).redactor)
    return shown


def _change(subject: str, before: Any, after: Any) -> str:
    if before == after:
        return f"{subject} gets another secret value."
    if _quoted(before) == _quoted(after):
        return f"{subject} changes after its first {SHOWN_CHARACTERS} characters."
    return f"{subject} changes from {_quoted(before)} to {_quoted(after)}."


def _quoted(value: Any) -> str:
    if isinstance(value, bool):
        return "on" if value else "off"
    if value in (None, "", [], {}):
        return "nothing"
    text = to_text(value) if isinstance(value, dict | list) else str(value)
    return f"“{Truncator(storable(text)).chars(SHOWN_CHARACTERS)}”"
