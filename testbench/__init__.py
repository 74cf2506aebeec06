"""The Test Bench: its pages and its API. It may use the gateway and the registry."""
