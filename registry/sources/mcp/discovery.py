"""Finding out which transport and eras an MCP server has, and reading all of its lists."""

import time
from contextlib import AsyncExitStack
from functools import partial
from typing import Any, NamedTuple

from mcp_types import METHOD_NOT_FOUND, UNSUPPORTED_PROTOCOL_VERSION

from registry.lib import limits
from registry.lib.jsontext import JsonObject
from registry.outbound import Outbound
from registry.protocol import EVERY_CAPABILITY, LISTS, SHOWS_APPS, Era, RpcError, as_object, tasks
from registry.protocol.failures import (
    HttpRefusal,
    InvalidReply,
    Unreachable,
    UpstreamFailure,
    as_clause,
)
from registry.secrets.redaction import Redactor
from registry.sources import definitions
from registry.sources.base import Contents, Discovery, Peer, Problem, SourceObserver
from registry.sources.mcp.app_pages import add_pages
from registry.sources.mcp.connection import Connection, describe_error
from registry.sources.spec import BundleSpec
from registry.sources.time_limits import time_limit

# A legacy server may never answer server/discover, so that wait is short: this many seconds, plus
# twice the time that its legacy handshake took.
PROBE_SECONDS = 2
MAX_ENTRIES = 100_000

# What an HTTP+SSE server may answer to the POST that opens Streamable HTTP.
_WRONG_TRANSPORT_STATUSES = (400, 404, 405, 406, 415)


class Lists(NamedTuple):
    """What one reading of a server's lists has found."""

    contents: Contents
    problems: list[Problem]
    # The members of `contents` whose lists failed.
    unread: tuple[str, ...]


async def _answer_without_a_user(method: str, params: JsonObject) -> JsonObject:
    if method == "roots/list":
        return {"roots": []}
    raise RpcError(
        METHOD_NOT_FOUND, "The portal can pass this request to a user only during a call"
    )


def _declares_tasks(connection: Connection) -> bool:
    return tasks.is_declared(connection.capabilities, connection.era)


class Discoverer(SourceObserver):
    """Runs one discovery, and collects its problems and the connections that it opens."""

    def __init__(self, spec: BundleSpec, outbound: Outbound) -> None:
        self._spec = spec
        self._outbound = outbound
        self.problems: list[Problem] = []
        # Includes those that failed to open.
        self.connections: list[Connection] = []
        self._peer = Peer(
            capabilities=SHOWS_APPS if spec.isolation == "shared" else EVERY_CAPABILITY,
            ask=_answer_without_a_user,
            session=Peer(ask=_answer_without_a_user),
        )

    def warn(self, message: str) -> None:
        problem = Problem("warning", message)
        if problem not in self.problems:
            self.problems.append(problem)

    async def discover(self) -> Discovery:
        try:
            transport, connections = await self.connect()
            # The modern lists say the most, and can be downgraded for a legacy client.
            contents, problems, unread = await self.read_lists(connections[-1])
            if len(connections) > 1 and any(map(_declares_tasks, connections)):
                await self._add_task_support(contents.tools, connections[0])
            ask = partial(self._ask, connections[-1])
            unread += tuple(await add_pages(contents, ask, self._spec.redactor, problems))
        finally:
            await self.close()
        # A server may state a capability in one era only.
        for name, value in connections[0].capabilities.items():
            stated = contents.capabilities.setdefault(name, {})
            stated |= {flag: True for flag, is_on in as_object(value).items() if is_on is True}
        eras = tuple(connection.era for connection in connections)
        own_name = connections[0].server_info.get("name")
        server_name = self._spec.redactor.text(own_name) if isinstance(own_name, str) else ""
        return Discovery(
            contents,
            self.problems + problems,
            transport=transport,
            eras=eras,
            server_name=server_name,
            unread=unread,
        )

    async def close(self, *, keep: Connection | None = None) -> None:
        """Close every connection but `keep`, even if closing one of them fails."""
        async with AsyncExitStack() as closing:
            for connection in self.connections:
                if connection is not keep:
                    closing.push_async_callback(connection.close)
            self.connections = [keep] if keep else []

    async def connect(self) -> tuple[str, list[Connection]]:
        """Find the transport, and open a connection in each era that works, legacy first."""
        if self._spec.command:
            return "stdio", await self._open_eras("stdio")
        if self._spec.transport != "auto":
            return self._spec.transport, await self._open_eras(self._spec.transport)
        try:
            return "streamable-http", await self._open_eras("streamable-http")
        except (HttpRefusal, InvalidReply) as first:
            if isinstance(first, HttpRefusal) and first.status not in _WRONG_TRANSPORT_STATUSES:
                raise
            try:
                return "sse", await self._open_eras("sse")
            except UpstreamFailure as second:
                # A URL that takes no POST is meant for SSE, so that failure explains more.
                if isinstance(first, HttpRefusal) and first.status == 405:
                    raise second from None
                raise first from None

    async def _open_eras(self, transport: str) -> list[Connection]:
        """Try each era on a connection of its own, since a process sticks to its first era."""
        seconds = self._spec.timeout
        if self._spec.era != "auto":
            era: Era = "modern" if self._spec.era == "modern" else "legacy"
            return [await self._open(transport, era, seconds)]
        started = time.monotonic()
        try:
            legacy = await self._open(transport, "legacy", seconds)
        except UpstreamFailure as failure:
            has_timed_out = time.monotonic() - started >= seconds
            if not has_timed_out and not isinstance(failure, HttpRefusal | InvalidReply):
                raise
            try:
                probe_seconds = min(seconds, PROBE_SECONDS) if has_timed_out else seconds
                return [await self._open(transport, "modern", probe_seconds)]
            except UpstreamFailure:
                raise failure from None
        probe_seconds = min(seconds, 2 * (time.monotonic() - started) + PROBE_SECONDS)
        try:
            return [legacy, await self._open(transport, "modern", probe_seconds)]
        except UpstreamFailure:
            return [legacy]

    async def _open(self, transport: str, era: Era, seconds: float) -> Connection:
        connection = Connection(
            self._spec,
            self._outbound,
            self,
            transport=transport,
            era=era,
            peer=self._peer,
            # The lists are redacted with more care than a reply, once they are whole.
            redactor=Redactor(),
        )
        self.connections.append(connection)
        try:
            await connection.open(seconds)
        except RpcError as error:
            is_version = (
                error.code == UNSUPPORTED_PROTOCOL_VERSION or "version" in str(error).lower()
            )
            method = "initialize" if era == "legacy" else "server/discover"
            cause = f"it refused the {era} handshake ({method}) with {describe_error(error)}"
            raise InvalidReply(cause, "version" if is_version else "handshake") from None
        return connection

    async def read_lists(self, connection: Connection) -> Lists:
        """Read every list. Only a failure of the tools' list is raised; the others are warnings."""
        instructions = connection.greeting.get("instructions")
        redactor = self._spec.redactor
        problems: list[Problem] = []
        unread: list[str] = []

        async def read(kind: str, method: str) -> list[JsonObject]:
            capability = method.partition("/")[0]
            # Hand-written servers often forget to declare their tools.
            may_be_undeclared = kind == "tool" and not connection.capabilities
            if capability not in connection.capabilities and not may_be_undeclared:
                return []
            entries = await self._read_pages(connection, method)
            checks_headers = connection.transport == "streamable-http"
            usable = definitions.usable(kind, entries, problems, checks_headers=checks_headers)
            return definitions.without_secrets(usable, redactor, problems)

        async def read_or_warn(kind: str, method: str) -> list[JsonObject]:
            try:
                return await read(kind, method)
            except UpstreamFailure as failure:
                unread.append(f"{kind}s")
                cause = as_clause(failure)
                message = f"The {kind}s could not be listed, but the rest is served: {cause}."
                problems.append(Problem("warning", message))
                return []

        contents = Contents(
            tools=await read("tool", "tools/list"),
            prompts=await read_or_warn("prompt", "prompts/list"),
            resources=await read_or_warn("resource", "resources/list"),
            templates=await read_or_warn("template", "resources/templates/list"),
            instructions=redactor.reply(instructions) if isinstance(instructions, str) else "",
            capabilities={
                name: redactor.reply(as_object(value))
                for name, value in connection.capabilities.items()
            },
        )
        return Lists(contents, problems, tuple(unread))

    async def _add_task_support(self, tools: list[JsonObject], legacy: Connection) -> None:
        """Only the legacy list says which tools can run as tasks."""
        listed = map(as_object, await self._read_pages(legacy, "tools/list"))
        support = {str(tool.get("name")): tasks.support_of(tool) for tool in listed}
        for tool in tools:
            if support.get(tool["name"]):
                tool.setdefault("execution", {"taskSupport": support[tool["name"]]})

    async def _read_pages(self, connection: Connection, method: str) -> list[Any]:
        member = LISTS[method]
        entries: list[Any] = []
        cursors: list[str] = []
        for number in range(1, limits.PAGES_PER_LIST + 1):
            params = {"cursor": cursors[-1]} if cursors else {}
            try:
                page = await self._ask(connection, method, params)
            except RpcError as error:
                if error.code == METHOD_NOT_FOUND and number == 1:
                    return []
                raise InvalidReply(
                    f"{method}, page {number}, gave {describe_error(error)}"
                ) from None
            except Unreachable as failure:
                # It keeps its type and its step, which tell a refused credential from an outage.
                failure.args = (f"at {method}, page {number}, {failure}",)
                raise
            if not isinstance(page.get(member), list):
                raise InvalidReply(f"{method}, page {number}, has no list named {member!r}")
            entries += page[member]
            if member == "tools" and len(entries) > limits.TOOLS_PER_BUNDLE:
                raise InvalidReply(definitions.TOO_MANY_TOOLS)
            if len(entries) > MAX_ENTRIES:
                raise InvalidReply(f"{method} has more than the limit of {MAX_ENTRIES:,} entries")
            cursor = page.get("nextCursor")
            if cursor in (None, ""):
                return entries
            if cursor in cursors:
                raise InvalidReply(f"the cursor of {method} does not advance after page {number}")
            cursors.append(page["nextCursor"])
        raise InvalidReply(f"{method} has more than the limit of {limits.PAGES_PER_LIST:,} pages")

    async def _ask(self, connection: Connection, method: str, params: JsonObject) -> JsonObject:
        async with time_limit(self._spec.timeout):
            return await connection.request(method, params, self._peer)
