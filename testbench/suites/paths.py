"""JSONPath (RFC 9535) into a result."""

from contextlib import suppress
from dataclasses import dataclass
from itertools import islice
from typing import Any

import regex
from jsonpath_rfc9535 import JSONPathEnvironment, JSONPathError, JSONPathQuery
from jsonpath_rfc9535.function_extensions import Search

from registry.lib import jsontext
from registry.lib.jsontext import JsonObject
from registry.protocol import first_text
from testbench.refusals import Refused

MAX_MATCHES = 100_000
PATTERN_SECONDS = 1


class _BoundedPattern(Search):
    """The library's own match() and search() have no time limit."""

    def __init__(self, method: Any) -> None:
        self._method = method

    def __call__(self, string: str, pattern: object) -> bool:
        with suppress(TypeError, regex.error):
            return self._method(pattern, string, timeout=PATTERN_SECONDS) is not None
        return False


_environment = JSONPathEnvironment()
_environment.function_extensions["match"] = _BoundedPattern(regex.fullmatch)
_environment.function_extensions["search"] = _BoundedPattern(regex.search)


@dataclass(frozen=True)
class Found:
    values: list[Any]
    # Whether the path can name only one place.
    is_singular: bool


def compiled(path: str) -> JSONPathQuery:
    try:
        return _environment.compile(path)
    except (JSONPathError, RecursionError, ValueError) as error:
        raise Refused(f"{jsontext.to_text(path)} is not a JSONPath: {error}.") from None


def find(path: str, result: JsonObject) -> Found:
    """$.json is the JSON in the result's first text, where most servers put their answer."""
    query = compiled(path)
    if regex.match(r"\$\.json\b", path) and (inner := json_in_text(result)) is not None:
        result = {"json": inner} | result
    try:
        values = [node.value for node in islice(query.finditer(result), MAX_MATCHES)]
    except (JSONPathError, TimeoutError) as error:
        raise Refused(f"{path} could not be followed: {error}.") from None
    return Found(values, query.singular_query())


def json_in_text(result: JsonObject) -> Any:
    with suppress(jsontext.InvalidJson):
        return jsontext.parse(first_text(result) or "")
    return None
