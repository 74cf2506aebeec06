"""Exporting and importing what the portal adds to a bundle's tools: exposed names, and hints."""

from typing import Any

from django.utils import timezone

from registry.catalog import names
from registry.lib.jsontext import JsonObject, storable
from registry.models import Bundle, Prompt, Tool
from registry.protocol import as_object
from registry.transfer.entries import BadEntry

MEMBERS = ("exposedTools", "exposedPrompts", "hints")

_MODEL_OF_MEMBER: dict[str, Any] = {"exposedTools": Tool, "exposedPrompts": Prompt}


def export_members(bundle: Bundle) -> JsonObject:
    """Return those of MEMBERS that are not empty for this bundle."""
    members: JsonObject = {
        member: _irregular_names(model, bundle) for member, model in _MODEL_OF_MEMBER.items()
    }
    tools = bundle.tools.only("name", "example_queries", "tags")
    hints = {tool.name: tool.hints for tool in tools if tool.example_queries or tool.tags}
    members["hints"] = dict(sorted(hints.items()))
    return {member: value for member, value in members.items() if value}


def _irregular_names(model: Any, bundle: Bundle) -> dict[str, str]:
    """Find the exposed names that clashed or were too long. The rest follow from the originals."""
    irregular = {}
    rows = model.objects.filter(bundle=bundle).values_list("name", "exposed_name")
    for name, exposed_name in sorted(rows):
        regular_name = names.wanted_name(bundle.bundle_id, bundle.tool_name_prefix, name)
        if exposed_name and exposed_name != regular_name:
            irregular[name] = exposed_name
    return irregular


def import_members(bundle: Bundle, members: JsonObject) -> None:
    """Store the names and hints. An exposed name that is in use is never changed."""
    for member, model in _MODEL_OF_MEMBER.items():
        for name, exposed_name in as_object(members.get(member)).items():
            if not (isinstance(exposed_name, str) and names.is_legal(exposed_name)):
                raise BadEntry(f"{member}: {names.ID_RULE}")
            if not model.objects.filter(exposed_name=exposed_name).exists():
                _get_or_create_row(model, bundle, name, exposed_name)
    for name, hints in as_object(members.get("hints")).items():
        examples = as_object(hints).get("exampleQueries") or []
        tags = as_object(hints).get("tags") or []
        if not (_is_list_of_strings(examples) and _is_list_of_strings(tags)):
            raise BadEntry("hints: exampleQueries and tags must be lists of strings.")
        tool = _get_or_create_row(Tool, bundle, name, None)
        if tool.example_queries != examples or tool.tags != tags:
            tool.example_queries = examples
            tool.tags = tags
            tool.save_hints()


def _is_list_of_strings(value: Any) -> bool:
    return isinstance(value, list) and all(isinstance(item, str) for item in value)


def _get_or_create_row(model: Any, bundle: Bundle, name: str, exposed_name: str | None) -> Any:
    """Find a tool's or a prompt's row. A new one is retired, until a sync brings it to life."""
    defaults = {
        "definition": {},
        "retired_at": timezone.now(),
        "prefix": bundle.tool_name_prefix,
        "exposed_name": exposed_name,
    }
    row, _ = model.objects.get_or_create(bundle=bundle, name=storable(name), defaults=defaults)
    return row
