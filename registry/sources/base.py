"""What every source offers, and what it is handed."""

from abc import ABC, abstractmethod
from collections.abc import Awaitable, Callable
from dataclasses import dataclass, field
from functools import cached_property
from typing import Literal

from mcp_types import METHOD_NOT_FOUND

from registry.jsontext import JsonObject, storable
from registry.outbound import Outbound
from registry.protocol import LATEST_LEGACY, MODERN, Era, RpcError
from registry.routing_headers import MirroredParameters, mirrored_parameters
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
    """A published tool or prompt."""

    name: str
    exposed_name: str
    definition: JsonObject
    endpoint: str | None = None
    timeout: float | None = None

    @cached_property
    def mirrored_parameters(self) -> MirroredParameters:
        return mirrored_parameters(self.definition.get("inputSchema", {}))


def _ignore(method: str, params: JsonObject) -> None:
    pass


async def _decline(method: str, params: JsonObject) -> JsonObject:
    raise RpcError(METHOD_NOT_FOUND, f"The client cannot answer {method}")


@dataclass(frozen=True)
class Peer:
    """The client for whom a request is made."""

    # Whose upstream state the request may touch. None gets a connection of its own.
    owner: str | None = None
    revision: str = LATEST_LEGACY
    capabilities: JsonObject = field(default_factory=dict)
    log_level: str | None = None
    notify: Callable[[str, JsonObject], None] = _ignore
    ask: Callable[[str, JsonObject], Awaitable[JsonObject]] = _decline
    # Takes the messages that belong to no request, if the client has a session.
    session: "Peer | None" = None

    @property
    def era(self) -> Era:
        return "modern" if self.revision == MODERN else "legacy"


class Observer:
    """Hears what a source notices outside any request."""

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
    async def request(
        self, method: str, params: JsonObject, peer: Peer, item: Item | None = None
    ) -> JsonObject:
        """The result, free of the bundle's secrets. Raises RpcError or an UpstreamFailure."""

    def release(self, owner: str) -> None:  # noqa: B027
        """Drop whatever is held for a client that has gone."""

    async def close(self) -> None:  # noqa: B027
        pass
