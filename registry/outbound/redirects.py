"""Which redirects are followed, and with which method, headers and body.

A write is sent again only where the redirect shows that it has not run. It is never replaced by
a read, except that the result of a POST is fetched from where a 303 says it is.
"""

import re
from contextlib import suppress
from typing import NamedTuple

from aiohttp import ClientResponse
from multidict import CIMultiDict
from yarl import URL

from registry.outbound.api_keys import ApiKey
from registry.protocol.failures import InvalidReply

STATUSES = (301, 302, 303, 307, 308)
READ_METHODS = ("GET", "HEAD", "OPTIONS", "TRACE")

# Any other header could hold a credential.
_HEADERS_FOR_ANY_ORIGIN = ("accept", "content-type")
_FORM = "application/x-www-form-urlencoded"
_PRINTABLE_ASCII = re.compile(r"[!-~]*")


class Outgoing(NamedTuple):
    """A request, in the parts that a redirect may change."""

    method: str
    url: URL
    headers: CIMultiDict[str]
    body: bytes | None
    key: ApiKey | None


def next_request(sent: Outgoing, response: ClientResponse) -> Outgoing | None:
    """Make the request that follows a redirect. Returns None if it may not be followed."""
    _, url, headers, body, key = sent
    target = _target_of(url, response.headers["Location"])
    # With the key in both URLs, it makes no difference whether the Location repeats it.
    compared = key.added_to(target, headers)[0] if key else target
    content_type = headers.get("content-type", "") if body else ""
    method = next_method(sent.method, response.status, url, compared, content_type)
    if method is None:
        return None
    if not is_same_origin(url, target):
        headers = CIMultiDict(
            (name, headers[name]) for name in _HEADERS_FOR_ANY_ORIGIN if name in headers
        )
        if key:
            target, key = key.removed_from(target), None
    if response.status == 303:
        body = None
        headers.popall("content-type", None)
    return Outgoing(method, target, headers, body, key)


def _target_of(url: URL, location: str) -> URL:
    """Resolve a Location. Its percent-encoding is kept, since a signature may cover it."""
    with suppress(ValueError):
        target = url.join(URL(location))
        if target.scheme in ("http", "https") and target.host and target.port:
            if not _PRINTABLE_ASCII.fullmatch(location):
                return target.with_user(None)
            exact = url.join(URL(location, encoded=True))
            return URL(f"{target.origin()}{exact.raw_path_qs}", encoded=True)
    raise InvalidReply("it redirected to something that is not an HTTP URL")


def is_same_origin(url: URL, other: URL) -> bool:
    return (url.scheme, url.host, url.port) == (other.scheme, other.host, other.port)


def next_method(method: str, status: int, url: URL, target: URL, content_type: str) -> str | None:
    """Choose the method of the request to the target. Returns None if none may be sent."""
    if method in READ_METHODS:
        return "GET" if status == 303 and method != "HEAD" else method
    if status == 303:
        return "GET" if method == "POST" else None
    # Many servers mean "done, see there" by a 301 or 302, so a second write could run too.
    if status in (301, 302) and not _is_same_resource(url, target):
        return None
    return method if _may_take_body(url, target, content_type) else None


def _is_same_resource(url: URL, target: URL) -> bool:
    """Whether the target differs, but only in its origin or in a slash at the end of its path."""
    if url.path.rstrip("/") != target.path.rstrip("/") or url.query != target.query:
        return False
    return url.path != target.path or not is_same_origin(url, target)


def _may_take_body(url: URL, target: URL, content_type: str) -> bool:
    if is_same_origin(url, target):
        return True
    if url.scheme != target.scheme and url.host == target.host and target.scheme == "https":
        return True
    is_downgrade = url.scheme == "https" and target.scheme == "http"
    # OAuth's requests are forms, with a client's secret or a token among their fields.
    return not is_downgrade and not content_type.lower().startswith(_FORM)
