"""Tools and prompts under their exposed names, in one part for each bundle.

Catalogs and search indexes are made of parts. A change replaces only its own bundle's.
"""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Any

from registry.catalog.resources import UriNaming
from registry.directory.published import PublishedBundle
from registry.lib.jsontext import JsonObject
from registry.sources.base import Item

# Callers with ever new rights must not make a part remember ever more subsets of itself.
MAX_SUBSETS = 256


@dataclass(frozen=True, slots=True)
class Exposed:
    bundle: PublishedBundle
    item: Item
    name: str
    description: str | None = None

    @property
    def definition(self) -> JsonObject:
        overridden = {} if self.description is None else {"description": self.description}
        return {**self.item.definition, "name": self.name, **overridden}


class Part:
    """One bundle's tools, or its prompts."""

    def __init__(self, bundle: PublishedBundle, entries: Iterable[Exposed]) -> None:
        self.bundle = bundle
        self.entries = tuple(entries)
        self.by_name = {entry.name: entry for entry in self.entries}
        self.by_original_name = {entry.item.name: entry for entry in self.entries}
        # What documents and indexes have built from it, to use again for as long as it lasts.
        self.built: dict[object, Any] = {}
        self._subsets: dict[frozenset[str], Part] = {}

    @cached_property
    def digest(self) -> int:
        """Tells, within one process, whether a client would see a difference."""
        return sum(hash((e.name, e.description, e.item.digest)) for e in self.entries)

    def only(self, original_names: frozenset[str]) -> "Part":
        if original_names.issuperset(self.by_original_name):
            return self
        subset = self._subsets.get(original_names)
        if subset is None:
            if len(self._subsets) >= MAX_SUBSETS:
                self._subsets.clear()
            kept = (entry for entry in self.entries if entry.item.name in original_names)
            subset = self._subsets[original_names] = Part(self.bundle, kept)
        return subset


class Names:
    """Tools or prompts, found by their exposed name or by an original name that is unique."""

    def __init__(self, parts: Iterable[Part], uris: UriNaming) -> None:
        self.parts = tuple(part for part in parts if part.entries)
        self._uris = uris

    @cached_property
    def exposed(self) -> dict[str, Exposed]:
        merged: dict[str, Exposed] = {}
        for part in self.parts:
            merged |= part.by_name
        return merged

    @cached_property
    def listed(self) -> list[JsonObject]:
        return [self.definition_of(entry) for entry in self.exposed.values()]

    def definition_of(self, entry: Exposed) -> JsonObject:
        return self._uris.expose_pages(entry.bundle.id, entry.definition)

    def matches(self, name: str) -> list[Exposed]:
        if entry := self.exposed.get(name):
            return [entry]
        return self._with_original_name(name)

    def in_bundle(self, bundle_id: str, name: str) -> Exposed | None:
        """Find one bundle's entry by its original name, or else by its exposed one."""
        found = [*self._with_original_name(name), *self.matches(name)]
        return next((entry for entry in found if entry.bundle.id == bundle_id), None)

    def differs_from(self, other: "Names") -> bool:
        """Whether a client would see a difference. The parts that both have are not looked at."""
        own_parts = set(self.parts)
        other_parts = set(other.parts)
        return _digest(own_parts - other_parts) != _digest(other_parts - own_parts)

    def without(self, entries: Sequence[Exposed]) -> "Names":
        """Leave these out, whatever they are exposed as here."""
        parts = []
        for part in self.parts:
            hidden = {entry.item.name for entry in entries if entry.bundle.id == part.bundle.id}
            parts.append(part.only(frozenset(part.by_original_name.keys() - hidden)))
        return Names(parts, self._uris)

    def _with_original_name(self, name: str) -> list[Exposed]:
        found = (part.by_original_name.get(name) for part in self.parts)
        return [entry for entry in found if entry]


def _digest(parts: Iterable[Part]) -> int:
    return sum(part.digest for part in parts)
