"""Recordings: a bundle's definitions and calls in one file, and the mock that serves it."""
