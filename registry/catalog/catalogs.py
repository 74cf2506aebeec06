"""A catalog: the tools, prompts and resources that one caller finds at one MCP URL."""

import re
from collections import Counter
from collections.abc import Collection, Iterable
from functools import cached_property, lru_cache
from typing import Literal, NamedTuple

from registry.access.callers import Caller
from registry.access.decisions import Access
from registry.catalog.exposure import Exposed, expose
from registry.catalog.resources import Resources, UriNaming
from registry.directory.published import Directory, PublishedRoute, Selection
from registry.lib.jsontext import JsonObject
from registry.secrets.redaction import Redactor

MAX_CACHED = 512

_PATH = re.compile(r"/(?:mcp|sse)(?:/bundles/(?P<bundle>[^/]+)|/(?P<route>[^/]+))?/?")


class Target(NamedTuple):
    """What an MCP URL names."""

    kind: Literal["all", "route", "bundle"] = "all"
    name: str = ""
    # From ?meta=, which overrides the mode.
    meta: bool | None = None

    @classmethod
    @lru_cache(maxsize=MAX_CACHED)
    def at(cls, path: str, meta: bool | None = None) -> "Target | None":
        if (match := _PATH.fullmatch(path)) is None:
            return None
        if match["bundle"]:
            return cls("bundle", match["bundle"], meta)
        return cls("route", match["route"], meta) if match["route"] else cls(meta=meta)

    @property
    def scopes(self) -> tuple[str, ...]:
        """The scopes that cover this URL, and no more."""
        return ("route:*", "bundle:*") if self.kind == "all" else (f"{self.kind}:{self.name}",)

    @property
    def path(self) -> str:
        if self.kind == "route":
            return f"/mcp/{self.name}"
        if self.kind == "bundle":
            return f"/mcp/bundles/{self.name}"
        return "/mcp"

    @property
    def route_key(self) -> str:
        return self.name if self.kind == "route" else ""


class Names:
    """Tools or prompts, found by their exposed name or by an original name that is unique."""

    def __init__(self, entries: Iterable[Exposed], uris: UriNaming) -> None:
        self.exposed = {entry.name: entry for entry in entries}
        self._uris = uris

    @cached_property
    def listed(self) -> list[JsonObject]:
        return [self.definition_of(entry) for entry in self.exposed.values()]

    @cached_property
    def digest(self) -> int:
        return hash(
            frozenset((e.name, e.description, e.item.digest) for e in self.exposed.values())
        )

    def definition_of(self, entry: Exposed) -> JsonObject:
        return self._uris.expose_pages(entry.bundle.id, entry.definition)

    @cached_property
    def _by_original(self) -> dict[str, list[Exposed]]:
        found: dict[str, list[Exposed]] = {}
        for entry in self.exposed.values():
            found.setdefault(entry.item.name, []).append(entry)
        return found

    def matches(self, name: str) -> list[Exposed]:
        if entry := self.exposed.get(name):
            return [entry]
        return self._by_original.get(name, [])

    def in_bundle(self, bundle_id: str, name: str) -> Exposed | None:
        """Find one bundle's entry by its original name, or else by its exposed one."""
        found = [*self._by_original.get(name, []), *self.matches(name)]
        return next((entry for entry in found if entry.bundle.id == bundle_id), None)


class Catalog:
    def __init__(
        self,
        access: Access,
        target: Target,
        selections: Iterable[Selection],
        route: PublishedRoute | None = None,
    ) -> None:
        self.access = access
        self.caller = access.caller
        self.target = target
        self.route = route
        self.has_original_names = target.kind == "bundle" or bool(
            route and route.names == "original"
        )
        is_meta_by_default = route.mode == "meta" if route else target.kind == "all"
        self.is_meta = is_meta_by_default if target.meta is None else target.meta
        self.learns = route.learns if route else target.kind == "all" and access.directory.learns
        selections = self._selections = list(selections)
        exposure = expose(selections, original_names=self.has_original_names)
        # The bundles whose prompts and resources the caller may use.
        self.bundles = {
            selection.bundle.id: selection.bundle
            for selection in selections
            if access.may_see_prompts_and_resources(selection.bundle.id)
        }
        tools = [
            t for t in exposure.tools.values() if access.may_see_tool(t.bundle.id, t.item.name)
        ]
        prompts = [p for p in exposure.prompts.values() if p.bundle.id in self.bundles]
        self.tools = Names(tools, exposure.uris)
        self.prompts = Names(prompts, exposure.uris)
        self.resources = Resources(self.bundles, exposure.uris)
        # Those of which the caller may use anything.
        self.reachable = {tool.bundle.id: tool.bundle for tool in tools} | self.bundles

    def at(self, target: Target) -> "Catalog":
        """The same tools in another mode."""
        return Catalog(self.access, target, self._selections, self.route)

    def without_tools(self, names: Collection[str]) -> "Catalog":
        if not names:
            return self
        narrowed = self.at(self.target)
        kept = (tool for name, tool in self.tools.exposed.items() if name not in names)
        narrowed.tools = Names(kept, self.resources.naming)
        return narrowed

    @cached_property
    def redactor(self) -> Redactor:
        return self.access.directory.redactor.including(self.caller.secrets)

    @cached_property
    def tool_counts(self) -> Counter[str]:
        return Counter(tool.bundle.id for tool in self.tools.exposed.values())

    @cached_property
    def digests(self) -> dict[str, int]:
        """A digest for each list, which changes if the caller would see a change in the list."""
        resources = [
            (b.id, b.resources_digest) for b in self.bundles.values() if b.resources or b.templates
        ]
        return {
            # In meta mode, the list says only how many tools each bundle has.
            "tools": hash(tuple(self.tool_counts.items())) if self.is_meta else self.tools.digest,
            "prompts": self.prompts.digest,
            "resources": hash((self.has_original_names, *resources)) if resources else 0,
        }


def build_catalog(directory: Directory, caller: Caller, target: Target) -> Catalog | None:
    """Returns None if the target is missing or hidden. The caller must not learn which."""
    if target.kind == "route":
        route = directory.routes.get(target.name)
        access = Access(caller, directory, via=route)
        if route is None or not access.may_see_route(route):
            return None
        return Catalog(access, target, route.selections.values(), route)
    access = Access(caller, directory)
    if target.kind == "all":
        return Catalog(access, target, map(Selection, directory.bundles.values()))
    if not access.may_see_bundle(target.name):
        return None
    return Catalog(access, target, [Selection(directory.bundles[target.name])])


class Catalogs:
    """Remembers catalogs until a bundle or a route changes."""

    def __init__(self) -> None:
        self._cache: tuple[object, dict[tuple[Caller, Target], Catalog | None]] = None, {}

    def get(self, directory: Directory, caller: Caller, target: Target) -> Catalog | None:
        # One read and one write of the pair, since request threads share this with the loop.
        cached_for, catalogs = self._cache
        if cached_for is not directory.layout or len(catalogs) >= MAX_CACHED:
            catalogs = {}
            self._cache = directory.layout, catalogs
        try:
            return catalogs[caller, target]
        except KeyError:
            return catalogs.setdefault((caller, target), build_catalog(directory, caller, target))
