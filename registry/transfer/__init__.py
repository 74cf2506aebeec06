"""Configuration in and out: the portal's own YAML, and the files of MCP clients."""
