"""The directory: all that a call needs to know, held in memory and never changed in place."""

import hashlib
import time
from collections.abc import Mapping
from dataclasses import dataclass, field
from fnmatch import fnmatchcase
from functools import cached_property
from typing import Any, NamedTuple

from registry.access.callers import Caller
from registry.access.identity import Issuer
from registry.lib.jsontext import JsonObject, canonical, encode
from registry.policies.published import Owners, PolicySet, PublishedPolicy
from registry.protocol import Era, apps, as_object, tasks
from registry.protocol.hints import is_read_only
from registry.secrets.redaction import Redactor
from registry.sources.base import Contents, Item
from registry.sources.spec import BundleSpec

# A caller, and when it or its secret stops working.
ExpiringCaller = tuple[Caller, float | None]


def hash_key(secret: str) -> str:
    # A key is 256 random bits, so a slow hash would add nothing.
    return hashlib.sha256(secret.encode(errors="replace")).hexdigest()


class About(NamedTuple):
    """What the catalog page says of a bundle or a route."""

    description: str = ""
    is_discoverable: bool = False
    tags: tuple[str, ...] = ()
    contact: str = ""


@dataclass(frozen=True, eq=False)
class PublishedBundle:
    spec: BundleSpec
    contents: Contents = field(default_factory=Contents)
    tools: tuple[Item, ...] = ()
    prompts: tuple[Item, ...] = ()
    records_bodies: bool = True
    title: str = ""
    team_id: int | None = None
    sends_identity: bool = False
    about: About = field(default_factory=About)

    @cached_property
    def id(self) -> str:
        return self.spec.bundle_id

    @property
    def label(self) -> str:
        """Name it at the start of a sentence. An ID with a colon is a Test Bench connection's."""
        return "The server" if ":" in self.id else f"The bundle '{self.id}'"

    @cached_property
    def whole(self) -> "Selection":
        return Selection(self)

    @cached_property
    def tools_by_name(self) -> dict[str, Item]:
        return {tool.name: tool for tool in self.tools}

    @cached_property
    def resources(self) -> dict[str, Item]:
        items = {}
        for resource in self.contents.resources:
            uri = resource["uri"]
            body = self.contents.bodies.get(f"resource {uri}", {})
            items[uri] = Item(uri, uri, resource, body=body)
        return items

    @cached_property
    def templates(self) -> dict[str, JsonObject]:
        return {template["uriTemplate"]: template for template in self.contents.templates}

    @cached_property
    def app_uris(self) -> frozenset[str]:
        """The pages that its tools name. A server need not list them among its resources."""
        return frozenset(filter(None, (apps.page_uri(tool.definition) for tool in self.tools)))

    @cached_property
    def resources_digest(self) -> int:
        """Tells, within one process, whether the resources or templates have changed."""
        return hash(canonical([self.contents.resources, self.contents.templates]))

    @cached_property
    def announces_changes(self) -> bool:
        return any(self.offers(name, "listChanged") for name in ("tools", "prompts", "resources"))

    @cached_property
    def task_eras(self) -> tuple[Era, ...]:
        """The eras in whose form the upstream has tasks."""
        capabilities = self.contents.capabilities
        return tuple(era for era in tasks.METHODS if tasks.is_declared(capabilities, era))

    @cached_property
    def task_tools(self) -> frozenset[str]:
        """The names of the tools that may run as tasks. A modern list need not say which."""
        marked = frozenset(tool.name for tool in self.tools if tool.task_support)
        if "modern" in self.task_eras and not marked:
            return frozenset(self.tools_by_name)
        return marked if self.task_eras else frozenset()

    def owners_at(self, via: "PublishedRoute | None") -> Owners:
        """The teams whose policies bind its calls at a route's URL, or at any other."""
        return self.team_id, via.team_id if via else None

    def offers(self, capability: str, flag: str | None = None) -> bool:
        stated = self.contents.capabilities.get(capability)
        return stated is not None and (flag is None or bool(stated.get(flag)))


@dataclass(frozen=True)
class Selection:
    """The part of one bundle that a route exposes."""

    bundle: PublishedBundle
    allow: tuple[str, ...] | None = None
    deny: tuple[str, ...] = ()
    overrides: Mapping[str, JsonObject] = field(default_factory=dict)
    read_only: bool = False
    # On a team's route: those of its tools that the team has. None if the team has the bundle.
    team_has: frozenset[str] | None = None
    # On a team's route: the other routes through which the team has its tools. Each route's key
    # maps to the names of those tools, among which None stands for the prompts and resources.
    sources: Mapping[str, frozenset[str | None]] = field(default_factory=dict)
    # What catalogs have built from it, to use again for as long as it lasts.
    built: dict[object, Any] = field(default_factory=dict, compare=False, repr=False)

    @cached_property
    def tool_names(self) -> frozenset[str]:
        """The original names of the tools that it exposes."""
        names = (tool.name for tool in self.bundle.tools)
        return frozenset(name for name in names if self.exclusion(name) is None)

    def exclusion(self, tool: str) -> str | None:
        """Why the tool is left out. Returns None if it is not."""
        for pattern in self.deny:
            if fnmatchcase(tool, pattern):
                return f"its deny list has {pattern!r}"
        if self.allow is not None and not any(fnmatchcase(tool, glob) for glob in self.allow):
            return "its allow list does not match"
        if self.read_only and not is_read_only(self.hints_of(tool)):
            return "it exposes only read-only tools"
        if self.team_has is not None and tool not in self.team_has:
            return "its team may not use the tool"
        return None

    def hints_of(self, tool: str) -> JsonObject:
        """The tool's annotations, with the route's overrides."""
        item = self.bundle.tools_by_name.get(tool)
        own = as_object(item.definition.get("annotations")) if item else {}
        return own | as_object(self.overrides.get(tool, {}).get("annotations"))


class ReplySettings(NamedTuple):
    """How much an agent gets back at one MCP URL."""

    search_detail: str = "full"
    max_result_characters: int | None = None


@dataclass(frozen=True)
class PublishedRoute:
    key: str
    selections: Mapping[str, Selection]
    mode: str = "full"
    names: str = "prefixed"
    # Its secrets are masked.
    endpoint_url: str = ""
    is_anonymous: bool = False
    has_public_registry: bool = False
    row_id: int = 0
    scoring: str = "hybrid"
    learns: bool = False
    replies: ReplySettings = field(default_factory=ReplySettings)
    team_id: int | None = None
    about: About = field(default_factory=About)
    # What catalogs have built from it, as in Selection.
    built: dict[object, Any] = field(default_factory=dict, compare=False, repr=False)

    @cached_property
    def hint_overrides(self) -> dict[tuple[str, str], JsonObject]:
        return {
            (bundle_id, tool): override["annotations"]
            for bundle_id, selection in self.selections.items()
            for tool, override in selection.overrides.items()
            if "annotations" in override
        }


@dataclass(frozen=True)
class Document:
    """A route's document, ready to send."""

    route_key: str
    revision: int
    # Joined, they are a JSON object with all members but the key and the revision.
    parts: tuple[bytes, ...]
    digest: str

    @staticmethod
    def digest_of(parts: tuple[bytes, ...]) -> str:
        return hashlib.sha256(b"".join(parts)).hexdigest()

    @cached_property
    def body(self) -> bytes:
        start = encode({"routeKey": self.route_key, "revision": self.revision})
        return start.removesuffix(b"}") + b"," + b"".join(self.parts).removeprefix(b"{")

    @cached_property
    def etag(self) -> str:
        return f'"{self.revision}-{hashlib.sha256(self.body).hexdigest()[:16]}"'


@dataclass(frozen=True, eq=False)
class Directory:
    # Rises, within one process, with each change that concerns more than callers.
    generation: int = 0
    # Enabled bundles only.
    bundles: Mapping[str, PublishedBundle] = field(default_factory=dict)
    routes: Mapping[str, PublishedRoute] = field(default_factory=dict)
    documents: Mapping[str, Document] = field(default_factory=dict)
    # By hash: the key's caller, and when the key stops working.
    keys: Mapping[str, ExpiringCaller] = field(default_factory=dict)
    redactor: Redactor = field(default_factory=Redactor)
    # These two are the settings of /mcp, which is not a route.
    learns: bool = False
    replies: ReplySettings = field(default_factory=ReplySettings)
    # OAuth access tokens, as for keys.
    tokens: Mapping[str, ExpiringCaller] = field(default_factory=dict)
    # By ID: every user, key and token, and when it ends.
    callers: Mapping[str, ExpiringCaller] = field(default_factory=dict)
    # By row: what each team may do. That caps its keys and its suites.
    teams: Mapping[int, Caller] = field(default_factory=dict)
    # The IDs of the callers that may differ from the last directory's. None if any may.
    changed_callers: frozenset[str] | None = None
    policies: PolicySet = field(default_factory=PolicySet)
    public_url: str = ""
    issuer: Issuer = field(default_factory=Issuer)

    @cached_property
    def routes_by_bundle(self) -> dict[str, list[PublishedRoute]]:
        found: dict[str, list[PublishedRoute]] = {}
        for route in self.routes.values():
            for bundle_id in route.selections:
                found.setdefault(bundle_id, []).append(route)
        return found

    @cached_property
    def hint_overrides(self) -> dict[tuple[str, str], dict[str, JsonObject]]:
        """By a bundle's ID and a tool's name, the annotations that each route overrides."""
        found: dict[tuple[str, str], dict[str, JsonObject]] = {}
        for route in self.routes.values():
            for tool, hints in route.hint_overrides.items():
                found.setdefault(tool, {})[route.key] = hints
        return found

    @cached_property
    def tool_count(self) -> int:
        return sum(len(bundle.tools) for bundle in self.bundles.values())

    def bundles_in_reach_of(self, team_id: int | None) -> list[PublishedBundle]:
        """The bundles that a policy of this team, or of the admins, can bind at some URL."""
        own_routes = (route for route in self.routes.values() if route.team_id == team_id)
        routed = {bundle_id for route in own_routes for bundle_id in route.selections}
        return [
            bundle
            for bundle in self.bundles.values()
            if team_id in (None, bundle.team_id) or bundle.id in routed
        ]

    def bundles_bound_by(self, policy: PublishedPolicy) -> list[PublishedBundle]:
        globs = policy.match.bundles
        in_reach = self.bundles_in_reach_of(policy.team_id)
        return [bundle for bundle in in_reach if globs is None or globs.fit(bundle.id)]

    def caller_for(self, key_hash: str) -> Caller | None:
        return _unexpired(self.keys.get(key_hash))

    def caller_for_token(self, token_hash: str) -> Caller | None:
        return _unexpired(self.tokens.get(token_hash))

    def caller_named(self, caller_id: str) -> Caller | None:
        """The caller with its present rights. Returns None if it is revoked or disabled."""
        return _unexpired(self.callers.get(caller_id))


def _unexpired(entry: ExpiringCaller | None) -> Caller | None:
    if entry is None:
        return None
    caller, expires_at = entry
    return caller if expires_at is None or time.time() < expires_at else None
