"""A tool's input schema, as the fuzzer asks it: what applies at a place, and what is valid."""

import re
from collections.abc import Iterator
from itertools import islice
from typing import Any

from registry.lib.jsontext import JsonObject, JsonPath
from registry.lib.schemas import SchemaCheck
from registry.protocol import as_list, as_object
from testbench.fuzzing.formats import FORMATS, Format
from testbench.json_values import leaves

MAX_PARTS = 200
MAX_REFERENCE_DEPTH = 4


class InputSchema:
    def __init__(self, root: JsonObject) -> None:
        self._root = root
        self._check = SchemaCheck(root)
        self._parts: dict[JsonPath, list[JsonObject]] = {}

    def allows(self, arguments: JsonObject) -> bool:
        """Whether the arguments are valid. Unlike the portal's checks, this enforces `format`."""
        for path, leaf in leaves(arguments):
            formats = self.formats_at(path) if isinstance(leaf, str) else []
            if formats and not any(re.fullmatch(each.shape, leaf) for each in formats):
                return False
        return not self._check.violations(arguments)

    def formats_at(self, path: JsonPath) -> list[Format]:
        names = (str(part.get("format")) for part in self.parts_at(path))
        return [FORMATS[name] for name in names if name in FORMATS]

    def parts_at(self, path: JsonPath) -> list[JsonObject]:
        """The parts of the schema that may apply at a place."""
        path = tuple(0 if isinstance(step, int) else step for step in path)
        if path not in self._parts:
            inner: list[Any] = [self._root]
            if path:
                inner = [_inner(part, path[-1]) for part in self.parts_at(path[:-1])]
            alternatives = (each for part in inner for each in _alternatives(part, self._root))
            self._parts[path] = list(islice(alternatives, MAX_PARTS))
        return self._parts[path]


def _inner(schema: JsonObject, step: str | int) -> Any:
    if isinstance(step, int):
        return schema.get("items")
    return as_object(schema.get("properties")).get(step)


def _alternatives(schema: Any, root: JsonObject, depth: int = 0) -> Iterator[JsonObject]:
    if not isinstance(schema, dict) or depth > MAX_REFERENCE_DEPTH:
        return
    yield schema
    inner = [each for name in ("anyOf", "oneOf", "allOf") for each in as_list(schema.get(name))]
    if isinstance(reference := schema.get("$ref"), str):
        target = root
        for name in reference.split("/")[1:]:
            target = as_object(target.get(name))
        inner.append(target)
    for each in inner:
        yield from _alternatives(each, root, depth + 1)
