"""The text of a suite, in JSON or YAML, as plain JSON values."""

from contextlib import suppress
from typing import Any

from registry.lib import jsontext, yamltext
from registry.lib.documents import InvalidDocument, is_json, read_document
from registry.lib.jsontext import JsonObject
from testbench.refusals import Refused


def load(text: str) -> Any:
    """Raises Refused, with the line where there is one."""
    try:
        # Of two cases with one name, the first would never run.
        return read_document(text, unique_keys=True)
    except InvalidDocument as error:
        raise Refused(f"It is {error}.") from None


def with_case(text: str, name: str, case: JsonObject) -> str:
    """Add a case. The text keeps its comments and anchors, if the case can be appended to it."""
    whole = (load(text) or {}) | {name: case}
    for appended in _ways_to_append(text, {name: case}):
        with suppress(Refused):
            if jsontext.to_text(load(appended)) == jsontext.to_text(whole):
                return appended
    return jsontext.to_indented_text(whole) + "\n"


def _ways_to_append(text: str, addition: JsonObject) -> list[str]:
    if not text.strip():
        return []
    if not is_json(text):
        return [f"{text.rstrip()}\n\n{yamltext.dump(addition)}"]
    start = text.rpartition("}")[0].rstrip()
    end = jsontext.to_indented_text(addition).removeprefix("{")
    # The last member may have a comma already, or be followed by a comment.
    return [f"{start}{comma}{end}\n" for comma in (",", "", "\n,")]
