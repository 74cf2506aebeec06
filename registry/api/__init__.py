"""The REST API under /api/portal."""
