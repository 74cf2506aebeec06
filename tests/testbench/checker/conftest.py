"""Reaching a server on loopback with the checker's own client."""

import pytest

from registry.outbound.guard import AddressPolicy
from registry.outbound.http import Http
from registry.transports.endpoints import RemoteEndpoint
from testbench.raw_client.servers import ServerSpec


@pytest.fixture
async def over_http():
    http = Http(AddressPolicy.parse("127.0.0.1"))
    yield lambda url, **options: ServerSpec(RemoteEndpoint(http, url, {}), **options)
    await http.close()
