"""YAML 1.2 in and out, as plain JSON values."""

import io
import json
import math
import re
from typing import Any

from ruamel.yaml import YAML
from ruamel.yaml.constructor import SafeConstructor
from ruamel.yaml.error import MarkedYAMLError, YAMLError

from registry.lib import limits

# Aliases of aliases can describe far more than they take to write.
MAX_VALUES = 500_000


class InvalidYaml(ValueError):
    """The message is a sentence about "it"."""


class _Constructor(SafeConstructor):
    """A date stays text: 2025-11-25 is a revision."""


for _kind in ("timestamp", "value"):
    _Constructor.add_constructor(f"tag:yaml.org,2002:{_kind}", SafeConstructor.construct_yaml_str)


def _yaml() -> YAML:
    yaml = YAML(typ="safe", pure=True)
    yaml.Constructor = _Constructor
    return yaml


def dump(value: Any) -> str:
    yaml, text = YAML(pure=True), io.StringIO()
    yaml.width = 1_000_000
    yaml.indent(mapping=2, sequence=4, offset=2)
    # By way of JSON, so that a value that is there twice gets no anchor.
    yaml.dump(json.loads(json.dumps(value)), text)
    return text.getvalue()


def load(text: str) -> Any:
    try:
        return _Plain(len(text)).of(_yaml().load(text), ())
    except MarkedYAMLError as error:
        mark = error.problem_mark or error.context_mark
        place = f" at line {mark.line + 1}, column {mark.column + 1}" if mark else ""
        line = text.split("\n")[mark.line] if mark and mark.line <= text.count("\n") else ""
        hint = " Put a value that starts with {{ in quotes." * bool(re.search(r"[:-] \{\{", line))
        cause = " ".join(str(error.problem or error.context).split())[:200]
        raise InvalidYaml(f"It is not valid YAML{place}: {cause}.{hint}") from None
    except InvalidYaml:
        raise
    except RecursionError:
        raise InvalidYaml(f"It is nested deeper than {limits.JSON_DEPTH} levels.") from None
    except (YAMLError, ValueError, TypeError, LookupError, AssertionError) as error:
        hint = " Put a value that starts with {{ in quotes." * ("unhashable" in str(error))
        raise InvalidYaml(
            f"It is not valid YAML: {' '.join(str(error).split())[:200]}.{hint}"
        ) from None


class _Plain:
    def __init__(self, characters: int) -> None:
        self._budget = MAX_VALUES + characters

    def of(self, value: Any, path: tuple[object, ...]) -> Any:
        self._budget -= 1
        if self._budget < 0:
            raise InvalidYaml(f"With its aliases it has more than {MAX_VALUES:,} values.")
        if len(path) > limits.JSON_DEPTH:
            raise RecursionError
        if isinstance(value, dict):
            return {_key(key, path): self.of(inner, (*path, key)) for key, inner in value.items()}
        if isinstance(value, list):
            return [self.of(inner, (*path, index)) for index, inner in enumerate(value)]
        is_number = isinstance(value, int) or (isinstance(value, float) and math.isfinite(value))
        if value is None or is_number or isinstance(value, str):
            return value
        raise InvalidYaml(f"At {'.'.join(map(str, path))} is a value that JSON cannot hold.")


def _key(key: Any, path: tuple[object, ...]) -> str:
    if isinstance(key, str | int | float):
        return key if isinstance(key, str) else json.dumps(key)
    place = ".".join(map(str, path))
    raise InvalidYaml(f"At {place} is a key that is not text. Put a {{{{variable}}}} in quotes.")
