"""The listener on which a replica takes what the others hand over to it."""

import asyncio
import socket
from collections.abc import Iterator
from contextlib import contextmanager

import uvicorn
from django.conf import settings
from starlette.types import ASGIApp, Receive, Scope, Send
from yarl import URL

from gateway.endpoint.http import HttpExchange, HttpProblem
from gateway.replicas.forwarding import FORWARDED, MISDIRECTED, REPLICA_HEADER, Replicas
from portal.server import sockets
from registry.lib.environment import StartError


class Uvicorn(uvicorn.Server):
    """It leaves signals to the portal."""

    def __init__(self, app: ASGIApp) -> None:
        config = uvicorn.Config(
            app,
            interface="asgi3",
            lifespan="off",
            log_config=None,
            access_log=False,
            server_header=False,
            # portal.server.middleware reads X-Forwarded-For, under either server.
            proxy_headers=False,
            # Longer than nginx keeps its own side, so that the portal never hangs up first.
            timeout_keep_alive=75,
        )
        super().__init__(config)

    @contextmanager
    def capture_signals(self) -> Iterator[None]:
        yield


def _address_towards_redis() -> str:
    """Every replica reaches Redis, so this is most likely on a network that they share."""
    redis = URL(settings.REDIS_URL)
    found = socket.getaddrinfo(redis.host, redis.port or 6379, type=socket.SOCK_DGRAM)
    family, *_, address = min(found, key=lambda entry: entry[0] != socket.AF_INET)
    with socket.socket(family, socket.SOCK_DGRAM) as probe:
        # This sends nothing. It only picks the route.
        probe.connect(address)
        return str(probe.getsockname()[0])


def listen_for_replicas() -> socket.socket:
    host, port = settings.REPLICA_ADDRESS
    try:
        return sockets.listen(host or _address_towards_redis(), port)
    except (StartError, OSError) as error:
        cause = str(error).removeprefix("--host ").removesuffix(" Try --port.")
        raise StartError(f"PORTAL_REPLICA_ADDRESS: {cause}") from None


class ReplicaListener:
    """It stays open while the replica drains, so that its calls can still get their answers."""

    def __init__(self, app: ASGIApp, replicas: Replicas) -> None:
        self._app = app
        self._replicas = replicas
        self._socket = listen_for_replicas()
        self._server = Uvicorn(self)
        self.requests = 0
        replicas.join(sockets.url_of(*self._socket.getsockname()[:2]))

    def start(self) -> None:
        self._serving = asyncio.create_task(self._server.serve([self._socket]))

    async def close(self) -> None:
        self._server.should_exit = True
        await asyncio.wait([self._serving], timeout=0.5)

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        if scope["type"] != "http":
            return
        http = HttpExchange(scope, receive, send)
        if http.headers.get(REPLICA_HEADER) != self._replicas.own_name:
            await http.refuse(
                HttpProblem(MISDIRECTED, "This port is for the portal's own replicas.")
            )
            return
        self.requests += 1
        try:
            await self._app({**scope, FORWARDED: True}, receive, send)
        finally:
            self.requests -= 1
