"""The Test Bench, where teams try, check and regression-test MCP servers."""
