"""Everything that leaves the portal: HTTP requests and child processes, each behind a policy."""

from dataclasses import dataclass

from registry.outbound.http import Http
from registry.outbound.stdio_policy import StdioPolicy


@dataclass(frozen=True)
class Outbound:
    http: Http
    stdio: StdioPolicy
