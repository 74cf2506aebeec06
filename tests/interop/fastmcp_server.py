"""A FastMCP server with the tasks extension. Usage: PORT, or nothing for stdio."""

import asyncio
import sys
from datetime import timedelta

import mcp_types
from fastmcp import Context, FastMCP
from fastmcp.utilities.tasks import TaskConfig
from fastmcp_tasks import TasksExtension

server = FastMCP("tasks")
server.add_extension(TasksExtension())
FORM = {"type": "object", "properties": {"interpretation": {"type": "string"}}}


@server.tool(task=TaskConfig(mode="required", poll_interval=timedelta(seconds=0.3)))
async def research(topic: str, ctx: Context, ambiguous: bool = False, seconds: float = 0):
    """Research a topic, and ask what it means."""
    if ambiguous and not ctx.input_responses:
        params = mcp_types.ElicitRequestFormParams(message="Which?", requested_schema=FORM)
        question = mcp_types.ElicitRequest(params=params)
        return mcp_types.InputRequiredResult(input_requests={"which": question})
    await asyncio.sleep(seconds)
    meaning = ctx.input_responses["which"].content["interpretation"] if ambiguous else "plain"
    return f"Research Report: {topic} ({meaning})"


@server.tool(task=True)
async def either(ctx: Context) -> str:
    """Say whether this runs as a task."""
    return "as a task" if ctx.is_background_task else "at once"


@server.tool
def plain() -> str:
    """Never a task."""
    return "plain"


if sys.argv[1:]:
    server.run("http", host="127.0.0.1", port=int(sys.argv[1]), show_banner=False)
else:
    server.run(show_banner=False)
