"""The names that a URL gives to tools, prompts and resources, whoever the caller is."""

from collections.abc import Iterable
from dataclasses import dataclass

from registry.catalog.resources import UriNaming
from registry.directory.published import Directory, PublishedBundle, Selection
from registry.lib.jsontext import JsonObject
from registry.sources.base import Item


@dataclass(frozen=True)
class Exposed:
    bundle: PublishedBundle
    item: Item
    name: str
    description: str | None = None

    @property
    def definition(self) -> JsonObject:
        overridden = {} if self.description is None else {"description": self.description}
        return {**self.item.definition, "name": self.name, **overridden}


@dataclass
class Exposure:
    tools: dict[str, Exposed]
    prompts: dict[str, Exposed]
    uris: UriNaming
    clashes: list[str]


def expose(selections: Iterable[Selection], *, original_names: bool) -> Exposure:
    tools = []
    prompts = []
    bundles = []
    for selection in selections:
        bundle = selection.bundle
        bundles.append(bundle)
        for tool in bundle.tools:
            if selection.exclusion(tool.name) is None:
                override = selection.overrides.get(tool.name, {})
                name = override.get("name") or (tool.name if original_names else tool.exposed_name)
                tools.append(Exposed(bundle, tool, name, override.get("description")))
        prompts += [
            Exposed(bundle, prompt, prompt.name if original_names else prompt.exposed_name)
            for prompt in bundle.prompts
        ]
    uris = UriNaming(bundles, is_original=original_names)
    clashes = list(uris.clashes)
    return Exposure(
        _resolve_clashes("tool", tools, clashes),
        _resolve_clashes("prompt", prompts, clashes),
        uris,
        clashes,
    )


def clashes_in(directory: Directory, route_key: str) -> list[str]:
    if (route := directory.routes.get(route_key)) is None:
        return []
    return expose(route.selections.values(), original_names=route.names == "original").clashes


def _resolve_clashes(
    kind: str, candidates: list[Exposed], clashes: list[str]
) -> dict[str, Exposed]:
    """Make the names unique.

    Of several with one name the first keeps it, and the others get their portal-wide names.
    """
    owners = {candidate.item.exposed_name: candidate for candidate in candidates}
    resolved = {}
    for candidate in candidates:
        owner = owners.setdefault(candidate.name, candidate)
        if owner is candidate:
            resolved[candidate.name] = candidate
            continue
        fallback = candidate.item.exposed_name
        resolved[fallback] = Exposed(
            candidate.bundle, candidate.item, fallback, candidate.description
        )
        clashes.append(
            f"The {kind} name {candidate.name!r} belongs to {owner.bundle.id}/{owner.item.name}, "
            f"so {candidate.bundle.id}/{candidate.item.name} is exposed as {fallback!r}."
        )
    return resolved
