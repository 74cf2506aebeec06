"""Small helpers that know nothing of bundles or callers."""
