"""Describing, in an error message, an HTTP reply that is not what was asked for."""

import re
from contextlib import suppress

from registry.lib import jsontext
from registry.outbound import redirects
from registry.outbound.challenges import missing_scopes, scopes_phrase
from registry.outbound.http import Response
from registry.protocol import as_object
from registry.secrets.redaction import Redactor

# Only this much of a body is looked at for an explanation.
READ_BYTES = 128 * 1024
# A cut may leave half a secret, which the redactor no longer finds. So this many characters before
# a cut are redacted, but never shown.
CUT_MARGIN = 16_384

_HTML = re.compile(r"\s*<(!doctype|html|head|body|!--|meta|form|script)", re.I)
_LOGIN = re.compile(r"log ?-?in|sign ?-?(in|on)|password|sso", re.I)


def html_page(response: Response, body: bytes) -> str | None:
    """Say what kind of HTML page the body is. Returns None if it is not HTML."""
    text = body[:READ_BYTES].decode("utf-8-sig", errors="replace")
    is_labelled = response.content_type == "text/html" and text.lstrip().startswith("<")
    if not is_labelled and not _HTML.match(text):
        return None
    return "an HTML login page" if _LOGIN.search(text) else "an HTML page, perhaps a login page"


def excerpt(text: str, redactor: Redactor, length: int = 300) -> str:
    """Shorten text to one line without secrets."""
    text = " ".join(redactor.text(text[: length + CUT_MARGIN]).split())
    return text if len(text) <= length else f"{text[:length]}…"


def error_detail(response: Response, body: bytes, redactor: Redactor) -> str:
    """Summarize the body of an error reply. Returns "" if it explains nothing."""
    if (scopes := missing_scopes(response)) is not None:
        return excerpt(f"it needs {scopes_phrase(scopes)}", redactor)
    if response.status in redirects.STATUSES and "Location" in response.headers:
        # The query is left out, since a login page's has tokens of its own.
        place = excerpt(response.headers["Location"].partition("?")[0], redactor)
        return f"it redirects to {place}, but the portal does not repeat a {response.method} there"
    if page := html_page(response, body):
        return page if response.status in (401, 403) else ""
    text = body[:READ_BYTES].decode(errors="replace")
    with suppress(jsontext.InvalidJson):
        message = as_object(as_object(jsontext.parse(text)).get("error")).get("message")
        if isinstance(message, str):
            text = message
    return excerpt(text, redactor)
