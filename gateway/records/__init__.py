"""Storing a record of each call."""
