"""Secrets: encrypted in storage, masked in forms, and redacted in logs and replies."""
