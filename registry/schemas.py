"""Checking values against the JSON Schemas that upstreams publish."""

from collections.abc import Iterator
from itertools import islice
from typing import Any

from jsonschema import Draft202012Validator, SchemaError, ValidationError
from jsonschema.protocols import Validator
from jsonschema.validators import validator_for
from referencing import Registry, Resource
from referencing.exceptions import Unresolvable
from referencing.jsonschema import DRAFT202012

from registry.jsontext import JsonObject

MOST_VIOLATIONS = 10


def _allow_anything(uri: str) -> Resource[Any]:
    """Stands in for every remote $ref, which is never fetched."""
    return DRAFT202012.create_resource({})


class SchemaCheck:
    """Where the schema itself is at fault, everything passes and the upstream is the judge."""

    def __init__(self, schema: JsonObject) -> None:
        self.schema = schema
        self._validator: Validator | None = None
        dialect: Any = Draft202012Validator
        if isinstance(schema.get("$schema"), str):
            dialect = validator_for(schema, default=dialect)
        try:
            dialect.check_schema(schema)
        except (SchemaError, RecursionError):
            return
        registry: Registry[Any] = Registry(retrieve=_allow_anything)  # type: ignore[call-arg]
        self._validator = dialect(schema, registry=registry)

    def violations(self, value: Any) -> list[str]:
        if self._validator is None:
            return []
        try:
            errors: Iterator[ValidationError] = self._validator.iter_errors(value)
            return [_describe(error) for error in islice(errors, MOST_VIOLATIONS)]
        # A $ref may lead nowhere, in circles, or to something that is no schema.
        except (
            Unresolvable,
            RecursionError,
            ArithmeticError,
            AttributeError,
            TypeError,
            ValueError,
        ):
            return []


def _describe(error: ValidationError) -> str:
    message = error.message
    if len(message) > 300:
        message = f"{message[:150]}…{message[-150:]}"
    path = ".".join(map(str, error.absolute_path))
    return f"{path}: {message}" if path else message
