"""Checking what an OAuth client says about itself, in a registration or in its own document."""

from collections.abc import Sequence
from typing import Any

from portal.oauth.redirects import redirect_problem
from portal.oauth.refusals import quoted
from registry.events.refusals import log_refusal
from registry.lib import jsontext
from registry.lib.jsontext import JsonObject
from registry.protocol import is_list_of_strings

GRANT_TYPES = ("authorization_code", "refresh_token")
MAX_METADATA_BYTES = 16 * 1024
MAX_NAME_LENGTH = 100


def parse_metadata(raw: bytes, auth_methods: Sequence[str]) -> JsonObject:
    """Parse and check a client's metadata. Raises ValueError if the portal cannot use it.

    Grant types and redirect URIs that the portal cannot use are dropped, as RFC 7591 allows.
    The first of `auth_methods` is for a client that names none.
    """
    try:
        metadata: Any = jsontext.parse(raw)
    except jsontext.InvalidJson as error:
        raise ValueError(f"The metadata is {error}") from None
    if not isinstance(metadata, dict):
        raise ValueError("The metadata must be a JSON object.")
    name = metadata.get("client_name") or ""
    if not isinstance(name, str) or not name.isprintable():
        raise ValueError("client_name must be printable text.")
    if "authorization_code" not in str(metadata.get("grant_types") or GRANT_TYPES):
        raise ValueError("The portal offers only authorization_code, with refresh_token.")
    return metadata | {
        "token_endpoint_auth_method": _auth_method(metadata, auth_methods),
        "redirect_uris": _usable_redirects(metadata.get("redirect_uris"), name),
        "grant_types": list(GRANT_TYPES),
        "client_name": name[:MAX_NAME_LENGTH],
    }


def _auth_method(metadata: JsonObject, offered: Sequence[str]) -> str:
    """Choose the client's preferred method, or else another that it supports, as ChatGPT needs."""
    preferred = metadata.get("token_endpoint_auth_method")
    others = metadata.get("token_endpoint_auth_methods_supported")
    named = [preferred] if preferred else []
    if isinstance(others, list):
        named += others
    for method in named or offered:
        if method in offered:
            return str(method)
    raise ValueError(
        f"The token_endpoint_auth_method {quoted(str(named[0]))} is not offered. "
        f"The client must support {' or '.join(map(repr, offered))}."
    )


def _usable_redirects(uris: Any, client_name: str) -> list[str]:
    if not uris or not is_list_of_strings(uris):
        raise ValueError("redirect_uris must be a list of at least one URI.")
    problems = {uri: redirect_problem(uri) for uri in uris}
    usable = [uri for uri, problem in problems.items() if not problem]
    causes = "; ".join(f"{quoted(uri)}: {problem}" for uri, problem in problems.items() if problem)
    if not usable:
        raise ValueError(f"No redirect URI can be used. {causes}.")
    if causes:
        client = f"the client {quoted(client_name)}" if client_name else "a client"
        line = f"Redirect URIs of {client} are left out. {causes}."
        log_refusal("the check of redirect URIs", line)
    return usable
