"""The test API, under /api/test and /api/calls."""
