"""An MCP client that hides nothing: raw HTTP and pipes, for the checker and for suites."""
