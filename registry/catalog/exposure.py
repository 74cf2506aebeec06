"""The names that a URL gives to tools, prompts and resources, whoever the caller is."""

from collections.abc import Iterable
from dataclasses import dataclass, replace

from registry.catalog.parts import Exposed, Part
from registry.catalog.resources import UriNaming
from registry.directory.published import Directory, PublishedRoute, Selection

__all__ = ["Exposed", "Exposure", "clashes_in", "expose", "exposure_of"]


@dataclass
class Exposure:
    # By bundle ID.
    tools: dict[str, Part]
    prompts: dict[str, Part]
    uris: UriNaming
    clashes: list[str]


def expose(selections: Iterable[Selection], *, original_names: bool) -> Exposure:
    tools = {}
    prompts = {}
    bundles = []
    may_clash = original_names
    for selection in selections:
        bundle = selection.bundle
        bundles.append(bundle)
        tools[bundle.id], prompts[bundle.id] = _parts_of(selection, original_names=original_names)
        if selection.overrides:
            may_clash = True
    uris = UriNaming(bundles, is_original=original_names)
    clashes = list(uris.clashes)
    # Portal-wide names are unique, so only original names and overrides can clash.
    if may_clash:
        tools = _resolve_clashes("tool", tools, clashes)
        prompts = _resolve_clashes("prompt", prompts, clashes)
    return Exposure(tools, prompts, uris, clashes)


def exposure_of(route: PublishedRoute) -> Exposure:
    if Exposure not in route.built:
        selections = route.selections.values()
        route.built[Exposure] = expose(selections, original_names=route.names == "original")
    exposure: Exposure = route.built[Exposure]
    return exposure


def clashes_in(directory: Directory, route_key: str) -> list[str]:
    route = directory.routes.get(route_key)
    return exposure_of(route).clashes if route else []


def _parts_of(selection: Selection, *, original_names: bool) -> tuple[Part, Part]:
    """The selection's tools and its prompts, under the names that it wants for them."""
    key = (Part, original_names)
    if key not in selection.built:
        bundle = selection.bundle
        tools = []
        for tool in bundle.tools:
            if tool.name in selection.tool_names:
                override = selection.overrides.get(tool.name, {})
                name = override.get("name") or (tool.name if original_names else tool.exposed_name)
                entry = Exposed(bundle, tool, name, override.get("description"))
                if "annotations" in override:
                    hints = selection.hints_of(tool.name)
                    entry = entry.redefined(tool.definition | {"annotations": hints})
                tools.append(entry)
        prompts = [
            Exposed(bundle, prompt, prompt.name if original_names else prompt.exposed_name)
            for prompt in bundle.prompts
        ]
        selection.built[key] = Part(bundle, tools), Part(bundle, prompts)
    parts: tuple[Part, Part] = selection.built[key]
    return parts


def _resolve_clashes(kind: str, parts: dict[str, Part], clashes: list[str]) -> dict[str, Part]:
    """Make the names unique. A part that loses no name stays the same object.

    If several want one name, the first keeps it and the others get their portal-wide names.
    """
    owners = {entry.item.exposed_name: entry for part in parts.values() for entry in part.entries}
    resolved = {}
    for bundle_id, part in parts.items():
        losers = {}
        for entry in part.entries:
            owner = owners.setdefault(entry.name, entry)
            if owner is not entry:
                fallback = entry.item.exposed_name
                losers[entry.item.name] = replace(entry, name=fallback)
                clashes.append(
                    f"The {kind} name {entry.name!r} belongs to {owner.bundle.id}/{owner.item.name}"
                    f", so {bundle_id}/{entry.item.name} is exposed as {fallback!r}."
                )
        entries = (losers.get(entry.item.name, entry) for entry in part.entries)
        resolved[bundle_id] = Part(part.bundle, entries) if losers else part
    return resolved
