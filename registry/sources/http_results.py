"""Turning the HTTP response to a tool's request into the redacted result of tools/call."""

import json
from typing import Any

from registry.lib import jsontext
from registry.lib.documents import InvalidDocument, decode_text
from registry.lib.jsontext import JsonObject
from registry.lib.large_json import reading
from registry.lib.large_json.packed import PackedText, is_object
from registry.outbound import redirects
from registry.outbound.challenges import missing_scopes, scopes_phrase
from registry.outbound.http import Response
from registry.protocol import retry_after, tool_error
from registry.sources import body_types
from registry.sources.api_errors import (
    MAX_ERROR_BYTES,
    api_message,
    is_login_form,
    rpc_error_message,
)
from registry.sources.file_blocks import SecretInArchive, file_blocks, is_media
from registry.sources.large_results import as_utf8, fits_encoding, packed_text
from registry.sources.spec import BundleSpec

# A JSON-RPC error has few members, so a packed object with more parts than this is data.
MAX_PARTS_OF_AN_ERROR = 8


def has_succeeded(response: Response) -> bool:
    is_unchanged = response.status == 304 and response.method in redirects.READ_METHODS
    return 200 <= response.status < 300 or is_unchanged


class ResultBuilder:
    """Builds the results of one bundle's HTTP tools."""

    def __init__(self, spec: BundleSpec, *, is_rest_api: bool) -> None:
        self._spec = spec
        self._is_rest_api = is_rest_api

    async def build(self, response: Response, body: bytes, *, follows_post: bool) -> JsonObject:
        """Build a result. `follows_post` says that a POST got a 303, and this answers its GET."""
        if not has_succeeded(response):
            return await self._failure(response, body, follows_post=follows_post)
        if follows_post and is_login_form(response, body):
            return tool_error(
                f"{self._answered(303)} and led to a login page, so the call may not have run."
            )
        try:
            return await self._success(response, body)
        except SecretInArchive:
            return tool_error(
                f"{self._answered(response.status)}, so the call has run. Its reply is withheld, "
                "since it is an archive that holds one of the bundle's secrets."
            )

    def _answered(self, status: int) -> str:
        return f"The bundle '{self._spec.bundle_id}' answered HTTP {status}"

    async def _success(self, response: Response, body: bytes) -> JsonObject:
        if not body:
            if response.status == 304:
                return _text_result("Not modified (HTTP 304).")
            return _text_result(f"Done (HTTP {response.status})." if self._is_rest_api else "")
        if is_media(response) or body_types.is_file(response, body):
            return await self._with_file(_text_result(""), response, body)
        if len(body) > reading.SMALL_BYTES:
            result = await self._from_large_json(body)
        else:
            result = self._from_json(body)
        return result or await self._from_text(response, body)

    def _from_json(self, body: bytes) -> JsonObject | None:
        try:
            text = decode_text(body)
            value = jsontext.parse(text)
        except (InvalidDocument, jsontext.InvalidJson):
            return None
        result = self._rpc_error(value) or _text_result(text, value)
        return dict(self._spec.redactor.reply(result))

    async def _from_large_json(self, body: bytes) -> JsonObject | None:
        redact = self._spec.redactor.large_reply
        encoding = json.detect_encoding(body)
        try:
            value = await redact(await reading.read_packed(await as_utf8(body, encoding)))
        except (UnicodeError, jsontext.InvalidJson):
            return None
        if is_object(value) and len(value.parts) <= MAX_PARTS_OF_AN_ERROR:
            members = await reading.unpack_top_level(value)
            members["error"] = await reading.unpack(members.get("error"))
            if error := self._rpc_error(members):
                return error
        return _text_result(await redact(await packed_text(body, encoding)), value)

    def _rpc_error(self, value: Any) -> JsonObject | None:
        # In a REST API, {"id": 7, "error": {…}} is the record of something that failed.
        message = rpc_error_message(value, needs_version=self._is_rest_api)
        return tool_error(message) if message else None

    async def _from_text(self, response: Response, body: bytes) -> JsonObject:
        """Read a body that is not JSON. If decoding it loses bytes, it is attached as a file."""
        encoding = body_types.text_encoding(response, body)
        is_exact = encoding is not None and await fits_encoding(body, encoding)
        if encoding is None or not (is_exact or body_types.is_labelled_text(response)):
            return await self._with_file(_text_result(""), response, body)
        redactor = self._spec.redactor
        if len(body) > reading.SMALL_BYTES:
            result = _text_result(await redactor.large_reply(await packed_text(body, encoding)))
        else:
            result = _text_result(redactor.reply(body.decode(encoding, errors="replace")))
        return result if is_exact else await self._with_file(result, response, body)

    async def _with_file(self, result: JsonObject, response: Response, body: bytes) -> JsonObject:
        result["content"] += await file_blocks(response, body, self._spec.redactor)
        return result

    async def _failure(self, response: Response, body: bytes, *, follows_post: bool) -> JsonObject:
        redactor = self._spec.redactor
        message = await api_message(response, body, redactor)
        detail = message
        if detail is None:
            detail = f"a binary body ({redactor.reply(body_types.file_type(response, body))})"
        if (scopes := missing_scopes(response)) is not None:
            detail = f"it needs {redactor.reply(scopes_phrase(scopes))}. {detail}".rstrip()
        cause = self._status_sentence(response, follows_post=follows_post)
        if detail:
            cause += f": {detail}"
        seconds = retry_after.seconds_in(response.headers)
        result = retry_after.tool_error(cause + retry_after.clause(seconds), seconds)
        if message is None and len(body) < MAX_ERROR_BYTES:
            try:
                return await self._with_file(result, response, body)
            except SecretInArchive:
                result["content"][0]["text"] += ". It is withheld, since it holds a secret."
        return result

    def _status_sentence(self, response: Response, *, follows_post: bool) -> str:
        if follows_post:
            return (
                f"{self._answered(303)}, so the call has probably run and should not be repeated. "
                f"Reading its result failed with HTTP {response.status}"
            )
        answered = self._answered(response.status)
        if response.status not in redirects.STATUSES or response.method in redirects.READ_METHODS:
            return answered
        outcome = "has not run" if response.status in (307, 308) else "may have run"
        return f"{answered}. The redirect was not followed, and the {response.method} {outcome}"


def _text_result(text: str | PackedText, value: Any = None) -> JsonObject:
    result: JsonObject = {"content": [{"type": "text", "text": text}] if text else []}
    if is_object(value):
        result["structuredContent"] = value
    result["isError"] = False
    return result
