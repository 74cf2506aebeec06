"""Browsing the MCP registries of PORTAL_MCP_REGISTRIES. A server is added by an import."""

import asyncio
import json
from typing import Any, NamedTuple

from django.conf import settings
from django.http import HttpRequest, HttpResponse
from django.views.decorators.http import require_safe
from yarl import URL

from portal.pages.base import for_admins, page
from registry.lib import addresses, jsontext
from registry.lib.jsontext import JsonObject, storable
from registry.lib.threads import run_async
from registry.outbound.bodies import read_body
from registry.outbound.http import Http
from registry.protocol import as_list, as_object
from registry.protocol.failures import InvalidReply, UpstreamFailure, as_clause
from registry.secrets.redaction import Redactor
from registry.transfer.server_json import OFFICIAL

SERVERS_PER_PAGE = 30
# The admin waits for this.
READ_SECONDS = 20


class Server(NamedTuple):
    described: JsonObject
    status: str
    # Its remotes' transports, and its packages' registries.
    ways: list[str]

    @property
    def for_import(self) -> str:
        return json.dumps(self.described)


@for_admins
@require_safe
def registries(request: HttpRequest) -> HttpResponse:
    """The query names a registry by its position, so that no other URL can be asked for."""
    urls = {str(number): url for number, url in enumerate(settings.MCP_REGISTRIES)}
    chosen = request.GET.get("registry", "0")
    context: dict[str, Any] = {
        "registries": {number: addresses.masked(url) for number, url in urls.items()},
        "chosen": chosen,
        "search": storable(request.GET.get("q", "").strip()),
    }
    if url := urls.get(chosen):
        try:
            context |= _page_of(url, context["search"], storable(request.GET.get("cursor", "")))
        except TimeoutError:
            context["problem"] = f"it did not answer within {READ_SECONDS} s"
        except UpstreamFailure as failure:
            context["problem"] = Redactor(addresses.secrets_in(url)).text(as_clause(failure))
    return page(request, "registries", context)


def _page_of(registry_url: str, search: str, cursor: str) -> dict[str, Any]:
    url = URL(registry_url)
    base = url.path.rstrip("/").removesuffix("/servers").removesuffix("/v0.1").removesuffix("/v0")
    query = {
        "limit": str(SERVERS_PER_PAGE),
        "version": "latest",
        "search": search,
        "cursor": cursor,
    }
    url = url.with_path(f"{base}/v0.1/servers", keep_query=True)
    answer = run_async(
        _read(url.update_query({name: value for name, value in query.items() if value}))
    )
    servers = map(_server_of, map(as_object, answer["servers"]))
    return {
        "servers": [server for server in servers if server.status != "deleted"],
        "cursor": as_object(answer.get("metadata")).get("nextCursor"),
    }


async def _read(url: URL) -> JsonObject:
    async with (
        asyncio.timeout(READ_SECONDS),
        Http(settings.ADDRESS_POLICY) as http,
        http.request("GET", str(url), {"accept": "application/json"}) as response,
    ):
        if response.status != 200:
            raise InvalidReply(f"it answered HTTP {response.status}")
        body = await read_body(response)
    try:
        answer = as_object(jsontext.parse(body))
    except jsontext.InvalidJson as error:
        raise InvalidReply(f"its answer is {error}") from None
    if "servers" not in answer or not isinstance(answer["servers"], list | None):
        raise InvalidReply("its answer has no list of servers")
    return answer | {"servers": answer["servers"] or []}


def _server_of(item: JsonObject) -> Server:
    described = as_object(item.get("server"))
    official = as_object(as_object(item.get("_meta")).get(OFFICIAL))
    ways = [as_object(each).get("type") for each in as_list(described.get("remotes"))]
    ways += [as_object(each).get("registryType") for each in as_list(described.get("packages"))]
    return Server(
        described, str(official.get("status", "")), sorted({str(way) for way in ways if way})
    )
