"""Finding an API's own message in the body of its error reply, for an agent to read."""

import asyncio
import json
import re
from collections.abc import Iterator
from html.parser import HTMLParser
from http.client import responses
from typing import Any

from registry.lib import jsontext, limits
from registry.lib.large_json import reading
from registry.outbound.challenges import challenge_in
from registry.outbound.http import Response
from registry.protocol import as_object
from registry.secrets.redaction import Redactor
from registry.sources import body_types
from registry.sources.large_results import as_utf8
from registry.sources.replies import CUT_MARGIN, READ_BYTES, html_page

MAX_ERROR_LENGTH = 4000
# At most this much of an error's body is read.
MAX_ERROR_BYTES = limits.MIB
MAX_MESSAGES = 20
MAX_MESSAGE_DEPTH = 6

# The members in which APIs put their messages, and those that hold such members.
_MESSAGE_NAME = re.compile(r"title|details?|msg|reason|.*(message|description|error)s?", re.I)
_DESCRIPTION_IN_CHALLENGE = re.compile(r'error_description="([^"]*)"')
_PASSWORD_FIELD = re.compile(rb"""type\s*=\s*["']?password""", re.I)


def rpc_error_message(value: Any, *, needs_version: bool = False) -> str | None:
    """Find the message of a body that is a JSON-RPC error. Returns None for any other body.

    Ordinary data may have a member "error" too. So the body must also have "jsonrpc", or else,
    unless `needs_version` is set, nothing but an ID and an error with a numeric code.
    """
    body = as_object(value)
    error = as_object(body.get("error"))
    is_bare_error = body.keys() <= {"id", "error"} and type(error.get("code")) is int
    if error and ("jsonrpc" in body or (is_bare_error and not needs_version)):
        return str(error.get("message") or jsontext.to_text(error))
    return None


def is_login_form(response: Response, body: bytes) -> bool:
    return bool(html_page(response, body) and _PASSWORD_FIELD.search(body[:READ_BYTES]))


async def api_message(response: Response, body: bytes, redactor: Redactor) -> str | None:
    """Give the redacted message, or "" if there is none. Returns None if the body is binary."""
    if not body.strip():
        return str(redactor.reply(_message_in_headers(response)))
    encoding: str = json.detect_encoding(body)
    try:
        value = await reading.parse(await as_utf8(body, encoding))
    except (UnicodeError, jsontext.InvalidJson):
        value = None
        stated = body_types.text_encoding(response, body)
        if stated is None or body_types.is_file(response, body):
            return None
        encoding = stated
    text: str = redactor.reply(body[:READ_BYTES].decode(encoding, errors="replace"))
    if len(body) >= READ_BYTES:
        text = text[:-CUT_MARGIN]
    if value is not None:
        text = _with_message_first(value, text, redactor)
    elif page := html_page(response, body):
        kind = page if is_login_form(response, body) else "an HTML page"
        words = await asyncio.to_thread(_words_in_markup, text, redactor)
        text = f"{kind}: {words}" if words else kind
    elif len(text) > MAX_ERROR_LENGTH and text.lstrip().startswith("<"):
        text = await asyncio.to_thread(_words_in_markup, text, redactor)
    return text if len(text) <= MAX_ERROR_LENGTH else f"{text[:MAX_ERROR_LENGTH]}… [cut]"


def _message_in_headers(response: Response) -> str:
    if match := _DESCRIPTION_IN_CHALLENGE.search(challenge_in(response)):
        return match[1]
    reason = response.reason or ""
    return "" if reason.lower() == responses.get(response.status, "").lower() else reason


def _with_message_first(value: Any, text: str, redactor: Redactor) -> str:
    """Show JSON as it came. If it is so long that it will be cut, put its messages before it."""
    if (message := rpc_error_message(value)) and value["error"].keys() <= {"code", "message"}:
        return str(redactor.reply(message))
    if len(text) <= MAX_ERROR_LENGTH:
        return text
    messages: dict[str, None] = {}
    for message in _messages_in(value, MAX_MESSAGE_DEPTH):
        messages[redactor.reply(message)] = None
        if len(messages) == MAX_MESSAGES:
            break
    return f"{'; '.join(messages)}\n{text}" if messages else text


def _messages_in(value: Any, depth: int) -> Iterator[str]:
    if isinstance(value, str):
        yield value
    elif depth and isinstance(value, list):
        for item in value[:MAX_MESSAGES]:
            yield from _messages_in(item, depth - 1)
    elif depth and isinstance(value, dict):
        named = [member for name, member in value.items() if _MESSAGE_NAME.fullmatch(name[-50:])]
        # An object's own message comes before those of its parts.
        for member in sorted(named, key=lambda member: not isinstance(member, str)):
            yield from _messages_in(member, depth - 1)


class _TextCollector(HTMLParser):
    """Collects the text that a reader of HTML or XML would see."""

    def __init__(self) -> None:
        super().__init__()
        self.texts: list[str] = []
        self._is_hidden = False

    def handle_starttag(self, tag: str, attrs: Any) -> None:
        self._is_hidden = tag in ("script", "style")
        self.texts.append(" ")

    def handle_endtag(self, tag: str) -> None:
        self._is_hidden = False
        self.texts.append(" ")

    def handle_data(self, data: str) -> None:
        if not self._is_hidden:
            self.texts.append(data)


def _words_in_markup(markup: str, redactor: Redactor) -> str:
    collector = _TextCollector()
    # Some versions of the parser drop a CDATA section, and raise at a malformed one.
    collector.feed(markup.replace("<![CDATA[", "").replace("]]>", "").replace("<![", "<!"))
    collector.close()
    # Redacted again, since character references may have hidden a secret.
    return " ".join(redactor.reply("".join(collector.texts)).split())
