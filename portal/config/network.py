"""The settings for addresses: where the portal is reached, and which networks it may reach."""

import re
from collections.abc import Mapping
from contextlib import suppress
from ipaddress import IPv4Network, IPv6Network, ip_network
from urllib.parse import urlsplit

from yarl import URL

from registry.lib import addresses
from registry.lib.environment import StartError, entries_in
from registry.outbound.guard import LOCAL_NETWORKS, AddressPolicy

DEFAULT_URL = "http://127.0.0.1:8080"
# Cursor, and extensions of VS Code such as Cline, get their answer at the editor's own scheme.
REDIRECT_SCHEMES = ("https", "http", "cursor", "vscode", "vscode-insiders")
_DANGEROUS_SCHEMES = {
    "a browser would run or show what the client has written": (
        "javascript", "vbscript", "data", "blob", "about", "view-source",
    ),
    "it opens the user's files, or any app": ("file", "filesystem", "jar", "content", "intent"),
    "the authorization code would cross the network unencrypted": ("http", "ftp", "ws"),
    "it would send the authorization code to a stranger": ("mailto", "sms", "tel"),
}  # fmt: skip


def read_public_url(env: Mapping[str, str]) -> str:
    """Read the portal's URL, without a slash at its end. It is empty for a local portal."""
    url = env.get("PORTAL_PUBLIC_URL", "").strip()
    if not url:
        return ""
    if problem := addresses.url_problem(url):
        raise StartError(f"PORTAL_PUBLIC_URL: {problem}")
    parsed = URL(url)
    if parsed.user or parsed.password or parsed.query_string or parsed.fragment:
        raise StartError("PORTAL_PUBLIC_URL cannot have a user, a query or a fragment.")
    if not re.fullmatch(r"(/[\w.~-]+)*/?", parsed.raw_path, re.ASCII):
        raise StartError("PORTAL_PUBLIC_URL: its path may have only letters, digits and . _ ~ -")
    return str(parsed).rstrip("/")


def read_mcp_registries(env: Mapping[str, str]) -> list[str]:
    urls = entries_in(env.get("PORTAL_MCP_REGISTRIES", ""))
    for url in urls:
        if problem := addresses.url_problem(url):
            raise StartError(f"PORTAL_MCP_REGISTRIES: {problem}")
    return urls


def read_redirect_schemes(env: Mapping[str, str]) -> list[str]:
    """Read the schemes that clients' redirect URIs may have, the built-in ones included."""
    schemes = list(REDIRECT_SCHEMES)
    for entry in entries_in(env.get("PORTAL_REDIRECT_SCHEMES", "")):
        scheme = entry.lower().removesuffix("//").removesuffix(":")
        if not re.fullmatch(r"[a-z][a-z0-9+.-]*", scheme):
            raise StartError(
                f"PORTAL_REDIRECT_SCHEMES: {entry!r} is not a URI scheme. "
                "Give only the name, as in zed."
            )
        for danger, dangerous in _DANGEROUS_SCHEMES.items():
            if scheme in dangerous:
                raise StartError(f"PORTAL_REDIRECT_SCHEMES cannot have {scheme}, since {danger}.")
        schemes.append(scheme)
    return schemes


def read_address_policy(env: Mapping[str, str], *, is_local: bool) -> AddressPolicy:
    default = LOCAL_NETWORKS if is_local else ""
    try:
        return AddressPolicy.parse(env.get("PORTAL_ALLOWED_NETWORKS", default))
    except ValueError as error:
        raise StartError(f"PORTAL_ALLOWED_NETWORKS: {error}.") from None


def read_replica_address(env: Mapping[str, str]) -> tuple[str, int]:
    """Read the host and the port at which other replicas reach this one. Either may be unset."""
    address = env.get("PORTAL_REPLICA_ADDRESS", "").strip()
    if address.count(":") > 1 and "[" not in address:
        # A bare IPv6 address, as Kubernetes gives it.
        address = f"[{address}]"
    with suppress(ValueError):
        parts = urlsplit(f"//{address}")
        if not parts.path and parts.hostname not in ("0.0.0.0", "::"):
            return parts.hostname or "", parts.port or 0
    raise StartError(
        "PORTAL_REPLICA_ADDRESS must be HOST, HOST:PORT or :PORT. "
        "Other replicas connect to that host, so it cannot be 0.0.0.0 or ::."
    )


def read_trusted_proxies(env: Mapping[str, str]) -> list[IPv4Network | IPv6Network]:
    entries = entries_in(env.get("PORTAL_TRUSTED_PROXIES", "127.0.0.0/8,::1"))
    try:
        return [ip_network(entry, strict=False) for entry in entries]
    except ValueError as error:
        raise StartError(f"PORTAL_TRUSTED_PROXIES: {error}.") from None
