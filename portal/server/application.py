"""One portal process as an ASGI application, with what runs beside its requests."""

import asyncio
import contextvars
from importlib import import_module

from django.conf import settings
from django.db import transaction
from starlette.types import ASGIApp, Receive, Scope, Send

from gateway.endpoint.app import is_mcp_path
from gateway.service import Gateway
from gateway.telemetry.live_log.relay import Relay
from gateway.telemetry.live_log.socket import log_socket
from portal.celery import start_embedded_worker
from portal.server.django_handler import ThreadedHandler
from portal.server.middleware import PublicAddress, WholeBody
from portal.server.process_log import start_printing_live_log
from portal.server.replica_listener import ReplicaListener
from portal.server.storage_monitor import monitor
from registry.access.rate_limits import rate_limiter
from registry.directory.live import live
from registry.lib.lifecycle import stopping
from registry.lib.threads import in_thread
from registry.models import PortalState, SigningKey
from testbench.runtime.service import BENCH, Bench

SOCKETS = {"/ws/logs": log_socket}


class Portal:
    """Routes each request to the MCP endpoint, a websocket or Django."""

    def __init__(self) -> None:
        self.gateway = Gateway(live)
        self._bench = Bench(self.gateway)
        self._app = PublicAddress(
            self._route,
            settings.PUBLIC_URL,
            is_local=settings.IS_LOCAL,
            proxies=settings.TRUSTED_PROXIES,
            allowed_origins=settings.ALLOWED_ORIGINS,
        )
        self._starting: asyncio.Task[None] | None = None
        self._django: ASGIApp
        self._replica_listener = None
        if not settings.IS_EMBEDDED:
            self._replica_listener = ReplicaListener(self._app, self.gateway.endpoint.replicas)

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        if scope["type"] == "lifespan":
            await self._follow_lifespan(receive, send)
        else:
            # daphne sends no lifespan events, so a request may be the first sign of a start.
            await self.start()
            await self._app(scope, receive, send)

    async def start(self) -> None:
        """Start the portal, or wait for the start that is under way. A failed one is retried."""
        if self._starting is None or _has_failed(self._starting):
            # An empty context, since the task outlives the request that happens to start it.
            self._starting = asyncio.create_task(self._start(), context=contextvars.Context())
        if not self._starting.done():
            await asyncio.shield(self._starting)

    @property
    def has_forwarded_work(self) -> bool:
        """Whether a client may still want something of this replica, by way of another."""
        if self._replica_listener is None:
            return False
        parked = self.gateway.endpoint.status()["parkedCalls"]
        return bool(self._replica_listener.open_requests or parked or self._bench.runs.busy_owners)

    def begin_shutdown(self) -> None:
        """End whatever would otherwise keep a request open for ever."""
        stopping.set()
        self.gateway.endpoint.drain()

    async def close(self) -> None:
        self.begin_shutdown()
        if self._replica_listener:
            await self._replica_listener.close()
        await self._bench.close()
        await self.gateway.close()
        live.stop_polling()

    async def _start(self) -> None:
        self._django = await in_thread(_load_django)
        await in_thread(_start_threads)
        self.gateway.start()
        self._bench.start()
        if settings.IS_EMBEDDED:
            await in_thread(start_embedded_worker)
        if self._replica_listener:
            self._replica_listener.start()

    async def _route(self, scope: Scope, receive: Receive, send: Send) -> None:
        path = scope["path"].removeprefix(scope.get("root_path", ""))
        if scope["type"] != "http":
            socket_app = SOCKETS.get(path.rstrip("/"))
            if socket_app:
                await socket_app(scope, receive, send)
            else:
                await send({"type": "websocket.close"})
        elif is_mcp_path(path):
            await self.gateway.endpoint(scope, receive, send)
        else:
            await self._django({**scope, BENCH: self._bench}, receive, send)

    async def _follow_lifespan(self, receive: Receive, send: Send) -> None:
        await receive()  # lifespan.startup
        await self.start()
        await send({"type": "lifespan.startup.complete"})
        await receive()  # lifespan.shutdown
        await self.close()
        await send({"type": "lifespan.shutdown.complete"})


@transaction.atomic
def store_shared_state() -> None:
    """Store the portal's URL, so that other processes can make links to it, and its first key."""
    SigningKey.make_first()
    if PortalState.lock().public_url != settings.PUBLIC_URL:
        PortalState.objects.update(public_url=settings.PUBLIC_URL)
        PortalState.note_change()


def _has_failed(task: asyncio.Task[None]) -> bool:
    return task.done() and task.exception() is not None


def _load_django() -> ASGIApp:
    # Django would otherwise import every view during the first request.
    import_module(settings.ROOT_URLCONF)
    return WholeBody(ThreadedHandler())  # type: ignore[arg-type]


def _start_threads() -> None:
    monitor.start()
    live.start_polling()
    if not settings.IS_EMBEDDED:
        Relay(also_receives=True).start()
        rate_limiter.share_through(settings.REDIS_URL, settings.REDIS_PREFIX)
    start_printing_live_log()
