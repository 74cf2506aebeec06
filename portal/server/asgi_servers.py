"""Running the portal on uvicorn or daphne, and stopping it in good order."""

import asyncio
import signal
import socket
import threading
from collections.abc import Awaitable, Callable
from contextlib import suppress
from functools import partial
from typing import Any

from starlette.types import Message, Receive, Scope, Send

from portal.server.application import Portal
from portal.server.replica_listener import Uvicorn
from registry.lib.lifecycle import exit_now

# How long calls in flight may take to end. A person who presses Ctrl-C wants it over with.
GRACE_SECONDS = {signal.SIGINT: 1, signal.SIGHUP: 1, signal.SIGTERM: 25}
# A balancer may be about to use a connection that it has kept. It is told to close it instead.
LINGER_SECONDS = 1
# After the grace period, for ending children and writing the last records.
CLOSING_SECONDS = 3


def exit_after(seconds: float) -> None:
    """A thread that is stuck in a system call would otherwise keep the process alive."""
    timer = threading.Timer(seconds, exit_now)
    timer.daemon = True
    timer.start()


class Supervisor:
    """Knows the requests in flight, so that either server can drain them."""

    def __init__(self, portal: Portal) -> None:
        self._portal = portal
        self._requests: set[asyncio.Task[Any] | None] = set()
        self._signalled = asyncio.Event()
        self._grace = 0

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        def send_and_take_leave(message: Message) -> Awaitable[None]:
            if self._signalled.is_set() and message["type"] == "http.response.start":
                message["headers"] = [*message["headers"], (b"connection", b"close")]
            return send(message)

        self._requests.add(task := asyncio.current_task())
        try:
            await self._portal(scope, receive, send_and_take_leave)
        finally:
            self._requests.discard(task)

    async def run(
        self,
        on_ready: Callable[[], None],
        stop_accepting: Callable[[], Awaitable[object]],
        close_idle: Callable[[], object] = lambda: None,
    ) -> None:
        for signum in GRACE_SECONDS:
            is_under_nohup = signum == signal.SIGHUP and signal.getsignal(signum) == signal.SIG_IGN
            if not is_under_nohup:
                asyncio.get_running_loop().add_signal_handler(signum, self._on_signal, signum)
        await self._portal.start()
        on_ready()
        await self._signalled.wait()
        now = asyncio.get_running_loop().time
        started = now()
        self._portal.begin_shutdown()
        await stop_accepting()
        if self._grace > LINGER_SECONDS:
            await asyncio.sleep(LINGER_SECONDS)
        close_idle()
        # In steps, since a second signal may shorten the grace period.
        while (self._requests or self._portal.has_forwarded_work) and now() < started + self._grace:  # noqa: ASYNC110
            await asyncio.sleep(0.02)
        await self._portal.close()

    def _on_signal(self, signum: signal.Signals) -> None:
        self._grace = 0 if self._signalled.is_set() else GRACE_SECONDS[signum]
        self._signalled.set()
        exit_after(self._grace + CLOSING_SECONDS)


def run_uvicorn(portal: Portal, listener: socket.socket, on_ready: Callable[[], None]) -> None:
    supervisor = Supervisor(portal)
    server = Uvicorn(supervisor)

    async def stop_accepting() -> None:
        """Closing a listener resets the connections in its backlog, so those are taken first."""
        waiting = []
        with listener, suppress(OSError):
            for each in getattr(server, "servers", ()):
                each.close()
            listener.setblocking(False)
            while True:
                waiting.append(listener.accept()[0])
        kind: Any = server.config.http_protocol_class
        protocol = partial(kind, server.config, server.server_state, {})
        for connection in waiting:
            await asyncio.get_running_loop().connect_accepted_socket(protocol, connection)

    async def serve() -> None:
        serving = asyncio.create_task(server.serve([listener.dup()]))
        await supervisor.run(on_ready, stop_accepting, lambda: setattr(server, "should_exit", True))
        await asyncio.wait([serving], timeout=0.5)

    with asyncio.Runner(loop_factory=server.config.get_loop_factory()) as runner:
        runner.run(serve())


def run_daphne(portal: Portal, listener: socket.socket, on_ready: Callable[[], None]) -> None:
    # Imported here, since the import installs Twisted's reactor.
    from daphne.server import Server, reactor, twisted_loop

    supervisor = Supervisor(portal)

    async def serve() -> None:
        try:
            listener.setblocking(False)
            port = reactor.adoptStreamPort(listener.fileno(), listener.family, server.http_factory)
            listener.close()

            async def stop_accepting() -> None:
                port.doRead()
                port.stopListening()

            await supervisor.run(on_ready, stop_accepting)
        finally:
            server.stop()

    server = Server(supervisor, endpoints=["adopted"], signal_handlers=False)
    # It insists on an endpoint, but the socket is bound already.
    server.endpoints = []
    serving = twisted_loop.create_task(serve())
    server.run()
    serving.result()
