"""A payload as someone edits it: in a form, or as raw JSON."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, replace
from typing import Any, Self

from registry.lib.jsontext import JsonPath, canonical, to_indented_text
from testbench.forms.fields import Builder, Field
from testbench.forms.posted import Reading
from testbench.forms.shapes import Shape
from testbench.forms.values import Unreadable, leaves, read_json, skeleton, untouched


@dataclass(frozen=True)
class Fault:
    message: str
    # Which of the form's fields it is about.
    position: int | None = None


@dataclass(frozen=True)
class Editor:
    shape: Shape
    value: Any
    # The text of the raw editor, while that is in use.
    raw: str | None = None
    # Whether the raw editor began with the skeleton, which leaves an untouched form untouched.
    is_skeleton: bool = False
    is_rerun: bool = False
    positions: Mapping[JsonPath, int] = field(default_factory=dict)

    @classmethod
    def posted(
        cls, shape: Shape, form: Mapping[str, Sequence[str]], *, is_rerun: bool = False
    ) -> Self:
        if "raw" not in form:
            reading = Reading(form.get("f", []))
            return cls(shape, reading.value, is_rerun=is_rerun, positions=reading.positions)
        raw = form["raw"][0].replace("\r\n", "\n")
        value = read_json(raw) if raw.strip() else {}
        if not isinstance(value, dict | Unreadable):
            value = Unreadable(raw, "The arguments must be a JSON object.")
        return cls(shape, value, raw, "skeleton" in form, is_rerun)

    @property
    def is_raw(self) -> bool:
        return self.raw is not None

    @property
    def root(self) -> Field:
        builder = Builder(is_rerun=self.is_rerun)
        return builder.field(self.shape, self.value, None, is_required=True)

    @property
    def unreadable(self) -> list[Fault]:
        if not isinstance(self.value, dict | Unreadable):
            return [Fault("The arguments must be a JSON object.")]
        return [
            self.fault_at(path, ": ".join(filter(None, (dotted(path), leaf.fault))))
            for path, leaf in leaves(self.value)
            if isinstance(leaf, Unreadable)
        ]

    def fault_at(self, path: JsonPath, message: str) -> Fault:
        """At the innermost field that holds the path."""
        places = (path[:length] for length in range(len(path), 0, -1))
        return Fault(
            message, next((self.positions[p] for p in places if p in self.positions), None)
        )

    def switched(self) -> Self:
        """It stays as it is while any of it is not JSON, so that nothing typed is lost."""
        if self.unreadable:
            return self
        start, outline = untouched(self.shape), self._skeleton()
        if self.is_raw:
            is_untouched = self.is_skeleton and canonical(self.value) == canonical(outline)
            value = start if is_untouched else self.value
            return replace(self, value=value, raw=None, is_skeleton=False)
        is_untouched = canonical(self.value) == canonical(start)
        value = outline if is_untouched else self.value
        return replace(self, value=value, raw=to_indented_text(value), is_skeleton=is_untouched)

    def _skeleton(self) -> Any:
        outline = skeleton(self.shape)
        return outline if isinstance(outline, dict) else {}


def dotted(path: JsonPath) -> str:
    return ".".join(map(str, path))
