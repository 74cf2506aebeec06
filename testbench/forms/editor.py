"""A call's arguments as the user edits them: in a form, or as raw JSON."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, replace
from typing import Any, Self

from registry.lib.jsontext import JsonPath, canonical, to_indented_text, to_text
from registry.lib.newlines import with_unix_newlines
from registry.protocol import as_object
from testbench.forms.fields import Field, FieldBuilder
from testbench.forms.posted import PostedForm
from testbench.forms.shapes import Shape
from testbench.forms.values import InvalidJsonText, read_json, skeleton, untouched
from testbench.json_values import dotted_path, leaves

NOT_AN_OBJECT = "The arguments must be a JSON object."


@dataclass(frozen=True)
class FieldError:
    message: str
    # The index of the field that it is about, among the form's fields.
    position: int | None = None


@dataclass(frozen=True)
class Editor:
    shape: Shape
    value: Any
    # The text of the raw editor, while that is in use.
    raw: str | None = None
    # Whether the raw editor began with the skeleton. If so, and it is left as it is, switching
    # back gives an untouched form.
    is_skeleton: bool = False
    # Whether the value comes from a recorded call, and so may have redacted or cut parts.
    is_rerun: bool = False
    # For a posted form, the index of each value's field.
    positions: Mapping[JsonPath, int] = field(default_factory=dict)

    @classmethod
    def posted(
        cls, shape: Shape, form: Mapping[str, Sequence[str]], *, is_rerun: bool = False
    ) -> Self:
        """Read the editor that a page has posted."""
        if "raw" not in form:
            posted = PostedForm(form.get("f", []))
            return cls(shape, posted.value, is_rerun=is_rerun, positions=posted.positions)
        raw = with_unix_newlines(form["raw"][0])
        value = read_json(raw) if raw.strip() else {}
        if not isinstance(value, dict | InvalidJsonText):
            value = InvalidJsonText(raw, NOT_AN_OBJECT)
        return cls(shape, value, raw=raw, is_skeleton="skeleton" in form, is_rerun=is_rerun)

    @property
    def is_raw(self) -> bool:
        return self.raw is not None

    @property
    def root(self) -> Field:
        """The field that holds all the others."""
        builder = FieldBuilder(is_rerun=self.is_rerun)
        return builder.build(self.shape, self.value, None, is_required=True)

    @property
    def secret_members(self) -> str:
        """As JSON, the names of the members that a draft of the raw text must leave out."""
        return to_text(sorted(self.shape.secret_members))

    @property
    def json_errors(self) -> list[FieldError]:
        """An error for each text that should be JSON and is not."""
        if not isinstance(self.value, dict | InvalidJsonText):
            return [FieldError(NOT_AN_OBJECT)]
        errors = []
        for path, leaf in leaves(self.value):
            if isinstance(leaf, InvalidJsonText):
                location = dotted_path(path)
                message = f"{location}: {leaf.error}" if location else leaf.error
                errors.append(self.error_at(path, message))
        return errors

    def error_at(self, path: JsonPath, message: str) -> FieldError:
        """Attach a message to the innermost field that holds the path."""
        while path:
            if path in self.positions:
                return FieldError(message, self.positions[path])
            path = path[:-1]
        return FieldError(message)

    def switched(self) -> Self:
        """Switch between the form and raw JSON, unless invalid JSON would be lost that way."""
        if self.json_errors:
            return self
        untouched_value = untouched(self.shape)
        skeleton_value = as_object(skeleton(self.shape))
        if self.is_raw:
            is_untouched = self.is_skeleton and canonical(self.value) == canonical(skeleton_value)
            value = untouched_value if is_untouched else self.value
            return replace(self, value=value, raw=None, is_skeleton=False)
        is_untouched = canonical(self.value) == canonical(untouched_value)
        value = skeleton_value if is_untouched else self.value
        return replace(self, value=value, raw=to_indented_text(value), is_skeleton=is_untouched)
