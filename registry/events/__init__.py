"""Telling people what happened: the live log, the audit trail and webhooks."""
