"""What the paged lists of the Test Bench's API share."""

from typing import Any

from drf_spectacular.utils import inline_serializer
from rest_framework import serializers

from registry.api.views import Pages


class NewestFirst(Pages):
    ordering = "-id"


def page_schema(name: str, entry: type[serializers.Serializer[Any]]) -> Any:
    """Describe a page of such entries, for the OpenAPI document."""
    fields = {
        "next": serializers.URLField(allow_null=True),
        "previous": serializers.URLField(allow_null=True),
        "results": entry(many=True),
    }
    return inline_serializer(name, fields)
