"""Finding out how to talk to an MCP server, and everything that it lists."""

import asyncio
import time
from contextlib import AsyncExitStack
from typing import Any

from mcp_types import METHOD_NOT_FOUND, UNSUPPORTED_PROTOCOL_VERSION

from registry.lib import limits
from registry.lib.jsontext import JsonObject
from registry.outbound import Outbound
from registry.protocol import EVERY_CAPABILITY, Era, RpcError, as_object
from registry.protocol.failures import (
    HttpRefusal,
    InvalidReply,
    TimedOut,
    Unreachable,
    UpstreamFailure,
)
from registry.secrets.redaction import Redactor
from registry.sources import definitions
from registry.sources.base import Contents, Discovery, Observer, Peer, Problem
from registry.sources.mcp.connection import Connection, describe
from registry.sources.spec import BundleSpec

# A legacy server may ignore server/discover. This is on top of the time that its handshake took.
PROBE_SECONDS = 2
MAX_ENTRIES = 100_000


async def _answer_without_a_user(method: str, params: JsonObject) -> JsonObject:
    if method == "roots/list":
        return {"roots": []}
    raise RpcError(METHOD_NOT_FOUND, "No user is there to answer outside a call")


class Explorer(Observer):
    """Good for one discovery."""

    def __init__(self, spec: BundleSpec, outbound: Outbound) -> None:
        self._spec = spec
        self._outbound = outbound
        self.problems: list[Problem] = []
        # Every one that was tried, the failed ones too.
        self.connections: list[Connection] = []
        self._peer = Peer(
            capabilities={} if spec.isolation == "shared" else EVERY_CAPABILITY,
            ask=_answer_without_a_user,
            session=Peer(ask=_answer_without_a_user),
        )

    def warn(self, message: str) -> None:
        if (problem := Problem("warning", message)) not in self.problems:
            self.problems.append(problem)

    async def discover(self) -> Discovery:
        try:
            transport, connections = await self.connect()
            # The modern lists say the most, and can be downgraded for a legacy client.
            contents = await self.read_contents(connections[-1])
        finally:
            await self.close()
        # A server may state a capability in one era only.
        for name, value in connections[0].capabilities.items():
            stated = contents.capabilities.setdefault(name, {})
            stated |= {flag: True for flag, is_on in as_object(value).items() if is_on is True}
        eras = tuple(connection.era for connection in connections)
        return Discovery(contents, self.problems, transport=transport, eras=eras)

    async def close(self, *, keep: Connection | None = None) -> None:
        async with AsyncExitStack() as closing:
            for connection in self.connections:
                if connection is not keep:
                    closing.push_async_callback(connection.close)
            self.connections = [keep] if keep else []

    async def connect(self) -> tuple[str, list[Connection]]:
        """The transport, and a connection for each era that works, the oldest first."""
        if self._spec.command:
            return "stdio", await self._open_eras("stdio")
        if self._spec.transport != "auto":
            return self._spec.transport, await self._open_eras(self._spec.transport)
        try:
            return "streamable-http", await self._open_eras("streamable-http")
        except (HttpRefusal, InvalidReply) as first:
            if isinstance(first, HttpRefusal) and first.status not in (400, 404, 405, 406, 415):
                raise
            try:
                return "sse", await self._open_eras("sse")
            except UpstreamFailure as second:
                is_sse_only = isinstance(first, HttpRefusal) and first.status == 405
                raise (second if is_sse_only else first) from None

    async def _open_eras(self, transport: str) -> list[Connection]:
        """Each on a connection of its own, since a process sticks to its first era."""
        seconds = self._spec.timeout
        if self._spec.era != "auto":
            era: Era = "modern" if self._spec.era == "modern" else "legacy"
            return [await self._open(transport, era, seconds)]
        started = time.monotonic()
        try:
            legacy = await self._open(transport, "legacy", seconds)
        except UpstreamFailure as failure:
            is_silent = time.monotonic() - started >= seconds
            if not is_silent and not isinstance(failure, HttpRefusal | InvalidReply):
                raise
            try:
                patience = min(seconds, PROBE_SECONDS) if is_silent else seconds
                return [await self._open(transport, "modern", patience)]
            except UpstreamFailure:
                raise failure from None
        patience = min(seconds, 2 * (time.monotonic() - started) + PROBE_SECONDS)
        try:
            return [legacy, await self._open(transport, "modern", patience)]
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
            cause = f"it refused the {era} handshake with {describe(error)}"
            raise InvalidReply(cause, "version" if is_version else "handshake") from None
        return connection

    async def read_contents(self, connection: Connection) -> Contents:
        instructions = connection.greeting.get("instructions")
        redactor = self._spec.redactor

        async def read(kind: str, capability: str, method: str, member: str) -> list[JsonObject]:
            is_offered = capability in connection.capabilities
            # Hand-written servers often forget to declare their tools.
            if not is_offered and (connection.capabilities or kind != "tool"):
                return []
            entries = await self._read_pages(connection, method, member)
            usable = definitions.usable(kind, entries, self.problems)
            return definitions.without_secrets(usable, redactor, self.problems)

        return Contents(
            tools=await read("tool", "tools", "tools/list", "tools"),
            prompts=await read("prompt", "prompts", "prompts/list", "prompts"),
            resources=await read("resource", "resources", "resources/list", "resources"),
            templates=await read(
                "template", "resources", "resources/templates/list", "resourceTemplates"
            ),
            instructions=redactor.reply(instructions) if isinstance(instructions, str) else "",
            capabilities={
                name: redactor.reply(as_object(value))
                for name, value in connection.capabilities.items()
            },
        )

    async def _read_pages(self, connection: Connection, method: str, member: str) -> list[Any]:
        entries: list[Any] = []
        cursors: list[str] = []
        for number in range(1, limits.PAGES_PER_LIST + 1):
            params = {"cursor": cursors[-1]} if cursors else {}
            try:
                page = await self._read_page(connection, method, params)
            except RpcError as error:
                if error.code == METHOD_NOT_FOUND and number == 1:
                    return []
                raise InvalidReply(f"{method}, page {number}, gave {describe(error)}") from None
            except Unreachable as failure:
                raise Unreachable(f"at {method}, page {number}, {failure}") from None
            if not isinstance(page.get(member), list):
                raise InvalidReply(f"{method}, page {number}, has no list named {member!r}")
            entries += page[member]
            if member == "tools" and len(entries) > limits.TOOLS_PER_BUNDLE:
                raise InvalidReply(definitions.TOO_MANY_TOOLS)
            if len(entries) > MAX_ENTRIES:
                raise InvalidReply(f"{method} has more than the limit of {MAX_ENTRIES:,} entries")
            if (cursor := page.get("nextCursor")) in (None, ""):
                return entries
            if cursor in cursors:
                raise InvalidReply(f"the cursor of {method} does not advance after page {number}")
            cursors.append(page["nextCursor"])
        raise InvalidReply(f"{method} has more than the limit of {limits.PAGES_PER_LIST:,} pages")

    async def _read_page(
        self, connection: Connection, method: str, params: JsonObject
    ) -> JsonObject:
        try:
            async with asyncio.timeout(self._spec.timeout):
                return await connection.request(method, params, self._peer)
        except TimeoutError:
            raise TimedOut(self._spec.timeout) from None
