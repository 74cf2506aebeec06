"""Selecting values by JSONPath (RFC 9535), within limits."""

import sys
import time
from collections.abc import Iterator
from contextlib import contextmanager, nullcontext, suppress
from dataclasses import dataclass
from itertools import islice
from typing import Any

import regex
from jsonpath_rfc9535 import JSONPathEnvironment, JSONPathError, JSONPathQuery
from jsonpath_rfc9535.function_extensions import Search

from registry.lib import jsontext

MAX_MATCHES = 100_000
# A user's regular expression could otherwise run for hours on a server's text.
PATTERN_SECONDS = 1


class InvalidPath(Exception):
    """The message is a sentence about the path."""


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
    """Parse a JSONPath. Raises InvalidPath if it is malformed."""
    try:
        return _environment.compile(path)
    except (JSONPathError, RecursionError, ValueError) as error:
        raise InvalidPath(f"{jsontext.to_text(path)} is not a JSONPath: {error}.") from None


def select(path: str, value: Any, seconds: float | None = None) -> Selection:
    """Find what a path selects. Raises InvalidPath, also if that takes more than `seconds`."""
    query = compile_path(path)
    try:
        with _time_limit(seconds) if seconds else nullcontext():
            values = [node.value for node in islice(query.finditer(value), MAX_MATCHES)]
    except (JSONPathError, TimeoutError) as error:
        raise InvalidPath(f"{path} could not be followed: {error}.") from None
    return Selection(values, query.singular_query())


@contextmanager
def _time_limit(seconds: float) -> Iterator[None]:
    """Raise TimeoutError in the block once the time is up.

    Nested filters can take hours, and the library has no time limit. So a trace function looks at
    the clock at each Python call.
    """
    deadline = time.monotonic() + seconds

    def check(*event: object) -> None:
        if time.monotonic() > deadline:
            raise TimeoutError(f"it took over {seconds:g} s")

    earlier = sys.gettrace()
    sys.settrace(check)
    try:
        yield
    finally:
        sys.settrace(earlier)
