"""What stands beside a field: its type, description, default and limits."""

from dataclasses import dataclass

from registry.lib.jsontext import to_text
from testbench.forms.shapes import Shape

# Marks, in a schema of the bench's own making, a field for which the server suggests values.
COMPLETES = "x-toolwharf-completes"
MAX_VALUE_LENGTH = 120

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
_FLAGS = {"uniqueItems": "no repeats", "deprecated": "deprecated"}
_TYPE_NAMES = {"choice": "enum", "variants": "one of", "json": "JSON"}


@dataclass(frozen=True)
class Hints:
    shape: Shape

    @property
    def type_name(self) -> str:
        stated = self._text("type") if self.shape.kind not in ("choice", "variants") else ""
        return stated or _TYPE_NAMES.get(self.shape.kind, self.shape.kind)

    @property
    def description(self) -> str:
        return self._text("description")

    @property
    def variant_name(self) -> str:
        """Its title, or else what tells it from the others."""
        members = self.shape.members
        tags = [member.choices[0][1] for member in members.values() if len(member.choices) == 1]
        return self._text("title") or ", ".join(tags or list(members)[:3]) or self.type_name

    @property
    def completes(self) -> bool:
        return COMPLETES in self.shape.schema

    @property
    def limits(self) -> list[str]:
        schema, found = self.shape.schema, []
        for name, wording in _LIMITS.items():
            if name in schema and (name == "default" or not isinstance(schema[name], bool)):
                text = self._text(name) if name in ("format", "pattern") else to_text(schema[name])
                text = text.removeprefix("[").removesuffix("]") if name == "examples" else text
                found.append(
                    wording.format(text[:MAX_VALUE_LENGTH] + "…" * (len(text) > MAX_VALUE_LENGTH))
                )
        return found + [wording for name, wording in _FLAGS.items() if schema.get(name) is True]

    def _text(self, name: str) -> str:
        value = self.shape.schema.get(name)
        return value if isinstance(value, str) else ""
