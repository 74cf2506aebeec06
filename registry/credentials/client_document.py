"""The portal's client ID metadata document, whose URL is its ID where a server accepts that."""

from django.conf import settings

from registry.lib.jsontext import JsonObject
from registry.protocol import IDENTITY

CLIENT_DOCUMENT_PATH = "client-metadata.json"


def redirect_uri(issuer_hash: str) -> str:
    return f"{settings.PUBLIC_URL}/connect/callback/{issuer_hash}"


def document_url() -> str | None:
    """Give the document's URL. Returns None unless it is on https, as a client ID must be."""
    if not settings.PUBLIC_URL.startswith("https:"):
        return None
    return f"{settings.PUBLIC_URL}/{CLIENT_DOCUMENT_PATH}"


def document() -> JsonObject:
    return {
        "client_id": document_url(),
        "client_name": IDENTITY["name"],
        "client_uri": settings.PUBLIC_URL,
        # The SDK puts this word in place of an issuer's hash.
        "redirect_uris": [redirect_uri("cimd")],
        "grant_types": ["authorization_code", "refresh_token"],
        "response_types": ["code"],
        "token_endpoint_auth_method": "none",
    }
