"""What every source offers, and what it is handed."""

import asyncio
from abc import ABC, abstractmethod
from collections.abc import Awaitable, Callable
from contextlib import AbstractContextManager, nullcontext
from dataclasses import dataclass, field
from functools import cached_property
from typing import Literal, NamedTuple

from mcp_types import METHOD_NOT_FOUND

from registry.lib.jsontext import JsonObject, canonical, storable
from registry.lib.schemas import SchemaCheck
from registry.outbound import Outbound
from registry.protocol import LATEST_LEGACY, MODERN, Era, RpcError
from registry.protocol.routing_headers import MirroredParameters, mirrored_parameters
from registry.search.texts import ToolText
from registry.sources.spec import BundleSpec


@dataclass(frozen=True)
class Problem:
    severity: Literal["error", "warning"]
    message: str
    tool: str | None = None

    def as_json(self, spec: BundleSpec) -> JsonObject:
        return {
            "severity": self.severity,
            "tool": self.tool and storable(spec.redactor.text(self.tool)),
            "message": storable(spec.redactor.text(self.message)),
        }


@dataclass
class Contents:
    """What a bundle offers, with each definition as the upstream gave it."""

    tools: list[JsonObject] = field(default_factory=list)
    prompts: list[JsonObject] = field(default_factory=list)
    resources: list[JsonObject] = field(default_factory=list)
    templates: list[JsonObject] = field(default_factory=list)
    instructions: str = ""
    capabilities: JsonObject = field(default_factory=dict)
    # By tool name. Kept apart from the definitions, since a URL may hold a secret.
    endpoints: dict[str, str] = field(default_factory=dict)
    # What a custom bundle serves, by "prompt NAME" or "resource URI".
    bodies: dict[str, JsonObject] = field(default_factory=dict)


@dataclass
class Discovery:
    # None if the upstream says that nothing changed since the given ETag.
    contents: Contents | None
    problems: list[Problem] = field(default_factory=list)
    etag: str = ""
    transport: str = ""
    eras: tuple[Era, ...] = ()


@dataclass(frozen=True)
class Item:
    """A published tool, prompt or resource."""

    name: str
    exposed_name: str
    definition: JsonObject
    endpoint: str | None = None
    timeout: float | None = None
    body: JsonObject = field(default_factory=dict)
    # Of a tool: its row, and the exampleQueries and tags that an admin gave it.
    row_id: int = 0
    hints: JsonObject = field(default_factory=dict)

    @cached_property
    def text(self) -> ToolText:
        return ToolText.of(self.definition, self.hints)

    @cached_property
    def argument_check(self) -> SchemaCheck:
        return SchemaCheck(self.definition["inputSchema"])

    @cached_property
    def digest(self) -> int:
        """Tells, within one process, whether the definition has changed."""
        return hash(canonical(self.definition))

    @cached_property
    def mirrored_parameters(self) -> MirroredParameters:
        return mirrored_parameters(self.definition.get("inputSchema", {}))


def _ignore(method: str, params: JsonObject) -> None:
    pass


async def _decline(method: str, params: JsonObject) -> JsonObject:
    raise RpcError(METHOD_NOT_FOUND, f"The client cannot answer {method}")


class Peer(NamedTuple):
    """The client for whom a request is made."""

    # Whose upstream state the request may touch. None gets a connection of its own.
    owner: str | None = None
    revision: str = LATEST_LEGACY
    capabilities: JsonObject = {}
    log_level: str | None = None
    notify: Callable[[str, JsonObject], None] = _ignore
    ask: Callable[[str, JsonObject], Awaitable[JsonObject]] = _decline
    # Entered while the client is being asked, which is no time of the upstream's.
    waiting: Callable[[], AbstractContextManager[None]] = nullcontext
    # Takes the messages that belong to no request, if the client has a session.
    session: "Peer | None" = None
    # Whose account a bundle uses, if each user has their own.
    user_id: int | None = None

    @property
    def era(self) -> Era:
        return "modern" if self.revision == MODERN else "legacy"


@dataclass(frozen=True, eq=False)
class Watch:
    """A subscription to one resource."""

    uri: str
    on_ready: Callable[[], None]
    on_update: Callable[[JsonObject], None]


class Observer:
    """Hears what a source notices outside any request."""

    def expects_announcements(self) -> bool:
        """Whether the upstream says that it announces changed lists."""
        return False

    def lists_changed(self) -> None:
        pass

    def warn(self, message: str) -> None:
        pass


class Source(ABC):
    def __init__(self, spec: BundleSpec, outbound: Outbound, observer: Observer) -> None:
        self.spec = spec
        self.outbound = outbound
        self.observer = observer

    @abstractmethod
    async def discover(self, etag: str = "") -> Discovery:
        """Raises an UpstreamFailure, or reports what is wrong as problems."""

    @abstractmethod
    async def check(self, etag: str = "") -> None:
        """Raises an UpstreamFailure unless the upstream answers."""

    @abstractmethod
    async def request(
        self, method: str, params: JsonObject, peer: Peer, item: Item | None = None
    ) -> JsonObject:
        """The result, free of the bundle's secrets. Raises RpcError or an UpstreamFailure."""

    async def watch(self, watch: Watch, peer: Peer) -> None:
        """Returns, or raises an UpstreamFailure, when the upstream ends the subscription."""
        raise RpcError(
            METHOD_NOT_FOUND, f"The bundle '{self.spec.bundle_id}' offers no subscriptions"
        )

    async def follow_announcements(self) -> None:
        """Keep the observer told of changed lists. Returns when the contact is lost."""
        await asyncio.Event().wait()

    def tell(self, owner: str, method: str, params: JsonObject) -> None:  # noqa: B027
        """Pass a client's notification on to the connections that it owns."""

    def connections(self) -> JsonObject | None:
        """Counts, if the source holds connections."""
        return None

    def release(self, owner: str) -> None:  # noqa: B027
        """Drop whatever is held for a client that has gone."""

    async def close(self) -> None:  # noqa: B027
        pass
