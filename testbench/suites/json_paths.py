"""Selecting values in a result by JSONPath (RFC 9535)."""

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
# A user's regular expression could otherwise run for hours on a server's text.
PATTERN_SECONDS = 1


class _TimedPatternFunction(Search):
    """JSONPath's match() or search() with a time limit, which the library's own lack."""

    def __init__(self, regex_function: Any) -> None:
        self._regex_function = regex_function

    def __call__(self, string: str, pattern: object) -> bool:
        with suppress(TypeError, regex.error):
            return self._regex_function(pattern, string, timeout=PATTERN_SECONDS) is not None
        return False


_environment = JSONPathEnvironment()
_environment.function_extensions["match"] = _TimedPatternFunction(regex.fullmatch)
_environment.function_extensions["search"] = _TimedPatternFunction(regex.search)


@dataclass(frozen=True)
class Selection:
    """The values that a path selects."""

    values: list[Any]
    # Whether the path can select at most one value.
    is_singular: bool


def compile_path(path: str) -> JSONPathQuery:
    """Parse a JSONPath. Raises Refused if it is none."""
    try:
        return _environment.compile(path)
    except (JSONPathError, RecursionError, ValueError) as error:
        raise Refused(f"{jsontext.to_text(path)} is not a JSONPath: {error}.") from None


def select(path: str, result: JsonObject) -> Selection:
    """Follow a path. $.json is the JSON in the result's first text, where most servers put it."""
    query = compile_path(path)
    if regex.match(r"\$\.json\b", path):
        in_text = json_in_text(result)
        if in_text is not None:
            result = {"json": in_text} | result
    try:
        values = [node.value for node in islice(query.finditer(result), MAX_MATCHES)]
    except (JSONPathError, TimeoutError) as error:
        raise Refused(f"{path} could not be followed: {error}.") from None
    return Selection(values, query.singular_query())


def json_in_text(result: JsonObject) -> Any:
    """Parse the result's first text. Returns None if it is not JSON."""
    with suppress(jsontext.InvalidJson):
        return jsontext.parse(first_text(result) or "")
    return None
