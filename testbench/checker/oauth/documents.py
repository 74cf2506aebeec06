"""Where OAuth's two discovery documents are published, and what each must hold."""

from collections.abc import Iterator
from typing import Any, TypeGuard
from urllib.parse import urlsplit

from registry.lib import addresses
from registry.protocol import as_list
from registry.transports.endpoints import JSON
from testbench.checker.oauth.fetching import Answer, Fetcher, shown
from testbench.raw_client.client import quoted
from testbench.raw_client.violations import Violation

_OPENID_PATH = "/.well-known/openid-configuration"
_ENDPOINTS = ("authorization_endpoint", "token_endpoint", "registration_endpoint")
# What OpenID Connect Discovery requires, and RFC 8414 does not.
_OPENID_MEMBERS = ("jwks_uri", "subject_types_supported", "id_token_signing_alg_values_supported")


def resource_metadata_urls(server_url: str) -> list[str]:
    parts = urlsplit(server_url)
    root = f"{addresses.origin(server_url)}/.well-known/oauth-protected-resource"
    with_path = root if parts.path == "/" else root + parts.path
    return [f"{with_path}?{parts.query}", with_path, root] if parts.query else [with_path, root]


def server_metadata_urls(issuer: str) -> list[str]:
    origin = addresses.origin(issuer)
    path = urlsplit(issuer).path.rstrip("/")
    return [
        f"{origin}/.well-known/oauth-authorization-server{path}",
        f"{origin}{_OPENID_PATH}{path}",
        f"{origin}{path}{_OPENID_PATH}",
    ]


def is_url(value: Any) -> TypeGuard[str]:
    """Whether it is an HTTP URL, with no user or password in it."""
    if not isinstance(value, str) or addresses.url_problem(value):
        return False
    return "@" not in urlsplit(value).netloc


def resource_violations(found: Answer, server_url: str) -> Iterator[Violation]:
    document = found.document
    yield from _media_type_violations("resource-metadata", found)
    issuers = document["authorization_servers"]
    if not (isinstance(issuers, list) and issuers and all(map(is_url, issuers))):
        detail = f"authorization_servers is {quoted(issuers)}, which is no list of issuers' URLs."
        yield Violation("resource-metadata", detail)
    resource = document.get("resource")
    if not isinstance(resource, str):
        yield Violation("resource-metadata", "It has no resource.")
    elif not _identifies(resource, server_url):
        detail = f"Its resource is {shown(resource)}, and the server is at {shown(server_url)}."
        yield Violation("resource-match", detail)
    if "offline_access" in as_list(document.get("scopes_supported")):
        yield Violation("offline-access", "scopes_supported has offline_access.")


def server_violations(found: Answer, issuer: str, fetcher: Fetcher) -> Iterator[Violation]:
    document = found.document
    # A server that has only client credentials needs nothing that a person's sign-in does.
    grants = document.get("grant_types_supported")
    signs_people_in = not isinstance(grants, list) or "authorization_code" in grants
    yield from _shape_violations(found, signs_people_in)
    named = document.get("issuer")
    if named is not None and named != issuer:
        detail = f"The metadata of {quoted(issuer)} names the issuer {quoted(named)}."
        yield Violation("issuer-match", detail)
    for name in _ENDPOINTS:
        if is_url(url := document.get(name)) and not fetcher.is_secure(url):
            yield Violation("oauth-https", f"{name} is {shown(url)}.")
    if signs_people_in:
        yield from _sign_in_violations(found)


def _shape_violations(found: Answer, signs_people_in: bool) -> Iterator[Violation]:
    rule = "metadata-members"
    document = found.document
    yield from _media_type_violations(rule, found)
    required = ["issuer", "token_endpoint", "response_types_supported"]
    if signs_people_in:
        required.append("authorization_endpoint")
    if _OPENID_PATH in found.url:
        required += _OPENID_MEMBERS
    if missing := [name for name in required if document.get(name) is None]:
        yield Violation(rule, f"It lacks {', '.join(missing)}.")
    for name in _ENDPOINTS:
        if document.get(name) is not None and not is_url(document[name]):
            yield Violation(rule, f"{name} is {quoted(document[name])}, which is no HTTP URL.")
    types = document.get("response_types_supported")
    if signs_people_in and types is not None and "code" not in as_list(types):
        yield Violation(rule, f'response_types_supported is {quoted(types)}, with no "code".')


def _sign_in_violations(found: Answer) -> Iterator[Violation]:
    document = found.document
    methods = document.get("code_challenge_methods_supported")
    if not methods:
        yield Violation("pkce-advertised", "It has no code_challenge_methods_supported.")
    elif "S256" not in as_list(methods):
        yield Violation("pkce-s256", f"code_challenge_methods_supported is {quoted(methods)}.")
    if document.get("client_id_metadata_document_supported") is not True:
        if document.get("registration_endpoint"):
            yield Violation("client-documents", "It takes only dynamic registration.")
        else:
            detail = "It takes neither client ID metadata documents nor dynamic registration."
            yield Violation("client-registration", detail)
    if document.get("authorization_response_iss_parameter_supported") is not True:
        yield Violation(
            "authorization-iss",
            "It does not declare that it sends iss with its authorization responses.",
        )


def _media_type_violations(rule: str, found: Answer) -> Iterator[Violation]:
    if found.media_type != JSON:
        yield Violation(rule, f"It came as {quoted(found.media_type)}, and not as {JSON}.")


def _identifies(resource: str, server_url: str) -> bool:
    """Whether it is the server's URL, with or without its query, or its origin, as MCP allows."""
    if not is_url(resource) or "#" in resource:
        return False
    named, server = urlsplit(resource), urlsplit(server_url)
    return (
        addresses.origin(resource) == addresses.origin(server_url)
        and named.path.rstrip("/") in ("", server.path.rstrip("/"))
        and named.query in ("", server.query)
    )
