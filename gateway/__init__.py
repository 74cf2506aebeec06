"""The gateway: MCP traffic from agents to upstreams, with its records and telemetry."""
