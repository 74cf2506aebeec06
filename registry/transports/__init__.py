"""The client's side of MCP's three transports: stdio, Streamable HTTP and HTTP+SSE.

This package moves frames, the bytes of one message each, and hands on HTTP responses with their
statuses. It parses no JSON and judges nothing. Three clients build on it:

- the gateway's (`registry.sources.mcp`), which decides whether a failed request may have run;
- the checker's (`testbench.raw_client`), which names the rules that a server breaks;
- the console's (`testbench.console`), which writes a transcript.
"""
