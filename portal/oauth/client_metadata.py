"""Checking what an OAuth client says about itself, in a registration or in its own document."""

from typing import Any

from portal.oauth.validator import GRANT_TYPES, is_safe_redirect
from registry.lib import jsontext
from registry.lib.jsontext import JsonObject

MAX_METADATA_BYTES = 16 * 1024
MAX_NAME_LENGTH = 100


def parse_metadata(raw: bytes) -> JsonObject:
    """Parse and check a client's metadata. Raises ValueError if the portal cannot use it.

    Grant types that the portal lacks are dropped, as RFC 7591 allows.
    """
    metadata: Any = jsontext.parse(raw)
    if not isinstance(metadata, dict):
        raise ValueError("The metadata must be a JSON object.")
    uris = metadata.get("redirect_uris")
    if not isinstance(uris, list) or not all(isinstance(uri, str) for uri in uris):
        raise ValueError("redirect_uris must be a list of URIs.")
    if not all(uri.isprintable() and " " not in uri and is_safe_redirect(uri) for uri in uris):
        raise ValueError("A redirect URI must use https, unless it is on loopback.")
    name = metadata.get("client_name") or ""
    if not isinstance(name, str) or not name.isprintable():
        raise ValueError("client_name must be printable text.")
    if "authorization_code" not in str(metadata.get("grant_types") or GRANT_TYPES):
        raise ValueError("The portal offers only authorization_code, with refresh_token.")
    return metadata | {"grant_types": list(GRANT_TYPES), "client_name": name[:MAX_NAME_LENGTH]}
