"""Form fields for secrets, and for lists and mappings, so that nobody has to type JSON."""

import re
import shlex
from collections.abc import Mapping
from itertools import zip_longest
from typing import Any

from django import forms
from django.core.exceptions import ValidationError
from django.utils.html import format_html

from registry.forms.widgets import ControlGroup
from registry.lib import jsontext
from registry.lib.newlines import with_unix_newlines

Row = list[str]

# The form's choices, by their annotations as JSON. Others, which the API can set, are kept.
_HINT_CHOICES = {
    "": "The server's hints",
    '{"readOnlyHint":true}': "Read-only",
    '{"readOnlyHint":false,"destructiveHint":false}': "Writes, destroys nothing",
    '{"readOnlyHint":false,"destructiveHint":true}': "Destructive",
}


class RowsWidget(ControlGroup):
    """Rows of text inputs. The inputs of a column are all named NAME_0, NAME_1 and so on."""

    template_name = "registry/widgets/rows.html"

    def __init__(self, columns: list[str]) -> None:
        super().__init__()
        self.columns = columns

    def get_context(self, name: str, value: Any, attrs: dict[str, Any] | None) -> dict[str, Any]:
        rows = value or [[""] * len(self.columns)]
        return {
            "name": name,
            "rows": [list(zip(self.columns, row, strict=True)) for row in rows],
        }

    def value_from_datadict(self, data: Any, files: Any, name: str) -> list[Row]:
        columns = [data.getlist(f"{name}_{number}") for number in range(len(self.columns))]
        return [list(row) for row in zip_longest(*columns, fillvalue="") if "".join(row).strip()]


class RowsField(forms.Field):
    """A mapping as rows. The first column is the key."""

    def __init__(self, columns: list[str], **kwargs: Any) -> None:
        super().__init__(required=False, widget=RowsWidget(columns), **kwargs)
        self.columns = columns

    def to_cells(self, value: Any) -> Row:
        return [value]

    def from_cells(self, cells: Row) -> Any:
        return cells[0].strip()

    def prepare_value(self, value: Any) -> Any:
        if isinstance(value, Mapping):
            return [[key, *self.to_cells(entry)] for key, entry in value.items()]
        return value

    def to_python(self, value: Any) -> dict[str, Any]:
        mapping = {}
        for typed_key, *cells in value or []:
            key = typed_key.strip()
            if not key:
                raise ValidationError(f"Each row needs its {self.columns[0].lower()}.")
            if key in mapping:
                raise ValidationError(f"{key} has two rows. Remove one of them.")
            mapping[key] = self.from_cells(cells)
        return mapping

    def has_changed(self, initial: Any, data: Any) -> bool:
        return bool(self.prepare_value(initial or {}) != data)


class NamedValuesWidget(RowsWidget):
    template_name = "registry/widgets/named_values.html"

    def get_context(self, name: str, value: Any, attrs: dict[str, Any] | None) -> dict[str, Any]:
        return {"name": name, "rows": value or [["", "", ""]]}


class NamedValuesField(RowsField):
    """Headers or environment variables. Each row also says whether its value is secret or plain."""

    PLAIN = "plain"

    def __init__(self, **kwargs: Any) -> None:
        super().__init__(["Name", "Value", "Kind"], **kwargs)
        self.widget = NamedValuesWidget(self.columns)

    def to_cells(self, value: Any) -> Row:
        return [value, ""]

    @classmethod
    def rows_of(cls, entries: Mapping[str, str], plain_names: list[str]) -> list[Row]:
        return [
            [name, value, cls.PLAIN if name in plain_names else ""]
            for name, value in entries.items()
        ]

    @classmethod
    def plain_names_in(cls, rows: list[Row]) -> list[str]:
        return [name.strip() for name, _, kind in rows if kind == cls.PLAIN]


class OverridesWidget(RowsWidget):
    template_name = "registry/widgets/overrides.html"

    def get_context(self, name: str, value: Any, attrs: dict[str, Any] | None) -> dict[str, Any]:
        return {"name": name, "rows": value or [["", "", "", ""]], "hints": _HINT_CHOICES}


class OverridesField(RowsField):
    def __init__(self, **kwargs: Any) -> None:
        super().__init__(["Tool", "New name", "New description", "Hints"], **kwargs)
        self.widget = OverridesWidget(self.columns)

    def to_cells(self, value: Any) -> Row:
        hints = jsontext.to_text(value["annotations"]) if value.get("annotations") else ""
        return [value.get("name", ""), value.get("description", ""), hints]

    def from_cells(self, cells: Row) -> dict[str, Any]:
        *texts, hints = cells
        filled = zip(("name", "description"), texts, strict=True)
        override = {key: with_unix_newlines(cell.strip()) for key, cell in filled if cell.strip()}
        try:
            return override | {"annotations": jsontext.parse(hints)} if hints else override
        except jsontext.InvalidJson as error:
            raise ValidationError(f"The hints are {error}.") from None


class ListField(forms.CharField):
    """A list of strings, typed one a line, or by default also with commas between them."""

    def __init__(self, *, splits_at_commas: bool = True, **kwargs: Any) -> None:
        # A comma within a glob's brackets separates nothing.
        self._separators = r"[\r\n]|,(?![^\[\n]*\])" if splits_at_commas else r"[\r\n]"
        super().__init__(widget=forms.Textarea({"rows": 2, "class": "mono"}), **kwargs)

    def prepare_value(self, value: Any) -> Any:
        return "\n".join(value) if isinstance(value, list) else value

    def to_python(self, value: Any) -> Any:
        entries = re.split(self._separators, value or "")
        return [entry.strip() for entry in entries if entry.strip()]

    def has_changed(self, initial: Any, data: Any) -> bool:
        return bool((initial or []) != self.to_python(data))


class DescriptionField(forms.CharField):
    def __init__(self) -> None:
        super().__init__(
            required=False,
            widget=forms.Textarea({"rows": 2, "class": "wide"}),
            help_text="Say what it is for, in the words that people would search the catalog for.",
        )

    def to_python(self, value: Any) -> str:
        return with_unix_newlines(super().to_python(value) or "")


class CommandField(forms.CharField):
    def __init__(self, **kwargs: Any) -> None:
        super().__init__(required=False, widget=wide_input(), **kwargs)

    def prepare_value(self, value: Any) -> Any:
        return shlex.join(value) if isinstance(value, list) else value

    def to_python(self, value: Any) -> Any:
        try:
            return shlex.split(value or "")
        except ValueError as error:
            raise ValidationError(f"The command cannot be split: {error}.") from None

    def has_changed(self, initial: Any, data: Any) -> bool:
        return bool(self.prepare_value(initial or []) != (data or ""))


def wide_input() -> forms.TextInput:
    return forms.TextInput({"class": "wide mono", "spellcheck": "false"})


def url_field(label: str, help_text: str) -> forms.CharField:
    return forms.CharField(label=label, help_text=help_text, required=False, widget=wide_input())


def secret_field(label: str) -> forms.CharField:
    """Make an input that shows a stored secret's mask, and keeps what was typed after an error."""
    return forms.CharField(
        label=label,
        required=False,
        widget=forms.PasswordInput(
            {"class": "wide", "autocomplete": "new-password"}, render_value=True
        ),
        help_text="Once saved, it is never shown again. Leave the field as it is to keep it, or "
        "empty the field to remove it. An admin can write ${file:PATH} to have it read "
        "from a file.",
    )


class MaskingForm(forms.ModelForm[Any]):
    """Masks the row's secrets before the form sees them. The model's clean() restores them."""

    # The admin sets it on all of its forms.
    is_by_admin = False

    def __init__(self, *args: Any, **kwargs: Any) -> None:
        paths_by_field = {}
        if instance := kwargs.get("instance"):
            names = (field.name for field in instance.secret_fields)
            paths_by_field = {name: instance.secret_paths_in(name) for name in names}
            instance.mask_secrets()
        super().__init__(*args, **kwargs)
        for name, paths in paths_by_field.items():
            if paths and (field := self.fields.get(name)):
                field.help_text = format_html("{} Read from {}.", field.help_text, ", ".join(paths))
        if self.is_by_admin:
            self.instance.may_name_files = True
