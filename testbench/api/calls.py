"""Calling a tool, reading a resource and getting a prompt."""

from typing import Any, ClassVar

from django.http.response import HttpResponseBase
from drf_spectacular.utils import extend_schema
from rest_framework import serializers
from rest_framework.request import Request

from registry.api.serializing import StrictSerializer, Text
from registry.lib.jsontext import JsonObject
from testbench.api.base import AnswerSerializer, AnyText, BenchView
from testbench.calls.calling import CALL, GET, READ, params_for

_SERVER = "A bundle's ID. With it, original names and URIs work as well as exposed ones."


class NamedSerializer(StrictSerializer):
    long_name: ClassVar[str]

    serverId = Text(help_text=_SERVER)
    name = AnyText(required=False)
    arguments = serializers.DictField(required=False, allow_null=True)

    def validate(self, attrs: JsonObject) -> JsonObject:
        names = {attrs[key] for key in (self.long_name, "name") if key in attrs}
        if len(names) != 1:
            fault = "It differs from name." if names else "This field, or name, is required."
            raise serializers.ValidationError({self.long_name: fault})
        return attrs | {"name": names.pop()}


class ToolCallSerializer(NamedSerializer):
    long_name = "toolName"
    toolName = AnyText(required=False, help_text="Or name.")


class PromptGetSerializer(NamedSerializer):
    long_name = "promptName"
    promptName = AnyText(required=False, help_text="Or name.")


class ResourceReadSerializer(StrictSerializer):
    serverId = Text(help_text=_SERVER)
    uri = AnyText(source="name")


class _CallingView(BenchView):
    def call(self, method: str, fields: Any) -> HttpResponseBase:
        catalog, path = self.catalog(), self.bench.gateway.path
        arguments, server_id = fields.get("arguments") or {}, fields.get("serverId") or ""
        params = params_for(catalog, method, fields["name"], arguments, server_id)
        return self.answer(path, catalog, method, params)


class ToolView(_CallingView):
    @extend_schema(tags=["test"], request=ToolCallSerializer, responses=AnswerSerializer)
    def post(self, request: Request) -> HttpResponseBase:
        """404 for an unknown name. 502 or 504 if the upstream gave no answer."""
        return self.call(CALL, ToolCallSerializer().run_validation(request.data))


class PromptView(_CallingView):
    @extend_schema(tags=["test"], request=PromptGetSerializer, responses=AnswerSerializer)
    def post(self, request: Request) -> HttpResponseBase:
        """Answers as a tool call does."""
        return self.call(GET, PromptGetSerializer().run_validation(request.data))


class ResourceView(_CallingView):
    @extend_schema(tags=["test"], request=ResourceReadSerializer, responses=AnswerSerializer)
    def post(self, request: Request) -> HttpResponseBase:
        """Answers as a tool call does."""
        return self.call(READ, ResourceReadSerializer().run_validation(request.data))
