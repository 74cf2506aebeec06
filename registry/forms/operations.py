"""The controls for a bundle's `operations`. Ticking a box in the page edits the lists' text."""

from typing import Any, NamedTuple, Self

from django import forms

from registry.forms.widgets import ControlGroup
from registry.sources.openapi.selection import FILTERS, LISTS

NAME = "operations"
# The label and the example of each list.
_TEXTS = {
    "tags": ("Tags", "billing*"),
    "paths": ("Paths", "/v1/invoices*"),
    "methods": ("Methods", "GET"),
    "include": ("Also these operations", "POST /v1/refunds"),
    "exclude": ("Never these operations", "DELETE /v1/invoices/{id}"),
}


class Controls(NamedTuple):
    lines: dict[str, list[str]]
    # Tells "none" from "all" while every list is empty.
    starts_from_none: bool

    @classmethod
    def showing(cls, lists: dict[str, list[str]]) -> Self:
        lines = {name: lists.get(name, []) for name in LISTS}
        return cls(lines, "include" in lists and lists.keys().isdisjoint(FILTERS))

    @classmethod
    def posted_in(cls, data: Any) -> Self:
        lines = {}
        for name in LISTS:
            typed = data.get(f"{NAME}_{name}", "").splitlines()
            lines[name] = [line.strip() for line in typed if line.strip()]
        return cls(lines, bool(data.get(f"{NAME}_none")))

    def as_lists(self) -> dict[str, list[str]]:
        lists = {name: lines for name, lines in self.lines.items() if lines}
        if self.starts_from_none and lists.keys().isdisjoint(FILTERS):
            lists.setdefault("include", [])
        return lists


class OperationsWidget(ControlGroup):
    template_name = "registry/widgets/operations.html"

    class Media:
        css = {"all": ["registry/openapi.css"]}
        js = ["registry/operations.js"]

    def get_context(self, name: str, value: Any, attrs: dict[str, Any] | None) -> dict[str, Any]:
        shown = value if isinstance(value, Controls) else Controls.showing(value or {})
        return {
            "lists": [(name, *_TEXTS[name], "\n".join(shown.lines[name])) for name in LISTS],
            "starts_from_none": shown.starts_from_none,
            "has_rules": bool(shown.as_lists()),
        }

    def value_from_datadict(self, data: Any, files: Any, name: str) -> Controls:
        return Controls.posted_in(data)


class OperationsField(forms.Field):
    def __init__(self) -> None:
        super().__init__(
            label="Operations",
            required=False,
            widget=OperationsWidget,
            help_text="Each operation of the API becomes a tool, unless you choose only some. "
            "Ticking a tag also includes the operations that get this tag later.",
        )

    def to_python(self, value: Any) -> dict[str, list[str]]:
        lists: dict[str, list[str]] = value.as_lists()
        return lists

    def has_changed(self, initial: Any, data: Any) -> bool:
        return Controls.showing(initial or {}).as_lists() != self.to_python(data)
