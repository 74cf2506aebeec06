"""Reading a list to its last page."""

import time
from collections.abc import AsyncIterator

from registry import protocol
from registry.lib import limits
from registry.lib.jsontext import JsonObject
from testbench.raw_client.client import Client, Reply, quoted
from testbench.raw_client.faults import Fault

# All pages together get this many times the time for one.
PATIENCE = 3
MAX_ENTRIES = 100_000


async def later_pages(
    client: Client, method: str, params: JsonObject, first: Reply
) -> AsyncIterator[JsonObject]:
    deadline, page = time.monotonic() + PATIENCE * client.seconds, first.result
    cursors: list[object] = []
    entries = 0
    while (cursor := page.get("nextCursor")) not in (None, ""):
        if cursor in cursors:
            raise Fault("pagination", f"The cursor {quoted(cursor)} of {method} does not advance.")
        cursors.append(cursor)
        entries += (
            len(listed) if isinstance(listed := page.get(protocol.LISTS[method]), list) else 0
        )
        is_endless = len(cursors) >= limits.PAGES_PER_LIST or entries > MAX_ENTRIES
        if is_endless or time.monotonic() > deadline:
            raise Fault("pagination", f"{method} had not ended after {len(cursors):,} pages.")
        reply = await client.ask(method, params | {"cursor": cursor})
        if reply.is_error:
            detail = f"Page {len(cursors) + 1} of {method} gave {reply.summary}."
            raise Fault("pagination", detail)
        yield (page := reply.result)
