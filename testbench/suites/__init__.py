"""Regression suites: the file format, and running it against any server."""
