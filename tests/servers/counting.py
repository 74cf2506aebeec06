"""The echo server, which also notes each message. Its tool `tally` tells which ran twice."""

import asyncio
import json
import sys
from collections import Counter

from tests.benchmarks import echo_upstream

runs = Counter()
echo = echo_upstream.reply_to


async def reply_to(message, tools, delay):
    params = message.get("params") or {}
    if params.get("name") == "tally":
        params["arguments"] = {"message": json.dumps([m for m, count in runs.items() if count > 1])}
    elif arguments := params.get("arguments"):
        runs[arguments["message"]] += 1
        delay = arguments.get("seconds", 0)
    return await echo(message, tools, delay)


if __name__ == "__main__":
    echo_upstream.reply_to = reply_to
    tools = [echo_upstream.ECHO, {"name": "tally", "inputSchema": {"type": "object"}}]
    asyncio.run(echo_upstream.serve(int(sys.argv[1]), tools, 0))
