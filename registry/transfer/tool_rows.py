"""What the portal has decided about a bundle's tools: exposed names, and an admin's hints."""

from typing import Any

from django.utils import timezone

from registry.catalog import names
from registry.lib.jsontext import JsonObject, storable
from registry.models import Bundle, Prompt, Tool
from registry.protocol import as_object
from registry.transfer.entries import BadEntry

MEMBERS = ("exposedTools", "exposedPrompts", "hints")

_PINS: dict[str, Any] = {"exposedTools": Tool, "exposedPrompts": Prompt}


def written(bundle: Bundle) -> JsonObject:
    """Only the names that clashed or were too long, since the rest follow from the originals."""
    found: JsonObject = {}
    for member, model in _PINS.items():
        rows = model.objects.filter(bundle=bundle).values_list("name", "exposed_name")
        found[member] = {
            name: exposed
            for name, exposed in sorted(rows)
            if exposed
            and exposed != names.wanted_name(bundle.bundle_id, bundle.tool_name_prefix, name)
        }
    hinted = bundle.tools.only("name", "example_queries", "tags")
    hints = {tool.name: tool.hints for tool in hinted if tool.example_queries or tool.tags}
    return {
        key: value
        for key, value in (found | {"hints": dict(sorted(hints.items()))}).items()
        if value
    }


def restore(bundle: Bundle, members: JsonObject) -> None:
    """Before the first sync, as rows of tools that are away. A name in use is never changed."""
    for member, model in _PINS.items():
        for name, exposed in as_object(members.get(member)).items():
            if not (isinstance(exposed, str) and names.is_legal(exposed)):
                raise BadEntry(f"{member}: {names.ID_RULE}")
            if not model.objects.filter(exposed_name=exposed).exists():
                _row(model, bundle, name, exposed)
    for name, stated in as_object(members.get("hints")).items():
        hints = [as_object(stated).get(key) or [] for key in ("exampleQueries", "tags")]
        if not all(
            isinstance(each, list) and all(isinstance(t, str) for t in each) for each in hints
        ):
            raise BadEntry("hints: exampleQueries and tags must be lists of strings.")
        tool = _row(Tool, bundle, name, None)
        if [tool.example_queries, tool.tags] != hints:
            tool.example_queries, tool.tags = hints
            tool.save_hints()


def _row(model: Any, bundle: Bundle, name: str, exposed: str | None) -> Any:
    away = {"definition": {}, "retired_at": timezone.now(), "prefix": bundle.tool_name_prefix}
    defaults = away | {"exposed_name": exposed}
    return model.objects.get_or_create(bundle=bundle, name=storable(name), defaults=defaults)[0]
