"""The gateway's endpoint and call path, with a pulled route in place of a database."""

from cryptography.fernet import Fernet, MultiFernet
from starlette.types import Receive, Scope, Send

from gateway.callpath.factory import build_call_path
from gateway.callpath.records import CallRecord
from gateway.callpath.upstreams import Upstreams
from gateway.edge.pulling import ROUTE, Puller, logger
from gateway.edge.settings import EdgeSettings
from gateway.endpoint.app import McpEndpoint
from gateway.endpoint.http import HttpExchange, HttpProblem
from registry.lib import jsontext
from registry.lib.background import BackgroundTasks
from registry.lib.environment import StartError
from registry.outbound import Outbound
from registry.outbound.http import unrestricted_http
from registry.outbound.stdio_policy import StdioPolicy
from registry.protocol.failures import HttpRefusal, InvalidReply, UpstreamFailure
from registry.search.standalone import StandaloneSearch

_KEY_HEADERS = (b"authorization", b"x-api-key")


def _log_call(call: CallRecord) -> None:
    logger.info("%s: %s in %.0f ms.", call.exposed_name, call.outcome, call.duration_ms)


class Edge:
    def __init__(self, settings: EdgeSettings) -> None:
        self._settings = settings
        self._background = BackgroundTasks()
        self._outbound = Outbound(unrestricted_http(), StdioPolicy("off"))
        self._puller = Puller(settings, self._outbound.http)
        self._upstreams = Upstreams.through(self._outbound)
        self._path = build_call_path(self._upstreams, StandaloneSearch(), _log_call)
        self._endpoint = McpEndpoint(
            self._puller, self._path, MultiFernet([Fernet(Fernet.generate_key())])
        )

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        http = HttpExchange(scope, receive, send)
        puller = self._puller
        path = http.path.rstrip("/")
        if path not in ("/mcp", "/health", "/ready"):
            await http.refuse(HttpProblem(404, "The MCP endpoint is at /mcp."))
        elif path != "/health" and puller.revision is None:
            await http.refuse(HttpProblem(503, "The portal has not answered yet."))
        elif path != "/mcp":
            await http.respond(200, jsontext.encode({"revision": puller.revision}))
        else:
            # An edge with no key of its own ignores any key that a client sends.
            dropped = () if self._settings.own_key else _KEY_HEADERS
            headers = [pair for pair in scope["headers"] if pair[0] not in dropped]
            await self._endpoint(
                {**scope, "path": f"/mcp/{ROUTE}", "headers": headers}, receive, send
            )

    async def start(self) -> None:
        await self._pull_first()
        self._endpoint.start()
        self._background.start(self._puller.follow(self._follow_change))

    def drain(self) -> None:
        self._endpoint.drain()

    async def close(self) -> None:
        await self._background.cancel()
        await self._endpoint.close()
        await self._path.sandbox.close()
        await self._outbound.http.close()

    async def _pull_first(self) -> None:
        """Pull the route once. Raises StartError for a wrong setting, but not for an outage."""
        try:
            await self._puller.pull()
        except UpstreamFailure as failure:
            is_refusal = isinstance(failure, HttpRefusal) and failure.status in (401, 403, 404)
            if is_refusal or isinstance(failure, InvalidReply):
                raise StartError(f"MCP_PORTAL_REGISTRY_URL: {failure}.") from None

    def _follow_change(self) -> None:
        self._upstreams.follow(self._puller.current)
        self._endpoint.review(self._puller.current)
