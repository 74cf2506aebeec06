"""The test API's calls: calling a tool, reading a resource and getting a prompt."""

from typing import ClassVar

from django.http.response import HttpResponseBase
from drf_spectacular.utils import extend_schema
from rest_framework import serializers
from rest_framework.request import Request

from gateway.callpath.path import UnknownName
from gateway.callpath.refused_calls import unknown_call
from registry.api.serializing import StrictSerializer, Text
from registry.lib.jsontext import JsonObject
from registry.sources.base import Peer
from testbench.api.base import AnyText, BenchView, CallResponseSerializer
from testbench.calls.calling import CALL_TOOL, GET_PROMPT, READ_RESOURCE, params_for

_SERVER_ID_HELP = "A bundle's ID. With it, original names and URIs work as well as exposed ones."


class _NamedCallSerializer(StrictSerializer):
    # The member that may be sent in place of `name`.
    name_alias: ClassVar[str]

    serverId = Text(help_text=_SERVER_ID_HELP)
    name = AnyText(required=False)
    arguments = serializers.DictField(required=False, allow_null=True)

    def validate(self, attrs: JsonObject) -> JsonObject:
        names = {attrs[key] for key in (self.name_alias, "name") if key in attrs}
        if len(names) != 1:
            message = "It differs from name." if names else "This field, or name, is required."
            raise serializers.ValidationError({self.name_alias: message})
        return attrs | {"name": names.pop()}


class ToolCallSerializer(_NamedCallSerializer):
    name_alias = "toolName"
    toolName = AnyText(required=False, help_text="The tool's name. Give this or name.")


class PromptGetSerializer(_NamedCallSerializer):
    name_alias = "promptName"
    promptName = AnyText(required=False, help_text="The prompt's name. Give this or name.")


class ResourceReadSerializer(StrictSerializer):
    serverId = Text(help_text=_SERVER_ID_HELP)
    uri = AnyText(source="name")


class _CallingView(BenchView):
    def call(self, method: str, fields: JsonObject) -> HttpResponseBase:
        catalog = self.catalog()
        arguments = fields.get("arguments") or {}
        server_id = fields.get("serverId") or ""
        path = self.bench.gateway.path
        try:
            params = params_for(catalog, method, fields["name"], arguments, server_id)
        except UnknownName:
            unknown = unknown_call(catalog, method, fields["name"], Peer(), server_id)
            self.bench.run_on_loop(path.record_refused(unknown))
            raise
        return self.call_and_respond(path, catalog, method, params)


class CallToolView(_CallingView):
    @extend_schema(tags=["test"], request=ToolCallSerializer, responses=CallResponseSerializer)
    def post(self, request: Request) -> HttpResponseBase:
        """Call a tool. 404 for an unknown name. 502 or 504 if the upstream gave no answer."""
        return self.call(CALL_TOOL, ToolCallSerializer().run_validation(request.data))


class GetPromptView(_CallingView):
    @extend_schema(tags=["test"], request=PromptGetSerializer, responses=CallResponseSerializer)
    def post(self, request: Request) -> HttpResponseBase:
        """Get a prompt. The statuses are those of a tool call."""
        return self.call(GET_PROMPT, PromptGetSerializer().run_validation(request.data))


class ReadResourceView(_CallingView):
    @extend_schema(tags=["test"], request=ResourceReadSerializer, responses=CallResponseSerializer)
    def post(self, request: Request) -> HttpResponseBase:
        """Read a resource. The statuses are those of a tool call."""
        return self.call(READ_RESOURCE, ResourceReadSerializer().run_validation(request.data))
