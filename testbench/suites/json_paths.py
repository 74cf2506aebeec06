"""Selecting values in a case's result by JSONPath."""

import re
from contextlib import suppress
from typing import Any

from registry.lib import json_paths, jsontext
from registry.lib.json_paths import InvalidPath, Selection
from registry.lib.jsontext import JsonObject
from registry.protocol import first_text
from testbench.refusals import Refused


def check_path(path: str) -> None:
    """Raises Refused if it is no JSONPath."""
    try:
        json_paths.compile_path(path)
    except InvalidPath as error:
        raise Refused(str(error)) from None


def select(path: str, result: JsonObject) -> Selection:
    """Follow a path. $.json is the JSON in the result's first text, where most servers put it."""
    if re.match(r"\$\.json\b", path):
        in_text = json_in_text(result)
        if in_text is not None:
            result = {"json": in_text} | result
    try:
        return json_paths.select(path, result)
    except InvalidPath as error:
        raise Refused(str(error)) from None


def json_in_text(result: JsonObject) -> Any:
    """Parse the result's first text. Returns None if it is not JSON."""
    with suppress(jsontext.InvalidJson):
        return jsontext.parse(first_text(result) or "")
    return None
