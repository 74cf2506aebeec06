"""`toolwharf edge`: an MCP server beside the tools, which pulls its route from a portal."""
