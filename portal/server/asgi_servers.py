"""Running the portal on uvicorn or daphne, and stopping it in good order."""

import asyncio
import signal
import socket
import threading
import time
from collections.abc import Awaitable, Callable
from typing import Any

from starlette.types import Message, Receive, Scope, Send

from portal.server.application import Portal
from portal.server.uvicorn_server import UvicornServer
from registry.lib.lifecycle import exit_now

# How long calls in flight may take to end. A person who presses Ctrl-C wants it over with.
GRACE_SECONDS = {signal.SIGINT: 1, signal.SIGHUP: 1, signal.SIGTERM: 25}
# A load balancer may be about to reuse an idle connection. For this long its request is still
# answered, with `Connection: close`.
LINGER_SECONDS = 1
# After the grace period, for ending children and writing the last records.
CLOSING_SECONDS = 3
# The grace period is waited out in steps, since a second signal may shorten it.
STEP_SECONDS = 0.02


def _exit_after(seconds: float) -> None:
    """Force an exit later. A thread that is stuck in a system call would keep the process alive."""
    timer = threading.Timer(seconds, exit_now)
    timer.daemon = True
    timer.start()


class Supervisor:
    """Wraps the portal and tracks the requests in flight, so that either server can drain them."""

    def __init__(self, portal: Portal) -> None:
        self._portal = portal
        self._requests: set[asyncio.Task[Any] | None] = set()
        self._signalled = asyncio.Event()
        self._grace_seconds = 0

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        def send_with_close_header(message: Message) -> Awaitable[None]:
            if self._signalled.is_set() and message["type"] == "http.response.start":
                message["headers"] = [*message["headers"], (b"connection", b"close")]
            return send(message)

        task = asyncio.current_task()
        self._requests.add(task)
        try:
            await self._portal(scope, receive, send_with_close_header)
        finally:
            self._requests.discard(task)

    async def run(
        self,
        on_ready: Callable[[], None],
        stop_accepting: Callable[[], Awaitable[object]],
        close_idle: Callable[[], object] = lambda: None,
    ) -> None:
        """Start the portal, wait for a signal, and then drain and close it."""
        self._handle_signals()
        await self._portal.start()
        on_ready()
        await self._signalled.wait()

        signalled_at = time.monotonic()
        self._portal.begin_shutdown()
        await stop_accepting()
        if self._grace_seconds > LINGER_SECONDS:
            await asyncio.sleep(LINGER_SECONDS)
        close_idle()
        while self._is_busy and time.monotonic() < signalled_at + self._grace_seconds:  # noqa: ASYNC110
            await asyncio.sleep(STEP_SECONDS)
        await self._portal.close()

    @property
    def _is_busy(self) -> bool:
        return bool(self._requests) or self._portal.has_forwarded_work

    def _handle_signals(self) -> None:
        for signum in GRACE_SECONDS:
            is_under_nohup = signum == signal.SIGHUP and signal.getsignal(signum) == signal.SIG_IGN
            if not is_under_nohup:
                asyncio.get_running_loop().add_signal_handler(signum, self._on_signal, signum)

    def _on_signal(self, signum: signal.Signals) -> None:
        # A second signal ends the grace period.
        self._grace_seconds = 0 if self._signalled.is_set() else GRACE_SECONDS[signum]
        self._signalled.set()
        _exit_after(self._grace_seconds + CLOSING_SECONDS)


def run_uvicorn(portal: Portal, listener: socket.socket, on_ready: Callable[[], None]) -> None:
    supervisor = Supervisor(portal)
    server = UvicornServer(supervisor, listener)

    async def serve() -> None:
        server.start()
        await supervisor.run(on_ready, server.stop_accepting, close_idle=server.begin_stop)
        await server.wait_until_stopped()

    with asyncio.Runner(loop_factory=server.config.get_loop_factory()) as runner:
        runner.run(serve())


def run_daphne(portal: Portal, listener: socket.socket, on_ready: Callable[[], None]) -> None:
    # Imported here, since the import installs Twisted's reactor.
    from daphne.server import reactor, twisted_loop

    from portal.server.daphne_server import BoundedHttpFactory, DaphneServer

    supervisor = Supervisor(portal)

    async def serve() -> None:
        try:
            listener.setblocking(False)
            factory = BoundedHttpFactory(server)
            port = reactor.adoptStreamPort(listener.fileno(), listener.family, factory)
            listener.close()

            async def stop_accepting() -> None:
                # Accept the backlog first, since closing the listener would reset it.
                port.doRead()
                port.stopListening()

            await supervisor.run(on_ready, stop_accepting)
        finally:
            server.stop()

    server = DaphneServer(supervisor, endpoints=["adopted"], signal_handlers=False)
    # daphne requires an endpoint, but its own for a bound socket takes only IPv4. So it gets a
    # made-up one that it never opens, and Twisted adopts the socket above.
    server.endpoints = []
    serving = twisted_loop.create_task(serve())
    server.run()
    serving.result()
