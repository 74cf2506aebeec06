"""The console: any JSON-RPC payload to a real endpoint, with all that passes on show."""
