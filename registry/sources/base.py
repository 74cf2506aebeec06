"""The interface of a source, and the values that go in and out of one.

A source is the portal's client for one bundle: it lists what the bundle offers, and calls it.
"""

import asyncio
import time
from abc import ABC, abstractmethod
from collections.abc import Awaitable, Callable
from contextlib import AbstractContextManager, nullcontext
from dataclasses import dataclass, field
from functools import cached_property
from typing import Any, Literal, NamedTuple
from uuid import UUID

from mcp_types import METHOD_NOT_FOUND

from registry.lib.jsontext import JsonObject, canonical, storable
from registry.lib.schemas import SchemaCheck
from registry.outbound import Outbound
from registry.protocol import LATEST_LEGACY, MODERN, Era, RpcError, as_object, tasks
from registry.protocol.failures import TaskLost
from registry.protocol.routing_headers import MirroredParameters, mirrored_parameters
from registry.search.texts import ToolText
from registry.sources.openapi.selection import Operation
from registry.sources.spec import BundleSpec


@dataclass(frozen=True)
class Problem:
    """Something that a sync found wrong with a bundle, or with one of its tools."""

    severity: Literal["error", "warning"]
    message: str
    tool: str | None = None

    def as_json(self, spec: BundleSpec) -> JsonObject:
        """Make the form that is stored and shown, without the bundle's secrets."""
        tool = self.tool
        if tool:
            tool = storable(spec.redactor.text(tool))
        return {
            "severity": self.severity,
            "tool": tool,
            "message": storable(spec.redactor.text(self.message)),
        }


# In `Contents.bodies`, the key of an app's page is this and then the page's URI.
APP_BODY = "app "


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
    # What the portal needs beside the definitions, and does not list:
    # - "prompt NAME" and "resource URI" hold what a custom bundle serves;
    # - "tool NAME" holds a saved script, or the recipe of an OpenAPI operation's request;
    # - "app URI" holds the page of an MCP server's app.
    bodies: dict[str, JsonObject] = field(default_factory=dict)


@dataclass
class Discovery:
    """The result of reading a bundle's lists."""

    # None if nothing has changed since the sync that returned the given `etag`.
    contents: Contents | None
    problems: list[Problem] = field(default_factory=list)
    # What the source needs to recognise these contents. Only the source itself can read it.
    etag: str = ""
    transport: str = ""
    eras: tuple[Era, ...] = ()
    # What an MCP server calls itself.
    server_name: str = ""
    # The members of `contents` that are empty only because their lists could not be read, and the
    # keys of the bodies that are missing for the same reason.
    unread: tuple[str, ...] = ()
    # All operations of an OpenAPI document, also those that the bundle does not pick.
    operations: list[Operation] = field(default_factory=list)


class UnsentResult(dict[str, Any]):
    """A tool's error result that the source made itself, without asking the upstream."""


class TwoSpellings(Exception):
    """An argument is given both under its listed name and under another."""


@dataclass(frozen=True)
class Item:
    """A published tool, prompt or resource."""

    name: str
    exposed_name: str
    definition: JsonObject
    endpoint: str | None = None
    timeout: float | None = None
    body: JsonObject = field(default_factory=dict)
    # Only for a tool: its database row, and the examples and tags that it has in the portal.
    row_id: int = 0
    hints: JsonObject = field(default_factory=dict)

    @cached_property
    def text(self) -> ToolText:
        return ToolText.of(self.definition, self.hints)

    @cached_property
    def argument_check(self) -> SchemaCheck:
        return SchemaCheck(self.definition["inputSchema"])

    @cached_property
    def argument_names(self) -> frozenset[str]:
        return frozenset(as_object(self.definition["inputSchema"].get("properties")))

    def in_listed_spelling(self, arguments: JsonObject) -> JsonObject:
        """Give each argument its listed name, in place of the API's own. Raises TwoSpellings."""
        spellings = self.body.get("otherSpellings")
        if not spellings:
            return arguments
        for other, listed in spellings.items():
            if other in arguments and listed in arguments:
                raise TwoSpellings(f"{other} and {listed} are one argument; give only {listed}")
        return {spellings.get(name, name): value for name, value in arguments.items()}

    @cached_property
    def digest(self) -> int:
        """A hash of the definition, which is comparable only within one process."""
        return hash(canonical(self.definition))

    @cached_property
    def task_support(self) -> str | None:
        return tasks.support_of(self.definition)

    @cached_property
    def mirrored_parameters(self) -> MirroredParameters:
        return mirrored_parameters(self.definition.get("inputSchema", {}))


def _ignore(method: str, params: JsonObject) -> None:
    pass


def _ignore_approval(tool_name: str, url: str) -> AbstractContextManager[None]:
    return nullcontext()


async def _decline(method: str, params: JsonObject) -> JsonObject:
    raise RpcError(METHOD_NOT_FOUND, f"The client cannot answer {method}")


@dataclass(eq=False)
class TaskClient:
    """Marks a call whose client accepts a task as its answer, even if the tool needs none."""

    # How long the client would like the task to be kept.
    ttl_seconds: float | None = None
    # Set once the client was answered with a task. The call then has no request to wait in.
    is_polling: bool = False
    # Set by a source whose task another process could follow. Only the source can read it.
    resumption: str = ""
    # Set before the call is cancelled, if the upstream's task is to go on without this process.
    is_handed_over: bool = False


@dataclass(eq=False)
class ScriptCall:
    """One call that a script makes."""

    name: str
    # As JSON, with each long value cut.
    arguments: str = ""
    is_read_only: bool = False
    # As in a call's record, or "running".
    outcome: str = "running"
    may_have_run: bool = False
    record_id: UUID | None = None
    duration_ms: float | None = None


@dataclass(eq=False)
class CallingScript:
    """A running script, as the calls that it makes see it."""

    record_id: UUID
    # If this script is a saved tool, the script that has called it, if any.
    outer: "CallingScript | None" = None
    # Of the client that has started the script, if that client has tasks.
    task: TaskClient | None = None
    started_at: float = field(default_factory=time.monotonic)
    # The calls that it has made so far, and those of the saved tools that it has called.
    calls: list[ScriptCall] = field(default_factory=list)
    # Held while a saved tool that it has called runs.
    inner_script: asyncio.Lock = field(default_factory=asyncio.Lock)

    @property
    def chain(self) -> "list[CallingScript]":
        """From the script that a client has started, down to this one."""
        return [*self.outer.chain, self] if self.outer else [self]


# For a client that polls a task, this member of a question's _meta holds the upstream's key for it.
INPUT_KEY_MEMBER = "toolwharf/inputKey"
IDENTITY_HEADER = "x-toolwharf-identity"
IDENTITY_MEMBER = "toolwharf/identity"


class Peer(NamedTuple):
    """The client for whom a request is made."""

    # Whose upstream state the request may touch. None gets a connection of its own.
    owner: str | None = None
    revision: str = LATEST_LEGACY
    capabilities: JsonObject = {}
    log_level: str | None = None
    notify: Callable[[str, JsonObject], None] = _ignore
    ask: Callable[[str, JsonObject], Awaitable[JsonObject]] = _decline
    # Entered while the client is being asked, so that the wait does not count against the upstream.
    waiting: Callable[[], AbstractContextManager[None]] = nullcontext
    # Takes the messages that belong to no request, if the client has a session.
    session: "Peer | None" = None
    # Whose account a bundle uses, if each user has their own.
    user_id: int | None = None
    # What the client calls itself.
    name: str = ""
    # Entered, with the tool's name and the request's URL, while a call waits for an approval.
    awaiting_approval: Callable[[str, str], AbstractContextManager[None]] = _ignore_approval
    # Gives the token that says who is calling, or "". It is called only when the request is sent,
    # since a token could expire while the call waits.
    identity: Callable[[], str] = str
    # None if the client has no tasks. A tool that requires one still runs, and the call waits.
    task: TaskClient | None = None
    # Is told the task's state when the upstream makes the call a task, and after each poll.
    on_task: Callable[[tasks.TaskState], None] = lambda state: None
    script: CallingScript | None = None
    # Is told when a script's call has started, and when it has ended.
    on_script_call: Callable[[ScriptCall], None] = lambda call: None

    @property
    def is_asked_live(self) -> bool:
        """Whether questions must go through `ask()`, even between a modern client and server.

        A script's call or a polled task has no open request that input_required could answer.
        """
        return self.script is not None or (self.task is not None and self.task.is_polling)

    @property
    def parent_id(self) -> UUID | None:
        return self.script.record_id if self.script else None

    @property
    def era(self) -> Era:
        return "modern" if self.revision == MODERN else "legacy"


@dataclass(frozen=True, eq=False)
class Watch:
    """A subscription to one resource."""

    uri: str
    on_ready: Callable[[], None]
    on_update: Callable[[JsonObject], None]


class SourceObserver:
    """Is told what a source notices outside any request. This base class ignores it all."""

    def expects_announcements(self) -> bool:
        """Whether the upstream says that it announces changed lists."""
        return False

    def has_apps(self) -> bool:
        return False

    def task_eras(self, tool: Item) -> tuple[Era, ...]:
        """The eras in which the upstream can run the tool as a task."""
        return ()

    def lists_changed(self) -> None:
        pass

    def warn(self, message: str) -> None:
        pass


class Source(ABC):
    """The client for one bundle. Each kind of bundle has a subclass."""

    def __init__(self, spec: BundleSpec, outbound: Outbound, observer: SourceObserver) -> None:
        self.spec = spec
        self.outbound = outbound
        self.observer = observer

    @abstractmethod
    async def discover(self, etag: str = "") -> Discovery:
        """Read the bundle's lists. Raises an UpstreamFailure if they cannot be read at all."""

    @abstractmethod
    async def check(self, etag: str = "") -> None:
        """Check the upstream's health. Raises an UpstreamFailure unless it answers."""

    @abstractmethod
    async def request(
        self, method: str, params: JsonObject, peer: Peer, item: Item | None = None
    ) -> JsonObject:
        """Make a request, and return its result without the bundle's secrets.

        Raises RpcError or an UpstreamFailure.
        """

    async def resume_task(self, resumption: str, peer: Peer) -> JsonObject:
        """Follow a task that another process has started, as request() would have."""
        raise TaskLost("it is no longer the server that had the task")

    async def watch(self, watch: Watch, peer: Peer) -> None:
        """Subscribe to a resource. Returns, or raises an UpstreamFailure, when that ends."""
        raise RpcError(
            METHOD_NOT_FOUND, f"The bundle '{self.spec.bundle_id}' offers no subscriptions"
        )

    async def follow_announcements(self) -> None:
        """Tell the observer whenever a list changes. Returns when the connection is lost."""
        await asyncio.Event().wait()

    def pass_on_notification(self, owner: str, method: str, params: JsonObject) -> None:  # noqa: B027
        """Pass a client's notification on to the connections that it owns."""

    def connections(self) -> JsonObject | None:
        """Count the source's connections. Returns None if it keeps none open."""
        return None

    def release(self, owner: str) -> None:  # noqa: B027
        """Drop whatever is held for a client that has gone."""

    async def close(self) -> None:  # noqa: B027
        pass
