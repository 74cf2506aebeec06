"""uvicorn, set up for the portal's main listener and for its replica listener."""

import asyncio
import socket
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from functools import partial
from typing import Any

import uvicorn
from starlette.types import ASGIApp

from portal.server.joined_writes import JoiningProtocol

# Longer than nginx keeps its own side, so that the portal never hangs up first.
KEEP_ALIVE_SECONDS = 75
# Requests have had their time by then, so uvicorn has only connections left to close.
STOP_SECONDS = 0.5
# The portal's websocket only sends.
MAX_WEBSOCKET_MESSAGE_BYTES = 64 * 1024


class UvicornServer(uvicorn.Server):
    """A server that runs as a task on the current event loop, and leaves signals to the portal."""

    def __init__(self, app: ASGIApp, listener: socket.socket) -> None:
        config = uvicorn.Config(
            app,
            interface="asgi3",
            http=JoiningProtocol,
            lifespan="off",
            log_config=None,
            access_log=False,
            server_header=False,
            # portal.server.middleware reads X-Forwarded-For, under either server.
            proxy_headers=False,
            timeout_keep_alive=KEEP_ALIVE_SECONDS,
            ws_max_size=MAX_WEBSOCKET_MESSAGE_BYTES,
        )
        super().__init__(config)
        self._listener = listener
        self._is_stopping = asyncio.Event()
        self._task: asyncio.Task[None]

    @contextmanager
    def capture_signals(self) -> Iterator[None]:
        yield

    async def main_loop(self) -> None:
        """Renew the Date header each second. uvicorn's own loop wakes ten times as often."""
        while not await self.on_tick(0):
            with suppress(TimeoutError):
                async with asyncio.timeout(1):
                    await self._is_stopping.wait()

    def start(self) -> None:
        # uvicorn gets a duplicate, so that the backlog outlives its closing that.
        self._task = asyncio.create_task(self.serve([self._listener.dup()]))

    async def stop_accepting(self) -> None:
        """Refuse new connections, and go on serving those that clients have made already.

        Closing a listener resets the connections in its backlog, so those are accepted first.
        uvicorn has no documented way to do either, so this uses attributes that may change.
        """
        backlog = []
        with self._listener, suppress(OSError):
            # The attribute is missing until uvicorn has started.
            for server in getattr(self, "servers", ()):
                server.close()
            self._listener.setblocking(False)
            # An empty backlog ends this loop with an OSError.
            while True:
                connection, _ = self._listener.accept()
                backlog.append(connection)
        protocol_class: Any = self.config.http_protocol_class
        new_protocol = partial(protocol_class, self.config, self.server_state, {})
        for connection in backlog:
            await asyncio.get_running_loop().connect_accepted_socket(new_protocol, connection)

    def begin_stop(self) -> None:
        """Close the listener and the idle connections. Requests in flight go on."""
        self._listener.close()
        self.should_exit = True
        self._is_stopping.set()

    async def wait_until_stopped(self) -> None:
        await asyncio.wait([self._task], timeout=STOP_SECONDS)
