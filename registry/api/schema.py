"""Adjustments to the OpenAPI document that drf-spectacular generates."""

from typing import Any

from drf_spectacular.openapi import AutoSchema

from registry.api.serializing import ProblemSerializer
from registry.lib import problem_details


class Schema(AutoSchema):
    def get_operation(self, *args: Any, **kwargs: Any) -> Any:
        operation = super().get_operation(*args, **kwargs)
        if operation:
            problem = self.resolve_serializer(ProblemSerializer(), "response").ref
            operation["responses"]["4XX"] = {
                "description": "The request was refused, and nothing changed.",
                "content": {problem_details.MEDIA_TYPE: {"schema": problem}},
            }
        return operation


def without_trailing_slashes(endpoints: list[tuple[Any, ...]]) -> list[tuple[Any, ...]]:
    """Document each path once, though it also answers with a trailing slash."""
    return [endpoint for endpoint in endpoints if not endpoint[0].endswith("/")]
