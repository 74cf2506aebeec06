"""The gateway as an OAuth resource, and the portal as its authorization server."""
