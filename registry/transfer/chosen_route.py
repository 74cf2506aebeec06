"""Putting a file's bundles into the route that the admin chooses, with their tool filters."""

from registry.api.routes import SelectionField
from registry.lib.jsontext import JsonObject
from registry.models import Route
from registry.models.routes import SELECTION_FIELDS
from registry.transfer.entries import Entry
from registry.transfer.results import EntryResult


def entry_for(route_key: str, bundles: list[Entry]) -> Entry:
    selections = {bundle.name: _selection(bundle) for bundle in bundles}
    members = {"routeKey": route_key, "bundles": list(selections.values())}
    error = (
        ""
        if selections
        else (
            "None of the file's bundles can be imported, so there is nothing to put into the route."
        )
    )
    return Entry("route", route_key, members, error=error)


def _selection(bundle: Entry) -> JsonObject:
    members = {"allow": bundle.tool_filter.allow, "deny": bundle.tool_filter.deny}
    stated = {name: globs for name, globs in members.items() if globs is not None}
    return {"bundleId": bundle.name, **stated}


def merged_members(result: EntryResult, stored: Route) -> JsonObject:
    """Add to a stored route's bundles. Whatever the client's file does not state stays."""
    selections = {}
    rows = stored.selections.select_related("bundle").only(
        "route", *SELECTION_FIELDS, "bundle__bundle_id"
    )
    for row in rows:
        written = SelectionField().to_representation(row)
        selections[row.bundle.bundle_id] = written if isinstance(written, dict) else {}
    for selection in result.entry.members["bundles"]:
        bundle_id = selection["bundleId"]
        selections[bundle_id] = selections.get(bundle_id, {}) | selection
    if stored.anonymous:
        result.warn("This route is anonymous, so anyone may call these tools with no key.")
    return {"bundles": [members | {"bundleId": name} for name, members in selections.items()]}
