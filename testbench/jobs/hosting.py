"""A gateway of a worker's own, so that a stored suite meets just what an agent would."""

from collections.abc import AsyncIterator, Callable
from contextlib import asynccontextmanager
from dataclasses import dataclass, replace

from django.conf import settings

from gateway.callpath.path import CallPath
from gateway.callpath.records import CallRecord
from gateway.callpath.upstreams import Upstreams
from gateway.endpoint.app import McpEndpoint
from gateway.finder import ToolFinder
from registry import limits
from registry.callers import Caller
from registry.catalog import Target
from registry.directory import Directory
from registry.encryption import cipher
from registry.outbound import Outbound
from registry.outbound.http import Http
from registry.sources import open_source
from testbench.raw.inside import InsideWire
from testbench.raw.servers import Server


@dataclass
class HeldDirectory:
    """The worker's thread replaces it, since the loop may not use the database."""

    current: Directory

    async def fresh(self) -> Directory:
        return self.current


@asynccontextmanager
async def hosted(
    directories: HeldDirectory, caller: Caller, target: Target, record: Callable[[CallRecord], None]
) -> AsyncIterator[Server]:
    outbound = Outbound(Http(settings.ADDRESS_POLICY), settings.STDIO_POLICY)
    upstreams = Upstreams(lambda spec, observer: open_source(spec, outbound, observer))
    finder = ToolFinder(learns=False)
    endpoint = McpEndpoint(directories, CallPath(upstreams, record, finder), cipher("suites"))
    # Starting the run was the request that counted.
    wire = InsideWire(endpoint, target.path, "", replace(caller, rate_limit=None))
    try:
        # The bundle's own time-out comes first.
        yield Server(wire, seconds=limits.LONGEST_CALL_SECONDS + 5)
    finally:
        await endpoint.close()
        await upstreams.close()
        await finder.close()
        await outbound.http.close()
