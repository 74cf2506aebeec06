"""What search cases and ask cases examine: a catalog of tools, and the way to call them."""

import asyncio
from dataclasses import dataclass
from difflib import get_close_matches

from gateway.callpath.factory import build_call_path
from gateway.callpath.path import CallPath, ToolSearch
from gateway.callpath.upstreams import Upstreams
from registry.access.callers import Caller
from registry.catalog.catalogs import Catalog, Target, build_catalog
from registry.directory.published import Directory, PublishedBundle
from registry.lib import limits
from registry.lib.jsontext import JsonObject
from registry.outbound import Outbound
from registry.protocol import RpcError, as_list, as_object, is_error
from registry.protocol.failures import InvalidReply
from registry.sources import definitions
from registry.sources.base import Contents, Discovery, Item, Peer, Source, SourceObserver
from registry.sources.spec import BundleSpec
from testbench.raw_client.violations import Violation
from testbench.refusals import Refused
from testbench.suites.running import Send

_BUNDLE_ID = "server"


@dataclass(frozen=True)
class Subject:
    path: CallPath
    catalog: Catalog
    # "published" or "held", where a run tests a held change.
    snapshot: str = ""

    def missing_tool_note(self, name: str) -> str:
        """Say so if a model is offered no tool of this name. Returns "" if there is one."""
        tools = self.catalog.tools.for_models
        if tools.matches(name):
            return ""
        advice = "".join(
            f" Did you mean {each}?" for each in get_close_matches(name, tools.exposed, 1)
        )
        return f"There is no tool {name}.{advice}"


async def subject_of_server(send: Send, tool_search: ToolSearch, outbound: Outbound) -> Subject:
    """Put a bare server behind a call path, as if it were a portal's only bundle."""
    spec = BundleSpec(_BUNDLE_ID, "mcp", timeout=limits.MAX_CALL_SECONDS)
    source = _SuiteConnection(spec, outbound, send)
    contents = (await source.discover()).contents or Contents()
    tools = tuple(Item(tool["name"], tool["name"], tool) for tool in contents.tools)
    directory = Directory(bundles={_BUNDLE_ID: PublishedBundle(spec, contents, tools)})
    caller = Caller("suite", "the suite", (f"bundle:{_BUNDLE_ID}",))
    catalog = build_catalog(directory, caller, Target("bundle", _BUNDLE_ID))
    if catalog is None or not tools:
        raise Refused("The server lists no usable tool.")
    upstreams = Upstreams(lambda spec, observer: source)
    return Subject(build_call_path(upstreams, tool_search, lambda record: None), catalog)


class _SuiteConnection(Source):
    """The connection that the suite's other cases use too, so that all see the same state."""

    def __init__(self, spec: BundleSpec, outbound: Outbound, send: Send) -> None:
        super().__init__(spec, outbound, SourceObserver())
        self._send = send
        self._one_at_a_time = asyncio.Lock()

    async def discover(self, etag: str = "") -> Discovery:
        reply = await self._send("tools/list", {})
        if reply.is_error:
            raise Violation("capability", f"It answered tools/list with {reply.summary}.")
        tools = definitions.usable("tool", as_list(reply.result.get("tools")), [])
        return Discovery(Contents(tools, capabilities={"tools": {}}))

    async def check(self, etag: str = "") -> None:
        await self.discover()

    async def request(
        self, method: str, params: JsonObject, peer: Peer, item: Item | None = None
    ) -> JsonObject:
        try:
            async with self._one_at_a_time:
                reply = await self._send(method, params)
        except Violation as violation:
            raise InvalidReply(str(violation).removesuffix(".")) from None
        if is_error(error := as_object(reply.message).get("error")):
            raise RpcError.relayed(error)
        return reply.result
