"""Clients that do not register, since their ID is the URL of a document with their metadata."""

import asyncio
from typing import Any
from urllib.parse import urlsplit

from django.conf import settings
from django.core.cache import cache
from oauth2_provider.cimd import CIMDError, is_cimd_client_id
from oauth2_provider.settings import oauth2_settings
from yarl import URL

from portal.oauth.client_metadata import MAX_METADATA_BYTES, parse_metadata
from portal.oauth.refusals import quoted
from registry.directory.published import hash_key
from registry.events.refusals import log_refusal
from registry.lib import addresses
from registry.lib.jsontext import JsonObject
from registry.lib.threads import run_async
from registry.outbound.http import Http
from registry.protocol.failures import UpstreamFailure

# A user waits at the consent page meanwhile.
DOCUMENT_SECONDS = 5
# So that a client's change of its document takes effect within the hour.
DOCUMENT_KEPT_SECONDS = 3600
# The size of the toolkit's column.
MAX_ID_LENGTH = 255


class OnlyAtConsent:
    """Allows a fetch only at the consent page, so that only a signed-in user can cause one."""

    def has_permission(self, request: Any, client_id: str) -> bool:
        return urlsplit(str(request.uri)).path.endswith("/oauth/authorize")


class DocumentFetcher:
    """Fetches a document with the portal's own HTTP client, and so behind the address guard."""

    def fetch(self, client_id: str) -> tuple[JsonObject, int]:
        """Return the client's metadata, and the seconds for which it may be kept."""
        try:
            return _read(client_id), DOCUMENT_KEPT_SECONDS
        except ValueError as error:
            cause = detail = str(error)
        except (UpstreamFailure, TimeoutError) as error:
            # What the portal's network is like is not for every user to know.
            cause = "It could not be fetched. The portal's log says why."
            detail = str(error) or f"It did not arrive within {DOCUMENT_SECONDS} s."
        log_refusal(
            "the fetch of clients' documents",
            f"The client document {quoted(client_id)} is refused: {detail}",
        )
        # The toolkit drops the cause, and does not fetch again for this long.
        cache.set(_cause_key(client_id), cause, oauth2_settings.CIMD_FAILURE_BACKOFF_SECONDS + 1)
        raise CIMDError(cause)


def why_unknown(client_id: str) -> str:
    """Say why the toolkit has found no client with this ID."""
    if not is_cimd_client_id(client_id):
        return "No client is registered with this client_id."
    cause = cache.get(_cause_key(client_id), "It could not be read just now. Try again.")
    return f"The client's metadata document is refused. {cause}"


def _cause_key(client_id: str) -> str:
    return f"client-document:{hash_key(client_id)}"


def _read(client_id: str) -> JsonObject:
    parts = urlsplit(client_id)
    if addresses.url_problem(client_id) or parts.username or not parts.path.strip("/"):
        raise ValueError("A client's ID must be a URL with a path, and with no user name.")
    if len(client_id) > MAX_ID_LENGTH:
        raise ValueError(f"A client's ID can have at most {MAX_ID_LENGTH} characters.")
    # Anyone can read the document, so its client cannot have a secret.
    metadata = parse_metadata(run_async(_download(client_id)), ["none"])
    if metadata.get("client_id") != client_id:
        raise ValueError("Its client_id is not its own URL.")
    if "client_secret" in metadata or "client_secret_expires_at" in metadata:
        raise ValueError("It must have no client_secret or client_secret_expires_at.")
    return metadata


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
