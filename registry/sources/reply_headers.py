"""Passing an HTTP reply's headers on to the agent: as a last text block, and in `_meta`.

The first block and `structuredContent` stay the body's alone, since programs parse them.
"""

import re
from urllib.parse import unquote, unquote_plus

from registry.lib.jsontext import JsonObject
from registry.outbound.http import Response
from registry.protocol import as_object, retry_after
from registry.secrets.redaction import REDACTED, Redactor
from registry.sources.http_results import has_succeeded

# The name of the status and the headers in a tool result's `_meta`.
MEMBER = "toolwharf/http"
# The limit for all values of one header together.
MAX_HEADER_LENGTH = 16_384

_HEADERS = ("Location", "Link", "Retry-After")
# The headers are all that a HEAD asks for.
_HEADERS_OF_HEAD = (*_HEADERS, "Content-Type", "Content-Length", "ETag", "Last-Modified")
_SEE_OTHER = "The POST got HTTP 303. This is the reply to GET"
_QUERY_VALUE = re.compile(r"(?<==)[^&#>\s]+")
_LINK = re.compile(r'<([^<>]*)>((?:"[^"]*"|[^",<])*)')
_LINK_PARAMETER = re.compile(r';\s*([\w*-]+)\s*=\s*(?:"([^"]*)"|([^;\s]*))')


def add_headers(
    result: JsonObject, response: Response, redactor: Redactor, *, read_from: str = ""
) -> JsonObject:
    """Add the headers that tell an agent where and when to go on, if the response has any.

    `read_from` is where a 303 sent the portal for this response.
    """
    names = _HEADERS_OF_HEAD if response.method == "HEAD" else _HEADERS
    headers = {
        name: _redacted(", ".join(response.headers.getall(name)), redactor)
        for name in names
        if name in response.headers
    }
    seconds = retry_after.seconds_in(response.headers)
    if seconds is not None:
        result["_meta"] = {retry_after.MEMBER: seconds}
        if not has_succeeded(response):
            # The error's own text has the wait.
            del headers["Retry-After"]
    if not headers and not read_from:
        return result
    details: JsonObject = {
        "status": response.status,
        "headers": {name.lower(): value for name, value in headers.items()},
    }
    if "Link" in headers:
        details["links"] = _links_by_relation(headers["Link"])
    lines = [f"{name}: {value}" for name, value in headers.items()]
    if read_from:
        details["seeOther"] = _redacted(read_from, redactor)
        lines.insert(0, f"{_SEE_OTHER} {details['seeOther']}")
    result["content"].append({"type": "text", "text": "\n".join(lines)})
    result.setdefault("_meta", {})[MEMBER] = details
    return result


def is_header_block(block: JsonObject, result: JsonObject) -> bool:
    """Whether this block of the result is the one that add_headers() made."""
    if MEMBER not in as_object(result.get("_meta")):
        return False
    starts = (_SEE_OTHER, *(f"{name}: " for name in _HEADERS_OF_HEAD))
    return str(block.get("text")).startswith(starts)


def _redacted(value: str, redactor: Redactor) -> str:
    """Redact a header. A URL in it may repeat a key from the query, encoded in the API's way."""

    def without_secret(match: re.Match[str]) -> str:
        # In a link to a sign-in page, the request's whole URL is encoded once more.
        for decoded in (unquote(match[0]), unquote_plus(match[0]), unquote(unquote(match[0]))):
            # A whole value that equals a secret is no coincidence, so even a short one counts.
            if redactor.for_pages(decoded) == REDACTED or redactor.reply(decoded) != decoded:
                return REDACTED
        return match[0]

    value = value.encode(errors="surrogateescape").decode(errors="replace")
    value = _QUERY_VALUE.sub(without_secret, redactor.reply(value))
    return value if len(value) <= MAX_HEADER_LENGTH else f"{value[:MAX_HEADER_LENGTH]}…"


def _links_by_relation(header: str) -> dict[str, str]:
    """Map each relation, such as "next", to its first link.

    aiohttp's `links` would resolve and encode the URLs anew, from a header that is not redacted.
    """
    links: dict[str, str] = {}
    for url, parameters in _LINK.findall(header):
        for name, quoted, bare in _LINK_PARAMETER.findall(parameters):
            if name.lower() == "rel":
                for relation in (quoted or bare).lower().split():
                    links.setdefault(relation, url)
    return links
