"""How a client becomes known: it registers itself, or its ID is the URL of a document."""

import asyncio
from typing import Any
from urllib.parse import urlsplit

from django.conf import settings
from django.http import HttpRequest, HttpResponse, JsonResponse
from limits import RateLimitItemPerHour
from oauth2_provider.cimd import CIMDError
from oauth2_provider.views import dynamic_client_registration as registration
from yarl import URL

from portal.oauth.rules import GRANT_TYPES, is_safe_redirect
from portal.signin.events import address_of
from registry.access.rate_limits import rate_limiter
from registry.events.live_log import log
from registry.lib import addresses, jsontext
from registry.lib.jsontext import JsonObject
from registry.lib.threads import run_async
from registry.outbound.http import Http
from registry.protocol.failures import UpstreamFailure

# A hosted client registers from a few addresses for all its users.
REGISTRATIONS = RateLimitItemPerHour(300)
DOCUMENT_BYTES = 16 * 1024
DOCUMENT_SECONDS = 5
DOCUMENT_KEPT_SECONDS = 3600


def _usable(metadata: Any) -> JsonObject:
    """Raises ValueError. Grant types that the portal lacks are dropped, as RFC 7591 allows."""
    if not isinstance(metadata, dict):
        raise ValueError("The metadata must be a JSON object.")
    uris, name = metadata.get("redirect_uris"), metadata.get("client_name") or ""
    if not isinstance(uris, list) or not all(isinstance(uri, str) for uri in uris):
        raise ValueError("redirect_uris must be a list of URIs.")
    if not all(uri.isprintable() and " " not in uri and is_safe_redirect(uri) for uri in uris):
        raise ValueError("A redirect URI must use https, unless it is on loopback.")
    if not isinstance(name, str) or not name.isprintable():
        raise ValueError("client_name must be printable text.")
    if "authorization_code" not in str(metadata.get("grant_types") or GRANT_TYPES):
        raise ValueError("The portal offers only authorization_code, with refresh_token.")
    return metadata | {"grant_types": list(GRANT_TYPES), "client_name": name[:100]}


def _refusal(description: str, status: int = 400) -> HttpResponse:
    body = {"error": "invalid_client_metadata", "error_description": description}
    return JsonResponse(body, status=status)


def _cleaned(request: HttpRequest) -> HttpResponse | None:
    try:
        if len(request.body) > DOCUMENT_BYTES:
            raise ValueError(f"The metadata is larger than the limit of {DOCUMENT_BYTES} bytes.")
        request._body = jsontext.encode(_usable(jsontext.parse(request.body)))
    except ValueError as error:
        return _refusal(str(error))
    return None


class RegistrationView(registration.DynamicClientRegistrationView):  # type: ignore[misc]
    def post(self, request: HttpRequest) -> Any:
        if seconds := rate_limiter.wait_after_hit(REGISTRATIONS, f"register {address_of(request)}"):
            return _refusal(f"There were too many registrations. Retry in {seconds} s.", 429)
        return _cleaned(request) or super().post(request)


class ManagementView(registration.DynamicClientRegistrationManagementView):  # type: ignore[misc]
    def put(self, request: HttpRequest, client_id: str) -> Any:
        return _cleaned(request) or super().put(request, client_id)


class OnlyAtConsent:
    """So that only a signed-in user can make the portal fetch a URL."""

    def has_permission(self, request: Any, client_id: str) -> bool:
        return urlsplit(str(request.uri)).path.endswith("/oauth/authorize")


class DocumentFetcher:
    """Through the portal's own HTTP client, and so behind the address guard."""

    def fetch(self, client_id: str) -> tuple[JsonObject, int]:
        try:
            parts = urlsplit(client_id)
            if addresses.url_problem(client_id) or parts.username or not parts.path.strip("/"):
                raise ValueError("A client's ID must be a URL with a path, and no user.")
            return _usable(jsontext.parse(run_async(_read(client_id)))), DOCUMENT_KEPT_SECONDS
        except (ValueError, UpstreamFailure, TimeoutError) as error:
            log.write("WARN", "auth", f"The client document {client_id} is refused: {error!r}")
            raise CIMDError(str(error)) from None


async def _read(url: str) -> bytes:
    http, body = Http(settings.ADDRESS_POLICY), b""
    try:
        async with (
            asyncio.timeout(DOCUMENT_SECONDS),
            http.request("GET", url, {"accept": "application/json"}) as response,
        ):
            # A redirect could let one site speak under another's name.
            if response.status != 200 or response.url != URL(url):
                raise ValueError(f"It answered HTTP {response.status}, or redirected.")
            async for chunk in response.content.iter_any():
                if len(body := body + chunk) > DOCUMENT_BYTES:
                    raise ValueError(f"It is larger than the limit of {DOCUMENT_BYTES} bytes.")
            return body
    finally:
        await http.close()
