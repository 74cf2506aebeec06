"""The Test Bench as a host of MCP Apps. Its other half is static/testbench/apps.js."""
