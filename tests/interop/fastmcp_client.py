"""FastMCP's client, which has the tasks extension. Usage: URL KEY TOOL ARGUMENTS"""

import asyncio
import json
import sys

from fastmcp import Client
from fastmcp_tasks import call_tool_task

url, key, tool, arguments = sys.argv[1:]


async def answer(message, response_type, params, context):
    return {"interpretation": "historical"}


async def main():
    async with Client(url, auth=key, elicitation_handler=answer) as client:
        task = await call_tool_task(client, tool, json.loads(arguments))
        result = await task.result()
        print(json.dumps({"wasTask": bool(task.task_id), "text": result.content[0].text}))


asyncio.run(main())
