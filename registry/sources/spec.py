"""A bundle's configuration as a plain value, with its secrets in the clear."""

import re
from collections.abc import Mapping
from dataclasses import dataclass, field
from functools import cached_property, partial
from urllib.parse import urljoin, urlsplit

from yarl import URL

from registry.lib import addresses, limits
from registry.lib.jsontext import JsonObject
from registry.lib.ordinary_values import is_ordinary
from registry.outbound.api_keys import BEARER, spellings_of
from registry.outbound.http import basic_credentials
from registry.outbound.sandbox.settings import Sandbox
from registry.protocol import Era
from registry.protocol.failures import Unreachable
from registry.secrets.redaction import Redactor

DEFAULT_MAX_PROCESSES = 32
# The Accept header of a request for a document or an HTTP tool, unless the bundle sets its own.
ACCEPT_JSON_FIRST = "application/json, */*;q=0.5"


def default_key_header(kind: str) -> str:
    return "X-Tool-Server-API-Key" if kind == "manifest" else "Authorization"


@dataclass(frozen=True, repr=False)
class AuthSpec:
    """How to sign in to an upstream that takes OAuth, or a key from each user."""

    kind: str
    # What its credentials are stored under. It changes if they could be sent somewhere new.
    account: str
    # Where a person goes to connect.
    link: str
    issuer: str = ""
    client_id: str = ""
    client_secret: str = ""
    scopes: str = ""
    # `oauthOptions`, with the API's names.
    options: JsonObject = field(default_factory=dict)
    # Whose account lists the tools, where each user has their own.
    lister_id: int | None = field(default=None, compare=False)

    @property
    def is_personal(self) -> bool:
        return self.kind in ("per-user", "per-user-key")

    @property
    def is_unattended(self) -> bool:
        return self.kind == "client-credentials"


@dataclass(frozen=True, repr=False)
class BundleSpec:
    """All that a source needs to know of a bundle. It has no repr, which would show secrets."""

    bundle_id: str
    kind: str
    url: str = ""
    base_url: str = ""
    prefix: str = ""
    endpoints: Mapping[str, str] = field(default_factory=dict)
    # Which operations of an OpenAPI document become tools. Empty picks all.
    operations: Mapping[str, list[str]] = field(default_factory=dict)
    # An uploaded OpenAPI document has no URL. These are its hash and its first server's origin.
    document_digest: str = ""
    document_origin: str = ""
    # That document as JSON. Only a sync or a preview that is about to read it fills this in.
    document_json: str = ""
    api_key: str = ""
    api_key_header: str = ""
    # Whether the key goes where an OpenAPI document's security schemes say.
    api_key_as_declared: bool = True
    headers: Mapping[str, str] = field(default_factory=dict)
    command: tuple[str, ...] = ()
    env: Mapping[str, str] = field(default_factory=dict)
    cwd: str = ""
    sandbox: Sandbox | None = None
    max_processes: int = DEFAULT_MAX_PROCESSES
    transport: str = "auto"
    era: str = "auto"
    isolation: str = "caller"
    timeout: float = limits.DEFAULT_CALL_SECONDS
    max_concurrency: int | None = None
    # The entries of a custom bundle, by "tool", "prompt" and "resource".
    custom: Mapping[str, list[JsonObject]] = field(default_factory=dict)
    # The names in `headers` and `env` whose values are no secrets.
    plain_names: frozenset[str] = frozenset()
    # Values that are no secrets wherever they stand, such as the Test Bench's plain variables.
    plain_values: frozenset[str] = frozenset()
    # What the last sync found out, where the configuration says "auto".
    detected_transport: str = ""
    detected_eras: tuple[Era, ...] = ()
    auth: AuthSpec | None = None
    # The text of each secret file, encoded as in a URL, by the stand-in that is stored for it.
    file_texts: Mapping[str, str] = field(default_factory=dict)
    # Why a secret file cannot be used. Nothing may then be sent.
    fault: str = ""

    def require_secrets(self) -> None:
        if self.fault:
            raise Unreachable(self.fault, "authentication")

    def with_stand_ins(self, endpoint: str) -> str:
        """Replace each secret file's text by its stand-in, so a snapshot outlasts a rotation."""
        stand_ins = {text: stand_in for stand_in, text in self.file_texts.items()}
        if not stand_ins:
            return endpoint
        texts = re.compile("|".join(map(re.escape, sorted(stand_ins, key=len, reverse=True))))
        return addresses.masked(endpoint, partial(texts.sub, lambda match: stand_ins[match[0]]))

    @cached_property
    def request_headers(self) -> dict[str, str]:
        """The headers of every request to the upstream, with names in lower case."""
        return self.headers_without_key | (self.key_header(self.api_key) if self.api_key else {})

    @cached_property
    def headers_without_key(self) -> dict[str, str]:
        return {name.lower(): value for name, value in self.headers.items()}

    @property
    def has_user_keys(self) -> bool:
        return self.auth is not None and self.auth.kind == "per-user-key"

    @property
    def sends_key_as_declared(self) -> bool:
        """Whether an OpenAPI document's security schemes decide where the key goes."""
        return self.kind == "openapi" and self.api_key_as_declared and not self.api_key_header

    def key_header(self, key: str) -> dict[str, str]:
        name = (self.api_key_header or default_key_header(self.kind)).lower()
        return {name: BEARER.value_for(key) if name == "authorization" else key}

    def key_spellings(self, key: str) -> set[str]:
        """List the forms of a key, the bundle's or a user's, that a server may echo."""
        if self.sends_key_as_declared:
            return spellings_of(key)
        return {key, key.partition(" ")[2]}

    @cached_property
    def redactor(self) -> Redactor:
        header_secrets = {self.api_key} | self._secrets_among(self.headers)
        secrets = header_secrets | self._secrets_among(self.env) | self.key_spellings(self.api_key)
        if self.auth:
            secrets.add(self.auth.client_secret)
        # A server may echo "Bearer abc" without the scheme.
        secrets |= {value.partition(" ")[2] for value in header_secrets}
        for url in filter(None, [*self._own_urls, *self.endpoints.values()]):
            secrets |= addresses.secrets_in(url)
            if "@" in urlsplit(url).netloc:
                secrets.add(basic_credentials(URL(url)))
        # Redacting "false" would spoil every text that holds JSON.
        return Redactor(secrets - self.plain_values - {"false"})

    def _secrets_among(self, entries: Mapping[str, str]) -> set[str]:
        return {
            value
            for name, value in entries.items()
            if name not in self.plain_names and not is_ordinary(name, value)
        }

    def endpoint_url(self, endpoint: str) -> str:
        """Make an endpoint absolute: append a path to baseUrl, or else resolve it against url."""
        parts = urlsplit(endpoint)
        if not self.base_url or parts.scheme or parts.netloc:
            return urljoin(self.base_url or self.url, endpoint)
        base = urlsplit(self.base_url)
        return base._replace(
            path=f"{base.path.rstrip('/')}/{parts.path.lstrip('/')}",
            query="&".join(filter(None, (base.query, parts.query))),
        ).geturl()

    def endpoint_for(self, tool: str, own_endpoint: str | None) -> str | None:
        """Find the URL at which a tool is called. Returns None if it has none that is allowed.

        `own_endpoint` comes from the upstream's document, which must not be able to send the
        bundle's credentials to a new origin.
        """
        if own_endpoint:
            for stand_in, text in self.file_texts.items():
                own_endpoint = own_endpoint.replace(stand_in, text)
        if self.kind == "openapi":
            is_own = own_endpoint and addresses.origin(own_endpoint) in self._own_origins
            has_credentials = self.request_headers or self.auth
            # With no credentials to leak, a document may be kept apart from its API.
            return own_endpoint if is_own or not has_credentials else None
        try:
            url = self.endpoint_url(self.endpoints.get(tool) or own_endpoint or "")
        except ValueError:
            return None
        if addresses.url_problem(url):
            return None
        if tool in self.endpoints:
            return url
        return url if own_endpoint and addresses.origin(url) in self._own_origins else None

    @property
    def _own_urls(self) -> list[str]:
        tools = self.custom.get("tool", [])
        custom_endpoints = [tool["endpoint"] for tool in tools if "endpoint" in tool]
        return [self.url, self.base_url, *custom_endpoints]

    @cached_property
    def _own_origins(self) -> set[str]:
        return {addresses.origin(url) for url in self._own_urls if urlsplit(url).netloc}
