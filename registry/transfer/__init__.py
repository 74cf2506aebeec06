"""Import and export of configuration: the portal's own YAML, and the files of MCP clients."""
