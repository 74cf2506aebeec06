"""The protocol checker: it grades any MCP server against the revisions that the server speaks."""
