"""Checking values against the JSON Schemas that upstreams publish, in bounded time."""

import time
from collections.abc import Callable, Iterator
from contextlib import suppress
from contextvars import ContextVar
from functools import cache
from typing import Any

import regex
from jsonschema import Draft202012Validator, SchemaError, ValidationError
from jsonschema.validators import extend, validator_for
from referencing import Registry, Resource
from referencing.exceptions import Unresolvable
from referencing.jsonschema import DRAFT201909, DRAFT202012

from registry.lib.jsontext import JsonObject, JsonPath, canonical

MAX_VIOLATIONS = 10
# A check runs on the event loop. What it cannot decide in this time is left to the upstream.
PATTERN_SECONDS = 0.05
CHECK_SECONDS = 0.5

Keyword = Callable[[Any, Any, Any, JsonObject], Iterator[ValidationError]]

# A $ref may lead nowhere, in circles, or to something that is not a schema.
_BROKEN_SCHEMA_ERRORS = (
    Unresolvable,
    RecursionError,
    ArithmeticError,
    AttributeError,
    TypeError,
    ValueError,
)

_deadline: ContextVar[float] = ContextVar("deadline")


def _allow_anything(uri: str) -> Resource[Any]:
    """Stands in for every remote $ref, which is never fetched."""
    return DRAFT202012.create_resource({})


def _matches(pattern: str, text: str) -> bool | None:
    """Whether the pattern matches, or None if that cannot be decided.

    Unlike `re`, `regex` reads most JavaScript patterns, and can time out.
    """
    if time.monotonic() > _deadline.get():
        raise TimeoutError
    with suppress(regex.error, TimeoutError):
        return regex.search(pattern, text, timeout=PATTERN_SECONDS) is not None
    return None


def _pattern(
    validator: Any, pattern: str, value: Any, schema: JsonObject
) -> Iterator[ValidationError]:
    if isinstance(value, str) and _matches(pattern, value) is False:
        yield ValidationError(f"{value!r} does not match {pattern!r}")


def _pattern_properties(
    validator: Any, patterns: JsonObject, value: Any, schema: JsonObject
) -> Iterator[ValidationError]:
    if not isinstance(value, dict):
        return
    for name in value:
        for pattern, inner in patterns.items():
            if _matches(pattern, name):
                yield from validator.descend(value[name], inner, path=name)


def _additional_properties(
    validator: Any, allowed: Any, value: Any, schema: JsonObject
) -> Iterator[ValidationError]:
    if isinstance(value, dict):
        patterns = schema.get("patternProperties", {})
        rest = {
            name: member
            for name, member in value.items()
            if all(_matches(pattern, name) is False for pattern in patterns)
        }
        standard = Draft202012Validator.VALIDATORS["additionalProperties"]
        yield from standard(validator, allowed, rest, {"properties": schema.get("properties", {})})


def _unique_items(
    validator: Any, is_asked: bool, value: Any, schema: JsonObject
) -> Iterator[ValidationError]:
    # The standard one compares each object with every other.
    if is_asked and isinstance(value, list) and len(set(map(canonical, value))) < len(value):
        yield ValidationError("its items are not unique")


def _within_deadline(keyword: Keyword) -> Keyword:
    def check(
        validator: Any, setting: Any, value: Any, schema: JsonObject
    ) -> Iterator[ValidationError]:
        if time.monotonic() > _deadline.get():
            raise TimeoutError
        return keyword(validator, setting, value, schema)

    return check


@cache
def _bounded(dialect: Any, *, has_pattern_properties: bool) -> Any:
    keywords = dialect.VALIDATORS | {
        "pattern": _pattern,
        "patternProperties": _pattern_properties,
        "additionalProperties": _additional_properties,
        "uniqueItems": _unique_items,
    }
    if has_pattern_properties:
        # It would run those patterns with no time limit.
        keywords["unevaluatedProperties"] = lambda *arguments: iter(())
    timed = {name: _within_deadline(keyword) for name, keyword in keywords.items()}
    return extend(dialect, timed)  # type: ignore[no-untyped-call]


def _dialect_of(schema: JsonObject) -> Any:
    is_stated = isinstance(schema.get("$schema"), str)
    return (
        validator_for(schema, default=Draft202012Validator) if is_stated else Draft202012Validator
    )


def schema_fault(schema: JsonObject) -> str | None:
    try:
        _dialect_of(schema).check_schema(schema, format_checker=None)
    except SchemaError as error:
        return describe(error)
    except RecursionError:
        return "it is nested too deeply"
    return None


class SchemaCheck:
    """Checks values against one schema. Where the schema is faulty, the upstream decides."""

    def __init__(self, schema: JsonObject) -> None:
        dialect = _bounded(
            _dialect_of(schema), has_pattern_properties='"patternProperties"' in canonical(schema)
        )
        # With $schema left in, a reference to the root would switch to the unbounded validator.
        checked = {name: value for name, value in schema.items() if name != "$schema"}
        if schema_fault(schema):
            checked = {"required": schema.get("required", [])}
        registry: Registry[Any] = Registry(retrieve=_allow_anything)  # type: ignore[call-arg]
        self._validator = dialect(checked, registry=registry)

    def violations(self, value: Any) -> list[str]:
        return [message for _, message in self.placed_violations(value)]

    def decided_violations(self, value: Any) -> list[str]:
        """As violations(), but raises TimeoutError if the check had to be given up."""
        found = self.violations(value)
        if not found and time.monotonic() > _deadline.get():
            raise TimeoutError
        return found

    def placed_violations(self, value: Any) -> list[tuple[JsonPath, str]]:
        """List the first violations, each with the path of the value that is wrong."""
        _deadline.set(time.monotonic() + CHECK_SECONDS)
        found = []
        with suppress(TimeoutError, *_BROKEN_SCHEMA_ERRORS):
            for error in self._validator.iter_errors(value):
                found.append((_place(error), describe(error)))
                if len(found) == MAX_VIOLATIONS:
                    break
        return found


def _place(error: ValidationError) -> JsonPath:
    """The path of the value that is wrong. For a missing member, where it should be."""
    if error.validator == "required" and isinstance(error.validator_value, list):
        for name in error.validator_value:
            if error.message.startswith(f"{name!r} "):
                return (*error.absolute_path, name)
    return tuple(error.absolute_path)


def describe(error: ValidationError | SchemaError) -> str:
    message = error.message
    if len(message) > 300:
        message = f"{message[:150]}…{message[-150:]}"
    path = ".".join(map(str, error.absolute_path))
    return f"{path}: {message}" if path else message


def loose_references(schema: JsonObject) -> list[str]:
    """Each $ref that does not lead to a place in the schema itself."""
    # Older dialects write a tuple as a list under `items`, which 2019-09 is the last to allow.
    specification = DRAFT202012 if _dialect_of(schema) is Draft202012Validator else DRAFT201909
    root = specification.create_resource(schema)
    resolver = Registry().resolver_with_root(root)
    loose = []
    resources = [(root, resolver)]
    while resources:
        resource, resolver = resources.pop()
        resources += [(inner, resolver.in_subresource(inner)) for inner in resource.subresources()]
        if isinstance(resource.contents, dict) and "$ref" in resource.contents:
            try:
                resolver.lookup(resource.contents["$ref"])
            except (Unresolvable, TypeError, ValueError):
                loose.append(resource.contents["$ref"])
    return loose
