"""Reading a list to its last page."""

import time
from collections.abc import AsyncIterator

from registry import protocol
from registry.lib import limits
from registry.lib.jsontext import JsonObject
from testbench.json_values import as_objects
from testbench.raw_client.client import RawClient, RpcReply, quoted
from testbench.raw_client.violations import Violation

# All pages together get this many times the time-out of one request.
TIMEOUT_FACTOR = 3
MAX_ENTRIES = 100_000


async def later_pages(
    client: RawClient, method: str, params: JsonObject, first: RpcReply
) -> AsyncIterator[JsonObject]:
    """Yield each page after the first. Raises Violation if a page fails or the list never ends."""
    deadline = time.monotonic() + TIMEOUT_FACTOR * client.seconds
    page = first.result
    cursors: list[object] = []
    entries = 0
    while page.get("nextCursor") not in (None, ""):
        cursor = page["nextCursor"]
        if cursor in cursors:
            raise Violation(
                "pagination", f"The cursor {quoted(cursor)} of {method} does not advance."
            )
        cursors.append(cursor)
        entries += len(protocol.as_list(page.get(protocol.LISTS[method])))
        is_endless = len(cursors) >= limits.PAGES_PER_LIST or entries > MAX_ENTRIES
        if is_endless or time.monotonic() > deadline:
            raise Violation("pagination", f"{method} had not ended after {len(cursors):,} pages.")
        reply = await client.ask(method, params | {"cursor": cursor})
        if reply.is_error:
            detail = f"Page {len(cursors) + 1} of {method} gave {reply.summary}."
            raise Violation("pagination", detail)
        page = reply.result
        yield page


async def list_tools(client: RawClient) -> list[JsonObject]:
    """Read all tools that have a name. Raises Violation."""
    reply = await client.ask("tools/list")
    if reply.is_error:
        raise Violation("capability", f"It answered tools/list with {reply.summary}.")
    tools = as_objects(reply.result.get("tools"))
    async for page in later_pages(client, "tools/list", {}, reply):
        tools += as_objects(page.get("tools"))
    return [tool for tool in tools if isinstance(tool.get("name"), str)]
