"""An MCP client that shows every status and frame, and records what a server does wrong.

The checker, suites and the Playground's outside servers use it.
"""
