"""The MCP server `docker`. Its containers are a list in memory, and no engine is involved."""

import json
from dataclasses import dataclass, field
from datetime import UTC, datetime
from typing import Annotated, Any

from mcp.server.mcpserver import MCPServer
from mcp.server.mcpserver.exceptions import ResourceNotFoundError, ToolError
from mcp_types import ToolAnnotations
from pydantic import Field

from portal.demo.tool_server import NOTICE

MAX_LOG_LINES = 100

ContainerId = Annotated[str, Field(description="A container's name or ID: web, db or cache.")]


@dataclass
class Container:
    id: str
    name: str
    image: str
    status: str = "running"
    restarts: int = 0
    log: list[str] = field(default_factory=list)

    def add_to_log(self, event: str) -> None:
        self.log.append(f"{datetime.now(UTC):%Y-%m-%dT%H:%M:%SZ} {event}")
        self.log = self.log[-MAX_LOG_LINES:]

    def summary(self) -> dict[str, Any]:
        return {name: value for name, value in vars(self).items() if name != "log"}


def server() -> MCPServer[Any]:
    mcp: MCPServer[Any] = MCPServer("docker", version="1.0.0", instructions=NOTICE)
    containers = [
        Container("3f2a9c1b", "web", "nginx:1.29"),
        Container("8d4e7a02", "db", "postgres:18"),
        Container("c61b05fe", "cache", "redis:8"),
    ]
    for container in containers:
        container.add_to_log("started")

    def find(wanted: str, error: type[Exception] = ToolError) -> Container:
        for container in containers:
            if wanted in (container.id, container.name):
                return container
        names = ", ".join(container.name for container in containers)
        raise error(f"There is no container {wanted!r}. Try one of: {names}. {NOTICE}")

    @mcp.tool(annotations=ToolAnnotations(read_only_hint=False, destructive_hint=False))
    async def restart_container(
        container_id: ContainerId,
        timeout: Annotated[int, Field(ge=0, description="Seconds to wait for it to stop.")] = 10,
    ) -> dict[str, Any]:
        """Restart a Docker container."""
        container = find(container_id)
        container.status = "running"
        container.restarts += 1
        container.add_to_log(f"restarted with a time-out of {timeout} s")
        return {**container.summary(), "notice": NOTICE}

    @mcp.tool(annotations=ToolAnnotations(read_only_hint=False, destructive_hint=True))
    async def stop_container(container_id: ContainerId) -> dict[str, Any]:
        """Stop a running Docker container."""
        container = find(container_id)
        container.status = "exited"
        container.add_to_log("stopped")
        return {**container.summary(), "notice": NOTICE}

    @mcp.resource("docker://containers/status", mime_type="application/json")
    async def container_status() -> str:
        """Every container and its state."""
        summaries = [container.summary() for container in containers]
        return json.dumps({"containers": summaries, "notice": NOTICE}, indent=2)

    @mcp.resource("docker://logs/{name}", mime_type="text/plain")
    async def container_logs(name: str) -> str:
        """The latest log lines of one container."""
        return "\n".join([f"# {NOTICE}", *find(name, ResourceNotFoundError).log])

    return mcp
