"""Signing in: by password, by a one-time link, by invitation, and through an OIDC provider."""
