"""A server made with the Python SDK. With a port it serves /mcp and /sse, else stdio."""

import sys
from collections import defaultdict
from typing import Annotated

import anyio
import uvicorn
from mcp.server.mcpserver import Context, Elicit, MCPServer, Resolve
from pydantic import BaseModel

mcp = MCPServer("sdk-server", log_level="CRITICAL")
events = defaultdict(anyio.Event)


class Reply(BaseModel):
    word: str


@mcp.tool()
async def add(a: int, b: int) -> int:
    return a + b


@mcp.tool()
async def hold(name: str, ctx: Context) -> str:
    """Reports progress, then waits to be cancelled."""
    try:
        await ctx.report_progress(1, 2, name)
        await anyio.sleep_forever()
    finally:
        events[f"cancelled {name}"].set()


@mcp.tool()
async def wait_for(event: str) -> str:
    await events[event].wait()
    return event


def ask_for_a_word(topic: str) -> Elicit[Reply]:
    return Elicit(topic, Reply)


@mcp.tool()
async def ask(topic: str, reply: Annotated[Reply, Resolve(ask_for_a_word)], ctx: Context) -> str:
    return f"{topic}: {reply.word} in {ctx.request_context.protocol_version}"


if __name__ == "__main__":
    if len(sys.argv) == 1:
        mcp.run()
    else:
        app = mcp.streamable_http_app()
        app.router.routes += mcp.sse_app().routes
        uvicorn.run(app, host="127.0.0.1", port=int(sys.argv[1]), log_level="critical")
