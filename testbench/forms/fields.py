"""Building the fields of a form from a shape and a value.

A value that its field could not give back unchanged is shown in a JSON editor instead.
"""

from dataclasses import dataclass, field
from typing import Any

from gateway.records.bodies import has_gap
from registry.lib.jsontext import canonical, storable, to_indented_text
from registry.protocol import as_list
from registry.secrets.redaction import REDACTED
from testbench.forms.hints import COMPLETES, Hints
from testbench.forms.posted import field_header
from testbench.forms.shapes import FieldKind, Shape
from testbench.forms.values import ABSENT, InvalidJsonText, read_number, untouched
from testbench.json_values import leaves

# Beyond these, an object or an array gets a JSON editor.
MAX_FIELDS = 3000
MAX_ROWS = 200
ASK_AGAIN = "This value was redacted or cut in the record. Type it again."

# For a member that the schema does not name.
_ANY_JSON = Shape("json", {})
_BLANK_LABELS = {"ask": "ask again", "omit": "leave out", "empty": 'send ""', "null": "send null"}
_KIND_OF_TYPE = {bool: "boolean", int: "number", float: "number", dict: "object", list: "array"}


@dataclass
class Field:
    kind: FieldKind
    shape: Shape
    # None for an array's row, and for the root.
    key: str | None
    is_required: bool
    # What is sent if it is left blank: a key of _BLANK_LABELS, or "send" for a container.
    if_blank: str = "omit"
    text: str = ""
    # An object's members, an array's rows, or a union's variants.
    children: list["Field"] = field(default_factory=list)
    # What "Add" puts into an array.
    new_row: "Field | None" = None
    # For a variant, whether it is the one that is shown.
    is_chosen: bool = True
    error: str = ""

    @property
    def header(self) -> str:
        return field_header(self.kind, self.key)

    @property
    def label(self) -> str:
        if self.key is None:
            return "item"
        return self.key or '""'

    @property
    def is_container(self) -> bool:
        return self.kind in ("object", "array")

    @property
    def hints(self) -> Hints:
        return Hints(self.shape)

    @property
    def blank_may_be_null(self) -> bool:
        # A select has null among its own options instead.
        return self.shape.is_nullable and self.kind != "choice"

    @property
    def blank_options(self) -> dict[str, str]:
        """The values of `if_blank` that the user can choose, with their labels."""
        offered = {self.if_blank}
        if not self.is_required:
            offered.add("omit")
        if self.kind == "text":
            offered.add("empty")
        if self.blank_may_be_null:
            offered.add("null")
        options = {name: label for name, label in _BLANK_LABELS.items() if name in offered}
        return {"send": "send", **options} if self.is_container else options

    @property
    def options(self) -> list[tuple[str, str]]:
        """A select's options, each as JSON and with its label."""
        options = [(canonical(value), label) for value, label in self.shape.choices]
        if self.shape.is_nullable:
            options.append(("null", "null"))
        return options

    @property
    def untouched_text(self) -> str:
        """What it holds before anything is typed. That alone does not fill an optional object."""
        value = untouched(self.shape) if self.is_required else ABSENT
        return "" if value is ABSENT else _text_of(self.kind, value)

    @property
    def secrecy(self) -> str:
        """The `data-secret` that tells a draft which of its text to leave out."""
        if self.shape.is_secret:
            return ""
        return "json" if self.kind == "json" else "named"

    @property
    def is_one_line(self) -> bool:
        if self.kind == "number":
            return True
        has_fixed_form = any(name in self.shape.schema for name in ("format", "pattern", COMPLETES))
        return has_fixed_form and "\n" not in self.text


class FieldBuilder:
    """Builds the fields of one form, and counts them against MAX_FIELDS."""

    def __init__(self, *, is_rerun: bool = False) -> None:
        self._is_rerun = is_rerun
        self._fields_left = MAX_FIELDS

    def build(self, shape: Shape, value: Any, key: str | None, *, is_required: bool) -> Field:
        self._fields_left -= 1
        built = Field(shape.kind, shape, key, is_required)
        if shape.kind == "variants":
            self._fill_variants(built, value)
        elif self._needs_json_editor(built, value):
            built.kind = "json"
            self._fill_leaf(built, value)
        elif built.is_container:
            self._fill_container(built, value)
        else:
            self._fill_leaf(built, value)
        return built

    def _needs_json_editor(self, built: Field, value: Any) -> bool:
        if not built.is_container:
            return not (_fits(built.shape, value) or self._was_redacted(value))
        has_too_many_rows = built.kind == "array" and len(as_list(value)) > MAX_ROWS
        return has_too_many_rows or self._fields_left <= 0 or not _fits(built.shape, value)

    def _was_redacted(self, value: Any) -> bool:
        return self._is_rerun and value == REDACTED

    def _fill_variants(self, built: Field, value: Any) -> None:
        variants = built.shape.children
        chosen = max(variants, key=lambda variant: _fit_score(variant, value))
        for variant in variants:
            if variant is chosen:
                shown = value
            else:
                shown = untouched(variant) if built.is_required else ABSENT
            child = self.build(variant, shown, built.key, is_required=built.is_required)
            child.is_chosen = variant is chosen
            built.children.append(child)

    def _fill_container(self, built: Field, value: Any) -> None:
        if value is None:
            built.if_blank = "null"
        elif value is not ABSENT:
            built.if_blank = "send"
        shape = built.shape
        if shape.kind == "array":
            (item_shape,) = shape.children
            for row in as_list(value):
                built.children.append(self.build(item_shape, row, None, is_required=True))
            built.new_row = self.build(item_shape, untouched(item_shape), None, is_required=True)
            return
        members = value if isinstance(value, dict) else untouched(shape)
        # The schema's members, and then those that only the value has.
        for name in shape.members | members:
            member_shape = shape.members.get(name, _ANY_JSON)
            member = members.get(name, ABSENT)
            child = self.build(member_shape, member, name, is_required=shape.requires(name))
            built.children.append(child)

    def _fill_leaf(self, built: Field, value: Any) -> None:
        if value is ABSENT:
            return
        if built.is_required and built.kind == "text":
            built.if_blank = "empty"
        elif built.is_required and built.blank_may_be_null:
            built.if_blank = "null"

        if isinstance(value, InvalidJsonText):
            built.text = value.text
            built.error = value.error
        elif self._was_redacted(value):
            built.if_blank = "ask"
            built.error = ASK_AGAIN
        elif value is None and built.kind in ("text", "number", "boolean"):
            built.if_blank = "null"
        elif value == "" and built.kind == "text":
            built.if_blank = "empty"
        else:
            built.text = _text_of(built.kind, value)
            if self._is_rerun and has_gap(built.text):
                built.error = ASK_AGAIN


def _text_of(kind: FieldKind, value: Any) -> str:
    if kind in ("text", "number") and isinstance(value, str):
        return value
    if kind != "json":
        return canonical(value)
    # An object that is too large for fields may still hold the text of a broken JSON editor.
    return to_indented_text(_with_invalid_json_as_strings(value))


def _with_invalid_json_as_strings(value: Any) -> Any:
    if isinstance(value, dict):
        return {key: _with_invalid_json_as_strings(member) for key, member in value.items()}
    if isinstance(value, list):
        return [_with_invalid_json_as_strings(item) for item in value]
    return value.text if isinstance(value, InvalidJsonText) else value


def _fits(shape: Shape, value: Any) -> bool:
    """Whether the shape's own kind of field can hold the value."""
    if value is ABSENT or shape.kind == "json":
        return True
    if value is None:
        return shape.kind != "choice" or shape.is_nullable
    if shape.kind == "choice":
        if any(isinstance(leaf, InvalidJsonText) for _, leaf in leaves(value)):
            return False
        return canonical(value) in {canonical(choice) for choice, _ in shape.choices}
    if isinstance(value, str):
        return _string_fits(shape.kind, value)
    return _KIND_OF_TYPE.get(type(value)) == shape.kind


def _string_fits(kind: FieldKind, text: str) -> bool:
    # A browser would not post these characters back as they are.
    if storable(text) != text or "\r" in text:
        return False
    if kind == "number":
        # Such as a variable: one line, which is not read back as a number or as blank.
        return bool(text.strip()) and "\n" not in text and read_number(text) == text
    return kind == "text"


def _fit_score(shape: Shape, value: Any) -> float:
    """Score how well a variant suits the value. The variant with the highest score is shown."""
    if shape.kind == "variants":
        return max(_fit_score(variant, value) for variant in shape.children)
    if value is ABSENT or value is None:
        return 0
    if not _fits(shape, value):
        return -MAX_FIELDS
    # These hold the value, but a field of its own type is better.
    if shape.kind == "json" or (shape.kind == "number" and isinstance(value, str)):
        return -0.5
    if shape.kind == "object":
        # A point for each member that the shape knows, and one off for each that it does not.
        return sum(
            1 + _fit_score(shape.members[name], member) if name in shape.members else -1
            for name, member in value.items()
        )
    if shape.kind == "array":
        return sum(_fit_score(shape.children[0], row) for row in value[:MAX_ROWS])
    return 1 if shape.kind == "choice" else 0
