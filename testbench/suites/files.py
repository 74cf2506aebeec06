"""The text of a suite, in JSON or YAML, as plain JSON values."""

import io
import json
import math
import re
from collections import Counter
from typing import Any

from ruamel.yaml import YAML
from ruamel.yaml.constructor import SafeConstructor
from ruamel.yaml.error import MarkedYAMLError, YAMLError

from registry import jsontext, limits
from registry.jsontext import JsonObject
from testbench.refusals import Refused

# Aliases of aliases can describe far more than they take to write.
MOST_VALUES = 500_000


class _Constructor(SafeConstructor):
    """A date stays text: 2025-11-25 is a revision."""


for _kind in ("timestamp", "value"):
    _Constructor.add_constructor(f"tag:yaml.org,2002:{_kind}", SafeConstructor.construct_yaml_str)


def _yaml() -> YAML:
    yaml = YAML(typ="safe", pure=True)
    yaml.Constructor = _Constructor
    return yaml


def is_json(text: str) -> bool:
    return re.match(r'\s*(/[/*]|[{\[]\s*["{}\]/])', text) is not None


def load(text: str) -> Any:
    """Raises Refused, with the line where there is one."""
    if not is_json(text):
        return _load_yaml(text)
    try:
        jsontext.parse(text)
    except jsontext.InvalidJson as error:
        raise Refused(f"It is {error}.") from None
    return json.loads(text, object_pairs_hook=_without_repeats)


def with_case(text: str, name: str, case: JsonObject) -> str:
    """YAML keeps its comments and anchors, if the case can be appended to it."""
    whole = (load(text) or {}) | {name: case}
    if text.strip() and not is_json(text):
        yaml, addition = YAML(pure=True), io.StringIO()
        yaml.dump({name: case}, addition)
        appended = f"{text.rstrip()}\n\n{addition.getvalue()}"
        try:
            if jsontext.to_text(load(appended)) == jsontext.to_text(whole):
                return appended
        except Refused:
            pass
    return jsontext.to_indented_text(whole) + "\n"


def _without_repeats(pairs: list[tuple[str, Any]]) -> JsonObject:
    """Of two cases with one name, the first would never run."""
    for key, times in Counter(key for key, _ in pairs).items():
        if times > 1:
            raise Refused(f"The key {jsontext.to_text(key)} is there {times} times in one object.")
    return dict(pairs)


def _load_yaml(text: str) -> Any:
    try:
        return _Plain().of(_yaml().load(text), ())
    except MarkedYAMLError as error:
        mark = error.problem_mark or error.context_mark
        place = f" at line {mark.line + 1}, column {mark.column + 1}" if mark else ""
        line = text.split("\n")[mark.line] if mark and mark.line <= text.count("\n") else ""
        hint = " Put a value that starts with {{ in quotes." * bool(re.search(r"[:-] \{\{", line))
        cause = " ".join(str(error.problem or error.context).split())[:200]
        raise Refused(f"It is not valid YAML{place}: {cause}.{hint}") from None
    except RecursionError:
        raise Refused(f"It is nested deeper than {limits.JSON_DEPTH} levels.") from None
    except (YAMLError, ValueError, TypeError, LookupError, AssertionError) as error:
        hint = " Put a value that starts with {{ in quotes." * ("unhashable" in str(error))
        raise Refused(
            f"It is not valid YAML: {' '.join(str(error).split())[:200]}.{hint}"
        ) from None


class _Plain:
    def __init__(self) -> None:
        self._budget = MOST_VALUES

    def of(self, value: Any, path: tuple[object, ...]) -> Any:
        self._budget -= 1
        if self._budget < 0:
            raise Refused(f"With its aliases it has more than {MOST_VALUES:,} values.")
        if len(path) > limits.JSON_DEPTH:
            raise RecursionError
        if isinstance(value, dict):
            return {_key(key, path): self.of(inner, (*path, key)) for key, inner in value.items()}
        if isinstance(value, list):
            return [self.of(inner, (*path, index)) for index, inner in enumerate(value)]
        is_number = isinstance(value, int) or (isinstance(value, float) and math.isfinite(value))
        if value is None or is_number or isinstance(value, str):
            return value
        raise Refused(f"At {'.'.join(map(str, path))} is a value that JSON cannot hold.")


def _key(key: Any, path: tuple[object, ...]) -> str:
    if isinstance(key, str | int | float):
        return key if isinstance(key, str) else json.dumps(key)
    place = ".".join(map(str, path))
    raise Refused(f"At {place} is a key that is not text. Put a {{{{variable}}}} in quotes.")
