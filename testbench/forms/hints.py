"""The hints beside a field: its type, description, default and limits."""

from dataclasses import dataclass

from registry.lib.jsontext import to_text
from testbench.forms.shapes import Shape
from testbench.json_values import as_string

# Marks, in a schema of the bench's own making, a field for which the server suggests values.
COMPLETES = "x-toolwharf-completes"
MAX_VALUE_LENGTH = 120

# The wording of each keyword of JSON Schema that is shown with its value.
_LIMITS = {
    "default": "default {}",
    "minimum": "≥ {}",
    "exclusiveMinimum": "> {}",
    "maximum": "≤ {}",
    "exclusiveMaximum": "< {}",
    "multipleOf": "a multiple of {}",
    "minLength": "length ≥ {}",
    "maxLength": "length ≤ {}",
    "minItems": "rows ≥ {}",
    "maxItems": "rows ≤ {}",
    "format": "format {}",
    "pattern": "matches {}",
    "examples": "such as {}",
}
# The wording of those that are shown when they are true.
_FLAGS = {"uniqueItems": "no repeats", "deprecated": "deprecated"}


@dataclass(frozen=True)
class Hints:
    shape: Shape

    @property
    def type_name(self) -> str:
        if self.shape.kind == "choice":
            return "enum"
        if self.shape.kind == "variants":
            return "one of"
        if stated_type := self._string("type"):
            return stated_type
        return "JSON" if self.shape.kind == "json" else self.shape.kind

    @property
    def description(self) -> str:
        return self._string("description")

    @property
    def variant_name(self) -> str:
        """The label in a union's select: a title, constant members, first members, or the type."""
        constants = []
        for member in self.shape.members.values():
            if len(member.choices) == 1:
                _, label = member.choices[0]
                constants.append(label)
        first_members = list(self.shape.members)[:3]
        return self._string("title") or ", ".join(constants or first_members) or self.type_name

    @property
    def has_completions(self) -> bool:
        return COMPLETES in self.shape.schema

    @property
    def limits(self) -> list[str]:
        schema = self.shape.schema
        limits = []
        for keyword, wording in _LIMITS.items():
            if keyword not in schema:
                continue
            # Draft 4 has booleans for exclusiveMinimum and exclusiveMaximum.
            if keyword == "default" or not isinstance(schema[keyword], bool):
                limits.append(wording.format(self._shown_value(keyword)))
        flags = [wording for keyword, wording in _FLAGS.items() if schema.get(keyword) is True]
        return limits + flags

    def _shown_value(self, keyword: str) -> str:
        if keyword in ("format", "pattern"):
            text = self._string(keyword)
        else:
            text = to_text(self.shape.schema[keyword])
        if keyword == "examples":
            text = text.removeprefix("[").removesuffix("]")
        return text if len(text) <= MAX_VALUE_LENGTH else f"{text[:MAX_VALUE_LENGTH]}…"

    def _string(self, keyword: str) -> str:
        return as_string(self.shape.schema.get(keyword))
