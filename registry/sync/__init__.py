"""Syncs, which take a snapshot of what a bundle offers, and health checks between them."""
