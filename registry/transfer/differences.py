"""Saying, field by field, what a file changes in a row, without its secrets."""

from collections.abc import Iterator, Mapping
from copy import copy
from dataclasses import dataclass
from typing import Any

from django.db.models import Model
from django.utils.text import Truncator, capfirst

from registry.api.errors import member_of
from registry.lib.jsontext import JsonObject, storable, to_text
from registry.models import Bundle
from registry.secrets.masks import SecretsMixin
from registry.transfer.commands import masked_command

SHOWN_CHARACTERS = 200
# A longer value, such as a whole document, is cut short in the API's answer too.
MAX_API_CHARACTERS = 10_000
# Lists of definitions, and the member that identifies an entry of each.
_IDENTIFIERS = {"custom_tools": "name", "custom_prompts": "name", "custom_resources": "uri"}


@dataclass(frozen=True)
class Difference:
    """One field that changes. Its values are masked, and None stands for a missing one."""

    # The API's member, and after a dot any key within it.
    path: str
    before: Any
    after: Any
    sentence: str

    def as_json(self) -> JsonObject:
        return {"path": self.path, "before": _for_api(self.before), "after": _for_api(self.after)}


def of_rows(before: SecretsMixin, after: SecretsMixin) -> Iterator[Difference]:
    shown_before, shown_after = _masked(before), _masked(after)
    for column in before._meta.fields:
        if not column.editable:
            continue
        path = member_of(column.name)
        label = capfirst(str(column.verbose_name))
        values = [getattr(row, column.name) for row in (before, after, shown_before, shown_after)]
        if identifier := _IDENTIFIERS.get(column.name):
            values = [{entry[identifier]: entry for entry in value} for value in values]
        if all(isinstance(value, dict) for value in values):
            yield from of_mappings(path, label, *values)
        elif values[0] != values[1]:
            yield Difference(path, values[2], values[3], _change(label, values[2], values[3]))


def of_mappings(
    path: str,
    label: str,
    before: Mapping[str, Any],
    after: Mapping[str, Any],
    shown_before: Mapping[str, Any],
    shown_after: Mapping[str, Any],
) -> Iterator[Difference]:
    """The last two are the first two as they may be shown."""
    for name in {**before, **after}:
        if name in before and name in after and before[name] == after[name]:
            continue
        subject = f"{label}: {_quoted(name)}"
        old, new = shown_before.get(name), shown_after.get(name)
        if name not in after:
            sentence = f"{subject} is removed."
        elif name not in before:
            sentence = (
                f"{subject} is added, with {_quoted(new)}." if new else f"{subject} is added."
            )
        else:
            sentence = _change(subject, old, new)
        yield Difference(f"{path}.{name}", old, new, sentence)


def of_members(before: JsonObject, after: JsonObject) -> Iterator[Difference]:
    """Compare two objects in the API's shape, which have the same members and no secrets."""
    for name, new in after.items():
        old = before[name]
        if isinstance(old, dict):
            yield from of_mappings(name, name, old, new, old, new)
        elif old != new:
            yield Difference(name, old, new, _change(name, old, new))


def _for_api(value: Any) -> Any:
    if isinstance(value, Model):
        return str(value)
    text = value if isinstance(value, str) else to_text(value)
    if len(text) > MAX_API_CHARACTERS:
        return Truncator(text).chars(MAX_API_CHARACTERS)
    return None if value == "" else value


def _masked(row: SecretsMixin) -> Any:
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
