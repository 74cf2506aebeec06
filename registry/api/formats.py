"""The API's parser and renderer. It reads and writes JSON, and nothing else."""

from collections.abc import Mapping
from typing import IO, Any

from rest_framework import exceptions, negotiation, parsers, renderers
from rest_framework.request import Request

from registry.lib import jsontext
from registry.lib.documents import InvalidDocument, decode_text


class JsonParser(parsers.BaseParser):
    media_type = "application/json"

    def parse(
        self,
        stream: IO[Any],
        media_type: str | None = None,
        parser_context: Mapping[str, Any] | None = None,
    ) -> Any:
        try:
            return jsontext.parse(decode_text(stream.read()))
        except (InvalidDocument, jsontext.InvalidJson) as error:
            raise exceptions.ParseError(f"The body is {error}.") from None


class JsonRenderer(renderers.BaseRenderer):
    media_type = "application/json"
    format = "json"
    charset = None

    def render(
        self,
        data: Any,
        accepted_media_type: str | None = None,
        renderer_context: Mapping[str, Any] | None = None,
    ) -> bytes:
        return b"" if data is None else jsontext.encode(data)


class AlwaysJson(negotiation.DefaultContentNegotiation):
    def select_renderer(
        self, request: Request, renderers: Any, format_suffix: str | None = None
    ) -> tuple[renderers.BaseRenderer, str]:
        return renderers[0], renderers[0].media_type
