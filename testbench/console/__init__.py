"""The console: it sends any JSON-RPC payload to a real endpoint, and shows all that passes."""
