"""The fields that show a value. One that a field could not give back unchanged is shown as JSON."""

from dataclasses import dataclass, field
from typing import Any

from gateway.records.bodies import has_gap
from registry.lib.jsontext import canonical, storable, to_indented_text
from registry.secrets.redaction import REDACTED
from testbench.forms import hints, posted
from testbench.forms.shapes import Kind, Shape
from testbench.forms.values import ABSENT, Unreadable, leaves, read_number, untouched

MAX_FIELDS = 3000
MAX_ROWS = 200
ASK_AGAIN = "This value was redacted or cut in the record. Type it again."

_ANYTHING = Shape("json", {})
_BLANK_LABELS = {"ask": "ask again", "omit": "leave out", "empty": 'send ""', "null": "send null"}


@dataclass
class Field:
    kind: Kind
    shape: Shape
    # None for a row, and for the whole.
    key: str | None
    is_required: bool
    if_blank: str = "omit"
    text: str = ""
    inner: list["Field"] = field(default_factory=list)
    # What "Add" puts into an array.
    new_row: "Field | None" = None
    # Of the variants.
    is_chosen: bool = True
    fault: str = ""

    @property
    def header(self) -> str:
        return posted.header(self.kind, self.key)

    @property
    def label(self) -> str:
        return "item" if self.key is None else self.key or '""'

    @property
    def is_container(self) -> bool:
        return self.kind in ("object", "array")

    @property
    def hints(self) -> hints.Hints:
        return hints.Hints(self.shape)

    @property
    def blank_options(self) -> dict[str, str]:
        """A select has null among its own options."""
        offered = {
            "omit": not self.is_required,
            "empty": self.kind == "text",
            "null": self.shape.is_nullable and self.kind != "choice",
            self.if_blank: True,
        }
        options = {name: label for name, label in _BLANK_LABELS.items() if offered.get(name)}
        return {"send": "send"} | options if self.is_container else options

    @property
    def options(self) -> list[tuple[str, str]]:
        listed = [(canonical(value), label) for value, label in self.shape.choices]
        return listed + [("null", "null")] * self.shape.is_nullable

    @property
    def is_one_line(self) -> bool:
        is_patterned = self.shape.schema.keys() & {"format", "pattern", hints.COMPLETES}
        return self.kind == "number" or (bool(is_patterned) and "\n" not in self.text)


class Builder:
    def __init__(self, *, is_rerun: bool = False) -> None:
        self._is_rerun = is_rerun
        self._budget = MAX_FIELDS

    def field(self, shape: Shape, value: Any, key: str | None, *, is_required: bool) -> Field:
        self._budget -= 1
        built = Field(shape.kind, shape, key, is_required)
        if shape.kind == "variants":
            self._fill_variants(built, value)
        elif not self._is_too_large(shape, value) and built.is_container and _fits(shape, value):
            self._fill_container(built, value)
        else:
            fits = _fits(shape, value) or (self._is_rerun and value == REDACTED)
            built.kind = shape.kind if fits and not built.is_container else "json"
            self._fill_leaf(built, value)
        return built

    def _is_too_large(self, shape: Shape, value: Any) -> bool:
        has_many_rows = shape.kind == "array" and isinstance(value, list) and len(value) > MAX_ROWS
        return has_many_rows or self._budget <= 0

    def _fill_variants(self, built: Field, value: Any) -> None:
        variants = built.shape.inner
        chosen = max(variants, key=lambda variant: _likeness(variant, value))
        for variant in variants:
            unchosen = untouched(variant) if built.is_required else ABSENT
            held = value if variant is chosen else unchosen
            built.inner.append(self.field(variant, held, built.key, is_required=built.is_required))
            built.inner[-1].is_chosen = variant is chosen

    def _fill_container(self, built: Field, value: Any) -> None:
        shape = built.shape
        built.if_blank = "omit" if value is ABSENT else "null" if value is None else "send"
        if shape.kind == "array":
            (item,) = shape.inner
            rows = value if isinstance(value, list) else []
            built.inner = [self.field(item, row, None, is_required=True) for row in rows]
            built.new_row = self.field(item, untouched(item), None, is_required=True)
            return
        members = value if isinstance(value, dict) else untouched(shape)
        for name in shape.members | members:
            member, held = shape.members.get(name, _ANYTHING), members.get(name, ABSENT)
            built.inner.append(self.field(member, held, name, is_required=shape.requires(name)))

    def _fill_leaf(self, built: Field, value: Any) -> None:
        if built.is_required and value is not ABSENT:
            may_be_null = built.shape.is_nullable and built.kind != "choice"
            built.if_blank = "empty" if built.kind == "text" else "null" if may_be_null else "omit"
        if isinstance(value, Unreadable):
            built.text, built.fault = value.text, value.fault
        elif self._is_rerun and value == REDACTED:
            built.if_blank, built.fault = "ask", ASK_AGAIN
        elif value is None and built.kind in ("text", "number", "boolean"):
            built.if_blank = "null"
        elif value == "" and built.kind == "text":
            built.if_blank = "empty"
        elif value is not ABSENT:
            built.text = _text_of(built.kind, value)
            built.fault = ASK_AGAIN if self._is_rerun and has_gap(built.text) else ""


def _text_of(kind: Kind, value: Any) -> str:
    if kind in ("text", "number") and isinstance(value, str):
        return value
    if kind != "json":
        return canonical(value)
    # An object that is too large for fields may still hold the text of a broken editor.
    return to_indented_text(_with_text_for_unreadable(value))


def _with_text_for_unreadable(value: Any) -> Any:
    if isinstance(value, dict):
        return {key: _with_text_for_unreadable(inner) for key, inner in value.items()}
    if isinstance(value, list):
        return list(map(_with_text_for_unreadable, value))
    return value.text if isinstance(value, Unreadable) else value


def _fits(shape: Shape, value: Any) -> bool:
    """Whether the shape's own field can hold the value."""
    if value is ABSENT or shape.kind == "json":
        return True
    if value is None:
        return shape.kind != "choice" or shape.is_nullable
    if shape.kind == "choice":
        is_json = not any(isinstance(leaf, Unreadable) for _, leaf in leaves(value))
        return is_json and canonical(value) in {canonical(each) for each, _ in shape.choices}
    if isinstance(value, str):
        survives_a_page = storable(value) == value and "\r" not in value
        is_no_number = bool(value.strip()) and "\n" not in value and read_number(value) == value
        return survives_a_page and (
            shape.kind == "text" or (shape.kind == "number" and is_no_number)
        )
    kinds = {bool: "boolean", int: "number", float: "number", dict: "object", list: "array"}
    return kinds.get(type(value)) == shape.kind


def _likeness(shape: Shape, value: Any) -> float:
    if shape.kind == "variants":
        return max(_likeness(variant, value) for variant in shape.inner)
    if value is ABSENT or value is None:
        return 0
    if not _fits(shape, value):
        return -MAX_FIELDS
    if shape.kind == "json" or (shape.kind == "number" and isinstance(value, str)):
        return -0.5
    if shape.kind == "object":
        return sum(
            _likeness(shape.members[name], inner) + 1 if name in shape.members else -1
            for name, inner in value.items()
        )
    if shape.kind == "array":
        return sum(_likeness(shape.inner[0], row) for row in value[:MAX_ROWS])
    return 1 if shape.kind == "choice" else 0
