"""Serving the live log: by REST, by websocket, and across processes."""
