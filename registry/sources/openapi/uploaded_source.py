"""The source of a bundle whose OpenAPI document was uploaded, and so is fetched from nowhere."""

import asyncio

from yarl import URL

from registry.lib.waiting import working
from registry.protocol.failures import HttpRefusal
from registry.sources.base import Discovery
from registry.sources.document_versions import DocumentVersion
from registry.sources.openapi.source import OpenApiSource, discover_document
from registry.sources.spec import BundleSpec
from registry.sources.time_limits import time_limit

# With these, a proxy says that the API behind it does not answer.
_UNAVAILABLE = (502, 503, 504)


def _version_of(spec: BundleSpec) -> str:
    digest = spec.document_digest.encode()
    return DocumentVersion.of(digest, "", OpenApiSource.reader_version).as_text()


def needs_document(spec: BundleSpec, etag: str) -> bool:
    """Whether `discover(etag)` will read `spec.document_json`."""
    return bool(spec.document_digest) and _version_of(spec) != etag


class UploadedOpenApiSource(OpenApiSource):
    async def discover(self, etag: str = "") -> Discovery:
        if not needs_document(self.spec, etag):
            return Discovery(None, etag=etag)
        body = self.spec.document_json.encode()
        with working():
            discovery = await asyncio.to_thread(discover_document, body, self.spec)
        discovery.etag = _version_of(self.spec)
        return discovery

    async def check(self, etag: str = "") -> None:
        """Ask whether anything answers at the API's address. A 401 or a 404 is an answer.

        No operation is safe to call unasked, and no credential is needed to get a refusal.
        """
        url = URL(self.spec.base_url or self.spec.document_origin).with_user(None).with_query(None)
        http = self.outbound.http.without_account()
        async with time_limit(self.spec.timeout), http.request("GET", url, {}) as response:
            if response.status in _UNAVAILABLE:
                raise HttpRefusal(response.status)
