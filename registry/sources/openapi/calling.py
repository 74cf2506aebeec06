"""Calling tools that are OpenAPI operations."""

from functools import cached_property

from registry.lib.jsontext import JsonObject
from registry.outbound.api_keys import ApiKey, KeyPlace
from registry.sources.base import Item, Peer
from registry.sources.http_tools import HttpTools, ToolRequest
from registry.sources.openapi.requests import build_request, empty_form_members, unused_arguments
from registry.sources.replies import excerpt

_UNUSED = "The operation has no such arguments, so these are not sent"
_EMPTY = "A form cannot hold an empty list or object, so these are not sent"


class OperationTools(HttpTools):
    is_rest_api = True

    async def call(self, tool: Item, arguments: JsonObject, peer: Peer) -> JsonObject:
        result = await super().call(tool, arguments, peer)
        spellings = tool.body.get("otherSpellings", {})
        listed = {spellings.get(name, name): value for name, value in arguments.items()}
        recipe = tool.body["request"]
        # Programs written for release 1 may send these, so they are no error.
        for note, names in (
            (_UNUSED, unused_arguments(recipe, listed)),
            (_EMPTY, empty_form_members(recipe, listed)),
        ):
            if names:
                text = f"{note}: {excerpt(', '.join(names), self._spec.redactor)}."
                result["content"].append({"type": "text", "text": text})
        return result

    def _build_request(self, tool: Item, endpoint: str, arguments: JsonObject) -> ToolRequest:
        recipe = tool.body["request"]
        if "keyPlace" not in tool.body or not self._spec.sends_key_as_declared:
            return build_request(recipe, endpoint, self._headers, arguments)
        stated = tool.body["keyPlace"]
        key = ApiKey(KeyPlace(**stated) if stated else None, self._spec.api_key)
        request = build_request(recipe, endpoint, self._headers_without_key, arguments)
        return request._replace(key=key)

    @cached_property
    def _headers_without_key(self) -> dict[str, str]:
        others = {name: value for name, value in self._headers.items() if name != "authorization"}
        return self._spec.headers_without_key | others
