"""The modern era (2026-07-28), in which each request stands alone."""
