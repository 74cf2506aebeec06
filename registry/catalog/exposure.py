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
    tools, prompts, bundles = [], [], []
    for selection in selections:
        bundles.append(bundle := selection.bundle)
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
        _settle("tool", tools, clashes), _settle("prompt", prompts, clashes), uris, clashes
    )


def clashes_in(directory: Directory, route_key: str) -> list[str]:
    if (route := directory.routes.get(route_key)) is None:
        return []
    return expose(route.selections.values(), original_names=route.names == "original").clashes


def _settle(kind: str, wishes: list[Exposed], clashes: list[str]) -> dict[str, Exposed]:
    """The first to want a name gets it. The others fall back on their portal-wide name."""
    owners = {wish.item.exposed_name: wish for wish in wishes}
    settled = {}
    for wish in wishes:
        owner = owners.setdefault(wish.name, wish)
        if owner is wish:
            settled[wish.name] = wish
            continue
        fallback = wish.item.exposed_name
        settled[fallback] = Exposed(wish.bundle, wish.item, fallback, wish.description)
        clashes.append(
            f"The {kind} name {wish.name!r} belongs to {owner.bundle.id}/{owner.item.name}, "
            f"so {wish.bundle.id}/{wish.item.name} is exposed as {fallback!r}."
        )
    return settled
