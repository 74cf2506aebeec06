"""FastMCP's proxy at its fastest: one shared client, JSON replies, no auth. PORT UPSTREAM"""

import sys

import uvloop
from fastmcp import Client
from fastmcp.server import create_proxy


async def main(port, upstream):
    async with Client(upstream) as client:
        await create_proxy(client).run_http_async(
            port=port, show_banner=False, json_response=True, log_level="error"
        )


if __name__ == "__main__":
    uvloop.run(main(int(sys.argv[1]), sys.argv[2]))
