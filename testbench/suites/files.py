"""Suite files: parsing their JSON or YAML, and adding a case to their text."""

import re
from contextlib import suppress
from typing import Any

from registry.lib import jsontext, yamltext
from registry.lib.documents import InvalidDocument, is_json, plain_text, read_document
from registry.lib.jsontext import JsonObject
from testbench.refusals import Refused


def load(text: str) -> Any:
    """Parse a suite's text. Raises Refused, naming the line if that is known."""
    try:
        # Of two cases with one name, the first would never run.
        return read_document(text, unique_keys=True)
    except InvalidDocument as error:
        raise Refused(f"It is {error}.") from None


def name_of_same_case(text: str, wanted: str, case: JsonObject) -> str | None:
    """Find an equal case that has the wanted name, or that name with a number."""
    for name, body in (load(text) or {}).items():
        has_name = re.fullmatch(rf"{re.escape(wanted)}(_\d+)?", name)
        if has_name and jsontext.canonical(body) == jsontext.canonical(case):
            return str(name)
    return None


def unused_name(text: str, wanted: str) -> str:
    taken = load(text) or {}
    name = wanted
    number = 1
    while name in taken:
        number += 1
        name = f"{wanted}_{number}"
    return name


def with_case(text: str, name: str, case: JsonObject) -> str:
    """Add a case. The text keeps its comments and anchors, if the case can be appended to it."""
    expected = (load(text) or {}) | {name: case}
    for candidate in _appended_candidates(plain_text(text), {name: case}):
        with suppress(Refused):
            if jsontext.to_text(load(candidate)) == jsontext.to_text(expected):
                return candidate
    return jsontext.to_indented_text(expected) + "\n"


def _appended_candidates(text: str, addition: JsonObject) -> list[str]:
    """List the texts that may result from appending, for the caller to try in order."""
    if not text.strip():
        return []
    if not is_json(text):
        return [f"{text.rstrip()}\n\n{yamltext.dump(addition)}"]
    without_closing_brace = text.rpartition("}")[0].rstrip()
    new_member = jsontext.to_indented_text(addition).removeprefix("{")
    # The last member may have a comma already, or be followed by a comment.
    return [f"{without_closing_brace}{comma}{new_member}\n" for comma in (",", "", "\n,")]
