"""The text of a suite, in JSON or YAML, as plain JSON values."""

import json
import re
from collections import Counter
from contextlib import suppress
from typing import Any

from registry.lib import jsontext, yamltext
from registry.lib.jsontext import JsonObject
from testbench.refusals import Refused


def is_json(text: str) -> bool:
    return re.match(r'\s*(/[/*]|[{\[]\s*["{}\]/])', text) is not None


def load(text: str) -> Any:
    """Raises Refused, with the line where there is one."""
    try:
        if not is_json(text):
            return yamltext.load(text)
        jsontext.parse(text)
    except jsontext.InvalidJson as error:
        raise Refused(f"It is {error}.") from None
    except yamltext.InvalidYaml as error:
        raise Refused(str(error)) from None
    return json.loads(text, object_pairs_hook=_without_repeats)


def with_case(text: str, name: str, case: JsonObject) -> str:
    """YAML keeps its comments and anchors, if the case can be appended to it."""
    whole = (load(text) or {}) | {name: case}
    if text.strip() and not is_json(text):
        appended = f"{text.rstrip()}\n\n{yamltext.dump({name: case})}"
        with suppress(Refused):
            if jsontext.to_text(load(appended)) == jsontext.to_text(whole):
                return appended
    return jsontext.to_indented_text(whole) + "\n"


def _without_repeats(pairs: list[tuple[str, Any]]) -> JsonObject:
    """Of two cases with one name, the first would never run."""
    for key, times in Counter(key for key, _ in pairs).items():
        if times > 1:
            raise Refused(f"The key {jsontext.to_text(key)} is there {times} times in one object.")
    return dict(pairs)
