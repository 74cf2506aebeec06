"""The listener on which a replica takes what the others hand over to it."""

import socket

from django.conf import settings
from starlette.types import ASGIApp, Receive, Scope, Send
from yarl import URL

from gateway.endpoint.http import HttpExchange, HttpProblem
from gateway.replicas.forwarding import FORWARDED, MISDIRECTED, REPLICA_HEADER, Replicas
from portal.server import sockets
from portal.server.uvicorn_server import UvicornServer
from registry.lib.environment import StartError


def _address_towards_redis() -> str:
    """Find this host's address on the way to Redis. The replicas most likely share that network."""
    redis = URL(settings.REDIS_URL)
    family, address = sockets.resolve(redis.host, redis.port or 6379, socket.SOCK_DGRAM)
    with socket.socket(family, socket.SOCK_DGRAM) as probe:
        # This sends nothing. It only picks the route.
        probe.connect(address)
        return str(probe.getsockname()[0])


def _listen() -> socket.socket:
    host, port = settings.REPLICA_ADDRESS
    try:
        return sockets.listen(host or _address_towards_redis(), port)
    except (StartError, OSError) as error:
        # Its message names the options of `serve`, which do not apply here.
        cause = str(error).removeprefix("--host ").removesuffix(" Try --port.")
        raise StartError(f"PORTAL_REPLICA_ADDRESS: {cause}") from None


class ReplicaListener:
    """Takes forwarded requests. It stays open during a drain, so that calls get their answers."""

    def __init__(self, app: ASGIApp, replicas: Replicas) -> None:
        self._app = app
        self._replicas = replicas
        self.open_requests = 0
        listener = _listen()
        self._server = UvicornServer(self, listener)
        host, port = listener.getsockname()[:2]
        replicas.join(sockets.url_of(host, port))

    def start(self) -> None:
        self._server.start()

    async def close(self) -> None:
        self._server.begin_stop()
        await self._server.wait_until_stopped()

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        if scope["type"] != "http":
            return
        http = HttpExchange(scope, receive, send)
        if http.headers.get(REPLICA_HEADER) != self._replicas.own_name:
            await http.refuse(
                HttpProblem(MISDIRECTED, "This port is for the portal's own replicas.")
            )
            return
        self.open_requests += 1
        try:
            await self._app({**scope, FORWARDED: True}, receive, send)
        finally:
            self.open_requests -= 1
