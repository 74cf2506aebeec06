"""Reading a server's OAuth settings, in each client's spelling."""

import re
from typing import Any

from registry.lib.jsontext import JsonObject
from registry.transfer.entries import Entry, as_text
from registry.transfer.members import Members

_METADATA_PATH = re.compile(r"/\.well-known/(oauth-authorization-server|openid-configuration)")
_ENDPOINTS = ("authorizationUrl", "tokenUrl")


def fill(entry: Entry, server: Members) -> None:
    # Gemini's other providers sign in with Google's own credentials, which the portal lacks.
    if server.peek("authProviderType") not in (None, "dynamic_discovery"):
        return
    server.take("authProviderType")
    # Cursor's `auth` is OAuth, but other clients have tokens under that name.
    is_cursor_auth = Members(server.peek("auth")).key_of("clientId", "scopes")
    oauth = server.take_part("oauth", "auth") if is_cursor_auth else server.take_part("oauth")
    if oauth is None and not server.key_of("scopes", "oauth_resource"):
        return
    oauth = oauth or Members({})
    if oauth.take_switch("enabled") is False:
        return
    options = {name: oauth.take_text(name) for name in _ENDPOINTS}
    options["resource"] = server.take_text("oauth_resource")
    members: JsonObject = {
        # In a client, each person signs in with an account of their own.
        "auth": "per-user",
        "oauthClientId": oauth.take_text("clientId"),
        "oauthClientSecret": oauth.take_text("clientSecret"),
        "oauthIssuer": _issuer(oauth),
        "oauthScopes": _scopes(oauth.take("scopes", "scope") or server.take("scopes")),
        "oauthOptions": {name: value for name, value in options.items() if value},
    }
    is_server_named = members["oauthIssuer"] or all(options[name] for name in _ENDPOINTS)
    if members["oauthClientId"] and not is_server_named:
        # The portal sends a client's secret only to an issuer that an admin has named.
        members["oauthIssuer"] = f"${{input:{entry.name}-oauth-issuer}}"
    entry.members |= {name: value for name, value in members.items() if value}


def _issuer(oauth: Members) -> str:
    if issuer := oauth.take_text("issuer"):
        return issuer
    if _METADATA_PATH.search(str(oauth.peek("authServerMetadataUrl"))):
        return _METADATA_PATH.sub("", oauth.take_text("authServerMetadataUrl"))
    return ""


def _scopes(scopes: Any) -> str:
    words = scopes if isinstance(scopes, list) else [scopes or ""]
    return " ".join(as_text(word, "Each scope") for word in words)
