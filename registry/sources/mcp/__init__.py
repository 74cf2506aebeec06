"""Bundles of kind `mcp`: an MCP server of either era, over any transport."""

from registry.sources.mcp.source import McpSource

__all__ = ["McpSource"]
