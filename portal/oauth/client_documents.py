"""Clients that do not register, since their ID is the URL of a document with their metadata."""

import asyncio
from typing import Any
from urllib.parse import urlsplit

from django.conf import settings
from oauth2_provider.cimd import CIMDError
from yarl import URL

from portal.oauth.client_metadata import MAX_METADATA_BYTES, parse_metadata
from registry.events.live_log import log
from registry.lib import addresses
from registry.lib.jsontext import JsonObject
from registry.lib.threads import run_async
from registry.outbound.http import Http
from registry.protocol.failures import UpstreamFailure

# A user waits at the consent page meanwhile.
DOCUMENT_SECONDS = 5
# So that a client's change of its document takes effect within the hour.
DOCUMENT_KEPT_SECONDS = 3600


class OnlyAtConsent:
    """Allows a fetch only at the consent page, so that only a signed-in user can cause one."""

    def has_permission(self, request: Any, client_id: str) -> bool:
        return urlsplit(str(request.uri)).path.endswith("/oauth/authorize")


class DocumentFetcher:
    """Fetches a document with the portal's own HTTP client, and so behind the address guard."""

    def fetch(self, client_id: str) -> tuple[JsonObject, int]:
        """Return the client's metadata, and the seconds for which it may be kept."""
        try:
            parts = urlsplit(client_id)
            if addresses.url_problem(client_id) or parts.username or not parts.path.strip("/"):
                raise ValueError("A client's ID must be a URL with a path, and no user.")
            document = run_async(_download(client_id))
            return parse_metadata(document), DOCUMENT_KEPT_SECONDS
        except (ValueError, UpstreamFailure, TimeoutError) as error:
            log.write("WARN", "auth", f"The client document {client_id} is refused: {error!r}")
            raise CIMDError(str(error)) from None


async def _download(url: str) -> bytes:
    http = Http(settings.ADDRESS_POLICY)
    try:
        async with (
            asyncio.timeout(DOCUMENT_SECONDS),
            http.request("GET", url, {"accept": "application/json"}) as response,
        ):
            # A redirect could let one site speak under another's name.
            if response.status != 200 or response.url != URL(url):
                raise ValueError(f"It answered HTTP {response.status}, or redirected.")
            body = b""
            async for chunk in response.content.iter_any():
                body += chunk
                if len(body) > MAX_METADATA_BYTES:
                    raise ValueError(f"It is larger than the limit of {MAX_METADATA_BYTES} bytes.")
            return body
    finally:
        await http.close()
