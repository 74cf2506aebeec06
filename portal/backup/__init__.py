"""Backing up, restoring and re-encrypting all that a portal has stored."""
