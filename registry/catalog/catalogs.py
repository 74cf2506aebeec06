"""A catalog: the tools, prompts and resources that one caller finds at one MCP URL.

It is only a caller and a listing. Listings are shared, and rebuilt when a change touches them.
"""

import asyncio
import threading
import weakref
from collections import Counter
from collections.abc import Callable, Collection, Mapping, Sequence

from registry.access.callers import Caller
from registry.access.decisions import Access
from registry.catalog.listings import Built, Grant, Listing, build_listing, count_tools
from registry.catalog.parts import Exposed, Names
from registry.catalog.targets import Target
from registry.directory.published import Directory, PublishedRoute, ReplySettings
from registry.policies.listing import bundles_touched
from registry.secrets.redaction import Redactor

__all__ = ["Catalog", "Catalogs", "Names", "Target", "build_catalog"]

# There is one for each set of rights at each URL. Beyond this many, the oldest is dropped.
MAX_LISTINGS = 20_000

# A single bundle's URL has no settings.
_WHOLE_REPLIES = ReplySettings()

# The digest of a caller's rights, what policies can tell of the caller, and the target's kind and
# name. Callers with the same key share a listing.
_Key = tuple[bytes, tuple[object, ...], str, str]


class Catalog:
    """A caller and the listing that it finds at a target.

    A session may keep it for hours, so it must not keep an old directory in memory.
    """

    def __init__(
        self,
        catalogs: "Catalogs",
        directory: Directory,
        listing: Listing,
        caller: Caller,
        target: Target,
        hidden: Sequence[Exposed] = (),
    ) -> None:
        self._catalogs = catalogs
        self._made_from = weakref.ref(directory)
        self._hidden = hidden
        self.listing = listing
        self.caller = caller
        self.target = target
        self.route = listing.route
        self.tools = listing.tools.without(hidden) if hidden else listing.tools
        self.prompts = listing.prompts
        self.resources = listing.resources
        self.bundles = listing.bundles
        self.reachable = listing.reachable
        self.replies = _WHOLE_REPLIES
        if self.route:
            self.replies = self.route.replies
        elif target.kind == "all":
            self.replies = directory.replies

    @property
    def directory(self) -> Directory:
        """The present directory, which may be newer than the catalog."""
        return self._catalogs.current_directory()

    @property
    def is_current(self) -> bool:
        return self._made_from() is self._catalogs.current_directory()

    @property
    def access(self) -> Access:
        return Access(self.caller, self.directory, via=self.route)

    @property
    def has_original_names(self) -> bool:
        return self.resources.naming.is_original

    @property
    def mode(self) -> str:
        if self.target.mode:
            return self.target.mode
        if self.route:
            return self.route.mode
        return "meta" if self.target.kind == "all" else "full"

    @property
    def scoring(self) -> str:
        return self.route.scoring if self.route else "hybrid"

    @property
    def learns(self) -> bool:
        if self.route:
            return self.route.learns
        return self.target.kind == "all" and self.directory.learns

    @property
    def redactor(self) -> Redactor:
        return self.directory.redactor.including(self.caller.secrets)

    @property
    def tool_counts(self) -> Counter[str]:
        return count_tools(self.tools) if self._hidden else self.listing.tool_counts

    def at(self, target: Target) -> "Catalog":
        """The same tools in another mode."""
        return self._copy(target, self._hidden)

    def without_tools(self, names: Collection[str]) -> "Catalog":
        hidden = [self.tools.exposed[name] for name in names if name in self.tools.exposed]
        return self._copy(self.target, [*self._hidden, *hidden]) if hidden else self

    async def renewed(
        self, caller: Caller | None = None, target: Target | None = None
    ) -> "Catalog | None":
        """The catalog as it is now. Returns None if its target has gone, or is now hidden."""
        catalog = await self._catalogs.fetch(caller or self.caller, target or self.target)
        if catalog and self._hidden:
            return catalog._copy(catalog.target, self._hidden)
        return catalog

    def changed_lists(self, earlier: "Catalog") -> list[str]:
        changed = []
        if self.listing is not earlier.listing:
            changed = self.listing.changed_lists(earlier.listing, is_meta=self.mode != "full")
        if (self.mode, self.replies) != (earlier.mode, earlier.replies) and "tools" not in changed:
            return ["tools", *changed]
        return changed

    def _copy(self, target: Target, hidden: Sequence[Exposed]) -> "Catalog":
        copy = Catalog(self._catalogs, self.directory, self.listing, self.caller, target, hidden)
        copy._made_from = self._made_from
        return copy


class Catalogs:
    """Gives callers their catalogs, from the listings that it remembers. Any thread may ask."""

    def __init__(self, current_directory: Callable[[], Directory]) -> None:
        self.current_directory = current_directory
        self._lock = threading.Lock()
        # The directory whose bundles and routes the listings fit.
        self._directory = Directory()
        self._built: dict[_Key, Built] = {}
        # For each listing that a change has dropped, the grants that still hold.
        self._grants: dict[_Key, dict[str, Grant]] = {}

    def get(self, caller: Caller, target: Target) -> Catalog | None:
        """Returns None if the target is missing or hidden. The caller must not learn which.

        It may build a listing, so the event loop uses fetch() instead.
        """
        with self._lock:
            directory = self._follow_directory()
            key = _key_of(directory, caller, target)
            if not _exists(directory, target):
                return None
            built = self._built.get(key) or self._build(key, directory, caller, target)
        return self._catalog_of(built, directory, caller, target)

    async def fetch(self, caller: Caller, target: Target) -> Catalog | None:
        """As get(), but whatever has to be built is built in a thread."""
        directory = self.current_directory()
        known = self._directory
        if _has_same_layout(directory, known) and directory.policies is known.policies:
            built = self._built.get(_key_of(directory, caller, target))
            if built:
                return self._catalog_of(built, directory, caller, target)
        return await asyncio.to_thread(self.get, caller, target)

    def mark_outdated(self) -> None:
        """Mark the listings that the latest changes have touched."""
        with self._lock:
            self._follow_directory()

    def _catalog_of(
        self, built: Built, directory: Directory, caller: Caller, target: Target
    ) -> Catalog | None:
        return Catalog(self, directory, built.listing, caller, target) if built.listing else None

    def _build(self, key: _Key, directory: Directory, caller: Caller, target: Target) -> Built:
        access = Access(caller, directory, via=directory.routes.get(target.route_key))
        built = self._built[key] = build_listing(access, target, self._grants.pop(key, {}))
        if len(self._built) > MAX_LISTINGS:
            self._drop(next(iter(self._built)))
        return built

    def _follow_directory(self) -> Directory:
        directory = self.current_directory()
        known = self._directory
        touched_by_policies: set[str] = set()
        if directory.policies is not known.policies:
            touched_by_policies = bundles_touched(known, directory)
        if touched_by_policies or not _has_same_layout(directory, known):
            bundle_ids, route_keys = layout_differences(known, directory)
            self._drop_touched(bundle_ids | touched_by_policies, route_keys)
        if directory.replies != known.replies:
            for key in list(self._built):
                self._drop(key)
        # Last, since fetch() trusts the listings as soon as it sees this.
        self._directory = directory
        return directory

    def _drop_touched(self, bundle_ids: set[str], route_keys: set[str]) -> None:
        touched = {f"bundle:{name}" for name in bundle_ids} | {f"route:{key}" for key in route_keys}
        # Grants that nobody has asked for since the last change are not worth keeping.
        self._grants = {}
        for key, built in list(self._built.items()):
            if built.depends_on is None or not built.depends_on.isdisjoint(touched):
                self._drop(key)
                grants = self._grants[key] = built.grants
                for bundle_id in bundle_ids:
                    grants.pop(bundle_id, None)

    def _drop(self, key: _Key) -> None:
        if listing := self._built.pop(key).listing:
            listing.is_outdated = True


def build_catalog(directory: Directory, caller: Caller, target: Target) -> Catalog | None:
    """Build one catalog, where no Catalogs is at hand."""
    return Catalogs(lambda: directory).get(caller, target)


def _key_of(directory: Directory, caller: Caller, target: Target) -> _Key:
    return caller.rights_digest, directory.policies.view_of(caller), target.kind, target.name


def _exists(directory: Directory, target: Target) -> bool:
    if target.kind == "route":
        return target.name in directory.routes
    return target.kind == "all" or target.name in directory.bundles


def _has_same_layout(one: Directory, other: Directory) -> bool:
    is_same = one.bundles is other.bundles and one.routes is other.routes
    return is_same and one.replies == other.replies


def layout_differences(old: Directory, new: Directory) -> tuple[set[str], set[str]]:
    """Find the bundles that have changed or are selected in another way, and the changed routes."""
    bundle_ids = _differing_keys(old.bundles, new.bundles)
    route_keys = _differing_keys(old.routes, new.routes)
    for key in route_keys:
        before = old.routes.get(key) or PublishedRoute(key, {})
        after = new.routes.get(key) or PublishedRoute(key, {})
        if (before.is_anonymous, before.team_id) == (after.is_anonymous, after.team_id):
            bundle_ids |= _differing_keys(before.selections, after.selections)
        else:
            bundle_ids |= before.selections.keys() | after.selections.keys()
    return bundle_ids, route_keys


def _differing_keys(old: Mapping[str, object], new: Mapping[str, object]) -> set[str]:
    return {key for key in old.keys() | new.keys() if old.get(key) is not new.get(key)}
