"""Searching the catalog page's bundles, routes and tools by meaning."""

from dataclasses import dataclass, field
from typing import NamedTuple, TypeVar

from registry.catalog.parts import Exposed
from registry.catalog.showcase import Showcase
from registry.directory.published import PublishedBundle, PublishedRoute
from registry.search.descriptions import score_descriptions
from registry.search.requests import MAX_RESULTS, SearchRequest
from registry.search.searcher import current_searcher
from registry.search.words import name_words

Entry = TypeVar("Entry", PublishedBundle, PublishedRoute)

MAX_FOUND = 10
# With the default model, texts that have nothing in common score less.
MIN_SCORE = 0.25
# Nor is a match shown that is this far behind the best one.
MIN_SHARE_OF_BEST = 0.5


class FoundTool(NamedTuple):
    tool: Exposed
    # The route on whose page it is, if its bundle is not shown.
    route: PublishedRoute | None
    is_granted: bool


@dataclass
class Found:
    """Each list has its best match first."""

    bundles: list[PublishedBundle] = field(default_factory=list)
    routes: list[PublishedRoute] = field(default_factory=list)
    tools: list[FoundTool] = field(default_factory=list)
    notice: str | None = None


def search(showcase: Showcase, query: str) -> Found:
    """A bundle or a route is found by what it says of itself, or by its best tool."""
    result = current_searcher().search(showcase.for_search(), SearchRequest(query, MAX_RESULTS))
    bundles = list(showcase.bundles.values())
    routes = list(showcase.routes.values())
    texts = [_text_of(f"{each.id} {each.title}", each) for each in bundles]
    texts += [_text_of(each.key, each) for each in routes]
    scores = score_descriptions(texts, result)
    bundle_scores = dict(zip(showcase.bundles, scores, strict=False))
    route_scores = dict(zip(showcase.routes, scores[len(bundles) :], strict=True))
    best = min(max([*scores, *(match.score for match in result.matches)], default=0), 1)
    floor = max(best * MIN_SHARE_OF_BEST, 1e-9 if result.vector is None else MIN_SCORE)
    tools = []
    for match in result.matches:
        if match.score < floor:
            break
        bundle, name = match.tool.bundle, match.tool.item.name
        holders = [
            route
            for route in showcase.routes_with(bundle.id)
            if name in showcase.tools_of_route(route, bundle.id)
        ]
        for route in holders:
            route_scores[route.key] = max(route_scores[route.key], match.score)
        is_in_bundle = bundle.id in bundle_scores and name in showcase.tools_of_bundle(bundle)
        if is_in_bundle:
            bundle_scores[bundle.id] = max(bundle_scores[bundle.id], match.score)
        is_granted = name in showcase.granted_tools(bundle) or any(map(showcase.has, holders))
        tools.append(FoundTool(match.tool, None if is_in_bundle else holders[0], is_granted))
        if len(tools) == MAX_FOUND:
            break
    return Found(
        _best(showcase.bundles, bundle_scores, floor),
        _best(showcase.routes, route_scores, floor),
        tools,
        result.notice,
    )


def _text_of(name: str, entry: PublishedBundle | PublishedRoute) -> str:
    tags = f" ({', '.join(entry.about.tags)})" if entry.about.tags else ""
    return f"{name_words(name)}{tags}: {entry.about.description}"


def _best(entries: dict[str, Entry], scores: dict[str, float], floor: float) -> list[Entry]:
    best_first = sorted(scores, key=scores.__getitem__, reverse=True)[:MAX_FOUND]
    return [entries[name] for name in best_first if scores[name] >= floor]
