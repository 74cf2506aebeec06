"""Deciding what a trace shows of each request and answer.

An upstream names most of these URLs, and could name a page of the company's network. So an answer
is never shown as it came: only OAuth's own members are, and only from the document that the step
asked for or from an OAuth error. Secrets are taken out by name and by value, before any cut.
"""

import re
from base64 import b64decode
from collections.abc import Iterable, Mapping
from typing import Any
from urllib.parse import parse_qsl, unquote, urlsplit

from registry.credentials.trace.recording import Recording
from registry.credentials.trace.steps import Exchange, Message, StepName
from registry.lib import addresses, jsontext
from registry.outbound.challenges import parse_challenge
from registry.protocol import is_list_of_strings
from registry.secrets.redaction import REDACTED, Redactor

# Enough for Entra's descriptions, which end with the IDs that its support asks for.
MAX_VALUE_LENGTH = 700
MAX_NAME_LENGTH = 60
# The characters of all fields of one message.
MAX_MESSAGE_LENGTH = 4000

_SECRET_MEMBERS = frozenset(
    """access_token assertion client_assertion client_secret code code_verifier id_token
    refresh_token registration_access_token state""".split()  # noqa: SIM905
)
_ERROR_CODE = re.compile(r"[A-Za-z_]{1,48}")
_ERROR_MEMBERS = ("error", "error_description", "error_uri")
_CHALLENGE_PARAMS = ("resource_metadata", "scope", *_ERROR_MEMBERS)
_CALLBACK_PARAMS = ("code", "state", "iss", "scope")
_DOCUMENT_MEMBERS: dict[StepName, str] = {
    "Resource metadata": "resource authorization_servers scopes_supported bearer_methods_supported",
    "Server metadata": """issuer authorization_endpoint token_endpoint registration_endpoint
        revocation_endpoint code_challenge_methods_supported grant_types_supported
        response_types_supported token_endpoint_auth_methods_supported scopes_supported
        client_id_metadata_document_supported authorization_response_iss_parameter_supported""",
    "Registration": """client_id client_secret client_secret_expires_at registration_access_token
        token_endpoint_auth_method redirect_uris grant_types scope""",
    "Token": "access_token token_type expires_in refresh_token id_token scope",
}


def query_of(url: str) -> dict[str, str]:
    # Some sign-in pages take their parameters after a "#".
    return dict(parse_qsl(url.partition("?")[2]))


class Wording:
    """Words the messages of one attempt, knowing every secret that has passed in it."""

    def __init__(
        self, redactor: Redactor, recordings: Iterable[Recording], browser_url: str = ""
    ) -> None:
        secrets = _secrets_among(query_of(browser_url))
        for recording in recordings:
            secrets |= _secrets_among(recording.sent) | _secrets_among(recording.received)
            secrets |= _secrets_in_basic(recording.authorization)
        self._redactor = redactor.including(frozenset(secrets))

    def text(self, text: str, length: int = MAX_VALUE_LENGTH) -> str:
        text = self._redactor.text(text)
        return text if len(text) <= length else f"{text[:length]}…"

    def url(self, url: str) -> str:
        return self.text(addresses.masked(url) if not addresses.url_problem(url) else url)

    def exchange(self, recording: Recording) -> Exchange:
        sent = dict(recording.sent)
        if recording.step == "Challenge":
            sent = {"method": sent.get("method")}
        if recording.authorization:
            sent["Authorization header"] = f"{recording.authorization.split()[0]} {REDACTED}"
        request = self._message(f"{recording.method} {self.url(recording.url)}", sent)
        return Exchange(request, self._answer(recording))

    def authorization_request(self, url: str) -> Message:
        return self._message(f"The browser opens {self.text(url.partition('?')[0])}", query_of(url))

    def callback(self, url: str, *, is_from_issuer: bool) -> Message:
        """Word the browser's return. An error in another issuer's name must not be shown."""
        query = query_of(url)
        names = (*_CALLBACK_PARAMS, *_ERROR_MEMBERS) if is_from_issuer else _CALLBACK_PARAMS
        shown = _only(query, names)
        line = f"The browser comes back to {self.text(urlsplit(url).path)}"
        return self._message(line, shown, len(query) - len(shown))

    def _answer(self, recording: Recording) -> Message:
        if recording.failure:
            return Message(self.text(recording.failure))
        if not recording.status:
            return Message("No answer came in time.")
        line = f"HTTP {recording.status}"
        if recording.redirected_to:
            line += f" from {self.text(recording.redirected_to)}, after a redirect"
        received = recording.received
        shown: dict[str, Any] = {}
        if recording.has_document:
            shown = _only(received, _DOCUMENT_MEMBERS[recording.step].split())
        elif _is_oauth_error(received):
            shown = _only(received, _ERROR_MEMBERS)
        left_out = len(received) - len(shown)
        note = ""
        if recording.body and not shown:
            note = (
                "The body is not shown, since it is neither an OAuth document nor an OAuth error."
            )
        challenge = parse_challenge(recording.challenge, recording.url)
        if challenge and recording.step == "Challenge":
            shown |= _only(challenge.params, _CHALLENGE_PARAMS)
        return self._message(line, shown, left_out, note)

    def _message(
        self, line: str, members: Mapping[str, Any], left_out: int = 0, note: str = ""
    ) -> Message:
        fields = {}
        room = MAX_MESSAGE_LENGTH
        for name, value in members.items():
            shown_name = self.text(name, MAX_NAME_LENGTH)
            shown_value = REDACTED if name in _SECRET_MEMBERS else self._value(value)
            room -= len(shown_name) + len(shown_value)
            if room >= 0:
                fields[shown_name] = shown_value
            else:
                left_out += 1
        if left_out and not note:
            note = f"{left_out} more {'member is' if left_out == 1 else 'members are'} not shown."
        return Message(line, fields, note)

    def _value(self, value: Any) -> str:
        if value and is_list_of_strings(value):
            return self.text(", ".join(value))
        if isinstance(value, str):
            return self.text(value)
        return self.text(jsontext.to_text(self._redactor.record(value)))


def _only(members: Mapping[str, Any], names: Iterable[str]) -> dict[str, Any]:
    return {name: members[name] for name in names if name in members}


def _is_oauth_error(body: Mapping[str, Any]) -> bool:
    """Many other APIs have an `error` too, with a sentence or an object in it."""
    error = body.get("error")
    return isinstance(error, str) and _ERROR_CODE.fullmatch(error) is not None


def _secrets_among(members: Mapping[str, Any]) -> set[str]:
    values = _only(members, _SECRET_MEMBERS).values()
    return {value for value in values if isinstance(value, str)}


def _secrets_in_basic(header: str) -> set[str]:
    scheme, _, encoded = header.partition(" ")
    if scheme != "Basic":
        return {encoded}
    return {encoded, unquote(b64decode(encoded).decode().partition(":")[2])}
