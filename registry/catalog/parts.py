"""Tools and prompts under their exposed names, in one part for each bundle.

Catalogs and search indexes are made of parts. A change replaces only its own bundle's.
"""

from collections import Counter
from collections.abc import Iterable, Sequence, Set
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any

from registry.catalog.names import META_TOOLS
from registry.catalog.resources import UriNaming
from registry.directory.published import PublishedBundle
from registry.lib.jsontext import JsonObject
from registry.policies.listing import Redefinition
from registry.protocol import apps, as_list, as_object
from registry.sources.base import Item

# A part remembers a variant of itself for each set of rights. This bounds their memory.
MAX_VARIANTS = 256


@dataclass(frozen=True, slots=True)
class Exposed:
    """A tool or a prompt, as one URL lists it."""

    bundle: PublishedBundle
    item: Item
    name: str
    description: str | None = None
    # The bundle's own item, if `item` is listed with another definition.
    unchanged_item: Item | None = None
    may_need_approval: bool = False

    @property
    def may_be_task(self) -> bool:
        # Any call of a saved script may have to wait for an approval.
        return self.may_need_approval or self.is_script or self.item.name in self.bundle.task_tools

    @property
    def is_script(self) -> bool:
        return "code" in self.item.body

    @property
    def published_item(self) -> Item:
        """The item with its own definition, which is what policies and the upstream use."""
        return self.unchanged_item or self.item

    def redefined(self, definition: JsonObject) -> "Exposed":
        item = replace(self.item, definition=definition)
        return replace(self, item=item, unchanged_item=self.published_item)

    def after(self, redefinition: Redefinition) -> "Exposed":
        """The entry as it is listed once policies have pinned arguments or masked its results."""
        names = redefinition.pinned
        definition = dict(self.item.definition)
        if redefinition.drops_output_schema:
            del definition["outputSchema"]
        schema = dict(definition["inputSchema"])
        if "properties" in schema:
            listed = as_object(schema["properties"])
            schema["properties"] = {name: listed[name] for name in listed if name not in names}
        if "required" in schema:
            schema["required"] = [
                name for name in as_list(schema["required"]) if str(name) not in names
            ]
        redefined = self.redefined(definition | {"inputSchema": schema})
        return replace(redefined, may_need_approval=redefinition.may_need_approval)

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
        self._variants: dict[frozenset[object], Part] = {}

    @cached_property
    def digest(self) -> int:
        """Tells, within one process, whether a client would see a difference."""
        return sum(
            hash((e.name, e.description, e.item.digest, e.may_be_task)) for e in self.entries
        )

    @cached_property
    def has_tasks(self) -> bool:
        return any(entry.may_be_task for entry in self.entries)

    @cached_property
    def app_only_names(self) -> frozenset[str]:
        hidden = (e for e in self.entries if not apps.is_visible_to("model", e.item.definition))
        return frozenset(entry.item.name for entry in hidden)

    def without(self, original_names: Set[str]) -> "Part":
        if not original_names:
            return self
        return self.only(frozenset(self.by_original_name.keys() - original_names))

    def only(self, original_names: frozenset[str]) -> "Part":
        if original_names.issuperset(self.by_original_name):
            return self
        kept = (entry for entry in self.entries if entry.item.name in original_names)
        return self._variant(original_names, kept)

    def after(self, redefinitions: frozenset[Redefinition]) -> "Part":
        if not redefinitions:
            return self
        by_name = {each.original_name: each for each in redefinitions}
        entries = (
            entry.after(by_name[entry.item.name]) if entry.item.name in by_name else entry
            for entry in self.entries
        )
        return self._variant(redefinitions, entries)

    def _variant(self, key: frozenset[object], entries: Iterable[Exposed]) -> "Part":
        variant = self._variants.get(key)
        if variant is None:
            if len(self._variants) >= MAX_VARIANTS:
                self._variants.clear()
            variant = self._variants[key] = Part(self.bundle, entries)
        return variant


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

    @cached_property
    def has_tasks(self) -> bool:
        return any(part.has_tasks for part in self.parts)

    @property
    def for_models(self) -> "Names":
        """Without the tools that only an app may call."""
        return self._without_app_only or self

    @cached_property
    def _without_app_only(self) -> "Names | None":
        """None if that changes nothing. A reference to itself would keep it in memory."""
        parts = tuple(part.without(part.app_only_names) for part in self.parts)
        return None if parts == self.parts else Names(parts, self._uris)

    @cached_property
    def by_app_name(self) -> dict[str, Exposed]:
        """Tools by their original names, which is how their apps call them.

        A name is left out if a tool is exposed under it, or if two bundles' apps could mean it.
        """
        entries = [
            entry
            for part in self.parts
            if part.bundle.app_uris
            for entry in part.entries
            if apps.is_visible_to("app", entry.item.definition)
        ]
        claims = Counter(entry.item.name for entry in entries)
        claims.update([*self.exposed, *META_TOOLS])
        return {entry.item.name: entry for entry in entries if claims[entry.item.name] == 1}

    def definition_of(self, entry: Exposed) -> JsonObject:
        return self._uris.expose_pages(entry.bundle.id, entry.definition)

    def matches(self, name: str) -> list[Exposed]:
        if entry := self.exposed.get(name):
            return [entry]
        return self._with_original_name(name)

    def in_bundle(self, bundle_id: str, name: str) -> Exposed | None:
        """Find one bundle's entry by its original name, or else by its exposed one."""
        exposed = self.exposed.get(name)
        is_own = exposed is not None and exposed.bundle.id == bundle_id
        return self.original(bundle_id, name) or (exposed if is_own else None)

    def original(self, bundle_id: str, name: str) -> Exposed | None:
        """Find one bundle's entry by its original name alone."""
        found = self._with_original_name(name)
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
            parts.append(part.without(hidden))
        return Names(parts, self._uris)

    def _with_original_name(self, name: str) -> list[Exposed]:
        found = (part.by_original_name.get(name) for part in self.parts)
        return [entry for entry in found if entry]


def _digest(parts: Iterable[Part]) -> int:
    return sum(part.digest for part in parts)
