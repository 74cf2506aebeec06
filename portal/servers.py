"""Running the portal on uvicorn or daphne, and stopping it in good order."""

import asyncio
import signal
import socket
import threading
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from typing import Any

import uvicorn
from starlette.types import Receive, Scope, Send

from portal.application import Portal
from registry.lifecycle import exit_now

# How long calls in flight may take to end. A person who presses Ctrl-C wants it over with.
GRACE_SECONDS = {signal.SIGINT: 1, signal.SIGHUP: 1, signal.SIGTERM: 25}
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
        self._requests.add(task := asyncio.current_task())
        try:
            await self._portal(scope, receive, send)
        finally:
            self._requests.discard(task)

    async def run(self, on_ready: Callable[[], None], stop_listening: Callable[[], object]) -> None:
        for signum in GRACE_SECONDS:
            is_under_nohup = signum == signal.SIGHUP and signal.getsignal(signum) == signal.SIG_IGN
            if not is_under_nohup:
                asyncio.get_running_loop().add_signal_handler(signum, self._on_signal, signum)
        await self._portal.start()
        on_ready()
        await self._signalled.wait()
        stop_listening()
        self._portal.begin_shutdown()
        now = asyncio.get_running_loop().time
        started = now()
        # In steps, since a second signal may shorten the grace period.
        while (requests := set(filter(None, self._requests))) and now() < started + self._grace:
            await asyncio.wait(requests, timeout=0.1)
        await self._portal.close()

    def _on_signal(self, signum: signal.Signals) -> None:
        self._grace = 0 if self._signalled.is_set() else GRACE_SECONDS[signum]
        self._signalled.set()
        exit_after(self._grace + CLOSING_SECONDS)


class _Uvicorn(uvicorn.Server):
    @contextmanager
    def capture_signals(self) -> Iterator[None]:
        yield


def run_uvicorn(portal: Portal, listener: socket.socket, on_ready: Callable[[], None]) -> None:
    supervisor = Supervisor(portal)
    config = uvicorn.Config(
        supervisor,
        interface="asgi3",
        lifespan="off",
        log_config=None,
        access_log=False,
        server_header=False,
        # Longer than nginx keeps its own side, so that it is never the portal that hangs up first.
        timeout_keep_alive=75,
    )
    server = _Uvicorn(config)

    async def serve() -> None:
        serving = asyncio.create_task(server.serve([listener]))
        await supervisor.run(on_ready, lambda: setattr(server, "should_exit", True))
        await asyncio.wait([serving], timeout=0.5)

    with asyncio.Runner(loop_factory=config.get_loop_factory()) as runner:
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
            await supervisor.run(on_ready, port.stopListening)
        finally:
            server.stop()

    server = Server(supervisor, endpoints=["adopted"], signal_handlers=False)
    # It insists on an endpoint, but the socket is bound already.
    server.endpoints = []
    serving = twisted_loop.create_task(serve())
    server.run()
    serving.result()
