"""Running a sample server in a thread, which ends with the portal."""

import asyncio
import threading
from dataclasses import replace

import uvicorn
from django.conf import settings
from starlette.types import ASGIApp

from portal.server import sockets
from registry.lib.environment import StartError

HOST = "127.0.0.1"


class _QuietServer(uvicorn.Server):
    """Uvicorn wakes ten times a second to see if it should stop. A sample server never has to."""

    async def main_loop(self) -> None:
        await self.on_tick(0)
        await asyncio.Event().wait()


def start_server(app: ASGIApp, preferred_port: int) -> str:
    """Start serving the app, and return its URL. Connections queue until its thread is ready."""
    try:
        listener = sockets.listen(HOST, preferred_port)
    except StartError:
        listener = sockets.listen(HOST, 0)
    # Even a portal that refuses loopback may reach this one port, which is its own.
    policy = settings.ADDRESS_POLICY
    settings.ADDRESS_POLICY = replace(policy, sockets=policy.sockets | {listener.getsockname()})
    # No Date header, since nothing would keep it up to date.
    config = uvicorn.Config(app, log_config=None, access_log=False, date_header=False)
    server = _QuietServer(config)
    threading.Thread(target=server.run, args=[[listener]], name="demo", daemon=True).start()
    return sockets.url_of(*listener.getsockname())
