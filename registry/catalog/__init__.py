"""The tools, prompts and resources that a caller finds at an MCP URL, and their names."""
