"""The least that a Python gateway can do: aiohttp behind uvicorn, with no check. PORT UPSTREAM"""

import sys

import aiohttp
import uvicorn
import uvloop


async def main(port, upstream):
    async def relay(scope, receive, send):
        body, event = b"", {"more_body": True}
        while event.get("more_body"):
            body += (event := await receive()).get("body", b"")
        headers = {k.decode(): v.decode() for k, v in scope["headers"] if k != b"host"}
        async with session.post(upstream, data=body, headers=headers) as response:
            reply = await response.read()
        described = [
            (b"content-type", b"application/json"),
            (b"content-length", b"%d" % len(reply)),
        ]
        await send({"type": "http.response.start", "status": response.status, "headers": described})
        await send({"type": "http.response.body", "body": reply})

    async with aiohttp.ClientSession(connector=aiohttp.TCPConnector(limit=0)) as session:
        quiet = {"lifespan": "off", "access_log": False, "log_level": "error"}
        await uvicorn.Server(uvicorn.Config(relay, port=port, interface="asgi3", **quiet)).serve()


if __name__ == "__main__":
    uvloop.run(main(int(sys.argv[1]), sys.argv[2]))
