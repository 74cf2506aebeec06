"""The MCP endpoint: a plain ASGI application that serves both eras on each URL."""
