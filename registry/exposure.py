"""The names that a URL gives to tools and prompts. They are the same for every caller."""

from collections.abc import Iterable
from dataclasses import dataclass, field

from registry.directory import Directory, PublishedBundle, Selection
from registry.jsontext import JsonObject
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
    tools: dict[str, Exposed] = field(default_factory=dict)
    prompts: dict[str, Exposed] = field(default_factory=dict)
    clashes: list[str] = field(default_factory=list)


def expose(selections: Iterable[Selection], *, original_names: bool) -> Exposure:
    tools, prompts = [], []
    for selection in selections:
        bundle = selection.bundle
        for tool in bundle.tools:
            if selection.exclusion(tool.name) is None:
                override = selection.overrides.get(tool.name, {})
                name = override.get("name") or (tool.name if original_names else tool.exposed_name)
                tools.append(Exposed(bundle, tool, name, override.get("description")))
        prompts += [
            Exposed(bundle, prompt, prompt.name if original_names else prompt.exposed_name)
            for prompt in bundle.prompts
        ]
    clashes: list[str] = []
    return Exposure(_settle("tool", tools, clashes), _settle("prompt", prompts, clashes), clashes)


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
